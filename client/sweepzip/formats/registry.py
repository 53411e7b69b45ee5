"""The formats, by name. A format's module, and so its library, loads on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import PurePath
from types import ModuleType

from sweepzip.errors import FileError, FrameError, SweepError

# A module of a point format has `load(path, fields)`, which yields points with their facts, and
# `save(path, format, clouds)`.
POINT_FORMATS = {
    "pcd.bin": "kitti",
    "bin": "kitti",
    "pcd": "pcd",
    "ply": "ply",
    "las": "las",
    "laz": "las",
    "npy": "npy",
    "npz": "npy",
}
# A module of a log format has `survey(path)`, which counts the messages of each topic,
# `describe(path)`, which gives the file's facts, `records(path)` and `save(path, facts, records)`.
LOG_FORMATS = {
    "mcap": "mcap_log",
    "bag": "ros1_bag",
    "db3": "ros2_db3",
    "mcap.zstd": "mcap_log",
    "db3.zstd": "ros2_db3",
}
FORMATS = POINT_FORMATS | LOG_FORMATS


def format_of(path: PurePath) -> str | None:
    name = path.name.lower()
    if name.endswith(".bag.active"):  # What a ROS 1 recorder leaves when it loses power.
        return "bag"
    return next((format for format in FORMATS if name.endswith(f".{format}")), None)


def checked_format(format: str) -> str:
    name = format.lower().removeprefix(".")
    if name not in FORMATS:
        raise FileError(f"format is {format!r}; use one of {', '.join(FORMATS)}")
    return name


def module_of(format: str) -> ModuleType:
    return import_module(f"{__package__}.{FORMATS[format]}")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of a library that the thin client installs only on request."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FileError(
            f"this format needs the package {error.name!r}; "
            f"install the client with its extra: pip install './client[{extra}]'"
        ) from None


@contextmanager
def naming(where: object) -> Iterator[None]:
    """Put the file's name before the message of any error about its content."""
    try:
        yield
    except (FileError, FrameError, SweepError) as error:
        raise FileError(f"{where}: {error}") from None
