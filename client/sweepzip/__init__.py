"""Sweeps, frames, files and clients. Importing this loads neither torch nor numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweepzip.errors import SweepzipError
    from sweepzip.formats import read, write
    from sweepzip.frame import FrameInfo, frame_info
    from sweepzip.remote.aio import AsyncClient
    from sweepzip.remote.blocking import Client
    from sweepzip.remote.endpoint import Tls
    from sweepzip.remote.errors import RejectedError, ServiceError, SpoolFullError
    from sweepzip.remote.results import Gap
    from sweepzip.sweep import Sweep

__all__ = [
    "AsyncClient",
    "Client",
    "FrameInfo",
    "Gap",
    "RejectedError",
    "ServiceError",
    "SpoolFullError",
    "Sweep",
    "SweepzipError",
    "Tls",
    "frame_info",
    "read",
    "write",
]

# Names load on first use, so that `--help` needs no numpy and the codec no gRPC.
_HOMES = {
    "errors": ("SweepzipError",),
    "formats": ("read", "write"),
    "frame": ("FrameInfo", "frame_info"),
    "remote.aio": ("AsyncClient",),
    "remote.blocking": ("Client",),
    "remote.endpoint": ("Tls",),
    "remote.errors": ("RejectedError", "ServiceError", "SpoolFullError"),
    "remote.results": ("Gap",),
    "sweep": ("Sweep",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
