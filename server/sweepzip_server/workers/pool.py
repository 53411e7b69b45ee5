"""Which worker does what next, and which histories stay."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sweepzip.cpus import usable_cpus
from sweepzip.errors import SweepzipError
from sweepzip_server import logs, metrics
from sweepzip_server.settings import MIB, Limits, Workers
from sweepzip_server.status import CodecFailedError
from sweepzip_server.workers.messages import Order, Setup, Task
from sweepzip_server.workers.process import WorkerLostError, WorkerProcess

_log = logs.logger(__name__)

_MAX_DEFAULT_WORKERS = 16
_ATTEMPTS = 3
_HALF_LIFE_S = 2.0
_READ_WEIGHT = 4.0
"""All reads share one account, on which time counts this many times over."""
_TURNAROUND_S = 0.003
"""Time for the stream just served to queue its next sweep, and so to compete for the worker."""


@dataclass(eq=False)
class Account:
    """Recent use of workers. Whoever has used least goes next, so large sweeps gain nothing."""

    weight: float = 1.0
    _used_s: float = 0.0
    _at: float = 0.0

    def used(self, now: float) -> float:
        return self._used_s * 0.5 ** ((now - self._at) / _HALF_LIFE_S)

    def charge(self, seconds: float, now: float) -> None:
        self._used_s, self._at = self.used(now) + self.weight * seconds, now


@dataclass(eq=False)
class Session:
    """One coder. While `worker` holds its history, its tasks go there."""

    account: Account
    id: int = field(default_factory=itertools.count().__next__)
    worker: WorkerProcess | None = None
    history_bytes: int = 0
    used_at: float = 0.0
    lost: str | None = None
    """Why the history was last dropped: "evicted", "expired", "moved" or "worker_lost"."""


@dataclass(eq=False)
class _Job:
    session: Session
    task: Callable[[bool], Task]
    done: asyncio.Future[Any]
    queued_at: float = field(default_factory=time.monotonic)
    attempts: int = 0


class Pool:
    def __init__(self, settings: Workers, limits: Limits, setup: Setup) -> None:
        self._cpus = usable_cpus()
        self.size = settings.workers or min(self._cpus, _MAX_DEFAULT_WORKERS)
        self.on_change: Callable[[], None] = lambda: None
        """Called when a worker becomes ready or is lost."""
        self.ready: list[WorkerProcess] = []
        self._settings, self._limits, self._setup = settings, limits, setup
        self._running: dict[WorkerProcess, _Job] = {}
        self._waiting: list[_Job] = []
        self._histories: dict[Session, None] = {}
        """Least recently used first."""
        self._reads = Account(_READ_WEIGHT)
        self._tasks: set[asyncio.Task] = set()
        metrics.workers_configured.set(self.size)
        metrics.workers_ready.set_function(lambda: len(self.ready))
        metrics.worker_memory.set_function(lambda: sum(w.resident_bytes() for w in self.ready))
        metrics.queued_sweeps.set_function(lambda: len(self._waiting))

    @property
    def queued(self) -> int:
        """Waiting sweeps of live streams. Reads do not count, so they turn no stream away."""
        return sum(job.session.account is not self._reads for job in self._waiting)

    async def start(self) -> None:
        """Returns once every worker is warm. Raises if one cannot start."""
        warm = [asyncio.get_running_loop().create_future() for _ in range(self.size)]
        for started in warm:
            self._spawn(self._supervise(started))
        self._spawn(self._expire())
        await asyncio.gather(*warm)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def session(self, *, read: bool = False) -> Session:
        return Session(self._reads if read else Account())

    async def run(self, session: Session, task: Callable[[bool], Task]) -> Any:
        """Run a session's next task. `task` is told whether the history is still there."""
        job = _Job(session, task, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._dispatch()
        return await job.done

    def drop(self, session: Session, cause: str | None = None) -> None:
        if session.worker:
            session.worker.tell(Order(session.id))
            metrics.history_bytes.dec(session.history_bytes)
            del self._histories[session]
            session.worker, session.history_bytes, session.lost = None, 0, cause
            if cause:
                metrics.histories_dropped.labels(cause).inc()

    def _spawn(self, coroutine: Any) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def _dispatch(self) -> None:
        self._waiting = [job for job in self._waiting if not job.done.done()]
        idle = [worker for worker in self.ready if worker not in self._running]
        if not idle or not self._waiting:
            return
        now = time.monotonic()
        streams = Counter(s.worker for s in self._histories if s.account is not self._reads)
        idle.sort(key=lambda worker: streams[worker])
        busy = min(self.size, len(self._running) + len(self._waiting))
        threads = 2 if 2 * busy <= self._cpus else 1
        for job in sorted(self._waiting, key=lambda job: job.session.account.used(now)):
            session = job.session
            if not idle:
                break
            if session.worker and session.worker not in idle:
                if session.account is self._reads or streams[session.worker] < streams[idle[0]] + 2:
                    continue
                streams[session.worker] -= 1
                self.drop(session, "moved")
            worker = session.worker or idle[0]
            idle.remove(worker)
            self._waiting.remove(job)
            self._running[worker] = job
            order = Order(session.id, job.task(session.worker is not None), threads)
            session.worker = worker
            self._histories.pop(session, None)
            self._histories[session] = None
            self._spawn(self._execute(worker, job, order))

    async def _execute(self, worker: WorkerProcess, job: _Job, order: Order) -> None:
        session, began = job.session, time.monotonic()
        operation = type(order.task).__name__.lower()
        metrics.queue_seconds.labels(operation).observe(began - job.queued_at)
        timeout_s = self._settings.job_timeout_s * len(getattr(order.task, "frames", [None]))
        try:
            answer = await worker.ask(order, timeout_s)
        except WorkerLostError:
            self._lose(worker)
            job.attempts += 1
            if job.attempts < _ATTEMPTS:
                self._waiting.append(job)
            else:
                _resolve(job.done, CodecFailedError(f"{_ATTEMPTS} workers ended while coding it"))
        else:
            now = session.used_at = time.monotonic()
            metrics.codec_seconds.labels(operation).observe(now - began)
            session.account.charge(now - began, now)
            if answer.trace:
                _log.error("the codec failed", exception=answer.trace)
            if session.worker is worker:  # Unless its call has ended meanwhile.
                metrics.history_bytes.inc(answer.history_bytes - session.history_bytes)
                session.history_bytes = answer.history_bytes
            _resolve(job.done, answer.result)
        del self._running[worker]
        self._evict()
        asyncio.get_running_loop().call_later(_TURNAROUND_S, self._dispatch)

    def _resting(self) -> list[Session]:
        running = {job.session for job in self._running.values()}
        return [session for session in self._histories if session not in running]

    def _evict(self) -> None:
        excess = sum(s.history_bytes for s in self._histories) - self._limits.history_mib * MIB
        # Streams take turns, so the one just served is the last to need its history again.
        for session in reversed(self._resting()) if excess > 0 else ():
            if excess > 0:
                excess -= session.history_bytes
                self.drop(session, "evicted")

    async def _expire(self) -> None:
        idle_s = self._limits.history_idle_s
        while True:
            await asyncio.sleep(min(1.0, idle_s))
            for session in self._resting():
                if time.monotonic() - session.used_at > idle_s:
                    self.drop(session, "expired")

    def _lose(self, worker: WorkerProcess) -> None:
        if worker in self.ready:
            self.ready.remove(worker)
            for session in [s for s in self._histories if s.worker is worker]:
                self.drop(session, "worker_lost")
            self.on_change()
            self._dispatch()

    async def _supervise(self, started: asyncio.Future[None]) -> None:
        failures = 0
        while True:
            try:
                await self._keep_worker(started)
                failures = 0
            except (SweepzipError, OSError) as error:
                if not started.done():
                    return started.set_exception(error)
                _log.error("a worker failed to start", error=str(error))
                await asyncio.sleep(min(0.5 * 2**failures, 30))
                failures = min(failures + 1, 10)
            metrics.worker_restarts.inc()

    async def _keep_worker(self, started: asyncio.Future[None]) -> None:
        """Run one worker process until it ends."""
        worker = await WorkerProcess.spawn()
        try:
            if error := (await worker.ask(self._setup, None)).result:
                raise error
            _log.info("worker ready", pid=worker.pid)
            self.ready.append(worker)
            self.on_change()
            _resolve(started, None)
            self._dispatch()
            _log.error("worker ended", pid=worker.pid, exit_code=await worker.wait())
            self._lose(worker)
        except WorkerLostError:
            code = await worker.wait()
            raise CodecFailedError(f"a worker ended with code {code} while starting") from None
        finally:
            worker.kill()
            await worker.wait()


def _resolve(future: asyncio.Future, result: object) -> None:
    if not future.done():
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
