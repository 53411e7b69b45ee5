"""A gateway: vehicles' calls go to a spool on disk, and from there to an upstream server.

It passes on upstream's `Durable` and never gives its own, so a vehicle still holds whatever the
spool holds. The spool lets that data travel on while the vehicle is away.
"""

import asyncio
import itertools
from pathlib import Path
from typing import Any

from grpc import StatusCode

from sweepzip.frame import FrameInfo
from sweepzip.options import CodecOptions
from sweepzip.remote.backlog import Entry
from sweepzip.remote.connection import Connection
from sweepzip.remote.endpoint import Endpoint
from sweepzip.remote.errors import ServiceError, SpoolError, SpoolFullError
from sweepzip.remote.spool import Spool, SpooledBacklog
from sweepzip.remote.transfer import Transfer
from sweepzip.v1 import service_pb2 as pb
from sweepzip_server import logs, metrics
from sweepzip_server.call import Call, Pipeline
from sweepzip_server.node import Node
from sweepzip_server.pipelines import Sink, check_size, checked_frame
from sweepzip_server.settings import Limits, Workers
from sweepzip_server.status import TooLargeError, failure

_log = logs.logger(__name__)

_RELAY_IN_FLIGHT = 1 << 20
"""A relayed sweep is encoded only upstream, and a vehicle should not wait for that to send more."""
_REFUSED_RETRY_S = 30.0
_FULL_RETRY_S = 0.2


class Gateway(Node):
    def __init__(
        self,
        limits: Limits,
        workers: Workers | None,
        upstream: Endpoint,
        *,
        connections: int,
        spool: Path,
        spool_bytes: int,
    ) -> None:
        super().__init__(limits, workers)
        self.info.gateway = True
        self._connections = [Connection(upstream) for _ in range(connections)]
        self.connections = itertools.cycle(self._connections)
        self.spool = Spool(spool, spool_bytes, keep_rejected=False)
        self.forwarders: list[Forwarder] = []
        metrics.gateway_spool_limit.set(spool_bytes)
        metrics.gateway_spool_bytes.set_function(lambda: self.spool.used_bytes)
        metrics.gateway_pending.set_function(
            lambda: sum(f.backlog.pending for f in self.forwarders)
        )
        for backlog in self.spool.recovered:
            Forwarder(self, backlog, None).begin()

    async def stop(self) -> None:
        forwarders = list(self.forwarders)
        for forwarder in forwarders:
            forwarder.task.cancel()
        for forwarder in forwarders:
            try:
                await forwarder.backlog.save()
            except SpoolError as error:
                _log.error("the spool is incomplete", error=str(error))
        await self.spool.close()
        for connection in self._connections:
            await connection.close()
        await super().stop()

    def limits_for(self, call: Call) -> pb.Limits:
        limits = pb.Limits()
        limits.CopyFrom(self.info.limits)
        if self._relays(call):
            limits.max_sweeps_in_flight = _RELAY_IN_FLIGHT
        return limits

    def pipeline(self, call: Call) -> Pipeline:
        if not self._relays(call):
            return super().pipeline(call)
        CodecOptions.from_proto(call.start.options)
        return Forwarder(self, self.spool.backlog(call.method, call.start), call)

    def _relays(self, call: Call) -> bool:
        return call.method == "Upload" or (call.method == "Compress" and self.pool is None)

    def _sink(self, call: Call) -> Sink:
        return Forwarder(self, self.spool.backlog("Upload", call.start), call)


class Forwarder:
    """One call's way upstream: the whole pipeline of a relayed call, or an encoder's sink."""

    def __init__(self, gateway: Gateway, backlog: SpooledBacklog, call: Call | None) -> None:
        self._gateway, self.backlog, self._call = gateway, backlog, call
        self._relay = call is not None and call.method == backlog.method
        self._keyframe_requested = self._begun = self._stalled = False
        self._run_bytes = 0

    async def take(self, sequence: int, request: Any) -> None:
        limits = self._gateway.info.limits
        request.sequence = sequence
        if self.backlog.method == "Upload":
            standalone = checked_frame(limits, request.frame, sequence).keyframe
        else:
            self._keyframe_requested |= request.keyframe
            check_size(limits, request.sweep.header, len(request.sweep.data))
            standalone, request.keyframe = True, self._keyframe_requested
        await self._spool(Entry(sequence, standalone, request.ByteSize(), request))
        self._keyframe_requested = False

    def keyframe_cause(self, time_ns: int) -> str | None:
        too_long = self._run_bytes > self._gateway.info.limits.max_run_bytes // 2
        return "segment_size" if too_long else None

    async def add(self, frame: bytes, info: FrameInfo) -> None:
        self._run_bytes = len(frame) + (0 if info.keyframe else self._run_bytes)
        request = pb.UploadRequest(sequence=info.sequence, frame=frame)
        try:
            await self._spool(Entry(info.sequence, info.keyframe, len(frame), request))
        except TooLargeError as error:  # The vehicle has the frame, so it is too late to reject.
            raise ServiceError(str(error), StatusCode.FAILED_PRECONDITION) from None

    async def finish(self) -> None:
        self.backlog.close()
        if self._begun:
            await asyncio.wait([self.task])

    def close(self) -> None:
        self.backlog.close()
        self._call = None

    def begin(self) -> None:
        """Start forwarding, after what earlier calls of the recording have left."""
        earlier = [other for other in self._gateway.forwarders if self._follows(other)]
        self._begun = True
        self._gateway.forwarders.append(self)
        self.task = asyncio.create_task(self._forward(earlier))
        self.task.add_done_callback(lambda _: self._gateway.forwarders.remove(self))

    def _follows(self, other: "Forwarder") -> bool:
        ours, theirs = self.backlog.start, other.backlog.start
        assert ours is not None and theirs is not None
        return (ours.stream, ours.recording_id) == (theirs.stream, theirs.recording_id)

    def _give_way(self, resent_from: int) -> None:
        """Drop a finished call's spool if the vehicle is now sending all of it again."""
        backlog = self.backlog
        if backlog.is_settled(resent_from - 1):
            self.task.cancel()
            backlog.close()
            backlog.discard()

    async def _spool(self, entry: Entry) -> None:
        spool, told = self._gateway.spool, False
        if 2 * entry.size > spool.max_bytes:
            raise TooLargeError(f"{entry.size:,} bytes are over half of the gateway's spool")
        if not self._begun:
            for other in filter(self._follows, self._gateway.forwarders):
                other._give_way(entry.sequence)
        while True:
            if self.backlog.closed:  # A newer call took over, or upstream refused.
                return
            try:
                spool.reserve(entry.size)
                break
            except SpoolFullError:
                if not told:
                    await self._tell(pb.Stalled(message="the gateway's spool is full"))
                told = True
                await asyncio.sleep(_FULL_RETRY_S)
        self.backlog.add(entry)
        if not self._begun:
            self.begin()

    async def _tell(self, reply: Any) -> None:
        if self._call:
            await self._call.reply(reply)

    async def _forward(self, earlier: list["Forwarder"]) -> None:
        if earlier:
            await asyncio.wait([other.task for other in earlier])
        while True:
            try:
                return await self._transfer()
            except Exception as error:
                _log.error("a stream cannot be forwarded", error=str(error))
                if self._call:  # Its vehicle still holds all of it, and is told why.
                    told = failure(error)
                    self._call.stop(ServiceError(f"upstream: {told}", told.code), 0)
                    self.backlog.close()
                    return self.backlog.discard()
                await asyncio.sleep(_REFUSED_RETRY_S)

    async def _transfer(self) -> None:
        connection = next(self._gateway.connections)
        transfer = Transfer(connection, self.backlog, forever=True, on_failure=self._failed)
        async for reply in transfer.replies():
            self._stalled = False
            if isinstance(reply, pb.Encoded | pb.Checked):
                metrics.gateway_forwarded.inc()
                if not self._relay:
                    continue
            elif isinstance(reply, pb.Rejected) and not (self._relay and self._call):
                _log.error("upstream rejected a frame", error=reply.message)
                if self._call:  # The next `Durable` would wrongly cover it.
                    raise ServiceError(reply.message, StatusCode.FAILED_PRECONDITION)
            await self._tell(reply)

    async def _failed(self, error: ServiceError) -> None:
        metrics.gateway_failures.labels(error.code.name).inc()
        if error.retryable and not self._stalled:
            self._stalled = True
            await self._tell(pb.Stalled(message="the gateway's upstream server is not answering"))
