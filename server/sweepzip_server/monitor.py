"""The plain HTTP port: metrics, and probes for callers that hold no client certificate."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

import prometheus_client

from sweepzip.errors import OptionError
from sweepzip.remote.endpoint import split_address

_STUCK_S = 10.0


class Monitor:
    """`/livez` passes while the event loop turns, and `/readyz` while `ready()` holds as well."""

    def __init__(self, address: str, ready: Callable[[], bool]) -> None:
        self._loop = asyncio.get_running_loop()
        self._probes = {"/livez": lambda: True, "/readyz": ready}
        self._metrics = prometheus_client.make_wsgi_app()
        host, port = split_address(address)
        try:
            server, _ = prometheus_client.start_http_server(port, host)
        except OSError as error:
            raise OptionError(f"cannot serve metrics on {address}: {error.strerror}") from None
        server.set_app(self._respond)
        self.port = server.server_port

    def _respond(self, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if not (probe := self._probes.get(request["PATH_INFO"])):
            return self._metrics(request, start_response)
        status = "200 OK" if self._passes(probe) else "503 Service Unavailable"
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    def _passes(self, probe: Callable[[], bool]) -> bool:
        async def ask() -> bool:
            return probe()

        try:
            return asyncio.run_coroutine_threadsafe(ask(), self._loop).result(_STUCK_S)
        except TimeoutError:
            return False
