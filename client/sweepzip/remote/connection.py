"""A channel to a server with its credentials, and when to call again."""

import asyncio
import logging
import os
import random
import re
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from grpc import StatusCode

from sweepzip.errors import OptionError, SweepzipError
from sweepzip.remote.endpoint import Endpoint, Tls, is_loopback, split_address
from sweepzip.remote.errors import RETRY_TRAILER, ServiceError
from sweepzip.v1.service_pb2_grpc import SweepServiceStub

_log = logging.getLogger(__name__)

PING_INTERVAL_MS = 20_000
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", PING_INTERVAL_MS),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 3000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
)
# How gRPC and proxies report a connection that broke under a call.
_BROKEN = (StatusCode.INTERNAL, StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED)
_FIRST_CONTACT_S = 3.0
_STEADY_S = 30.0
_BACKOFF_S = (0.1, 5.0)
_UNARY_TIMEOUT_S = 600.0


class Connection:
    """One HTTP/2 connection, made again when it breaks. It belongs to the running event loop."""

    _process: int | None = None

    @classmethod
    def forked(cls) -> bool:
        """This process is a fork of one that had used gRPC, which would hang here."""
        return cls._process not in (None, os.getpid())

    @classmethod
    def claim_process(cls) -> None:
        if cls.forked():
            raise SweepzipError(
                "this process was forked from one that had used gRPC, so only a blocking Client "
                "works here, and only to read; start it with 'spawn' instead"
            )
        cls._process = os.getpid()

    def __init__(self, endpoint: Endpoint) -> None:
        self.claim_process()
        self.endpoint = endpoint
        self.reached = False
        # gRPC would hand even loopback traffic, which is plain text by default, to `https_proxy`.
        local = is_loopback(split_address(endpoint.address)[0])
        options = (*_OPTIONS, ("grpc.enable_http_proxy", int(not local)))
        if tls := endpoint.tls:
            credentials = (Tls() if tls is True else tls).credentials()
            self.channel = grpc.aio.secure_channel(endpoint.address, credentials, options)
        else:
            self.channel = grpc.aio.insecure_channel(endpoint.address, options)
        self._stub = SweepServiceStub(self.channel)

    async def close(self) -> None:
        await self.channel.close()

    def call(self, method: str, *request: Any) -> Any:
        token = self.endpoint.token() if callable(self.endpoint.token) else self.endpoint.token
        if token and not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise OptionError(
                "the token holds spaces or other characters that no token has; "
                "a token file must be ASCII or UTF-8"
            )
        metadata = [("authorization", f"Bearer {token}")] if token else []
        return getattr(self._stub, method)(*request, metadata=metadata)

    async def ask(self, method: str, request: Any) -> Any:
        """A unary call, with retries."""
        patience = Patience(self)
        while True:
            try:
                with self._errors():
                    response = await asyncio.wait_for(self.call(method, request), _UNARY_TIMEOUT_S)
                self.reached = True
                return response
            except TimeoutError:  # Another attempt would take as long.
                message = f"{self.endpoint.address} did not answer in {_UNARY_TIMEOUT_S:g} s"
                raise ServiceError(message, StatusCode.DEADLINE_EXCEEDED) from None
            except ServiceError as error:
                await patience.wait(error)

    async def responses(self, call: Any) -> AsyncGenerator[Any, None]:
        try:
            with self._errors():
                async for response in call:
                    self.reached = True
                    yield response
        finally:
            call.cancel()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as error:
            trailers = dict(tuple(error.trailing_metadata() or ()))
            code = StatusCode.UNAVAILABLE if error.code() in _BROKEN else error.code()
            message = f"{self.endpoint.address}: {error.details()}"
            self.reached |= RETRY_TRAILER in trailers
            if code is StatusCode.UNAVAILABLE and not self.reached:
                how = "over TLS" if self.endpoint.tls else "without TLS"
                message = (
                    f"cannot reach a server {how} at {self.endpoint.address}; check that it runs, "
                    f"and that both ends agree on TLS and certificates ({error.details()})"
                )
            raise ServiceError(message, code, int(trailers.get(RETRY_TRAILER, 0)) / 1000) from None


class Patience:
    """The backoff of one operation. With `forever`, it never gives up on a passing failure."""

    def __init__(self, connection: Connection, *, forever: bool = False) -> None:
        self._connection, self._forever = connection, forever
        self._called = time.monotonic()
        self._failing_since: float | None = None
        self._delay_s = _BACKOFF_S[0]

    def progress(self) -> None:
        self._failing_since, self._delay_s = None, _BACKOFF_S[0]

    async def wait(self, error: ServiceError) -> None:
        """Sleep until the next attempt, or raise `error` if there should be none."""
        now, reached = time.monotonic(), self._connection.reached
        if reached and now - self._called > _STEADY_S:
            self.progress()
        first = self._failing_since is None
        self._failing_since = self._failing_since or now
        limit_s = min(
            self._connection.endpoint.retry_s, float("inf" if reached else _FIRST_CONTACT_S)
        )
        if not error.retryable or (now - self._failing_since >= limit_s and not self._forever):
            raise error
        if first and (reached or self._forever):
            _log.warning("%s; trying again", error)
        await asyncio.sleep(error.retry_after_s + self._delay_s * random.uniform(0.5, 1))
        self._delay_s = min(2 * self._delay_s, _BACKOFF_S[1])
        self._called = time.monotonic()
