"""Storing, finding and removing sweeps, on a local folder and on S3."""

import pickle
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import grpc
import pytest
from obstore.store import LocalStore

from fleet import (
    PERIOD,
    START_S,
    T0,
    Link,
    RawCall,
    assert_same,
    bucket,
    command,
    decode,
    encode,
    eventually,
    of_type,
    sweeps,
)
from sweepzip import Gap, ServiceError, frame_info, read
from sweepzip.v1 import service_pb2 as pb
from sweepzip.v1.service_pb2_grpc import SweepServiceStub

SECOND = 10**9


@pytest.fixture
def client(stored):
    with stored.client() as client:
        yield client


def keys(stored, vehicle):
    return sorted(each["path"] for each in stored.store.list(vehicle).collect())


def test_a_range_may_start_between_keyframes_and_its_end_is_exclusive(client, vehicle):
    drive = sweeps(25)
    frames = list(client.compress(drive, vehicle))
    start, end = drive[7].time_ns, drive[22].time_ns
    assert_same(drive[7:22], client.retrieve(vehicle, start=start, end=end))
    assert list(client.retrieve_frames(vehicle, start=start, end=end)) == frames[:22]
    assert list(client.retrieve(vehicle, end=T0)) == []
    previews = client.retrieve(vehicle, start=start, preview=True)
    assert [each.time_ns for each in previews] == [drive[10].time_ns, drive[20].time_ns]
    spelled = {"start": "2025-06-15T17:07:01+02:00", "end": datetime(2025, 6, 15, 15, 7, 2, 0, UTC)}
    assert_same(drive[10:20], client.retrieve(vehicle, **spelled))


def test_fields_can_be_chosen(client, vehicle):
    list(client.compress(sweeps(1), vehicle))
    assert next(client.retrieve(vehicle, fields=[])).points.dtype.names == ("x", "y", "z")
    assert_same(sweeps(1), client.retrieve(vehicle, fields=["intensity"]))
    with pytest.raises(ServiceError, match="no field 'ring', only x, y, z, intensity"):
        list(client.retrieve(vehicle, fields=["ring"]))


def test_a_wrong_name_or_range_is_an_error_not_an_empty_answer(client, vehicle):
    list(client.compress(sweeps(1), vehicle, "top"))
    with pytest.raises(ServiceError, match="its sensors are top"):
        list(client.retrieve(vehicle, "rear"))
    with pytest.raises(ServiceError, match="the end is exclusive"):
        list(client.retrieve(vehicle, "top", T0, T0))


def test_gaps_are_reported_and_split_the_coverage(stored, client, vehicle):
    drive, later, gaps = sweeps(9), sweeps(2, T0 + 86_400 * SECOND), []
    for first, last in ((0, 3), (7, 9)):
        with RawCall(stored, vehicle) as call:
            call.send(drive[first:last], first)
            call.finish()
    list(client.compress(later, vehicle))
    assert_same(drive[:3] + drive[7:] + later, client.retrieve(vehicle, on_gap=gaps.append))
    assert gaps == [
        Gap("missing_sweeps", drive[2].time_ns, drive[7].time_ns, 4),
        Gap("new_recording", drive[8].time_ns, later[0].time_ns, 0),
    ]
    (coverage,) = client.streams(vehicle)
    assert [(span.start_ns, span.end_ns, span.sweeps) for span in coverage.spans] == [
        (part[0].time_ns, part[-1].time_ns + 1, len(part)) for part in (drive[:3], drive[7:], later)
    ]


@pytest.mark.parametrize("coded_on", ["server", "vehicle"])
def test_clocks_that_repeat_and_jump_lose_nothing(client, vehicle, coded_on):
    times = [T0, T0, T0 - 37 * SECOND, 0, T0 + 2 * 365 * 86_400 * SECOND, -1, 2**63 - 1, -(2**63)]
    drive = [replace(sweep, time_ns=time) for sweep, time in zip(sweeps(8), times, strict=True)]
    if coded_on == "server":
        list(client.compress(drive, vehicle))
    else:
        client.upload(encode(drive), vehicle)
    assert_same(sorted(drive, key=lambda sweep: sweep.time_ns), client.retrieve(vehicle))
    assert_same(drive[:2], client.retrieve(vehicle, start=T0, end=T0 + 1))
    assert_same(drive[3:4], client.retrieve(vehicle, start=0, end=1))
    assert len(decode(client.retrieve_frames(vehicle))) >= 8
    assert client.streams(vehicle)[0].sweeps == 8


def test_each_segment_opens_without_a_server(stored, client, vehicle, tmp_path):
    drive = sweeps(6, T0 - 2 * PERIOD)
    frames = list(client.compress(drive, vehicle))
    assert [frame_info(frame).keyframe for frame in frames] == [i in (0, 2) for i in range(6)]
    first, second = keys(stored, vehicle)
    assert Path(first).parent.name == "1506" and Path(second).parent.name == "1507"
    (tmp_path / "segment.mcap").write_bytes(stored.store.get(second).bytes())
    command("decompress", tmp_path / "segment.mcap", tmp_path / "out", "--format", "pcd")
    assert_same(drive[2:], read(tmp_path / "out"))


def test_uploaded_frames_that_cross_a_minute_come_back_once(client, vehicle):
    drive = sweeps(6, T0 - 2 * PERIOD)
    frames = encode(drive)
    client.upload(frames, vehicle)
    assert list(client.retrieve_frames(vehicle)) == frames
    assert list(client.retrieve_frames(vehicle, start=T0)) == frames
    assert_same(drive[2:], client.retrieve(vehicle, start=T0))
    assert [span.sweeps for span in client.streams(vehicle)[0].spans] == [6]


def test_a_resend_after_a_lost_acknowledgement_adds_no_sweep(stored, client, vehicle):
    drive, gaps = sweeps(14), []
    for first, last in ((0, 8), (0, 8), (5, 14), (6, 7)):
        with RawCall(stored, vehicle) as call:
            call.send(drive[first:last], first)
            assert_same(
                drive[first:last], decode(e.frame for e in of_type(pb.Encoded, call.finish()))
            )
    assert_same(drive, client.retrieve(vehicle, on_gap=gaps.append))
    assert_same(drive, decode(client.retrieve_frames(vehicle)))
    assert [span.sweeps for span in client.streams(vehicle)[0].spans] == [14]
    assert gaps == []


def test_a_sweep_sent_late_into_a_hole_is_found(stored, client, vehicle):
    drive = sweeps(4)
    with RawCall(stored, vehicle) as call:
        call.send(drive[:1])
        call.send(drive[2:], 2)
        call.finish()
    with RawCall(stored, vehicle) as call:
        call.send(drive[1:3], 1)
        call.finish()
    assert_same(drive, sorted(client.retrieve(vehicle), key=lambda sweep: sweep.time_ns))


def test_a_damaged_segment_is_reported_and_the_rest_is_read(stored, client, vehicle):
    drive, gaps = sweeps(6), []
    list(client.compress(drive, vehicle, keyframe_interval=2))
    key = keys(stored, vehicle)[1]
    stored.store.put(key, bytes(stored.store.get(key).bytes())[:-100])
    assert_same(drive[:2] + drive[4:], client.retrieve(vehicle, on_gap=gaps.append))
    assert gaps == [Gap("damaged", drive[2].time_ns, drive[3].time_ns, 2)]


def test_delete_removes_only_whole_segments_and_says_which(stored, client, vehicle):
    drive = sweeps(9)
    for name, sensor in ((vehicle, "top"), (vehicle, "rear"), (f"{vehicle}0", "top")):
        list(client.compress(drive, name, sensor, keyframe_interval=3))
    deletion = client.delete(vehicle, "top", drive[2].time_ns, drive[7].time_ns)
    assert [(c.sensor, c.segments, c.sweeps) for c in deletion.removed] == [("top", 1, 3)]
    assert deletion.kept_segments == 2
    assert_same(drive[:3] + drive[6:], client.retrieve(vehicle, "top"))
    assert [(c.sensor, c.sweeps) for c in client.delete(vehicle).removed] == [
        ("rear", 9),
        ("top", 6),
    ]
    assert keys(stored, vehicle) == [] == client.streams(vehicle)
    assert_same(drive, client.retrieve(f"{vehicle}0", "top"))


@pytest.mark.parametrize("jump_ns", [0, 400 * 86_400 * SECOND])
def test_delete_never_claims_frames_that_live_on_in_a_later_segment(
    stored, client, vehicle, jump_ns
):
    """One keyframe's run is cut twice, by a clock jump and then by a minute or another jump."""
    times = [T0 - 9 * SECOND, T0 - PERIOD, T0 + jump_ns]
    drive = [replace(sweep, time_ns=time) for sweep, time in zip(sweeps(3), times, strict=True)]
    client.upload(encode(drive), vehicle)
    for end, kept in ((times[1], 1), (T0, 2)):
        deletion = client.delete(vehicle, end=end)
        assert (deletion.removed, deletion.kept_segments) == ((), kept)
    assert_same(drive, client.retrieve(vehicle))
    assert client.delete(vehicle, start=T0).removed[0].sweeps == 1
    assert client.delete(vehicle, end=T0).removed[0].sweeps == 2
    assert keys(stored, vehicle) == []


@pytest.mark.parametrize("form", [pb.FORM_SWEEPS, pb.FORM_FRAMES])
def test_a_retrieval_resumes_from_any_position(stored, client, vehicle, form):
    for start_ns in (T0 - 2 * PERIOD, T0):
        list(client.compress(sweeps(4, start_ns), vehicle, keyframe_interval=3))
    request = pb.RetrieveRequest(stream=pb.Stream(vehicle=vehicle, sensor="lidar"), form=form)
    with grpc.insecure_channel(stored.address) as channel:
        whole = list(SweepServiceStub(channel).Retrieve(request))
        assert len([each for each in whole if not each.HasField("gap")]) == 8
        for index, response in enumerate(whole):
            if not response.HasField("gap"):
                request.resume_after.CopyFrom(response.position)
                assert list(SweepServiceStub(channel).Retrieve(request)) == whole[index + 1 :]


def test_another_replica_reads_and_retention_counts_from_arrival(stored, launch, vehicle):
    old = sweeps(2, start_ns=0)
    where = {"env": stored.env, "archive": stored.events("ready")[0]["archive"]}
    with stored.client() as client:
        list(client.compress(old, vehicle))
    with launch(**where, retention="1d").client() as other:
        assert_same(old, other.retrieve(vehicle))
    assert len(keys(stored, vehicle)) == 1


def test_retention_removes_old_segments_and_nothing_else(stored, launch, vehicle, tmp_path):
    store = (
        bucket(stored.env, "brief") if stored.env else LocalStore(tmp_path / "brief", mkdir=True)
    )
    store.put(note := f"{vehicle}/lidar/2025-06-15/1507/note.txt", b"not a segment")
    archive = "s3://fleet/brief" if stored.env else "brief"
    server = launch(env=stored.env, archive=archive, retention="1s")
    with server.client() as client:
        client.upload(encode(sweeps(2, start_ns=2 * T0 - PERIOD)), vehicle)
        eventually(lambda: server.metric("archive_removed_segments_total", cause="retention") == 2)
        assert client.streams() == []
    assert [each["path"] for each in store.list().collect()] == [note]


def test_acknowledgements_stop_while_s3_is_unreachable(s3, launch, vehicle):
    with Link(s3["AWS_ENDPOINT"]) as link:
        link.up = False
        variables = s3 | {"AWS_ENDPOINT": f"http://{link.address}"}
        server = launch(env=variables, archive="s3://fleet/cut")
        with RawCall(server, vehicle) as call, server.client() as client:
            call.send(sweeps(11))
            replies = []
            while not replies or not replies[-1].HasField("stalled"):
                replies.append(next(call.responses))
            assert not any(reply.HasField("durable") for reply in replies)
            link.up = True
            assert call.finish()[-1] == pb.Durable(through_sequence=10)
            assert_same(sweeps(11), client.retrieve(vehicle))


LOADER = """
import sys
from torch.utils.data import DataLoader
from sweepzip import Client

class Sweeps:
    def __init__(self, client, vehicle, times):
        self.client, self.vehicle, self.times = client, vehicle, times
    def __len__(self):
        return len(self.times)
    def __getitem__(self, index):
        time = self.times[index]
        with Client(sys.argv[1]) as own:
            assert next(own.retrieve(self.vehicle, start=time)).time_ns == time
            assert own.streams(self.vehicle)[0].sweeps == len(self)
        (sweep,) = self.client.retrieve(self.vehicle, start=time, end=time + 1)
        return sweep.time_ns

if __name__ == "__main__":
    address, vehicle = sys.argv[1:]
    client = Client(address)
    times = [sweep.time_ns for sweep in client.retrieve(vehicle)]
    for method in ("fork", "spawn"):
        dataset = Sweeps(client, vehicle, times)
        print(*DataLoader(dataset, None, num_workers=2, multiprocessing_context=method))
    print(client.streams(vehicle)[0].sweeps)
"""


def test_retrieval_runs_in_forked_and_spawned_dataloader_workers(server, vehicle, tmp_path):
    with server.client() as client:
        list(client.compress(sweeps(4), vehicle))
        assert pickle.loads(pickle.dumps(client)).streams(vehicle) == client.streams(vehicle)
    (tmp_path / "train.py").write_text(LOADER)
    arguments = [sys.executable, tmp_path / "train.py", server.address, vehicle]
    printed = subprocess.check_output(arguments, text=True, timeout=START_S)
    assert list(map(int, printed.split())) == [T0 + i * PERIOD for i in range(4)] * 2 + [4]
