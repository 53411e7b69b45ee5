"""Which calls a node takes on, how long they may last, and how they end when it stops."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from grpc import StatusCode

from sweepzip.remote.backlog import Method
from sweepzip.remote.errors import ServiceError
from sweepzip.v1 import service_pb2 as pb
from sweepzip_server import logs, metrics
from sweepzip_server.buffers import Buffers
from sweepzip_server.call import FLUSH_S, Call
from sweepzip_server.node import Node
from sweepzip_server.settings import MIB
from sweepzip_server.status import overloaded, token_expired
from sweepzip_server.tokens import Grant

_log = logs.logger(__name__)


def _moving(why: str = "shutting down") -> ServiceError:
    return ServiceError(f"the server is {why}", StatusCode.UNAVAILABLE)


class Admission:
    def __init__(self, node: Node) -> None:
        self._node, self._limits = node, node.limits
        self._draining = False
        self._streams = self._reads = 0
        self._calls: dict[Call, asyncio.Task] = {}
        self._buffers = Buffers(node.limits.max_buffered_mib * MIB)
        metrics.live_streams.set_function(lambda: self._streams)
        metrics.live_reads.set_function(lambda: self._reads)
        metrics.buffered_bytes.set_function(lambda: self._buffers.total_bytes)

    async def drain(self) -> None:
        """Refuse new calls, and end the open ones once they have flushed."""
        self._draining = True
        for call in self._calls:
            call.stop(_moving(), self._limits.drain_s)
        await asyncio.gather(*self._calls.values(), return_exceptions=True)

    def check_open(self) -> None:
        if self._draining:
            raise _moving()

    @contextmanager
    def read(self) -> Iterator[None]:
        if self._reads >= self._limits.max_reads:
            raise overloaded(f"{self._reads} reads are open")
        self._reads += 1
        try:
            yield
        finally:
            self._reads -= 1

    @contextmanager
    def stream(
        self, method: Method, start: pb.Start, grant: Grant, read: Callable[[], Any], first: Any
    ) -> Iterator[tuple[Call, asyncio.Task]]:
        """A call, and the task that runs it. `read` and `first` are as for `Call.run`."""
        call = Call(method, start, self._limits.max_in_flight, self._buffers)
        running = self._admit(call, read, first)
        deadline = self._limit_life(call, grant)
        self._streams += 1
        try:
            yield call, running
        finally:
            self._streams -= 1
            deadline.cancel()
            call.stop(ServiceError("the caller left", StatusCode.CANCELLED), FLUSH_S)

    def _limit_life(self, call: Call, grant: Grant) -> asyncio.TimerHandle:
        life_s, why = min(grant.expires - time.time(), 1e9), token_expired()
        if rebalance_s := self._limits.rebalance_s:
            rebalance_s *= random.uniform(0.75, 1.25)  # Or a fleet would move all at once.
            if rebalance_s < life_s:
                life_s, why = rebalance_s, _moving("rebalancing its streams")
        return asyncio.get_running_loop().call_later(life_s, call.stop, why, FLUSH_S)

    def _admit(self, call: Call, read: Any, first: Any) -> asyncio.Task:
        node, start = self._node, call.start
        replaced = [
            other
            for other in self._calls
            if start.recording_id
            and (other.start.stream, other.start.recording_id) == (start.stream, start.recording_id)
        ]
        self.check_open()
        # A caller's own dead call must not lock it out, though that may keep its slot for a while.
        if self._streams >= self._limits.max_streams * (2 if replaced else 1):
            raise overloaded(f"{self._streams} streams are open")
        if node.pool and node.pool.queued >= self._limits.max_queued:
            raise overloaded(f"{node.pool.queued} sweeps wait for a worker")
        pipeline = node.pipeline(call)
        for other in replaced:
            other.stop(ServiceError("a newer call took over", StatusCode.ABORTED), FLUSH_S)
        stream = start.stream
        _log.info(
            "stream opened",
            method=call.method,
            vehicle=stream.vehicle,
            sensor=stream.sensor,
            recording=start.recording_id,
        )
        started = pb.Started(recording_id=start.recording_id, limits=node.limits_for(call))
        self._calls[call] = running = asyncio.create_task(call.run(pipeline, read, first, started))
        running.add_done_callback(lambda _: self._calls.pop(call))
        return running
