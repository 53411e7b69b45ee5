"""A file, or a folder of files, read as one stream of items."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sweepzip.errors import FileError
from sweepzip.formats import logs
from sweepzip.formats.drive import Drive
from sweepzip.formats.folders import files_below, is_hidden
from sweepzip.formats.items import PLAIN, Cloud, Item, Part, Topic
from sweepzip.formats.kitti import record_type
from sweepzip.formats.npy import may_hold_points
from sweepzip.formats.registry import (
    FORMATS,
    LOG_FORMATS,
    POINT_FORMATS,
    format_of,
    module_of,
    naming,
)
from sweepzip.sweep import Sweep

ROOT_STREAM = "sweeps"
_PIECE_BYTES = 1 << 20


class Source:
    """Each folder of point files is a stream, and so is each PointCloud2 topic of the logs."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        topics: Collection[str] = (),
        fields: str | Sequence[str] | None = None,
        ignore: Path | None = None,
    ) -> None:
        self.path = Path(path)
        self.fields = fields if fields is None or isinstance(fields, str) else ",".join(fields)
        if self.fields:
            record_type(self.fields)
        self.is_folder = self.path.is_dir()
        self._root = self.path if self.is_folder else self.path.parent
        self._formats = self._list(ignore and ignore.resolve())
        self.size = sum(file.stat().st_size for file in self._formats)
        self.topics: Counter[Topic] = Counter()
        """The number of messages on each topic of the logs."""
        found: Counter[str] = Counter()
        for file, format in self._formats.items():
            if format in POINT_FORMATS:
                found[self._stream_of(file)] += 1
            elif format in LOG_FORMATS:
                self.topics.update(logs.survey(file, format))
        for topic, count in self.topics.items():
            if count and logs.holds_clouds(topic):
                found[topic.name] += count
        self.streams = self._select(found, topics)
        """The number of files or messages in each selected stream."""

    @property
    def formats(self) -> dict[str, int]:
        """The number of files of each format that may hold sweeps."""
        return dict(Counter(format for format in self._formats.values() if format != PLAIN))

    def items(self, *, carry: bool = True) -> Iterator[Item]:
        """Everything in the source, or without `carry` only the files that hold its sweeps."""
        drives: dict[Path, tuple[Drive, dict[Path, int]]] = {}
        folders, swept = _point_files_by_folder(self._formats), False
        for file, format in self._formats.items():
            name = file.relative_to(self._root).as_posix()
            content: Iterator[Item]
            if format in LOG_FORMATS:
                content = logs.items(file, name, format, self.streams)
            elif format in POINT_FORMATS and self._stream_of(file) in self.streams:
                if file.parent not in drives:
                    files = folders[file.parent]
                    drives = {file.parent: (Drive(files), {f: i for i, f in enumerate(files)})}
                drive, indices = drives[file.parent]
                content = self._point_file(file, Part(name, format), drive, indices[file])
            else:
                content = _plain_file(file, name) if carry else iter(())
            for item in content:
                swept |= isinstance(item, Cloud)
                yield item
        if not swept:
            raise FileError(f"{self.path}: no message on {_listed(self.streams)} has x, y and z")

    def sweeps(self) -> Iterator[Sweep]:
        """The sweeps of the only selected stream."""
        only_stream(self.path, self.streams)
        return (item.sweep for item in self.items(carry=False) if isinstance(item, Cloud))

    def _list(self, ignore: Path | None) -> dict[Path, str]:
        if not self.is_folder:
            if not self.path.is_file():
                raise FileError(f"{self.path}: no such file or folder")
            if not (format := format_of(self.path)):
                raise FileError(f"{self.path}: unknown format; use .{', .'.join(FORMATS)}")
            return {self.path: format}
        files = [file for file in files_below(self.path) if not ignore or file.resolve() != ignore]
        # A bag's metadata goes first, so that it survives a cut in the compressed file.
        files.sort(key=lambda file: file.name != "metadata.yaml")
        formats = {
            file: PLAIN if is_hidden(file.relative_to(self.path)) else format_of(file) or PLAIN
            for file in files
        }
        formats.update(dict.fromkeys(_other_arrays(formats), PLAIN))
        for file in files:
            # SQLite reads its journals itself, and they would corrupt the restored database.
            if formats[file] == "db3":
                for suffix in ("-wal", "-shm", "-journal"):
                    formats[file.with_name(file.name + suffix)] = ""
        return {file: format for file, format in formats.items() if format}

    def _stream_of(self, file: Path) -> str:
        folder = file.parent.relative_to(self._root)
        name = os.fsencode(folder).decode(errors="backslashreplace")
        return name if folder.parts else ROOT_STREAM

    def _select(self, found: Counter[str], topics: Collection[str]) -> dict[str, int]:
        if not found and self.topics:
            kinds = sorted({f"{topic.name!r} ({topic.type})" for topic in self.topics})
            raise FileError(
                f"{self.path} has no PointCloud2 messages, only {', '.join(kinds)}; "
                "if those are a lidar's packets, its driver must decode them first"
            )
        if not found:
            raise FileError(f"{self.path} holds no sweeps in any of .{', .'.join(FORMATS)}")
        return select_streams(self.path, found, topics)

    def _point_file(self, file: Path, part: Part, drive: Drive, index: int) -> Iterator[Item]:
        yield part
        time_ns, pose = drive.time_ns(index), drive.pose(index)
        with naming(file):
            for points, facts in module_of(part.format).load(file, self.fields):
                yield Cloud(self._stream_of(file), Sweep(points, time_ns, pose), facts)


def select_streams(path: Path, found: dict[str, int], topics: Collection[str]) -> dict[str, int]:
    """The streams that `topics` names, with or without a leading slash. None named means all."""
    wanted = {topic.strip("/") for topic in topics}
    if unknown := wanted - {name.strip("/") for name in found}:
        raise FileError(
            f"{path} has no stream {_listed(unknown)}; its streams are {_listed(found)}"
        )
    return {name: n for name, n in found.items() if not wanted or name.strip("/") in wanted}


def only_stream(path: Path, streams: Collection[str]) -> str:
    if len(streams) > 1:
        raise FileError(f"{path} holds the streams {_listed(streams)}; choose one with --topic")
    return next(iter(streams))


def _point_files_by_folder(formats: dict[Path, str]) -> dict[Path, list[Path]]:
    folders = defaultdict(list)
    for file, format in formats.items():
        if format in POINT_FORMATS:
            folders[file.parent].append(file)
    return folders


def _other_arrays(formats: dict[Path, str]) -> Iterator[Path]:
    """Poses, labels and calibration are saved as arrays too, and must not be coded as points."""
    for files in _point_files_by_folder(formats).values():
        has_series = sum(bool(re.search(r"\d", file.stem)) for file in files) > 1
        # A series is judged as a whole, since a sweep of four points looks like a transform.
        series = defaultdict(list)
        for file in files:
            if formats[file] in ("npy", "npz"):
                series[re.sub(r"\d+", "0", file.stem)].append(file)
        for pattern, arrays in series.items():
            if (has_series and "0" not in pattern) or not any(map(may_hold_points, arrays)):
                yield from arrays


def _plain_file(file: Path, name: str) -> Iterator[Item]:
    with file.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        yield Part(name, PLAIN, {"size": size})
        yield from iter(lambda: stream.read(_PIECE_BYTES), b"")
        if stream.tell() != size:
            raise FileError(f"{file} changed while it was being read")


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
