"""Segments in a local folder or an S3 bucket."""

import asyncio
import re
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit

from grpc import StatusCode
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from sweepzip.disk import make_directory, sync
from sweepzip.errors import FileError, OptionError
from sweepzip.remote.errors import ServiceError
from sweepzip.remote.names import NAME
from sweepzip_server import logs, metrics
from sweepzip_server.archive.segment import MINUTE_NS, Link, Range, Segment, minute_folder

_log = logs.logger(__name__)

_DRAFTS = ".incoming"
_STALE_DRAFT_S = 3600
_DIRECT_MINUTES = 3
"""A range this short is looked up by its folders' names, with no listing of days or minutes."""


class Archive:
    """Storage that fails raises a `ServiceError` that may be retried."""

    def __init__(self, location: str) -> None:
        self._root: Path | None = None
        self._store: LocalStore | S3Store
        url = urlsplit(location if "://" in location else "")
        if url.scheme == "s3":
            self.location = location
            try:
                self._store = S3Store.from_url(
                    location,
                    retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=30)},
                )
            except BaseError as error:
                raise OptionError(f"the archive's URL cannot be used: {_brief(error)}") from None
        elif location and url.scheme in ("", "file"):
            path = unquote(url.netloc + url.path) if url.scheme else location
            self._root = Path(path).expanduser().resolve()
            self.location = str(self._root)
            make_directory(self._root / _DRAFTS)
            self._store = LocalStore(self._root, automatic_cleanup=True)
            for draft in (self._root / _DRAFTS).iterdir():
                with suppress(FileNotFoundError):
                    if time.time() - draft.stat().st_mtime > _STALE_DRAFT_S:
                        draft.unlink()
        else:
            raise OptionError(f"the archive is {location!r}; use a folder or s3://BUCKET/PREFIX")

    async def put(self, segment: Segment, data: bytes) -> None:
        """Returns once the segment would survive a power cut."""
        await self._put(segment.key, data)
        metrics.archive_segments.inc()
        metrics.archive_bytes.inc(len(data))

    async def link(self, source: Segment, target: Segment) -> None:
        await self._put(Link(source, target.earliest_ns, target.digest).key, b"")

    async def _put(self, key: str, data: bytes) -> None:
        with _operation("put"):
            if self._root is None:
                await self._store.put_async(key, data, use_multipart=False)
            else:
                await asyncio.to_thread(self._put_local, self._root, key, data)

    def _put_local(self, root: Path, key: str, data: bytes) -> None:
        """obstore never flushes, and a key must not appear before its content is on disk."""
        draft = f"{_DRAFTS}/{uuid.uuid4().hex}"
        try:
            self._store.put(draft, data, use_multipart=False)
            sync(root / draft)
            self._store.rename(draft, key)
        finally:
            (root / draft).unlink(missing_ok=True)
        for folder in Path(key).parents:
            sync(root / folder)

    async def get(self, segment: Segment) -> list[bytes]:
        """A segment's frames. Raises `FileError` if it is damaged, or was removed just now."""
        with _operation("get"):
            try:
                data = await (await self._store.get_async(segment.key)).bytes_async()
            except FileNotFoundError:
                raise FileError(f"{segment.key} has been removed") from None
        return await asyncio.to_thread(segment.unpack, bytes(data))

    async def remove(self, segments: Sequence[Segment], links: Sequence[Link], cause: str) -> None:
        async def remove_one(stored: Segment | Link) -> None:
            with suppress(FileNotFoundError):  # Another replica was first.
                await self._store.delete_async(stored.key)
                metrics.archive_removed.labels(cause).inc(isinstance(stored, Segment))

        if segments or links:
            with _operation("delete"):
                await asyncio.gather(*map(remove_one, segments))
                await asyncio.gather(*map(remove_one, links))  # Never before their segments.

    async def streams(self, vehicle: str = "", sensor: str = "") -> AsyncIterator[tuple[str, str]]:
        """(vehicle, sensor) pairs in order. An empty name matches all."""
        for found in [vehicle] if vehicle else await self.vehicles():
            for name in await self._folders(found, NAME):
                if sensor in ("", name):
                    yield found, name

    async def vehicles(self) -> list[str]:
        return await self._folders("", NAME)

    async def minutes(
        self, vehicle: str, sensor: str, times: Range
    ) -> AsyncIterator[list[Segment]]:
        """The segments that touch a range: a list for each minute, by first sequence."""
        async for segments, _ in self.minutes_with_links(vehicle, sensor, times):
            if segments:
                yield segments

    async def minutes_with_links(
        self, vehicle: str, sensor: str, times: Range
    ) -> AsyncIterator[tuple[list[Segment], list[Link]]]:
        async for folder in self._minute_folders(f"{vehicle}/{sensor}", times):
            with _operation("list"):
                objects = (await self._store.list_with_delimiter_async(folder))["objects"]
            segments, links = [], []
            for each in objects:
                key, arrived = each["path"], each["last_modified"].timestamp()
                if segment := Segment.parse(key, each["size"], arrived):
                    if segment.touches(times):
                        segments.append(segment)
                elif (link := Link.parse(key, arrived)) and link.source.touches(times):
                    links.append(link)
            yield sorted(segments, key=lambda s: (s.first, -s.last, s.digest)), links

    async def _minute_folders(self, stream: str, times: Range) -> AsyncIterator[str]:
        minutes = range(times.start_ns // MINUTE_NS, (times.end_ns - 1) // MINUTE_NS + 1)
        if len(minutes) <= _DIRECT_MINUTES:
            for minute in minutes:
                yield f"{stream}/{minute_folder(minute * MINUTE_NS)}"
            return
        low, high = minute_folder(times.start_ns), minute_folder(times.end_ns - 1)
        for day in await self._folders(stream, r"\d{4}-\d\d-\d\d"):
            if low[: len(day)] <= day <= high[: len(day)]:
                for name in await self._folders(f"{stream}/{day}", r"\d{4}"):
                    if low <= f"{day}/{name}" <= high:
                        yield f"{stream}/{day}/{name}"

    async def _folders(self, parent: str, pattern: str) -> list[str]:
        with _operation("list"):
            listing = await self._store.list_with_delimiter_async(parent or None)
        names = (path.rstrip("/").rpartition("/")[2] for path in listing["common_prefixes"])
        return sorted(name for name in names if re.fullmatch(pattern, name))


@contextmanager
def _operation(name: str) -> Iterator[None]:
    try:
        with metrics.archive_seconds.labels(name).time():
            yield
    except (BaseError, OSError) as error:
        metrics.archive_errors.labels(name).inc()
        _log.error("storage failed", operation=name, error=_brief(error))
        raise ServiceError("the archive is failing", StatusCode.UNAVAILABLE, 1) from None


def _brief(error: Exception) -> str:
    return str(error).partition("\n\nDebug source")[0]
