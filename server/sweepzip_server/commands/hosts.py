"""`serve` and `gateway`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from sweepzip.commands.flags import Server as Upstream
from sweepzip.commands.flags import grouped_option, with_groups
from sweepzip_server.settings import MIB, Limits, Network, Workers, seconds

if TYPE_CHECKING:
    from sweepzip_server.node import Node

app = typer.Typer()

_archive, _upstream = grouped_option("Archive"), grouped_option("Upstream")
LogLevel = Annotated[str, Option(help="debug, info, warning or error.")]


def _run(network: Network, log_level: str, make_node: Callable[[], "Node"]) -> None:
    import asyncio

    from sweepzip_server import host, logs

    logs.configure(log_level)
    asyncio.run(host.run_until_signal(network, make_node))


@app.command()
@with_groups
def serve(
    network: Network,
    workers: Workers,
    limits: Limits,
    archive: Annotated[
        str, _archive("A folder, or s3://BUCKET/PREFIX with AWS_* variables.", "DIR_OR_URL")
    ] = "sweepzip-archive",
    retention: Annotated[
        str | None,
        _archive("Remove segments this long after arrival, as in 30d.", show_default="keep all"),
    ] = None,
    segment_age_s: Annotated[float, _archive("Store an open segment after this long.")] = 10,
    log_level: LogLevel = "info",
) -> None:
    """Compress, archive and retrieve streams over gRPC."""
    from sweepzip_server.node import Server

    retention_s = seconds(retention) if retention else None
    _run(
        network,
        log_level,
        lambda: Server(
            limits, workers, archive, segment_age_s=segment_age_s, retention_s=retention_s
        ),
    )


@app.command()
@with_groups
def gateway(
    upstream: Annotated[str, _upstream("The server to forward to.", "HOST:PORT")],
    network: Network,
    workers: Workers,
    limits: Limits,
    encode: Annotated[
        bool, Option("--encode", help="Compress here, with workers, and forward frames.")
    ] = False,
    spool: Annotated[Path, Option(metavar="DIR", help="Holds what upstream lacks.")] = Path(
        "sweepzip-spool"
    ),
    spool_mib: Annotated[int, Option(min=1, help="When it is full, vehicles wait.")] = 10240,
    upstream_connections: Annotated[int, _upstream("Shared by all streams.", min=1, max=256)] = 2,
    upstream_token: Annotated[str | None, _upstream("Grants write on the vehicles.")] = None,
    upstream_token_file: Annotated[Path | None, _upstream("The token, read for each call.")] = None,
    upstream_tls: Annotated[
        bool | None, _upstream("Encrypt the connection.", show_default="on, except to loopback")
    ] = None,
    upstream_ca: Annotated[Path | None, _upstream("Trust this authority.", "PEM")] = None,
    upstream_cert: Annotated[Path | None, _upstream("For mutual TLS.", "PEM")] = None,
    upstream_key: Annotated[Path | None, _upstream("The key of --upstream-cert.", "PEM")] = None,
    log_level: LogLevel = "info",
) -> None:
    """Take streams from many vehicles, spool them to disk, and forward them to a server."""
    from sweepzip_server.gateway import Gateway

    tls = (upstream_tls, upstream_ca, upstream_cert, upstream_key)
    endpoint = Upstream(upstream, upstream_token, upstream_token_file, *tls).endpoint()
    _run(
        network,
        log_level,
        lambda: Gateway(
            limits,
            workers if encode else None,
            endpoint,
            connections=upstream_connections,
            spool=spool,
            spool_bytes=spool_mib * MIB,
        ),
    )
