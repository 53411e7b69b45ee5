"""What a stream holds. Keys alone are enough to tell."""

from collections.abc import Callable, Iterable

from sweepzip.v1 import service_pb2 as pb
from sweepzip_server.archive.segment import JUMP_NS, Range, Segment
from sweepzip_server.archive.store import Archive

_PAGE_STREAMS = 1000
_PAGE_SEGMENTS = 100_000


class Tally:
    """Joins a stream's segments, given minute by minute, into spans."""

    def __init__(self, vehicle: str, sensor: str) -> None:
        self.coverage = pb.StreamCoverage(stream=pb.Stream(vehicle=vehicle, sensor=sensor))
        self._latest: dict[str, pb.Span] = {}

    def add(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            self.coverage.segments += 1
            self.coverage.stored_bytes += segment.size
            span = self._latest.get(segment.recording)
            if span is None or not _continues(span, segment):
                span = self._latest[segment.recording] = self.coverage.spans.add(
                    recording_id=segment.recording,
                    start_ns=segment.earliest_ns,
                    first_sequence=segment.first,
                    end_ns=segment.earliest_ns,
                    last_sequence=segment.last,
                    sweeps=segment.count,
                )
            span.sweeps += min(segment.count, max(0, segment.last - span.last_sequence))
            span.last_sequence = max(span.last_sequence, segment.last)
            span.end_ns = max(span.end_ns, min(segment.latest_ns + 1, (1 << 63) - 1))


def _continues(span: pb.Span, segment: Segment) -> bool:
    if segment.first == span.last_sequence + 1:
        return 0 <= segment.earliest_ns - (span.end_ns - 1) <= JUMP_NS
    return span.first_sequence <= segment.first <= span.last_sequence


async def list_streams(
    archive: Archive, request: pb.ListStreamsRequest, times: Range, visible: Callable[[str], bool]
) -> pb.ListStreamsResponse:
    response, scanned = pb.ListStreamsResponse(), 0
    resume_at = tuple(request.page_token.partition("/")[::2])
    for vehicle in [request.vehicle] if request.vehicle else await archive.vehicles():
        if vehicle < resume_at[0] or not visible(vehicle):
            continue
        async for stream in archive.streams(vehicle, request.sensor):
            if stream < resume_at:
                continue
            if len(response.streams) >= _PAGE_STREAMS or scanned >= _PAGE_SEGMENTS:
                response.next_page_token = "/".join(stream)
                return response
            tally = Tally(*stream)
            async for segments in archive.minutes(*stream, times):
                if request.names_only:
                    response.streams.append(tally.coverage)
                    break
                tally.add(segments)
            if tally.coverage.segments:
                tally.coverage.spans.sort(key=lambda span: span.start_ns)
                response.streams.append(tally.coverage)
                scanned += tally.coverage.segments
    return response
