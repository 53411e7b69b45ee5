"""What stands behind the servicer: workers, and for a server an archive."""

import asyncio
from importlib.metadata import version

from grpc import StatusCode

from sweepzip.errors import OptionError
from sweepzip.frame import FORMAT_VERSION
from sweepzip.options import CodecOptions
from sweepzip.remote.errors import ServiceError
from sweepzip.v1 import service_pb2 as pb
from sweepzip_server.archive.recorder import Recorder
from sweepzip_server.archive.removal import keep_retention
from sweepzip_server.archive.store import Archive
from sweepzip_server.call import Call, Pipeline
from sweepzip_server.pipelines import Compression, Decoding, Sink
from sweepzip_server.settings import MIB, Limits, Workers
from sweepzip_server.workers.coders import Models, RemoteDecoder, RemoteEncoder
from sweepzip_server.workers.pool import Pool


class Node:
    """A server or a gateway. Only a gateway may be without workers."""

    def __init__(self, limits: Limits, workers: Workers | None) -> None:
        self.limits = limits
        self.info = pb.GetServerInfoResponse(
            version=version("sweepzip"),
            format_version=FORMAT_VERSION,
            limits=pb.Limits(
                max_points=limits.max_points,
                max_sweep_bytes=limits.max_sweep_mib * MIB,
                max_sweeps_in_flight=limits.max_in_flight,
                max_streams=limits.max_streams,
                max_queued_sweeps=limits.max_queued,
                max_history_bytes=int(limits.history_mib * MIB),
                max_run_bytes=limits.max_run_mib * MIB,
                max_reads=limits.max_reads,
            ),
        )
        self.pool: Pool | None = None
        if workers:
            self._models = Models(workers)
            self.pool = Pool(workers, limits, self._models.setup)
            self.info.models.extend(self._models.listed)
            self.info.default_model, self.info.workers = self._models.default, self.pool.size

    @property
    def archive(self) -> Archive:
        raise ServiceError(
            "this is a gateway, which has no archive; ask its upstream server",
            StatusCode.UNIMPLEMENTED,
        )

    async def start(self) -> None:
        if self.pool:
            await self.pool.start()

    async def stop(self) -> None:
        if self.pool:
            await self.pool.stop()

    def limits_for(self, call: Call) -> pb.Limits:
        return self.info.limits

    def pipeline(self, call: Call) -> Pipeline:
        if self.pool is None:
            raise ServiceError("this gateway does not decode", StatusCode.UNIMPLEMENTED)
        limits = self.info.limits
        if call.method == "Compress":
            options = CodecOptions.from_proto(call.start.options)
            encoder = RemoteEncoder(self.pool, self._models, options)
            sink = None if call.start.skip_archive else self._sink(call)
            return Compression(call, limits, encoder, sink)
        sink = self._sink(call) if call.method == "Upload" else None
        return Decoding(call, limits, RemoteDecoder(self.pool, limits.max_run_bytes), sink)

    def _sink(self, call: Call) -> Sink:
        raise NotImplementedError


class Server(Node):
    def __init__(
        self,
        limits: Limits,
        workers: Workers,
        archive: str,
        *,
        segment_age_s: float = 10.0,
        retention_s: float | None = None,
    ) -> None:
        if not 0 < segment_age_s <= 3600:
            raise OptionError(f"--segment-age-s is {segment_age_s}; use more than 0, up to 3600")
        super().__init__(limits, workers)
        self._archive, self._segment_age_s = Archive(archive), segment_age_s
        self.info.retention_s = retention_s or 0
        self._retention: asyncio.Task | None = None

    @property
    def archive(self) -> Archive:
        return self._archive

    async def start(self) -> None:
        if self.info.retention_s:
            self._retention = asyncio.create_task(
                keep_retention(self.archive, self.info.retention_s)
            )
        await super().start()

    async def stop(self) -> None:
        if self._retention:
            self._retention.cancel()
        await super().stop()

    def _sink(self, call: Call) -> Sink:
        return Recorder(self.archive, call, self._segment_age_s, self.info.limits.max_run_bytes)
