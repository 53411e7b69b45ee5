"""What a server and its worker say to each other: pickles, each after its length."""

import os
import pickle
import struct
import weakref
from dataclasses import dataclass
from typing import Any

from sweepzip.options import CodecKeywords
from sweepzip.v1 import sweep_pb2

LENGTH = struct.Struct("<Q")
_MOST_SOCKET_BYTES = 1 << 16
_MOST_KEPT_BYTES = 1 << 24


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


class Mailbox:
    """Shared memory for long messages, which a socket would pass in many slow turns.

    Only a task and its answer are ever long, and those alternate, so there is room for one.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def post(self, message: object) -> bytes:
        """What to send on the socket: the length, and the message itself if it is short."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        if self.on_socket(len(data)):
            return LENGTH.pack(len(data)) + data
        if os.pwrite(self.descriptor, data, 0) < len(data):
            raise OSError(f"there is no memory to pass on {len(data):,} bytes")
        return LENGTH.pack(len(data))

    @staticmethod
    def on_socket(length: int) -> int:
        """The bytes that follow a length on the socket."""
        return length if length <= _MOST_SOCKET_BYTES else 0

    def take(self, length: int, followed: bytes) -> Any:
        data = followed or os.pread(self.descriptor, length, 0)
        if length > _MOST_KEPT_BYTES:
            os.ftruncate(self.descriptor, 0)
        return pickle.loads(data)
