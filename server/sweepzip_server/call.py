"""One Compress, Upload or Decompress call, apart from gRPC."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

from grpc import StatusCode

from sweepzip.errors import OptionError, SweepzipError
from sweepzip.remote.backlog import Method
from sweepzip.remote.errors import ServiceError
from sweepzip.v1 import service_pb2 as pb
from sweepzip_server import metrics
from sweepzip_server.buffers import Buffers
from sweepzip_server.status import SequenceError, label, overloaded, rejection

FLUSH_S = 5.0
"""Time to store what was coded for a call that has broken."""
_MAX_UNREAD_REPLIES = 2


class Pipeline(Protocol):
    """What becomes of a call's sweeps or frames."""

    async def take(self, sequence: int, request: Any) -> None:
        """Handle a request. Any `SweepzipError` but a `ServiceError` rejects that one alone."""

    async def finish(self) -> None:
        """Wait until all that was taken is durable."""

    def close(self) -> None: ...


class Call:
    """`run` outlives the caller for long enough to flush, so it is a task of the server's own."""

    def __init__(
        self, method: Method, start: pb.Start, max_in_flight: int, buffers: Buffers
    ) -> None:
        self.method, self.start = method, start
        self.failure: ServiceError | None = None
        self._requests: asyncio.Queue[Any] = asyncio.Queue()
        self._max_in_flight, self._in_flight, self._buffers = max_in_flight, 0, buffers
        self._request_done = asyncio.Event()
        self._replies: asyncio.Queue[Any] = asyncio.Queue()
        self._reply_taken = asyncio.Event()
        self._deadline: asyncio.Timeout | None = None
        self._stop_by: float | None = None
        self._over = False

    async def reply(self, message: Any) -> None:
        """Waits while the caller does not read, so that such a caller holds little memory."""
        while self._replies.qsize() >= _MAX_UNREAD_REPLIES and not (self.failure or self._over):
            self._reply_taken.clear()
            await self._reply_taken.wait()
        if not self._over:
            self._replies.put_nowait(message)

    async def replies(self) -> AsyncIterator[Any]:
        while (message := await self._replies.get()) is not None:
            self._reply_taken.set()
            yield message

    def stop(self, failure: ServiceError, grace_s: float) -> None:
        """Take no more requests, flush for up to `grace_s`, and then fail the call."""
        if not (self.failure or self._over):
            self.failure = failure
            self._stop_by = asyncio.get_running_loop().time() + grace_s
            if self._deadline:
                self._deadline.reschedule(self._stop_by)
            while not self._requests.empty():
                self._requests.get_nowait()
            self._buffers.forget(self)
            self._requests.put_nowait(None)
            self._reply_taken.set()

    async def run(
        self, pipeline: Pipeline, read: Callable[[], Any], first: Any, started: pb.Started
    ) -> None:
        """`read` waits for the next request, and gives None at the end."""
        reading = asyncio.create_task(self._read(read, first))
        try:
            async with asyncio.timeout_at(self._stop_by) as self._deadline:
                await self.reply(started)
                await self._take_all(pipeline)
                await pipeline.finish()
        except TimeoutError:
            if not self.failure:
                raise
        finally:
            self._over = True
            reading.cancel()
            self._buffers.forget(self)
            pipeline.close()
            self._replies.put_nowait(None)
            self._reply_taken.set()

    async def _read(self, read: Callable[[], Any], first: Any) -> None:
        try:
            request = first or await read()
            while request is not None and not self.failure:
                self._queue(request)
                del request  # Or an idle call would keep its last sweep.
                while self._in_flight >= self._max_in_flight or not self._buffers.has_room(self):
                    self._request_done.clear()
                    await self._request_done.wait()
                request = await read()
        except Exception:
            error = ServiceError("a request could not be read", StatusCode.INVALID_ARGUMENT)
            self.stop(error, FLUSH_S)
        self._requests.put_nowait(None)

    def _queue(self, request: Any) -> None:
        size = request.ByteSize()
        self._in_flight += 1
        self._requests.put_nowait((request, size, time.monotonic()))
        if largest := self._buffers.hold(self, size):
            largest.stop(overloaded("its buffers are used up"), FLUSH_S)

    async def _take_all(self, pipeline: Pipeline) -> None:
        lowest = 0
        while (queued := await self._requests.get()) is not None:
            request, size, read_at = queued
            sequence = request.sequence if request.HasField("sequence") else min(lowest, 2**64 - 1)
            try:
                if self.method != "Decompress" and request.HasField("start"):
                    raise OptionError("only a call's first message may hold a start")
                if sequence < lowest:
                    raise SequenceError(f"sequence {sequence} follows {lowest - 1}; it must rise")
                lowest = sequence + 1
                await pipeline.take(sequence, request)
            except ServiceError:
                raise
            except SweepzipError as error:
                rejected = rejection(sequence, error)
                reason = label(pb.RejectReason.Name(rejected.reason), "REJECT_REASON_")
                metrics.rejects.labels(reason).inc()
                await self.reply(rejected)
            metrics.reply_seconds.labels(self.method).observe(time.monotonic() - read_at)
            del queued, request
            self._in_flight -= 1
            self._buffers.release(self, size)
            self._request_done.set()
