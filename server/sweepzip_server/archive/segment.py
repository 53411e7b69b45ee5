"""One stored object, and the key that describes it.

    VEHICLE/SENSOR/2025-06-01/1230/EARLIEST_LATEST_RECORDING_FIRST_LAST_COUNT_HASH.mcap

The key describes the segment's own frames, which all lie in that UTC minute. Frames before FIRST
are a lead-in from the keyframe: an earlier segment owns them, and has a `Link` to this one.
"""

import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from sweepzip.errors import FileError
from sweepzip.frame import FrameInfo
from sweepzip.framefile import read_frames, write_frames
from sweepzip.remote.names import NAME, RECORDING
from sweepzip.remote.times import EPOCH
from sweepzip.v1 import service_pb2 as pb

MINUTE_NS = 60 * 10**9
JUMP_NS = 2 * 10**9
_KEY = re.compile(
    rf"({NAME})/({NAME})/[\d-]+/\d+/(-?\d+)_(-?\d+)_({RECORDING})_(\d+)_(\d+)_(\d+)_(\w+)\.mcap"
)
_LINK_KEY = re.compile(r"(.+)\.(-?\d+)_(\w+)\.link")


def minute_folder(time_ns: int) -> str:
    """Folders sort as their times do."""
    return f"{EPOCH + timedelta(minutes=time_ns // MINUTE_NS):%Y-%m-%d/%H%M}"


def clock_jumps(before_ns: int, after_ns: int) -> bool:
    return not 0 <= after_ns - before_ns <= JUMP_NS


@dataclass(frozen=True)
class Range:
    """`start_ns` is inclusive and `end_ns` exclusive."""

    start_ns: int = -(1 << 63)
    end_ns: int = 1 << 63

    def __contains__(self, time_ns: int) -> bool:
        return self.start_ns <= time_ns < self.end_ns


@dataclass(frozen=True)
class Segment:
    vehicle: str
    sensor: str
    earliest_ns: int
    latest_ns: int
    recording: str
    first: int
    last: int
    count: int
    digest: str
    size: int
    arrived: float = 0.0
    """Seconds since the Unix epoch on the store's clock."""

    @property
    def key(self) -> str:
        name = (
            f"{self.earliest_ns}_{self.latest_ns}_{self.recording}"
            f"_{self.first}_{self.last}_{self.count}_{self.digest}.mcap"
        )
        return f"{self.vehicle}/{self.sensor}/{minute_folder(self.earliest_ns)}/{name}"

    @property
    def dense(self) -> bool:
        """It holds every sequence from the first to the last."""
        return self.count == self.last - self.first + 1

    def touches(self, times: Range) -> bool:
        return self.latest_ns >= times.start_ns and self.earliest_ns < times.end_ns

    def within(self, times: Range) -> bool:
        return self.earliest_ns in times and self.latest_ns in times

    @classmethod
    def parse(cls, key: str, size: int, arrived: float) -> Self | None:
        """None for any other object, which is then neither read nor removed."""
        if not (match := _KEY.fullmatch(key)):
            return None
        vehicle, sensor, earliest, latest, recording, first, last, count, digest = match.groups()
        times, numbers = (int(earliest), int(latest)), (int(first), int(last), int(count))
        return cls(vehicle, sensor, *times, recording, *numbers, digest, size, arrived)

    @classmethod
    def pack(
        cls, start: pb.Start, frames: Sequence[bytes], own: Sequence[FrameInfo]
    ) -> tuple[Self, bytes]:
        """`own` describes the last of `frames`, whose times do not fall."""
        vehicle, sensor, recording = start.stream.vehicle, start.stream.sensor, start.recording_id
        write_frames(
            file := io.BytesIO(), frames, stream=f"{vehicle}/{sensor}", recording=recording
        )
        data = file.getvalue()
        times, numbers = (own[0].time_ns, own[-1].time_ns), (own[0].sequence, own[-1].sequence)
        segment = cls(
            vehicle, sensor, *times, recording, *numbers, len(own), _digest(data), len(data)
        )
        return segment, data

    def unpack(self, data: bytes) -> list[bytes]:
        if _digest(data) != self.digest:
            raise FileError(f"{self.key} does not match the hash in its name")
        return list(read_frames(io.BytesIO(data)))


@dataclass(frozen=True)
class Link:
    """An empty object beside a segment, which names a later one that repeats its frames.

    After a clock jump that one may lie in any folder, so `Delete` could not find it otherwise.
    """

    source: Segment
    target_earliest_ns: int
    target_digest: str

    @property
    def key(self) -> str:
        stem = self.source.key.removesuffix(".mcap")
        return f"{stem}.{self.target_earliest_ns}_{self.target_digest}.link"

    @classmethod
    def parse(cls, key: str, arrived: float) -> Self | None:
        if not (match := _LINK_KEY.fullmatch(key)):
            return None
        source = Segment.parse(f"{match[1]}.mcap", 0, arrived)
        return cls(source, int(match[2]), match[3]) if source else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
