"""An operator's settings. Each field is a flag, and so also an environment variable."""

import math
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sweepzip.commands.flags import Device, grouped_option
from sweepzip.errors import OptionError

MIB = 1 << 20
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration: str) -> float:
    """The unit is required: a retention of 30, meant as days, would empty an archive."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", duration)
    if not match or not float(match[1]):
        raise OptionError(f"the duration is {duration!r}; use a number and s, m, h or d, as in 30d")
    return float(match[1]) * _SECONDS[match[2]]


def _check_positive(settings: Any) -> None:
    for field in fields(settings):
        value = getattr(settings, field.name)
        if type(value) in (int, float) and not 0 < value < math.inf:
            raise OptionError(f"--{field.name.replace('_', '-')} is {value}; use a positive number")


_network, _limit, _worker = map(grouped_option, ("Network and access", "Limits", "Workers"))
_load = grouped_option("Load")


@dataclass(frozen=True)
class Network:
    listen: Annotated[str, _network("Address to serve on.", "HOST:PORT")] = "127.0.0.1:50051"
    metrics_listen: Annotated[
        str | None, _network("Address for /metrics, /livez and /readyz.", "HOST:PORT")
    ] = None
    tls_cert: Annotated[Path | None, _network("The server's certificate chain.", "PEM")] = None
    tls_key: Annotated[Path | None, _network("The key of --tls-cert.", "PEM")] = None
    client_ca: Annotated[
        Path | None, _network("Require client certificates from this authority.", "PEM")
    ] = None
    token_key: Annotated[
        list[Path] | None, _network("Require tokens signed for this public key. Repeatable.", "PEM")
    ] = None
    allow_insecure: Annotated[
        bool,
        Option(
            "--allow-insecure",
            help="Listen beyond loopback although TLS or credentials are missing.",
            rich_help_panel="Network and access",
        ),
    ] = False


@dataclass(frozen=True)
class Limits:
    max_points: Annotated[int, _limit("Points in a sweep.", max=1 << 24)] = 1 << 22
    max_sweep_mib: Annotated[int, _limit("Size of a sweep or a frame.", max=1024)] = 128
    max_run_mib: Annotated[int, _limit("Frames from one keyframe to the next.")] = 256
    max_streams: Annotated[int, _limit("Open calls that send sweeps or frames.", max=10**6)] = 256
    max_in_flight: Annotated[int, _limit("Sweeps of one call not yet coded.", max=10**6)] = 4
    max_buffered_mib: Annotated[int, _limit("Sweeps of all calls not yet coded.")] = 1024
    max_queued: Annotated[
        int, _limit("Refuse new calls while this many sweeps wait for a worker.", max=10**6)
    ] = 64
    max_reads: Annotated[int, _limit("Open calls that read the archive.", max=10**6)] = 64
    history_mib: Annotated[float, _limit("History of all streams.", max=1 << 30)] = 2048
    history_idle_s: Annotated[float, _limit("Drop a history unused for this long.")] = 60
    drain_s: Annotated[float, _limit("Time to flush after SIGTERM.")] = 20
    rebalance_s: Annotated[
        float | None,
        _limit(
            "Have callers connect anew about this often, so that new replicas get their share.",
            max=86400,
            show_default="never",
        ),
    ] = None

    def __post_init__(self) -> None:
        _check_positive(self)


@dataclass(frozen=True)
class Workers:
    workers: Annotated[
        int | None, _worker("Codec processes.", show_default="one for each CPU, up to 16")
    ] = None
    model: Annotated[str, _worker("The model for streams that name none.", "NAME_OR_FILE")] = "fast"
    offer_model: Annotated[
        list[Path] | None, _worker("Weights that streams may name, by stem. Repeatable.", "FILE")
    ] = None
    device: Device = "auto"
    job_timeout_s: Annotated[
        float, _worker("Replace a worker that spends this long on one sweep.")
    ] = 300

    def __post_init__(self) -> None:
        _check_positive(self)


@dataclass(frozen=True)
class Load:
    vehicles: Annotated[int, _load("Each has one stream and one connection.", min=1, max=1000)] = 1
    rate: Annotated[float, _load("Sweeps a second from each vehicle.", min=0.01, max=100)] = 10
    duration_s: Annotated[float, _load("Measure for this long.", min=0.1, max=3600)] = 30
    warmup_s: Annotated[float, _load("First send for this long unmeasured.", min=0, max=600)] = 5
    finish_s: Annotated[float, _load("Then wait this long for replies.", min=0, max=600)] = 30
    prefix: Annotated[str, _load("Vehicle ids are PREFIX-RUN-N, with a random RUN.")] = "loadtest"
    store: Annotated[bool, _load("Have the server archive the frames.")] = True
    keep: Annotated[bool, _load("Leave the run's vehicles in the archive.")] = False

    def __post_init__(self) -> None:
        if math.isnan(self.rate + self.end_s + self.finish_s):
            raise OptionError("a rate or a time is nan; use a number")

    @property
    def end_s(self) -> float:
        return self.warmup_s + self.duration_s
