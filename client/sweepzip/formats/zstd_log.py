"""ROS 2 storage files that rosbag2 compressed as a whole: `.mcap.zstd` and `.db3.zstd`.

Both storages need to seek, so they pass through a temporary file. Other formats pass as they are.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zstandard

from sweepzip.errors import FileError


@contextmanager
def expanded(path: Path, format: str) -> Iterator[Path]:
    """The file to read in place of `path`."""
    if not format.endswith(".zstd"):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        inner = Path(folder, path.stem)
        with path.open("rb") as source, inner.open("wb") as target:
            try:
                zstandard.ZstdDecompressor().copy_stream(source, target)
            except zstandard.ZstdError as error:
                raise FileError(f"not a readable zstd file: {error}") from None
        yield inner


@contextmanager
def compressed(path: Path, format: str) -> Iterator[Path]:
    """The file to write in place of `path`."""
    if not format.endswith(".zstd"):
        yield path
        return
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield (inner := Path(folder, path.stem))
        with inner.open("rb") as source, path.open("wb") as target:
            zstandard.ZstdCompressor().copy_stream(source, target, inner.stat().st_size)
