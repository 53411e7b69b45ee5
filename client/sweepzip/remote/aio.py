"""The client for asyncio. The blocking client is this one, run on a thread."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Sequence
from contextlib import aclosing
from functools import cached_property
from pathlib import Path
from typing import Any, Self, Unpack

from sweepzip.options import CodecKeywords, CodecOptions
from sweepzip.remote import feed
from sweepzip.remote.backlog import Backlog
from sweepzip.remote.connection import Connection, Patience
from sweepzip.remote.endpoint import Endpoint, File, Tls
from sweepzip.remote.errors import RejectedError, ServiceError
from sweepzip.remote.names import DEFAULT_SENSOR, checked_name, checked_recording, checked_stream
from sweepzip.remote.results import Coverage, Deletion, Gap
from sweepzip.remote.sender import AsyncSender
from sweepzip.remote.times import Time, time_range
from sweepzip.remote.transfer import Transfer
from sweepzip.sweep import Sweep
from sweepzip.v1 import service_pb2 as pb
from sweepzip.wire import sweep_from_proto

_log = logging.getLogger(__name__)

OnRejected = Callable[[RejectedError], None] | None
OnDurable = Callable[[int], None] | None
OnGap = Callable[[Gap], None] | None


class AsyncClient:
    """A server or gateway at HOST:PORT. Broken calls are resumed; see `Endpoint` for the options.

    A sweep or frame that is rejected goes to `on_rejected`, and the stream goes on. Without that
    callback it is logged, and the first is raised as `RejectedError` once the rest are through.
    `on_durable` is given the sequence up to which all that was not rejected is safely stored.
    """

    def __init__(
        self,
        address: str = Endpoint.address,
        *,
        token: str | Callable[[], str] | None = None,
        tls: Tls | bool | None = None,
        retry_s: float = Endpoint.retry_s,
    ) -> None:
        self.endpoint = Endpoint(address, token, tls, retry_s)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self.endpoint)

    async def close(self) -> None:
        if connection := self.__dict__.pop("_connection", None):
            await connection.close()

    async def info(self) -> pb.GetServerInfoResponse:
        """The server's version, limits and models."""
        return await self._connection.ask("GetServerInfo", pb.GetServerInfoRequest())

    def compress(
        self,
        sweeps: Iterable[Sweep] | AsyncIterable[Sweep],
        vehicle: str,
        sensor: str = DEFAULT_SENSOR,
        *,
        archive: bool = True,
        recording: str | None = None,
        on_rejected: OnRejected = None,
        on_durable: OnDurable = None,
        **options: Unpack[CodecKeywords],
    ) -> AsyncGenerator[bytes, None]:
        """A frame for each sweep, in an order that decodes. It ends once all are durable.

        Sweeps are numbered from 0. Give a `recording` id only to send the same sweeps again.
        """
        start = _start(vehicle, sensor, recording, options)
        start.skip_archive = not archive
        backlog = Backlog("Compress", start)
        replies = self._stream(backlog, sweeps, feed.sweep_entry, on_rejected, on_durable)
        return _mapped(replies, lambda encoded: encoded.frame)

    def decompress(
        self, frames: Iterable[bytes] | AsyncIterable[bytes], *, on_rejected: OnRejected = None
    ) -> AsyncGenerator[Sweep, None]:
        """A sweep for each frame. The first frame is a keyframe."""
        backlog = Backlog("Decompress", None)
        replies = self._stream(backlog, frames, feed.decompress_entry, on_rejected, None)
        return _mapped(replies, lambda decoded: sweep_from_proto(decoded.sweep))

    async def upload(
        self,
        frames: Iterable[bytes] | AsyncIterable[bytes],
        vehicle: str,
        sensor: str = DEFAULT_SENSOR,
        *,
        recording: str | None = None,
        on_rejected: OnRejected = None,
        on_durable: OnDurable = None,
    ) -> int:
        """Archive one encoder's frames. Returns how many the server took, once they are durable."""
        backlog = Backlog("Upload", _start(vehicle, sensor, recording, {}))
        replies = self._stream(backlog, frames, feed.upload_entry, on_rejected, on_durable)
        count = 0
        async with aclosing(replies):
            async for _ in replies:
                count += 1
        return count

    def sender(
        self,
        vehicle: str,
        sensor: str = DEFAULT_SENSOR,
        *,
        spool: File,
        spool_bytes: int = 10 << 30,
        on_rejected: OnRejected = None,
        **options: Unpack[CodecKeywords],
    ) -> AsyncSender:
        """A `send` for a sensor's callback, which keeps up to `spool_bytes` under `spool`."""
        start = _start(vehicle, sensor, None, options)
        return AsyncSender(self._connection, start, Path(spool), spool_bytes, on_rejected)

    def retrieve(
        self,
        vehicle: str,
        sensor: str = DEFAULT_SENSOR,
        start: Time | None = None,
        end: Time | None = None,
        *,
        fields: Sequence[str] | None = None,
        preview: bool = False,
        on_gap: OnGap = None,
    ) -> AsyncGenerator[Sweep, None]:
        """The sweeps with start <= time < end. Gaps go to `on_gap`, or else are logged.

        `fields` are kept beside x, y and z. `preview` gives coarse positions of keyframes alone.
        """
        request = pb.RetrieveRequest(
            stream=checked_stream(vehicle, sensor),
            range=time_range(start, end),
            form=pb.FORM_PREVIEWS if preview else pb.FORM_SWEEPS,
        )
        if fields is not None:  # With "x", an empty list keeps positions alone, and not all.
            request.fields.extend(["x", *([fields] if isinstance(fields, str) else fields)])
        return _mapped(self._retrieve(request, on_gap), lambda item: sweep_from_proto(item.sweep))

    def retrieve_frames(
        self,
        vehicle: str,
        sensor: str = DEFAULT_SENSOR,
        start: Time | None = None,
        end: Time | None = None,
        *,
        on_gap: OnGap = None,
    ) -> AsyncGenerator[bytes, None]:
        """The stored frames of a range, from the keyframe before it, so that they decode."""
        request = pb.RetrieveRequest(
            stream=checked_stream(vehicle, sensor),
            range=time_range(start, end),
            form=pb.FORM_FRAMES,
        )
        return _mapped(self._retrieve(request, on_gap), lambda item: item.frame)

    async def streams(
        self,
        vehicle: str | None = None,
        sensor: str | None = None,
        start: Time | None = None,
        end: Time | None = None,
        *,
        names_only: bool = False,
    ) -> list[Coverage]:
        """What is stored. `names_only` is quick however large the archive is."""
        request = pb.ListStreamsRequest(
            vehicle=_optional_name("the vehicle id", vehicle),
            sensor=_optional_name("the sensor", sensor),
            range=time_range(start, end),
            names_only=names_only,
        )
        found: list[Coverage] = []
        while True:
            page = await self._connection.ask("ListStreams", request)
            found += map(Coverage.from_proto, page.streams)
            if not page.next_page_token:
                return found
            request.page_token = page.next_page_token

    async def delete(
        self,
        vehicle: str,
        sensor: str | None = None,
        start: Time | None = None,
        end: Time | None = None,
    ) -> Deletion:
        """Remove a vehicle, one sensor of it, or the segments wholly within start <= time < end."""
        request = pb.DeleteRequest(
            vehicle=checked_name("the vehicle id", vehicle),
            sensor=_optional_name("the sensor", sensor),
            range=time_range(start, end),
        )
        response = await self._connection.ask("Delete", request)
        return Deletion(tuple(map(Coverage.from_proto, response.removed)), response.kept_segments)

    async def _stream(
        self,
        backlog: Backlog,
        source: Iterable | AsyncIterable,
        entry_of: Callable,
        on_rejected: OnRejected,
        on_durable: OnDurable,
    ) -> AsyncGenerator[Any, None]:
        feeding = asyncio.create_task(feed.feed(backlog, source, entry_of))
        unhandled: RejectedError | None = None
        try:
            async with aclosing(Transfer(self._connection, backlog).replies()) as replies:
                async for reply in replies:
                    if isinstance(reply, pb.Rejected):
                        rejected = RejectedError.from_proto(reply)
                        if on_rejected:
                            on_rejected(rejected)
                        else:
                            _log.warning("%s", rejected)
                            unhandled = unhandled or rejected
                    elif isinstance(reply, pb.Durable):
                        if on_durable:
                            on_durable(reply.through_sequence)
                    elif not isinstance(reply, pb.Stalled):
                        yield reply
            await feeding
        finally:
            feeding.cancel()
        if unhandled:
            raise unhandled

    async def _retrieve(
        self, request: pb.RetrieveRequest, on_gap: OnGap
    ) -> AsyncGenerator[pb.RetrieveResponse, None]:
        connection = self._connection
        patience = Patience(connection)
        reported: set[Gap] = set()
        while True:
            try:
                responses = connection.responses(connection.call("Retrieve", request))
                async with aclosing(responses):
                    async for response in responses:
                        if not response.HasField("gap"):
                            if not response.lead_in:
                                request.resume_after.CopyFrom(response.position)
                                patience.progress()
                                reported.clear()
                            yield response
                        elif (gap := Gap.from_proto(response.gap)) not in reported:
                            reported.add(gap)  # A resumed call says it again.
                            (on_gap or log_gap)(gap)
                return
            except ServiceError as error:
                await patience.wait(error)


def log_gap(gap: Gap) -> None:
    _log.warning("%s", gap)


def _optional_name(what: str, name: str | None) -> str:
    return "" if name is None else checked_name(what, name)


def _start(vehicle: str, sensor: str, recording: str | None, options: CodecKeywords) -> pb.Start:
    return pb.Start(
        stream=checked_stream(vehicle, sensor),
        recording_id=uuid.uuid4().hex if recording is None else checked_recording(recording),
        options=CodecOptions.of(**options).to_proto(),
    )


async def _mapped(items: AsyncGenerator, function: Callable) -> AsyncGenerator[Any, None]:
    async with aclosing(items):
        async for item in items:
            yield function(item)
