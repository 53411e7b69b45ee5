import shutil
import subprocess
import sys

import numpy as np
import pytest

from recordings import REFUSED_SAMPLES, record, run, sweep, tree
from sweepzip import Sweep, read, write
from sweepzip.errors import FileError
from sweepzip.formats.restore import place
from sweepzip.framefile import read_frames, write_frames
from sweepzip.options import Fidelity
from sweepzip.verify import FidelityError, verify
from sweepzip_models import Encoder
from sweepzip_models.files import workers


@pytest.fixture
def drive(tmp_path):
    write(tmp_path / "drive", map(sweep, range(5)), "bin")
    return tmp_path / "drive"


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_lossless_folder_comes_back_byte_for_byte(drive, tmp_path, jobs):
    run(
        "compress",
        drive,
        tmp_path / "a.mcap",
        "--lossless",
        "--keyframe-interval=2",
        f"--jobs={jobs}",
    )
    run("decompress", tmp_path / "a.mcap", tmp_path / "back")
    assert tree(tmp_path / "back") == tree(drive)


def test_a_container_on_a_large_host_starts_workers_for_its_own_cpus(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("200000 100000\n")
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(workers.usable_cpus, "__defaults__", (tmp_path,))
    assert workers.worker_count(input_bytes=10 << 30) == 1


def test_a_cut_compressed_file_gives_up_its_whole_frames(drive, tmp_path, caplog):
    packed = tmp_path / "a.mcap"
    run("compress", drive, packed)
    last, content = list(read_frames(packed))[-1], packed.read_bytes()
    packed.write_bytes(content[: content.rindex(last[-5:])])
    run("decompress", packed, tmp_path / "back")
    assert len(list(read(tmp_path / "back"))) == 4
    assert "its 4 whole messages" in caplog.text


def test_overlapping_segments_come_back_once_and_in_coded_order(tmp_path):
    times = [5, 5, -37 * 10**9, 0]
    for name, sequences in (("z", [0, 1, 2]), ("a", [2, 3])):
        encoder = Encoder()
        frames = [encoder.encode(Sweep(sweep(n).points, times[n]), sequence=n) for n in sequences]
        write_frames(tmp_path / "archive" / f"{name}.mcap", frames, stream="car/top", recording="r")
    run("decompress", tmp_path / "archive", tmp_path / "back")
    assert [s.time_ns for s in read(tmp_path / "back")] == times


def test_the_arrays_of_an_npz_come_back(tmp_path):
    arrays = {"points": sweep(0).xyz, "labels": np.arange(60), "pose": np.eye(4)}
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    run("compress", tmp_path / "a.npz", tmp_path / "a.mcap", "--lossless")
    run("decompress", tmp_path / "a.mcap", tmp_path / "b.npz")
    np.testing.assert_equal(dict(np.load(tmp_path / "b.npz")), arrays)


@pytest.mark.parametrize("suffix", ["pcd", "ply", "las", "npy", "bag"])
def test_depth_mode_restores_fewer_points(tmp_path, suffix):
    write(tmp_path / f"a.{suffix}", sweep(0))
    run("compress", tmp_path / f"a.{suffix}", tmp_path / "a.mcap", "--depth=6")
    run("decompress", tmp_path / "a.mcap", tmp_path / "back")
    run("verify", tmp_path / f"a.{suffix}", tmp_path / "a.mcap")
    voxels = np.unique(np.round((sweep(0).xyz + 200) / (400 / 63)), axis=0)
    assert [s.points.size for s in read(tmp_path / "back")] == [len(voxels)]


def test_verify_notices_a_changed_sweep_and_a_changed_file(drive, tmp_path):
    run("compress", drive, tmp_path / "a.mcap")
    (drive / "times.txt").write_text("0\n" * 5)
    with pytest.raises(FidelityError, match="differ"):
        run("verify", drive, tmp_path / "a.mcap")
    shutil.copy(drive / "000000.bin", drive / "000003.bin")
    with pytest.raises(FidelityError, match="sweep 3"):
        run("verify", drive, tmp_path / "a.mcap")


def test_plot_draws_a_sweep_and_its_errors(drive, tmp_path):
    run("compress", drive, tmp_path / "a.mcap")
    run("plot", tmp_path / "a.mcap", tmp_path / "a.png", "--original", drive, "--index=3")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["../x", "/x", ""])
def test_a_stored_name_stays_inside_the_output(tmp_path, name):
    with pytest.raises(FileError, match="outside"):
        place(tmp_path, name)


def test_a_frame_of_a_log_decodes_in_a_fresh_process_without_ros(tmp_path):
    run("compress", record(tmp_path / "log", "mcap", rounds=1), tmp_path / "a.mcap", "--lossless")
    [frame] = read_frames(tmp_path / "a.mcap", "/rear")
    program = (
        "import sys; sys.modules['rosbags'] = None; from sweepzip_models import Decoder; "
        "sys.stdout.buffer.write(Decoder().decode(sys.stdin.buffer.read()).points.tobytes())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input=frame)
    assert output == sweep(1).points.tobytes()


def test_arrays_that_are_not_sweeps_are_carried_exactly(tmp_path):
    drive, rng = tmp_path / "drive", np.random.default_rng(0)
    write(drive, [sweep(0), Sweep(sweep(1).points[:4])], "npy")
    np.save(drive / "000001.npy", rng.random((4, 4)))
    others = {
        "trajectory": (2, 7),
        "calibration_0": (3, 4),
        "poses/0": (4, 4),
        "labels/0": (60,),
    }
    for name, shape in others.items():
        (drive / name).parent.mkdir(exist_ok=True)
        np.save(drive / name, rng.random(shape))
    assert [s.points.size for s in read(drive)] == [60, 4]
    run("compress", drive, tmp_path / "a.mcap")
    run("decompress", tmp_path / "a.mcap", tmp_path / "back")
    for name in others:
        assert (np.load(tmp_path / f"back/{name}.npy") == np.load(drive / f"{name}.npy")).all()


def test_verify_notices_a_changed_array_beside_the_points(tmp_path):
    np.savez(tmp_path / "a.npz", scan=sweep(0).xyz, pose=np.eye(4))
    run("compress", tmp_path / "a.npz", tmp_path / "a.mcap")
    assert "ok: 1 sweep" in run("verify", tmp_path / "a.npz", tmp_path / "a.mcap")
    np.savez(tmp_path / "a.npz", scan=sweep(0).xyz, pose=2 * np.eye(4))
    with pytest.raises(FidelityError, match="besides the points"):
        run("verify", tmp_path / "a.npz", tmp_path / "a.mcap")


def test_every_real_sample_that_is_not_refused_keeps_the_promise(real_data, tmp_path):
    sources = [
        path for path in real_data("formats").glob("*/*") if path.name not in REFUSED_SAMPLES
    ]
    assert sources
    for source in sources:
        run("compress", source, tmp_path / "a.mcap", "--force")
        run("decompress", tmp_path / "a.mcap", tmp_path / source.name)
        for before, after in zip(read(source), read(tmp_path / source.name), strict=True):
            assert verify(before, after, Fidelity()) <= 0.005
