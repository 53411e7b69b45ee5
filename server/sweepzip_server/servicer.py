"""The gRPC face of a node: who may call, how many at once, and how a call ends."""

import asyncio
import math
import random
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import Any

import grpc
from grpc import StatusCode
from grpc.aio import ServicerContext

from sweepzip.errors import OptionError, SweepzipError
from sweepzip.remote.backlog import Method
from sweepzip.remote.errors import RETRY_TRAILER, ServiceError
from sweepzip.remote.names import checked_name, checked_recording, checked_stream
from sweepzip.v1 import service_pb2 as pb
from sweepzip.v1.service_pb2_grpc import SweepServiceServicer
from sweepzip_server import logs, metrics, status
from sweepzip_server.archive import coverage, removal
from sweepzip_server.archive.retrieval import retrieve
from sweepzip_server.archive.segment import Range
from sweepzip_server.buffers import Buffers
from sweepzip_server.call import FLUSH_S, Call
from sweepzip_server.node import Node
from sweepzip_server.settings import MIB
from sweepzip_server.tokens import Grant, Verifier

_log = logs.logger(__name__)

_START_TIMEOUT_S = 60.0
_PEM = "x509_pem_cert"


def _moving() -> ServiceError:
    return ServiceError("the server is shutting down", StatusCode.UNAVAILABLE)


def _rebalancing() -> ServiceError:
    return ServiceError("the server is rebalancing its streams", StatusCode.UNAVAILABLE)


class Servicer(SweepServiceServicer):
    def __init__(self, node: Node, verifier: Verifier) -> None:
        self._node, self._verifier = node, verifier
        self._draining = False
        self._streams = self._reads = 0
        self._calls: dict[Call, asyncio.Task] = {}
        self._buffers = Buffers(node.limits.max_buffered_mib * MIB)
        metrics.buffered_bytes.set_function(lambda: self._buffers.total_bytes)
        metrics.live_streams.set_function(lambda: self._streams)
        metrics.live_reads.set_function(lambda: self._reads)

    async def drain(self) -> None:
        """Refuse new calls, and end the open ones once they have flushed."""
        self._draining = True
        for call in self._calls:
            call.stop(_moving(), self._node.limits.drain_s)
        await asyncio.gather(*self._calls.values(), return_exceptions=True)

    async def Compress(self, requests: Any, context: ServicerContext) -> None:
        await self._converse("Compress", context)

    async def Upload(self, requests: Any, context: ServicerContext) -> None:
        await self._converse("Upload", context)

    async def Decompress(self, requests: Any, context: ServicerContext) -> None:
        await self._converse("Decompress", context)

    async def Retrieve(self, request: pb.RetrieveRequest, context: ServicerContext) -> None:
        async with self._handling("Retrieve", context) as grant:
            vehicle = checked_stream(request.stream.vehicle, request.stream.sensor).vehicle
            grant.require("read", vehicle)
            archive, pool, began = self._node.archive, self._node.pool, time.monotonic()
            assert pool is not None
            with self._reading():
                responses = retrieve(archive, pool, request, _range(request.range))
                async with aclosing(responses):
                    async for response in responses:
                        if self._draining:
                            raise _moving()
                        if time.time() >= grant.expires:
                            raise _expired()
                        _count_retrieved(request, response, began)
                        began = math.nan
                        await context.write(response)

    async def ListStreams(self, request: pb.ListStreamsRequest, context: ServicerContext) -> Any:
        async with self._handling("ListStreams", context) as grant:
            for what, name in (("the vehicle id", request.vehicle), ("the sensor", request.sensor)):
                if name:
                    checked_name(what, name)
            grant.require("read", request.vehicle)
            with self._reading():
                times = _range(request.range)
                return await coverage.list_streams(self._node.archive, request, times, grant.covers)

    async def Delete(self, request: pb.DeleteRequest, context: ServicerContext) -> Any:
        async with self._handling("Delete", context) as grant:
            grant.require("delete", checked_name("the vehicle id", request.vehicle))
            sensor = request.sensor and checked_name("the sensor", request.sensor)
            with self._reading():
                times = _range(request.range)
                return await removal.delete(self._node.archive, request.vehicle, sensor, times)

    async def GetServerInfo(self, request: Any, context: ServicerContext) -> Any:
        async with self._handling("GetServerInfo", context):
            return self._node.info

    @asynccontextmanager
    async def _handling(
        self, method: str, context: ServicerContext, response_type: Any = None
    ) -> AsyncIterator[Grant]:
        code = StatusCode.CANCELLED
        try:
            authorization = dict(context.invocation_metadata()).get("authorization", "")
            grant = self._verifier.grant(authorization, *context.auth_context().get(_PEM, ()))
            if self._draining:
                raise _moving()
            yield grant
            code = StatusCode.OK
        except Exception as error:
            if not isinstance(error, SweepzipError) and _caller_left(error):
                raise asyncio.CancelledError from None
            failure = status.failure(error)
            code, retry_ms = failure.code, round(1000 * failure.retry_after_s)
            report = _log.info if isinstance(error, SweepzipError) else _log.exception
            report(
                "call failed",
                method=method,
                code=code.name,
                error=str(failure),
                peer=context.peer(),
            )
            if response_type:
                reply = pb.Failure(
                    code=code.value[0], message=str(failure), retry_after_ms=retry_ms
                )
                with suppress(Exception):
                    await context.write(response_type(failure=reply))
            trailers = ((RETRY_TRAILER, str(retry_ms)),) if failure.retryable else ()
            with suppress(grpc.aio.InternalError):  # The caller has left.
                await context.abort(code, str(failure), trailers)
        finally:
            metrics.calls.labels(method, code.name).inc()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if self._reads >= self._node.limits.max_reads:
            raise status.overloaded(f"{self._reads} reads are open")
        self._reads += 1
        try:
            yield
        finally:
            self._reads -= 1

    async def _converse(self, method: Method, context: ServicerContext) -> None:
        async def read() -> Any:
            return None if (request := await context.read()) is grpc.aio.EOF else request

        response_type = getattr(pb, f"{method}Response")
        async with self._handling(method, context, response_type) as grant:
            start, first = (pb.Start(), None) if method == "Decompress" else await _opening(read)
            if method != "Decompress":
                grant.require("write", start.stream.vehicle)
            call = Call(method, start, self._node.limits.max_in_flight, self._buffers)
            running = self._admit(call, read, first)
            deadline = self._limit_life(call, grant)
            self._streams += 1
            try:
                async for reply in call.replies():
                    await context.write(response_type(**{type(reply).__name__.lower(): reply}))
                await running
                if call.failure:
                    raise call.failure
            finally:
                self._streams -= 1
                deadline.cancel()
                call.stop(ServiceError("the caller left", StatusCode.CANCELLED), FLUSH_S)

    def _limit_life(self, call: Call, grant: Grant) -> asyncio.TimerHandle:
        life_s, why = min(grant.expires - time.time(), 1e9), _expired()
        if rebalance_s := self._node.limits.rebalance_s:
            rebalance_s *= random.uniform(0.75, 1.25)  # Or a fleet would move all at once.
            if rebalance_s < life_s:
                life_s, why = rebalance_s, _rebalancing()
        return asyncio.get_running_loop().call_later(life_s, call.stop, why, FLUSH_S)

    def _admit(self, call: Call, read: Any, first: Any) -> asyncio.Task:
        node, start = self._node, call.start
        replaced = [
            other
            for other in self._calls
            if start.recording_id
            and (other.start.stream, other.start.recording_id) == (start.stream, start.recording_id)
        ]
        if self._draining:
            raise _moving()
        # A caller's own dead call must not lock it out, though that may keep its slot for a while.
        if self._streams >= node.limits.max_streams * (2 if replaced else 1):
            raise status.overloaded(f"{self._streams} streams are open")
        if node.pool and node.pool.queued >= node.limits.max_queued:
            raise status.overloaded(f"{node.pool.queued} sweeps wait for a worker")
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


async def _opening(read: Any) -> tuple[pb.Start, Any]:
    """A call's checked start, and the sweep or frame that came with it, if any."""
    request = None
    with suppress(TimeoutError):
        request = await asyncio.wait_for(read(), _START_TIMEOUT_S)
    if request is None or not request.HasField("start"):
        raise OptionError("a call's first message must hold a start")
    start = pb.Start()
    start.CopyFrom(request.start)
    checked_stream(start.stream.vehicle, start.stream.sensor)
    start.recording_id = checked_recording(start.recording_id or uuid.uuid4().hex)
    if isinstance(request, pb.UploadRequest) and start.skip_archive:
        raise OptionError("an upload cannot skip the archive")
    request.ClearField("start")
    holds_item = any(field.name in ("sweep", "frame") for field, _ in request.ListFields())
    return start, request if holds_item else None


def _expired() -> ServiceError:
    """Not UNAUTHENTICATED: a caller with a newer token should call again."""
    return ServiceError("the token expired during the call", StatusCode.UNAVAILABLE)


def _caller_left(error: Exception) -> bool:
    return isinstance(error, grpc.aio.InternalError | grpc.aio.UsageError)


def _range(times: pb.TimeRange) -> Range:
    bounds = Range(**{field.name: value for field, value in times.ListFields()})
    if bounds.start_ns >= bounds.end_ns:
        raise OptionError(
            f"the range from {bounds.start_ns} to {bounds.end_ns} ns is empty; the end is exclusive"
        )
    return bounds


def _count_retrieved(
    request: pb.RetrieveRequest, response: pb.RetrieveResponse, began: float
) -> None:
    form = status.label(pb.Form.Name(request.form or pb.FORM_SWEEPS), "FORM_")
    if not math.isnan(began):
        metrics.retrieve_first_seconds.labels(form).observe(time.monotonic() - began)
    if response.HasField("gap"):
        cause = status.label(pb.GapCause.Name(response.gap.cause), "GAP_CAUSE_")
        metrics.retrieve_gaps.labels(cause).inc()
    else:
        metrics.retrieved.labels(form).inc()
        metrics.retrieved_bytes.labels(form).inc(response.ByteSize())
