"""Turns, timeouts and CPU limits. The pool runs real workers, without gRPC."""

import asyncio
import functools
import os
import signal

import pytest

from fleet import sweeps
from sweepzip.cpus import usable_cpus
from sweepzip.frame import frame_info
from sweepzip.options import CodecOptions
from sweepzip.wire import sweep_to_proto
from sweepzip_server.settings import Limits, Workers
from sweepzip_server.workers import process
from sweepzip_server.workers.coders import Models, RemoteDecoder, RemoteEncoder
from sweepzip_server.workers.messages import LENGTH, Mailbox
from sweepzip_server.workers.pool import Account, Pool


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_containers_cpu_limit_bounds_the_cpus(tmp_path, files, limit):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == (limit or len(os.sched_getaffinity(0)))


def test_long_messages_bypass_the_socket_and_huge_ones_leave_no_memory_behind():
    mailbox = Mailbox(os.memfd_create("test"))
    for size in (3_000_000, 100, 70_000, 20_000_000):
        message = os.urandom(size)
        sent = mailbox.post(message)
        (length,), followed = LENGTH.unpack_from(sent), sent[LENGTH.size :]
        assert len(followed) == mailbox.on_socket(length) < 1000
        assert mailbox.take(length, followed) == message
    assert os.fstat(mailbox.descriptor).st_size == 0


def test_use_is_forgotten_over_time_so_nobody_waits_for_ever():
    heavy, light = Account(), Account()
    heavy.charge(10, now=100), light.charge(0.01, now=100)
    assert heavy.used(100) > light.used(100)
    light.charge(0.01, now=130)
    assert heavy.used(130) < light.used(130)


def test_ingest_goes_before_queued_reads_and_a_hung_worker_is_replaced():
    async def scenario():
        await pool.start()
        sweep, order = sweep_to_proto(sweeps(1)[0]), []
        frame = await RemoteEncoder(pool, models, CodecOptions.of()).encode(sweep, 0, None)

        async def read():
            await RemoteDecoder(pool, 1 << 30, read=True).decode(frame, frame_info(frame))
            order.append("read")

        async def write():
            await RemoteEncoder(pool, models, CodecOptions.of()).encode(sweep, 0, None)
            order.append("write")

        await asyncio.gather(*(read() for _ in range(8)), write(), write())
        assert order == ["read", "write", "write", *["read"] * 7]

        hung = pool.ready[0].pid
        os.kill(hung, signal.SIGSTOP)
        object.__setattr__(settings, "job_timeout_s", 0.2)
        writing = asyncio.create_task(write())
        await pool.ready[0].wait()
        object.__setattr__(settings, "job_timeout_s", 600)
        await writing
        assert [worker.pid for worker in pool.ready] not in ([], [hung])

    async def run():
        try:
            await scenario()
        finally:
            await pool.stop()

    settings = Workers(workers=1)
    models = Models(settings)
    pool = Pool(settings, Limits(), models.setup)
    asyncio.run(run())


def test_a_worker_that_has_to_compile_says_so_in_the_servers_log(tmp_path, monkeypatch, caplog):
    async def run():
        starting = asyncio.create_task(pool.start())
        try:
            while "Compiling kernels" not in caplog.text:
                assert not starting.done()
                await asyncio.sleep(0.05)
        finally:
            starting.cancel()
            await pool.stop()

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(process, "_log_once", functools.cache(process._log_once.__wrapped__))
    settings = Workers(workers=1)
    pool = Pool(settings, Limits(), Models(settings).setup)
    asyncio.run(run())
