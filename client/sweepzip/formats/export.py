"""Sweeps written in a format of the user's choice, with no source to imitate."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from sweepzip.atomic import publish
from sweepzip.errors import FileError
from sweepzip.formats.drive import append_to_drive, appended_to
from sweepzip.formats.items import Cloud
from sweepzip.formats.registry import (
    LOG_FORMATS,
    POINT_FORMATS,
    checked_format,
    format_of,
    module_of,
    naming,
)

DEFAULT_FORMAT = "pcd"


def export(
    path: Path, clouds: Iterable[Cloud], format: str | None, force: bool, *, several: bool = False
) -> int:
    """Write a file if `path` has a format's suffix, else a folder. Returns how many sweeps.

    With `several` streams, each gets its own topic or subfolder.
    """
    suffix = None if path.is_dir() else format_of(path)
    format = checked_format(format or suffix or DEFAULT_FORMAT)
    if suffix not in (None, format):
        raise FileError(f"{path} ends in .{suffix}, but the format asked for is {format}")
    if format.endswith(".zstd"):
        raise FileError(f"sweepzip writes .{format} only to restore such a file; leave out .zstd")
    counts: Counter[str] = Counter()

    def counted() -> Iterator[Cloud]:
        for cloud in clouds:
            counts[cloud.stream] += 1
            yield replace(cloud, facts={})

    with publish(path, folder=not suffix, force=force, supersedes=_earlier_export) as draft:
        remaining = counted()
        if (first := next(remaining, None)) is None:
            raise FileError(f"there are no sweeps to write to {path}")
        if format in LOG_FORMATS:
            from sweepzip.formats.new_log import write_log

            write_log(draft, format, chain([first], remaining))
        elif suffix:
            if next(remaining, None):
                raise FileError(f"{path} can hold only one sweep; name a folder, and the format")
            with naming(path):
                module_of(format).save(draft, format, [first])
        else:
            for cloud in chain([first], remaining):
                folder = draft / _folder_name(cloud.stream) if several else draft
                _write_numbered(folder, counts[cloud.stream] - 1, format, cloud)
    return counts.total()


def _folder_name(stream: str) -> str:
    """One safe path component that no other stream shares."""
    return quote(stream.removeprefix("/"), safe="/").replace("/", "+").replace(".", "%2E") or "+"


def _numbered(folder: Path, index: int, format: str) -> Path:
    return folder / f"{index:06d}.{format}"


def _write_numbered(folder: Path, index: int, format: str, cloud: Cloud) -> None:
    folder.mkdir(exist_ok=True)
    with naming(f"sweep {index}"):
        module_of(format).save(_numbered(folder, index, format), format, [cloud])
    append_to_drive(folder, index, cloud.sweep.time_ns, cloud.sweep.pose)


def _earlier_export(folder: Path) -> list[Path]:
    """Only a folder laid out just as an export leaves it: recordings are numbered files too."""
    count, lists = appended_to(folder)
    for format in POINT_FORMATS:
        sweeps = [_numbered(folder, index, format) for index in range(count)]
        if all(map(Path.is_file, sweeps)):
            return sweeps + lists
    return []
