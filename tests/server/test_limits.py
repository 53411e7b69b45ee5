"""Bounds on size, streams, queues and history."""

import os
import signal
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import grpc
import numpy as np
import pytest

from fleet import Process, RawCall, assert_same, decode, encode, eventually, of_type, sweeps
from sweepzip import RejectedError, ServiceError, Sweep, frame_info
from sweepzip.v1 import service_pb2 as pb
from sweepzip.v1.service_pb2_grpc import SweepServiceStub
from sweepzip.wire import sweep_to_proto


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_points": 5000, "max_sweep_mib": 1, "max_streams": 4, "max_queued": 2}
    home = tmp_path_factory.mktemp("small")
    limits["max_buffered_mib"] = 2
    process = Process("serve", home, **limits, history_idle_s=1, segment_age_s=2).start()
    yield process
    process.stop()


@contextmanager
def frozen_workers(server):
    for pid in (workers := server.workers()):
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGCONT)


def widened(sweep, record_bytes):
    wide = np.dtype({"names": list("xyz"), "formats": ["<f4"] * 3, "itemsize": record_bytes})
    return replace(sweep, points=sweep.points[:100][["x", "y", "z"]].astype(wide))


def test_sweeps_beyond_a_limit_are_rejected_and_the_stream_goes_on(small, vehicle):
    first, last = sweeps(2)
    many = Sweep(np.ones((5001, 3), np.float32))
    drive, rejected = [first, many, widened(first, 11_000), widened(first, 90_000), last], []
    with small.client() as client:
        assert (client.info().limits.max_points, client.info().limits.max_streams) == (5000, 4)
        assert_same(
            [first, last], decode(client.compress(drive, vehicle, on_rejected=rejected.append))
        )
        assert_same([first, last], client.retrieve(vehicle))
        with pytest.raises(RejectedError, match="5,001 points are over the server's 5,000"):
            client.upload(encode([many]), vehicle)
    assert sorted((e.sequence, e.reason) for e in rejected) == [(i, "too_large") for i in (1, 2, 3)]


def test_a_stream_too_many_is_refused_with_a_hint_and_the_client_waits(small, vehicle):
    def refusals():
        return small.metric("calls_total", code="RESOURCE_EXHAUSTED")

    eventually(lambda: small.metric("live_streams") == 0)
    with ExitStack() as stack, small.client() as client:
        calls = [stack.enter_context(RawCall(small, f"{vehicle}-{i}")) for i in range(4)]
        for call in calls:
            call.until("started")
        with RawCall(small, vehicle) as refused:
            assert refused.until("failure").retry_after_ms == 1000
            assert refused.responses.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert ("grpc-retry-pushback-ms", "1000") in refused.responses.trailing_metadata()
        with small.client(retry_s=0) as hasty, pytest.raises(ServiceError, match="4 streams"):
            list(hasty.compress(sweeps(1), vehicle))

        def leave_after_a_refusal(before):
            eventually(lambda: refusals() > before)
            calls[0].finish()
            yield from sweeps(1)

        assert_same(sweeps(1), decode(client.compress(leave_after_a_refusal(refusals()), vehicle)))


def test_a_long_queue_refuses_new_calls_early_while_health_answers(small, vehicle):
    eventually(lambda: small.metric("live_streams") == 0)
    with ExitStack() as stack:
        calls = [stack.enter_context(RawCall(small, f"{vehicle}-{i}")) for i in range(3)]
        for call in calls:
            call.until("started")
        with frozen_workers(small):
            for call in calls:
                call.send(sweeps(2))
            eventually(lambda: small.metric("queued_sweeps") == 2)
            with RawCall(small, vehicle) as refused:
                assert "wait for a worker" in refused.until("failure").message
            assert small.serving()
        assert [len(of_type(pb.Encoded, call.finish())) for call in calls] == [2, 2, 2]


def test_all_streams_share_one_bound_on_buffers_and_the_largest_gives_way(small, vehicle):
    def buffered(at_least):
        return eventually(lambda: (held := small.metric("buffered_bytes")) >= at_least and held)

    eventually(lambda: small.metric("live_streams") == 0)
    medium, large = (widened(sweeps(1)[0], size) for size in (6000, 10_000))
    with ExitStack() as stack:
        calls = [stack.enter_context(RawCall(small, f"{vehicle}-{i}")) for i in range(3)]
        for call in calls:
            call.until("started")
        with frozen_workers(small):
            calls[0].send([medium] * 4)
            buffered(1_200_000)
            calls[1].send([medium] * 4)
            assert buffered(1_800_000) < 1_900_000  # Neither reads further ahead.
            calls[2].send([large])
            assert "buffers are used up" in calls[0].until("failure").message
            assert small.metric("buffered_bytes") < 2 << 20
        assert [len(of_type(pb.Encoded, call.finish())) for call in calls[1:]] == [4, 1]
    eventually(lambda: small.metric("buffered_bytes") == 0)


def test_an_idle_stream_becomes_durable_and_loses_its_history(small, vehicle):
    drive = sweeps(2)
    with RawCall(small, vehicle) as call:
        call.send(drive[:1])
        first = call.until("encoded").frame
        assert call.until("durable").through_sequence == 0
        eventually(lambda: small.metric("history_bytes") == 0)
        call.send(drive[1:], 1)
        second = call.until("encoded").frame
    assert small.metric("keyframes_total", cause="expired") >= 1
    assert frame_info(second).keyframe
    assert_same(drive, decode([first, second]))


def test_an_idle_upload_becomes_durable_without_a_keyframe(small, vehicle):
    frames = encode(sweeps(3))
    with RawCall(small, vehicle, "Upload") as call, small.client() as client:
        call.put(frame=frames[0])
        assert call.until("durable").through_sequence == 0
        for frame in frames[1:]:
            call.put(frame=frame)
        assert call.finish()[-1].through_sequence == 2
        assert list(client.retrieve_frames(vehicle)) == frames


def test_history_stays_in_its_bound_at_the_cost_of_keyframes_only(launch, vehicle):
    server, drive = launch(history_mib=0.001), sweeps(4)
    with server.client() as client:
        frames = []
        for frame in client.compress(drive, vehicle):
            frames.append(frame)
            assert server.metric("history_bytes") <= 1049
        assert server.metric("keyframes_total", cause="evicted") == 3
        assert_same(drive, decode(frames))
        assert_same(drive, client.decompress(encode(drive)))


def test_when_histories_do_not_all_fit_some_streams_keep_theirs(server, launch, vehicle):
    def keyframes(call, sweep, sequence):
        call.send([sweep], sequence)
        return frame_info(call.until("encoded").frame).keyframe

    drive = sweeps(4)
    eventually(lambda: server.metric("history_bytes") == 0)
    with RawCall(server, vehicle) as call:
        for sequence, sweep in enumerate(drive):
            keyframes(call, sweep, sequence)
        one_mib = server.metric("history_bytes") / 2**20
    tight = launch(history_mib=2.5 * one_mib, segment_age_s=3600)
    with ExitStack() as stack:
        calls = [stack.enter_context(RawCall(tight, f"{vehicle}-{i}")) for i in range(3)]
        turns = [[keyframes(call, sweep, n) for call in calls] for n, sweep in enumerate(drive)]
    assert list(map(sum, turns)) == [3, 1, 1, 1]


def test_a_client_that_never_reads_holds_little_memory_and_holds_up_nobody(server, client, vehicle):
    """Replies as large as the requests would fill 1 GB if the server ran ahead of its reader."""
    bulky = widened(sweeps(1)[0], 10_000)
    (frame,) = encode([bulky])
    request, before = pb.CompressRequest(sweep=sweep_to_proto(bulky)), server.memory()
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(server.address, options) as channel:
        stub, counted = (
            SweepServiceStub(channel),
            server.metric("sweeps_total", method="Decompress"),
        )
        start = pb.Start(stream=pb.Stream(vehicle=vehicle, sensor="deaf"))
        calls = [
            stub.Compress(iter([pb.CompressRequest(start=start)] + [request] * 1000)),
            stub.Decompress(iter([pb.DecompressRequest(frame=frame)] * 1000)),
        ]
        eventually(lambda: server.metric("sweeps_total", method="Decompress") > counted)
        assert_same(sweeps(40), decode(client.compress(sweeps(40), vehicle)))
        assert server.metric("sweeps_total", method="Decompress") - counted < 20
        assert server.memory() - before < 150 << 20
        assert not any(call.done() for call in calls)
    eventually(lambda: server.metric("live_streams") == 0)
