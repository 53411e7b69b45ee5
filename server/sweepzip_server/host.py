"""A node on a port: TLS, health, reflection, metrics, and an orderly start and stop."""

import asyncio
import math
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from sweepzip.errors import OptionError
from sweepzip.remote.connection import PING_INTERVAL_MS
from sweepzip.remote.endpoint import is_loopback, read_key_pair, read_pem, split_address
from sweepzip.remote.transfer import MESSAGE_SLACK
from sweepzip.v1 import service_pb2, service_pb2_grpc
from sweepzip_server import logs
from sweepzip_server.admission import Admission
from sweepzip_server.monitor import Monitor
from sweepzip_server.node import Node, Server
from sweepzip_server.servicer import Servicer
from sweepzip_server.settings import Network
from sweepzip_server.tokens import Verifier

_log = logs.logger(__name__)

SERVICE = service_pb2.DESCRIPTOR.services_by_name["SweepService"].full_name
_LAST_REPLIES_S = 2.0
_CONNECTION_AGE_MS = 500
"""For each second of --rebalance-s: a connection must be aged by the time that its call ends."""
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Or a second server would silently share the port.
    ("grpc.keepalive_time_ms", PING_INTERVAL_MS),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", PING_INTERVAL_MS // 4),
    ("grpc.keepalive_permit_without_calls", 1),
    # A fixed window bounds what gRPC buffers for a call that has to wait.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 << 20),
)


def credentials(network: Network) -> grpc.ServerCredentials | None:
    """Also refuses settings that would expose a fleet's data by accident."""
    cert, key, client_ca = network.tls_cert, network.tls_key, network.client_ca
    if bool(cert) != bool(key) or (client_ca and not cert):
        raise OptionError("TLS needs both --tls-cert and --tls-key")
    guarded = cert and (client_ca or network.token_key)
    if not (guarded or network.allow_insecure or is_loopback(split_address(network.listen)[0])):
        raise OptionError(
            f"listening on {network.listen} needs TLS (--tls-cert, --tls-key) and credentials "
            "(--token-key or --client-ca); to do without, give --allow-insecure"
        )
    if not (cert and key):
        return None
    roots = read_pem(client_ca) if client_ca else None
    return grpc.ssl_server_credentials(
        [read_key_pair(key, cert)], roots, require_client_auth=bool(roots)
    )


class Host:
    """Listens from `listen` on, so that health says "not serving" while the workers warm up."""

    def __init__(self, network: Network, make_node: Callable[[], Node]) -> None:
        tls, verifier = credentials(network), Verifier(network.token_key or ())
        self._network, self._node = network, make_node()
        self._admission = Admission(self._node)
        self._health = health.aio.HealthServicer()
        self._serving = False
        self._updates: set[asyncio.Task] = set()
        receive = self._node.info.limits.max_sweep_bytes + 2 * MESSAGE_SLACK
        options = [*_OPTIONS, ("grpc.max_receive_message_length", receive)]
        if age_s := self._node.limits.rebalance_s:
            # An aged connection keeps its open calls, but the next call needs a new one.
            options.append(("grpc.max_connection_age_ms", math.ceil(_CONNECTION_AGE_MS * age_s)))
        self._server = server = grpc.aio.server(options=options)
        servicer = Servicer(self._node, verifier, self._admission)
        service_pb2_grpc.add_SweepServiceServicer_to_server(servicer, server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        services = (SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(services, server)
        try:
            listen = network.listen
            port = server.add_secure_port(listen, tls) if tls else server.add_insecure_port(listen)
        except RuntimeError:
            raise OptionError(f"cannot listen on {network.listen}; is the port in use?") from None
        self.address = f"{network.listen.rpartition(':')[0]}:{port}"

    async def start(self) -> None:
        """Returns once the workers are warm."""
        facts: dict[str, Any] = {"address": self.address}
        if self._network.metrics_listen:
            facts["metrics_port"] = Monitor(self._network.metrics_listen, self._ready).port
        if isinstance(self._node, Server):
            facts["archive"] = self._node.archive.location
        await self._report_health()
        await self._server.start()
        _log.info("listening", **facts)
        if self._node.pool:
            self._node.pool.on_change = self._workers_changed
        await self._node.start()
        self._serving = True
        await self._report_health()
        _log.info("ready", workers=self._node.info.workers, **facts)

    async def stop(self) -> None:
        self._serving = False
        _log.info("draining")
        await self._health.enter_graceful_shutdown()
        await self._admission.drain()
        await self._server.stop(_LAST_REPLIES_S)
        await self._node.stop()
        _log.info("stopped")

    def _workers_changed(self) -> None:
        self._updates.add(update := asyncio.create_task(self._report_health()))
        update.add_done_callback(self._updates.discard)

    def _ready(self) -> bool:
        return self._serving and (self._node.pool is None or bool(self._node.pool.ready))

    async def _report_health(self) -> None:
        serving, answer = self._ready(), health_pb2.HealthCheckResponse
        for service in ("", SERVICE):
            await self._health.set(service, answer.SERVING if serving else answer.NOT_SERVING)


async def run_until_signal(network: Network, make_node: Callable[[], Node]) -> None:
    async def serve() -> None:
        await host.start()
        await asyncio.Future()

    host = Host(network, make_node)
    serving = asyncio.create_task(serve())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    finally:
        await host.stop()
