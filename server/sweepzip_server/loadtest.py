"""Simulated vehicles that stream to a server on a fixed schedule, whatever it can take.

Latency counts from when a sweep was due, so time spent held back by the server is part of it.
"""

import asyncio
import math
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from sweepzip import AsyncClient, ServiceError, Sweep
from sweepzip.options import CodecOptions
from sweepzip.remote import feed
from sweepzip.remote.backlog import Backlog
from sweepzip.remote.connection import Connection
from sweepzip.remote.endpoint import Endpoint
from sweepzip.remote.names import DEFAULT_SENSOR, checked_stream
from sweepzip.remote.transfer import Transfer
from sweepzip.v1 import service_pb2 as pb
from sweepzip_server.settings import Load

_HEALTH_INTERVAL_S = 0.1
_ANSWER_S = 10.0
"""For a question that costs a server nothing."""


@dataclass(frozen=True)
class Percentiles:
    p50: float
    p90: float
    p99: float
    max: float

    @classmethod
    def in_ms(cls, seconds: Sequence[float]) -> "Percentiles | None":
        if not seconds:
            return None
        found = np.percentile(seconds, [50, 90, 99, 100], method="inverted_cdf")
        return cls(*(round(1000 * float(value), 1) for value in found))


@dataclass
class Report:
    """Counts are of the whole run. Rates and latencies leave out the warm-up."""

    vehicles: str
    """Their ids, as a prefix and *."""
    due: int = 0
    encoded: int = 0
    rejected: int = 0
    durable: int = 0
    held_back: int = 0
    """Sweeps that were due, but that the server had no room for before the end."""
    unanswered: int = 0
    """Sweeps that were ready to go or sent, and had no reply when time ran out."""
    failed_calls: Counter[str] = field(default_factory=Counter)
    """By status code. Each was tried again, as a vehicle would."""
    failed_health_checks: int = 0
    first_rejection: str | None = None
    sweeps_per_s: float = 0.0
    raw_bytes_per_s: float = 0.0
    frame_bytes_per_s: float = 0.0
    latency_ms: Percentiles | None = None
    durable_latency_ms: Percentiles | None = None
    health_latency_ms: Percentiles | None = None
    left_in_archive: str | None = None
    """Why the run's data is still there."""


def replayed(clip: Sequence[Sweep], position: int) -> Sweep:
    """Forth and back, because a jump to the start would be a motion that no vehicle makes."""
    turn = len(clip) - 1
    return clip[turn - abs(position % (2 * turn) - turn) if turn else 0]


class LoadTest:
    def __init__(
        self, endpoint: Endpoint, load: Load, clip: Sequence[Sweep], options: CodecOptions
    ) -> None:
        self._endpoint, self._load, self._clip, self._options = endpoint, load, clip, options
        prefix = f"{load.prefix}-{uuid.uuid4().hex[:8]}-"
        self._streams = [
            checked_stream(f"{prefix}{number}", DEFAULT_SENSOR) for number in range(load.vehicles)
        ]
        self._report = Report(f"{prefix}*")
        self._began = 0.0
        self._latencies: dict[str, list[float]] = {"frame": [], "durable": [], "health": []}

    async def run(self) -> Report:
        load, report = self._load, self._report
        connection = Connection(self._endpoint)
        tasks: list[asyncio.Task] = []
        try:
            await self._greet(connection)
            self._began = time.monotonic()
            vehicles = [asyncio.create_task(self._drive(n)) for n in range(load.vehicles)]
            tasks = [*vehicles, asyncio.create_task(self._check_health(connection))]
            ended, _ = await asyncio.wait(
                vehicles, timeout=load.end_s + load.finish_s, return_when=asyncio.FIRST_EXCEPTION
            )
            for vehicle in ended:
                vehicle.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await connection.close()
            if load.store and report.encoded:
                report.left_in_archive = "--keep was given" if load.keep else await self._remove()
        report.latency_ms, report.durable_latency_ms, report.health_latency_ms = map(
            Percentiles.in_ms, self._latencies.values()
        )
        return report

    async def _greet(self, connection: Connection) -> None:
        try:
            async with asyncio.timeout(_ANSWER_S):
                await connection.ask("GetServerInfo", pb.GetServerInfoRequest())
        except TimeoutError:
            message = f"{self._endpoint.address} did not answer within {_ANSWER_S:g} s"
            raise ServiceError(message, grpc.StatusCode.UNAVAILABLE) from None

    def _now(self) -> float:
        return time.monotonic() - self._began

    def _due(self, number: int, sequence: int) -> float:
        """Vehicles take turns evenly within a period."""
        return (sequence + number / self._load.vehicles) / self._load.rate

    def _record(self, kind: str, since: float) -> None:
        if (now := self._now()) >= self._load.warmup_s:
            self._latencies[kind].append(now - since)

    async def _sweeps(self, number: int) -> AsyncIterator[Sweep]:
        load, report = self._load, self._report
        count = max(0, math.ceil((load.end_s - self._due(number, 0)) * load.rate - 1e-9))
        report.due += count
        report.held_back += count
        origin_ns = time.time_ns()
        for sequence in range(count):
            if self._now() > load.end_s + 1 / load.rate:
                return
            due = self._due(number, sequence)
            await asyncio.sleep(due - self._now())
            report.held_back -= 1
            report.unanswered += 1
            yield replace(replayed(self._clip, sequence), time_ns=origin_ns + round(due * 1e9))

    async def _drive(self, number: int) -> None:
        """One vehicle, on a connection of its own, so that a load balancer can place it."""
        start = pb.Start(
            stream=self._streams[number],
            recording_id=uuid.uuid4().hex,
            options=self._options.to_proto(),
            skip_archive=not self._load.store,
        )
        backlog, connection = Backlog("Compress", start), Connection(self._endpoint)
        connection.reached = True  # The greeting was answered, so silence means overload.
        feeding = asyncio.create_task(feed.feed(backlog, self._sweeps(number), feed.sweep_entry))
        transfer = Transfer(connection, backlog, forever=True, on_failure=self._count_failure)
        undurable: list[int] = []
        try:
            async with aclosing(transfer.replies()) as replies:
                async for reply in replies:
                    if isinstance(reply, pb.Encoded):
                        self._count_frame(number, reply)
                        undurable += [reply.sequence] if self._load.store else []
                    elif isinstance(reply, pb.Rejected):
                        self._count_rejection(reply)
                    elif isinstance(reply, pb.Durable):
                        while undurable and undurable[0] <= reply.through_sequence:
                            self._record("durable", self._due(number, undurable.pop(0)))
                            self._report.durable += 1
            await feeding
        finally:
            feeding.cancel()
            await connection.close()

    def _count_frame(self, number: int, reply: pb.Encoded) -> None:
        load, report = self._load, self._report
        report.encoded += 1
        report.unanswered -= 1
        self._record("frame", self._due(number, reply.sequence))
        if load.warmup_s <= self._now() < load.end_s:
            raw_bytes = replayed(self._clip, reply.sequence).points.nbytes
            report.sweeps_per_s += 1 / load.duration_s
            report.raw_bytes_per_s += raw_bytes / load.duration_s
            report.frame_bytes_per_s += len(reply.frame) / load.duration_s

    def _count_rejection(self, reply: pb.Rejected) -> None:
        self._report.rejected += 1
        self._report.unanswered -= 1
        self._report.first_rejection = self._report.first_rejection or reply.message

    async def _count_failure(self, error: ServiceError) -> None:
        self._report.failed_calls[error.code.name] += 1

    async def _check_health(self, connection: Connection) -> None:
        health = health_pb2_grpc.HealthStub(connection.channel)
        while True:
            asked = self._now()
            try:
                answer = await health.Check(health_pb2.HealthCheckRequest(), timeout=_ANSWER_S)
                self._report.failed_health_checks += answer.status != answer.SERVING
            except grpc.aio.AioRpcError:
                self._report.failed_health_checks += 1
            self._record("health", asked)
            await asyncio.sleep(_HEALTH_INTERVAL_S)

    async def _remove(self) -> str | None:
        """Gives the reason if it could not."""
        to = self._endpoint
        try:
            async with (
                AsyncClient(to.address, token=to.token, tls=to.tls) as client,
                asyncio.timeout(_ANSWER_S + self._load.finish_s),
            ):
                for stream in self._streams:
                    await client.delete(stream.vehicle)
        except ServiceError as error:
            return str(error)
        except TimeoutError:
            return "removing it took too long"
        if self._report.unanswered or self._report.durable < self._report.encoded:
            return "the server may still store the last sweeps of calls that were cut off"
        return None
