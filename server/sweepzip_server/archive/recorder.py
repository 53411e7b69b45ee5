"""Cuts one call's frames into segments, stores them in order, and says what is durable."""

import asyncio
import time
from collections import deque

from sweepzip.frame import FrameInfo
from sweepzip.remote.errors import ServiceError
from sweepzip.v1 import service_pb2 as pb
from sweepzip_server import metrics
from sweepzip_server.archive.segment import MINUTE_NS, Segment, clock_jumps
from sweepzip_server.archive.store import Archive
from sweepzip_server.call import Call

_MAX_PENDING_SEGMENTS = 2
_MAX_RETRY_S = 5.0


class Recorder:
    def __init__(self, archive: Archive, call: Call, age_s: float, max_run_bytes: int) -> None:
        self._archive, self._call = archive, call
        self._age_s, self._max_run_bytes = age_s, max_run_bytes
        self._run: list[bytes] = []
        """The frames since the last keyframe."""
        self._run_bytes = self._closings = 0
        self._open: list[FrameInfo] = []
        """The end of the run, which no segment owns yet."""
        self._due = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._pending: deque[asyncio.Task] = deque()
        self._stored: Segment | None = None

    def keyframe_cause(self, time_ns: int) -> str | None:
        """Why a sweep of this time should be a keyframe: it would open a segment."""
        if not self._run:
            return None
        if not self._open or time.monotonic() >= self._due:
            return "segment_age"
        if self._run_bytes > self._max_run_bytes // 2:
            return "segment_size"
        return self._break_before(time_ns)

    async def add(self, frame: bytes, info: FrameInfo) -> None:
        """Waits while storage is behind, which in turn holds the caller back."""
        if info.keyframe or self._break_before(info.time_ns):
            self._close_segment()
        if info.keyframe:
            self._run, self._run_bytes, self._closings = [], 0, 0
        if not self._open:
            # Each closing without a keyframe stores the run again, so they grow rarer.
            age_s = self._age_s * 2 ** min(self._closings, 6)
            self._due = time.monotonic() + age_s
            self._timer = asyncio.get_running_loop().call_later(age_s, self._close_segment)
        self._run.append(frame)
        self._run_bytes += len(frame)
        self._open.append(info)
        await self._wait_for_storage(_MAX_PENDING_SEGMENTS)

    async def finish(self) -> None:
        self._close_segment()
        await self._wait_for_storage(0)

    def close(self) -> None:
        """What is not stored by now was never acknowledged, so the caller still has it."""
        if self._timer:
            self._timer.cancel()
        for task in self._pending:
            task.cancel()

    def _break_before(self, time_ns: int) -> str | None:
        if not self._open:
            return None
        last_ns = self._open[-1].time_ns
        if clock_jumps(last_ns, time_ns):
            return "clock_jump"
        return "minute" if last_ns // MINUTE_NS != time_ns // MINUTE_NS else None

    def _close_segment(self) -> None:
        if self._open:
            assert self._timer is not None
            self._timer.cancel()
            before = self._pending[-1] if self._pending else None
            task = asyncio.create_task(self._store(list(self._run), self._open, before))
            metrics.archive_pending.inc()
            task.add_done_callback(lambda _: metrics.archive_pending.dec())
            self._pending.append(task)
            self._open = []
            self._closings += 1

    async def _wait_for_storage(self, allowed: int) -> None:
        while self._pending and (len(self._pending) > allowed or self._pending[0].done()):
            await self._pending[0]
            self._pending.popleft()

    async def _store(
        self, frames: list[bytes], own: list[FrameInfo], before: asyncio.Task | None
    ) -> None:
        if before:
            await before  # `Durable` covers everything earlier.
        segment, data = await asyncio.to_thread(Segment.pack, self._call.start, frames, own)
        delay_s = first_delay_s = 0.2
        while True:
            try:
                if self._stored and len(frames) > len(own):
                    await self._archive.link(self._stored, segment)
                await self._archive.put(segment, data)
                self._stored = segment
                return await self._call.reply(pb.Durable(through_sequence=segment.last))
            except ServiceError as error:
                if delay_s == first_delay_s:
                    await self._call.reply(pb.Stalled(message=str(error)))
                await asyncio.sleep(delay_s)
                delay_s = min(2 * delay_s, _MAX_RETRY_S)
