"""The gRPC face of a node: checked requests in, replies and status codes out."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import grpc
from grpc import StatusCode
from grpc.aio import ServicerContext

from sweepzip.errors import OptionError, SweepzipError
from sweepzip.remote.backlog import Method
from sweepzip.remote.errors import RETRY_TRAILER
from sweepzip.remote.names import checked_name, checked_recording, checked_stream
from sweepzip.v1 import service_pb2 as pb
from sweepzip.v1.service_pb2_grpc import SweepServiceServicer
from sweepzip_server import logs, metrics, status
from sweepzip_server.admission import Admission
from sweepzip_server.archive import coverage, removal
from sweepzip_server.archive.retrieval import retrieve
from sweepzip_server.archive.segment import Range
from sweepzip_server.node import Node
from sweepzip_server.tokens import Grant, Verifier

_log = logs.logger(__name__)

_START_TIMEOUT_S = 60.0
_PEM = "x509_pem_cert"


class Servicer(SweepServiceServicer):
    def __init__(self, node: Node, verifier: Verifier, admission: Admission) -> None:
        self._node, self._verifier, self._admission = node, verifier, admission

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
            with self._admission.read():
                responses = retrieve(archive, pool, request, _range(request.range))
                async with aclosing(responses):
                    async for response in responses:
                        self._admission.check_open()
                        if time.time() >= grant.expires:
                            raise status.token_expired()
                        _count_retrieved(request, response, began)
                        began = math.nan
                        await context.write(response)

    async def ListStreams(self, request: pb.ListStreamsRequest, context: ServicerContext) -> Any:
        async with self._handling("ListStreams", context) as grant:
            for what, name in (("the vehicle id", request.vehicle), ("the sensor", request.sensor)):
                if name:
                    checked_name(what, name)
            grant.require("read", request.vehicle)
            with self._admission.read():
                times = _range(request.range)
                return await coverage.list_streams(self._node.archive, request, times, grant.covers)

    async def Delete(self, request: pb.DeleteRequest, context: ServicerContext) -> Any:
        async with self._handling("Delete", context) as grant:
            grant.require("delete", checked_name("the vehicle id", request.vehicle))
            sensor = request.sensor and checked_name("the sensor", request.sensor)
            with self._admission.read():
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
            self._admission.check_open()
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
            with suppress(grpc.aio.InternalError):
                await context.abort(code, str(failure), trailers)
            raise asyncio.CancelledError from None  # The caller left before it could be told.
        finally:
            metrics.calls.labels(method, code.name).inc()

    async def _converse(self, method: Method, context: ServicerContext) -> None:
        async def read() -> Any:
            return None if (request := await context.read()) is grpc.aio.EOF else request

        response_type = getattr(pb, f"{method}Response")
        async with self._handling(method, context, response_type) as grant:
            start, first = (pb.Start(), None) if method == "Decompress" else await _opening(read)
            if method != "Decompress":
                grant.require("write", start.stream.vehicle)
            with self._admission.stream(method, start, grant, read, first) as (call, running):
                async for reply in call.replies():
                    await context.write(response_type(**{type(reply).__name__.lower(): reply}))
                await running
                if call.failure:
                    raise call.failure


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
