"""A worker process. It holds coders by session, and ends when its server's socket closes."""

import gc
import logging
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from numpy.lib.recfunctions import repack_fields

from sweepzip.errors import OptionError, SweepzipError
from sweepzip.sweep import XYZ, Sweep
from sweepzip.wire import sweep_from_proto, sweep_to_proto
from sweepzip_models import Decoder, Encoder
from sweepzip_models.model import choose_device
from sweepzip_models.runtime import set_threads
from sweepzip_models.warmup import warm_up
from sweepzip_server.status import CodecFailedError
from sweepzip_server.workers.messages import (
    LENGTH,
    Answer,
    Check,
    Encode,
    Mailbox,
    Notice,
    Order,
    Preview,
    Setup,
    Task,
)


class Coders:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._coders: dict[int, Any] = {}

    def obey(self, order: Order) -> Answer | None:
        if order.task is None:
            self._coders.pop(order.session, None)
            return None
        set_threads(order.threads)
        trace = ""
        try:
            result = self._run(self._coder(order.session, order.task), order.task)
        except SweepzipError as error:
            result = error
        except Exception as error:
            result = CodecFailedError(f"the codec failed with {type(error).__name__}")
            trace = traceback.format_exc()
        coder = self._coders.get(order.session)
        return Answer(result, coder.history_bytes if coder else 0, trace, gpu_memory(self._setup))

    def _coder(self, session: int, task: Task) -> Any:
        if session not in self._coders:
            device = self._setup.device
            self._coders[session] = (
                Encoder(device=device, **task.options)
                if isinstance(task, Encode)
                else Decoder(models=self._setup.models, device=device)
            )
        return self._coders[session]

    @staticmethod
    def _run(coder: Any, task: Task) -> object:
        if isinstance(task, Encode):
            sweep = sweep_from_proto(task.sweep)
            frame = coder.encode(sweep, keyframe=task.keyframe, sequence=task.sequence)
            return frame, coder.keyframe_cause
        if isinstance(task, Preview):
            return sweep_to_proto(coder.preview(task.frame))
        for frame in task.frames:
            sweep = coder.decode(frame)
        return None if isinstance(task, Check) else sweep_to_proto(_narrowed(sweep, task.fields))


def gpu_memory(setup: Setup) -> tuple[int, int] | None:
    """On a GPU that has broken this raises, which ends the worker and so has it replaced."""
    device = choose_device(setup.device)
    return torch.cuda.mem_get_info(device.index) if device.type == "cuda" else None


def _narrowed(sweep: Sweep, fields: tuple[str, ...]) -> Sweep:
    names = sweep.points.dtype.names or ()
    if missing := [name for name in fields if name not in names]:
        raise OptionError(f"the sweep has no field {missing[0]!r}, only {', '.join(names)}")
    if not fields:
        return sweep
    kept = [name for name in names if name in XYZ or name in fields]
    return replace(sweep, points=repack_fields(sweep.points[kept]))


def _received(server: socket.socket, mailbox: Mailbox) -> Iterator[Any]:
    with server.makefile("rb") as stream:
        while head := stream.read(LENGTH.size):
            (length,) = LENGTH.unpack(head)
            yield mailbox.take(length, stream.read(mailbox.on_socket(length)))


class _Sender(logging.Handler):
    """Sends answers, and whatever the codec logs on any of its threads."""

    def __init__(self, server: socket.socket, mailbox: Mailbox) -> None:
        super().__init__()
        self._server, self._mailbox, self._sending = server, mailbox, threading.Lock()

    def send(self, message: Answer | Notice) -> None:
        with self._sending:
            self._server.sendall(self._mailbox.post(message))

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Notice(record.getMessage()[:1000]))


def main(server: socket.socket, mailbox: Mailbox) -> None:
    messages, sender = _received(server, mailbox), _Sender(server, mailbox)
    logging.getLogger("sweepzip_models").addHandler(sender)
    setup = next(messages)
    try:
        for model in setup.warm:
            warm_up(model, setup.device)
    except SweepzipError as error:
        return sender.send(Answer(error))
    gc.collect()
    gc.freeze()  # Or each full collection would walk torch and numba, and stall a sweep by 0.1 s.
    sender.send(Answer(gpu_memory=gpu_memory(setup)))
    coders = Coders(setup)
    for order in messages:
        if answer := coders.obey(order):
            sender.send(answer)


if __name__ == "__main__":
    # A service manager signals every process, but the server needs its workers while it drains.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(ConnectionError, EOFError, pickle.UnpicklingError):
        main(socket.socket(fileno=int(sys.argv[1])), Mailbox(int(sys.argv[2])))
