"""Removing segments, on request and by age."""

import asyncio
import time
from collections.abc import Iterable

from sweepzip.remote.errors import ServiceError
from sweepzip.v1 import service_pb2 as pb
from sweepzip_server import logs
from sweepzip_server.archive.coverage import Tally
from sweepzip_server.archive.segment import Link, Range
from sweepzip_server.archive.store import Archive

_log = logs.logger(__name__)

_MAX_RETENTION_PERIOD_S = 3600.0


async def delete(archive: Archive, vehicle: str, sensor: str, times: Range) -> pb.DeleteResponse:
    """A segment whose frames would live on in a later one is kept, and reported as kept."""
    response = pb.DeleteResponse()
    async for stream in archive.streams(vehicle, sensor):
        tally = Tally(*stream)
        async for segments, links in archive.minutes_with_links(*stream, times):
            kept = {segment.key for segment in segments if not segment.within(times)}
            kept |= await _repeated_outside(archive, links, times)
            gone = [segment for segment in segments if segment.key not in kept]
            await archive.remove(gone, [k for k in links if k.source.key not in kept], "delete")
            tally.add(gone)
            response.kept_segments += len(segments) - len(gone)
        if tally.coverage.segments:
            response.removed.append(tally.coverage)
    removed = sum(coverage.segments for coverage in response.removed)
    _log.info("deleted", vehicle=vehicle, sensor=sensor, segments=removed, **vars(times))
    return response


async def keep_retention(archive: Archive, retention_s: float) -> None:
    """Remove, for ever, what arrived too long ago. A sensor's clock plays no part."""
    while True:
        oldest = time.time() - retention_s
        try:
            async for stream in archive.streams():
                async for segments, links in archive.minutes_with_links(*stream, Range()):
                    await archive.remove(
                        [segment for segment in segments if segment.arrived < oldest],
                        [link for link in links if link.source.arrived < oldest],
                        "retention",
                    )
        except ServiceError:
            _log.warning("retention will go on in its next round")
        await asyncio.sleep(min(retention_s / 4, _MAX_RETENTION_PERIOD_S))


async def _repeated_outside(archive: Archive, links: Iterable[Link], times: Range) -> set[str]:
    """The keys of the links' sources whose frames a segment not wholly in `times` repeats."""
    if times == Range():
        return set()
    return {link.source.key for link in links if await _leads_outside(archive, link, times)}


async def _leads_outside(archive: Archive, link: Link, times: Range) -> bool:
    stream, waiting = (link.source.vehicle, link.source.sensor), [link]
    while waiting:
        link = waiting.pop()
        instant = Range(link.target_earliest_ns, link.target_earliest_ns + 1)
        async for segments, links in archive.minutes_with_links(*stream, instant):
            if any(s.digest == link.target_digest and not s.within(times) for s in segments):
                return True
            waiting += (onward for onward in links if onward.source.digest == link.target_digest)
    return False
