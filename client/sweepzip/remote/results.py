"""What a server says about its archive."""

from dataclasses import dataclass
from typing import Self

from sweepzip.remote.times import to_iso
from sweepzip.v1 import service_pb2 as pb


@dataclass(frozen=True)
class Gap:
    """A break between two stored sweeps, whose times are `from_ns` and `to_ns`.

    `cause` is "missing_sweeps", "new_recording", "clock_jump" or "damaged".
    """

    cause: str
    from_ns: int
    to_ns: int
    missing_sweeps: int

    def __str__(self) -> str:
        missing = f" ({self.missing_sweeps:,})" if self.missing_sweeps else ""
        cause = self.cause.replace("_", " ")
        return f"gap from {to_iso(self.from_ns)} to {to_iso(self.to_ns)}: {cause}{missing}"

    @classmethod
    def from_proto(cls, gap: pb.Gap) -> Self:
        cause = pb.GapCause.Name(gap.cause).removeprefix("GAP_CAUSE_").lower()
        return cls(cause, gap.from_ns, gap.to_ns, gap.missing_sweeps)


@dataclass(frozen=True)
class Span:
    """A stretch of one recording. `end_ns` is exclusive, so the pair can be given to `retrieve`."""

    recording: str
    start_ns: int
    end_ns: int
    sweeps: int


@dataclass(frozen=True)
class Coverage:
    """What a stream holds. A gap lies between each span and the next."""

    vehicle: str
    sensor: str
    spans: tuple[Span, ...]
    segments: int
    stored_bytes: int

    @property
    def sweeps(self) -> int:
        return sum(span.sweeps for span in self.spans)

    @classmethod
    def from_proto(cls, found: pb.StreamCoverage) -> Self:
        spans = tuple(Span(s.recording_id, s.start_ns, s.end_ns, s.sweeps) for s in found.spans)
        stream = found.stream
        return cls(stream.vehicle, stream.sensor, spans, found.segments, found.stored_bytes)


@dataclass(frozen=True)
class Deletion:
    """`kept_segments` are still stored: they, or their keyframe's run, reach outside the range."""

    removed: tuple[Coverage, ...]
    kept_segments: int
