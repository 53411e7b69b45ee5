"""The blocking client: `AsyncClient`, run by an event loop on a thread of its own."""

import asyncio
import functools
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sweepzip.remote import deputy
from sweepzip.remote.aio import AsyncClient
from sweepzip.remote.connection import Connection
from sweepzip.remote.endpoint import Endpoint, Tls
from sweepzip.remote.sender import AsyncSender, SenderStatus
from sweepzip.sweep import Sweep

P = ParamSpec("P")
T = TypeVar("T")

_starting = threading.Lock()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="sweepzip-client", daemon=True).start()
    return loop


def _run(coroutine: Coroutine[Any, Any, T]) -> T:
    Connection.claim_process()
    with _starting:
        future = asyncio.run_coroutine_threadsafe(coroutine, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


def _iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    async def step() -> Any:
        return await anext(items, end)

    async def close() -> None:
        # A step that was interrupted may still be unwinding.
        while items.ag_running:  # type: ignore[attr-defined]
            await asyncio.sleep(0)
        await items.aclose()

    end = object()
    try:
        while (item := _run(step())) is not end:
            yield item
    finally:
        # The collector may run this on the loop's own thread, so it must not wait.
        if not sys.is_finalizing() and not Connection.forked():
            asyncio.run_coroutine_threadsafe(close(), _loop())


def _waiting(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **keywords: P.kwargs) -> T:
        if Connection.forked() and method.__name__ in deputy.METHODS:
            (result,) = deputy.call(self._client.endpoint, method.__name__, *args, **keywords)
            return result
        return _run(method(self._client, *args, **keywords))

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **keywords: P.kwargs) -> Generator[T, None, None]:
        if Connection.forked() and method.__name__ in deputy.METHODS:
            return deputy.call(self._client.endpoint, method.__name__, *args, **keywords)
        return _iterate(method(self._client, *args, **keywords))

    return call


def _sending(
    method: Callable[Concatenate[AsyncClient, P], AsyncSender],
) -> Callable[Concatenate["Client", P], "Sender"]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **keywords: P.kwargs) -> "Sender":
        async def opened() -> AsyncSender:
            return method(self._client, *args, **keywords)

        return Sender(_run(opened()))

    return call


class Client:
    """The methods of `AsyncClient`, blocking. It connects on first use, and can be pickled.

    Threads may share it. Callbacks run on the client's own thread, and must not call the client.
    """

    def __init__(
        self,
        address: str = Endpoint.address,
        *,
        token: str | Callable[[], str] | None = None,
        tls: Tls | bool | None = None,
        retry_s: float = Endpoint.retry_s,
    ) -> None:
        self._client = AsyncClient(address, token=token, tls=tls, retry_s=retry_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Client, **vars(self._client.endpoint)), ()

    def close(self) -> None:
        if not Connection.forked():
            _run(self._client.close())

    info = _waiting(AsyncClient.info)
    compress = _iterating(AsyncClient.compress)
    decompress = _iterating(AsyncClient.decompress)
    upload = _waiting(AsyncClient.upload)
    sender = _sending(AsyncClient.sender)
    retrieve = _iterating(AsyncClient.retrieve)
    retrieve_frames = _iterating(AsyncClient.retrieve_frames)
    streams = _waiting(AsyncClient.streams)
    delete = _waiting(AsyncClient.delete)


class Sender:
    """The methods of `AsyncSender`, blocking. `send` still never waits."""

    def __init__(self, sender: AsyncSender) -> None:
        self._sender = sender

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, item: Sweep | bytes) -> int:
        return self._sender.send(item)

    def status(self) -> SenderStatus:
        return _run(self._sender.status())

    def flush(self, timeout: float | None = None) -> bool:
        return _run(self._sender.flush(timeout))

    def close(self, timeout: float | None = 30.0) -> None:
        _run(self._sender.close(timeout))
