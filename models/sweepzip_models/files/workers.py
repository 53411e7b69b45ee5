"""Coding the sweeps of a file on every core, with the results in the file's order.

The frames from one keyframe to the next form a run, and a run stays with one worker, which holds
its history. Sweeps are handed over one by one, so runs of several streams may interleave, and
memory depends on neither the length of a run nor that of the file.
"""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import cycle
from typing import Any

from sweepzip.cpus import usable_cpus
from sweepzip.errors import SweepzipError
from sweepzip.formats.items import Carried, Cloud, Coded, Item
from sweepzip.frame import frame_info
from sweepzip.options import CodecOptions, Fidelity
from sweepzip.sweep import Sweep

THREADS_PER_WORKER = 2
MAX_LIVE_STREAMS = 64
_INPUT_BYTES_PER_WORKER = 100 << 20
"""About as much as a worker codes in the time that it takes to start."""
_MEMORY_BYTES_PER_WORKER = 2 << 30
_WAITING_BYTES_PER_WORKER = 96 << 20
_WAITING_BYTES_ALONE = 8 << 20
_ITEM_BYTES = 1 << 10

_worker = threading.local()


@dataclass(frozen=True)
class _Task:
    stream: str
    starts_run: bool
    size: int
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def worker_count(input_bytes: int) -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    by_cores = usable_cpus() // THREADS_PER_WORKER
    by_size = input_bytes // _INPUT_BYTES_PER_WORKER
    return max(1, min(by_cores, by_size, memory // _MEMORY_BYTES_PER_WORKER))


def encode_items(
    items: Iterable[Item], options: CodecOptions, device: str, workers: int
) -> Iterator[Carried | Coded]:
    def tasks() -> Iterator[_Task | Carried]:
        sequences, fidelities = Counter[str](), dict[str, Fidelity]()
        for item in items:
            if not isinstance(item, Cloud):
                yield item
                continue
            stream, fidelity = item.stream, item.fidelity_for(options.fidelity)
            sequence = sequences[stream]
            starts = not sequence % options.keyframe_interval or fidelities[stream] != fidelity
            sequences[stream], fidelities[stream] = sequence + 1, fidelity
            arguments = (item, replace(options, fidelity=fidelity), device, sequence, starts)
            yield _Task(stream, starts, item.sweep.points.nbytes, _encode, arguments)

    return _in_order(tasks(), workers)


def decode_items(
    items: Iterable[Carried | Coded], models: Iterable[str], device: str, workers: int
) -> Iterator[Item]:
    def task(coded: Coded) -> _Task:
        info = frame_info(coded.frame)
        size = info.header.count * info.header.dtype.itemsize
        return _Task(coded.stream, info.keyframe, size, _decode, (coded, tuple(models), device))

    tasks = (task(item) if isinstance(item, Coded) else item for item in items)
    return (item for item in _in_order(tasks, workers) if item is not None)


def _encode(cloud: Cloud, options: CodecOptions, device: str, sequence: int, starts: bool) -> Coded:
    encoder = _worker.encoder(cloud.stream, options, device)
    if starts:
        encoder.reset()  # Its history may be from a run long ago.
    frame = encoder.encode(cloud.sweep, sequence=sequence)
    return Coded(cloud.stream, frame, cloud.facts, cloud.envelope)


def _decode(coded: Coded, models: tuple[str, ...], device: str) -> Cloud | None:
    sweep: Sweep = _worker.decoder(coded.stream, models, device).decode(coded.frame)
    return None if coded.repeat else Cloud(coded.stream, sweep, coded.facts, coded.envelope)


def _start_worker() -> None:
    # Collections would walk all of torch and numba, time and again: a quarter of a short run.
    gc.disable()
    from sweepzip_models import Decoder, Encoder

    gc.freeze()
    gc.enable()

    @lru_cache(MAX_LIVE_STREAMS)
    def encoder(stream: str, options: CodecOptions, device: str) -> Encoder:
        return Encoder(device=device, **options.keywords())

    @lru_cache(MAX_LIVE_STREAMS)
    def decoder(stream: str, models: tuple[str, ...], device: str) -> Decoder:
        return Decoder(models=models, device=device)

    _worker.encoder, _worker.decoder = encoder, decoder


def _start_process(first: bool) -> None:
    from sweepzip_models.runtime import set_threads

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles it.
    threading.Thread(target=end_with_parent, daemon=True).start()
    if not first:  # One is enough to say that kernels are being compiled.
        logging.getLogger("sweepzip_models.kernel_cache").disabled = True
    set_threads(THREADS_PER_WORKER)
    _start_worker()


def _in_order(tasks: Iterable[_Task | Carried], workers: int) -> Iterator[Any]:
    """Each task's result, and everything else as it is. A lone worker is a thread of this process,
    so that files are read and written while it codes."""
    executors: list[Executor] = [ThreadPoolExecutor(1, initializer=_start_worker)]
    limit = _WAITING_BYTES_ALONE
    if workers > 1:
        spawn = multiprocessing.get_context("spawn")
        executors = [
            ProcessPoolExecutor(1, spawn, _start_process, (number == 0,))
            for number in range(workers)
        ]
        limit = workers * _WAITING_BYTES_PER_WORKER
    turns, holders = cycle(executors), dict[str, Executor]()
    waiting, waiting_bytes = deque[tuple[Any, int]](), 0

    def take() -> Any:
        nonlocal waiting_bytes
        entry, size = waiting.popleft()
        waiting_bytes -= size
        return entry.result() if isinstance(entry, Future) else entry

    try:
        for task in tasks:
            entry: Any = task
            if isinstance(task, _Task):
                if task.starts_run or task.stream not in holders:
                    holders[task.stream] = next(turns)
                entry = holders[task.stream].submit(task.function, *task.arguments)
            size = _ITEM_BYTES + _size(task)
            waiting.append((entry, size))
            while waiting and (waiting_bytes > limit or _is_ready(waiting[0][0])):
                yield take()
            waiting_bytes += size  # Counted late, so that one large sweep never stalls the next.
        while waiting:
            yield take()
    except BrokenExecutor:
        raise SweepzipError("a worker process died, perhaps out of memory; lower --jobs") from None
    finally:
        for executor in executors:
            executor.shutdown(cancel_futures=True)


def _size(task: _Task | Carried) -> int:
    if isinstance(task, _Task):
        return task.size
    return len(task if isinstance(task, bytes) else getattr(task, "data", b""))


def _is_ready(entry: object) -> bool:
    return not isinstance(entry, Future) or entry.done()
