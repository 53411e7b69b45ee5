"""What a server and its worker say to each other: pickles, each after its length."""

import pickle
import struct
from dataclasses import dataclass
from typing import Any

from sweepzip.options import CodecKeywords
from sweepzip.v1 import sweep_pb2

LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Setup:
    """`warm` models are loaded before the worker is ready, and `models` can be decoded."""

    warm: tuple[str, ...]
    models: tuple[str, ...]
    device: str


@dataclass(frozen=True)
class Encode:
    """Gives the frame, and why it is a keyframe."""

    options: CodecKeywords
    sweep: sweep_pb2.Sweep
    sequence: int
    keyframe: bool


@dataclass(frozen=True)
class Decode:
    """Gives the last frame's sweep, with only `fields` if there are any."""

    frames: tuple[bytes, ...]
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class Check:
    """Decodes, and gives nothing."""

    frames: tuple[bytes, ...]


@dataclass(frozen=True)
class Preview:
    frame: bytes


Task = Encode | Decode | Check | Preview


@dataclass(frozen=True)
class Order:
    """Without a task it drops the session's history, and gets no answer."""

    session: int
    task: Task | None = None
    threads: int = 1


@dataclass(frozen=True)
class Answer:
    """`result` may be an error. `trace` goes with one that was not expected."""

    result: Any = None
    history_bytes: int = 0
    trace: str = ""
    gpu_memory: tuple[int, int] | None = None
    """Free and total bytes of the worker's GPU."""


@dataclass(frozen=True)
class Notice:
    """A warning of the codec for the server's log. It may come before any answer."""

    text: str


def packed(message: object) -> list[bytes]:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return [LENGTH.pack(len(data)), data]
