import sys

import laspy
import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud

from sweepzip import Sweep, read, write
from sweepzip.errors import FileError
from sweepzip.options import Fidelity
from sweepzip.verify import FidelityError, verify

PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA {}\n"
PLY = "ply\nformat {} 1.0\nelement vertex 2\nproperty float x\nproperty float y\nproperty float z\n"
ROWS = [[1, 2, 3], [4, 5, 6]]


def columns(count=300, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform([-50, -50, -2, 0], [50, 50, 1, 1], (count, 4)).astype("f4")


@pytest.mark.parametrize("format", ["bin", "pcd", "ply", "npy", "npz", "bag", "mcap", "db3"])
def test_written_sweeps_read_back_with_their_times(tmp_path, format):
    sweeps = [Sweep(columns(seed=n), 1_700_000_000_123_456_789 + n) for n in range(3)]
    assert write(tmp_path / "out", sweeps, format) == 3
    for before, after in zip(sweeps, read(tmp_path / "out"), strict=True):
        assert (after.points.tobytes(), after.time_ns) == (before.points.tobytes(), before.time_ns)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_another_writers_pcd_is_read(tmp_path, encoding):
    values = columns().round()
    PointCloud.from_xyzi_points(values).save(tmp_path / "a.pcd", Encoding(encoding))
    [sweep] = read(tmp_path / "a.pcd")
    assert (sweep.xyz == values[:, :3]).all()


def test_a_new_las_file_keeps_a_float_intensity(tmp_path):
    write(tmp_path / "a.laz", Sweep(columns()))
    las = laspy.read(tmp_path / "a.laz")
    assert np.abs(las.xyz - columns()[:, :3]).max() < 1e-6
    assert (las["intensity_"] == columns()[:, 3]).all()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("A.PCD", (PCD.format("ascii") + "1 2 3\n4\t5  6 \n\n").replace("\n", "\r\n").encode()),
        (
            "a.pcd",
            PCD.format("binary").replace("\n", "\r\n").encode() + np.array(ROWS, "<f4").tobytes(),
        ),
        ("a.pcd", b"\xef\xbb\xbf" + PCD.format("ascii").encode() + b"1 2 3\n4 5 6"),
        (
            "A.PLY",
            (PLY.format("ascii") + "end_header\n1 2 3\n4 5 6\n").replace("\n", "\r\n").encode(),
        ),
        (
            "a.ply",
            f"{PLY.format('binary_big_endian')}end_header\n".encode()
            + np.array(ROWS, ">f4").tobytes(),
        ),
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert [sweep.xyz.tolist() for sweep in read(tmp_path / name)] == [ROWS]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pcd", PCD.format("binary").encode() + bytes(23), "need 24 bytes"),
        ("a.pcd", PCD.format("ascii").encode() + b"1 2 3\n", "declares 2 points"),
        ("a.pcd", PCD.format("ascii").encode() + b"1 2 3\n4 5 1.#QNAN\n", "1.#QNAN"),
        ("a.pcd", PCD.format("ascii").replace("x y z", "x y w").encode(), "needs x, y and z"),
        (
            "a.ply",
            (
                PLY.format("ascii") + "element face 1\nproperty list uchar int v\nend_header\n"
            ).encode(),
            "'face'",
        ),
        ("a.bin", columns(400)[:, :3].tobytes(), "look like 3"),
        ("a.bin", columns().tobytes()[:-1], "--fields"),
        ("a.las", b"nonsense", "LAS"),
        ("a.npz", b"nonsense", "npz"),
        ("a.bag", b"nonsense", "ROS 1"),
        ("a.db3", b"nonsense" * 100, "database"),
        ("a.mcap", b"nonsense", "MCAP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FileError, match=cause):
        list(read(tmp_path / name))


def test_fields_settle_an_unclear_layout(tmp_path):
    columns(400)[:, :3].tofile(tmp_path / "a.bin")
    [sweep] = read(tmp_path / "a.bin", fields="x,y,z")
    assert (sweep.xyz == columns(400)[:, :3]).all()


def test_numbered_files_are_read_in_numeric_order(tmp_path):
    for number in (10, 1, 2):
        columns(number).tofile(tmp_path / f"{number}.BIN")
    assert [sweep.points.size for sweep in read(tmp_path)] == [1, 2, 10]


def test_kitti_poses_are_moved_from_the_camera_to_the_lidar(tmp_path):
    (tmp_path / "velodyne").mkdir()
    columns().tofile(tmp_path / "velodyne" / "000001.bin")
    (tmp_path / "times.txt").write_text("0\n1.5e-01\n")
    (tmp_path / "calib.txt").write_text("Tr: 0 -1 0 0 0 0 -1 0 1 0 0 0\n")
    (tmp_path / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 1 2\n")
    [sweep] = read(tmp_path / "velodyne")
    assert (sweep.time_ns, sweep.pose[:3, 3].tolist()) == (150_000_000, [2, 0, 0])


def test_blank_lines_after_the_poses_change_nothing_and_a_missing_time_is_told(tmp_path, caplog):
    for name in "ab":
        columns().tofile(tmp_path / f"{name}.bin")
    (tmp_path / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
    (tmp_path / "poses.txt").write_text("1 0 0 3 0 1 0 0 0 0 1 0\n1 0 0 4 0 1 0 0 0 0 1 0\n \n\n")
    (tmp_path / "times.txt").write_text("7\n8\n\n")
    assert [(s.time_ns // 10**9, s.pose[0, 3]) for s in read(tmp_path)] == [(7, 3), (8, 4)]
    assert not caplog.text
    (tmp_path / "times.txt").write_text("7\n")
    list(read(tmp_path))
    assert caplog.text.count("has no time for") == 1


def test_a_failed_write_leaves_nothing_and_force_is_needed_to_overwrite(tmp_path):
    with pytest.raises(FileError, match="holds the fields"):
        write(tmp_path / "out", [Sweep(columns()), Sweep(columns()[:, :3])], "bin")
    assert not list(tmp_path.iterdir())
    write(tmp_path / "out", [Sweep(columns())] * 2)
    (tmp_path / "out" / "notes.md").write_text("mine")
    with pytest.raises(FileError, match="--force"):
        write(tmp_path / "out", [Sweep(columns(5))])
    write(tmp_path / "out", [Sweep(columns(5))], force=True)
    assert [sweep.points.size for sweep in read(tmp_path / "out")] == [5]
    assert (tmp_path / "out" / "notes.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("names", "times"),
    [
        (["0000000084.bin", "1673400149711850138.pcd"], None),
        (["000000.bin", "000001.bin", "calib.txt", "poses.txt"], "0.000000e+00\n1.037359e-01\n"),
        (["000007.bin", "000008.bin"], "0.700000000\n0.800000000\n"),
    ],
)
def test_force_spares_a_recording_that_lies_in_the_output_folder(tmp_path, names, times):
    for name in names:
        (tmp_path / name).write_text("mine")
    if times:
        (tmp_path / "times.txt").write_text(times)
    write(tmp_path, Sweep(columns()), "pcd", force=True)
    assert [(tmp_path / name).read_text() for name in names] == ["mine"] * len(names)


def test_force_removes_an_earlier_export_in_another_format_with_its_poses(tmp_path):
    write(tmp_path, [Sweep(columns(), -5), Sweep(columns(), 0, np.eye(4))], "bin")
    write(tmp_path, Sweep(columns()), "pcd", force=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["000000.pcd", "times.txt"]


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    monkeypatch.delitem(sys.modules, "sweepzip.formats.las", raising=False)
    with pytest.raises(FileError, match=r"\[las\]"):
        write(tmp_path / "a.las", Sweep(columns()))


def test_verify_gives_the_worst_error_and_notices_each_broken_promise():
    before = np.array([[1, 2, 3, 7], [0, 0, 0, 8]], float)

    def changed(row, column, by):
        after = before.copy()
        after[row, column] += by
        return Sweep(after)

    assert verify(Sweep(before), changed(0, 0, 0.004), Fidelity()) == pytest.approx(0.004)
    for after, fidelity in [
        (changed(0, 0, 0.006), Fidelity()),
        (changed(1, 0, 0.001), Fidelity()),
        (changed(0, 3, 1e-9), Fidelity()),
        (changed(0, 0, 1e-9), Fidelity(lossless=True)),
        (changed(0, 0, 0), Fidelity(depth=8)),
    ]:
        with pytest.raises(FidelityError):
            verify(Sweep(before), after, fidelity)


def test_verify_lets_a_distant_point_stand_for_its_voxel():
    before = np.array([[1e38, 0.1, 0], [1e38, 0.2, 0], [1e38, 90, 0]], "f4")
    verify(Sweep(before), Sweep(before[[0, 2]]), Fidelity(depth=6))
    with pytest.raises(FidelityError):
        verify(Sweep(before), Sweep(before[:1]), Fidelity(depth=6))


def test_a_raw_kitti_drive_gives_its_dates_and_gps_poses(tmp_path):
    lidar, oxts = tmp_path / "drive/velodyne_points/data", tmp_path / "drive/oxts/data"
    lidar.mkdir(parents=True)
    oxts.mkdir(parents=True)
    (tmp_path / "calib_imu_to_velo.txt").write_text("R: 1 0 0 0 1 0 0 0 1\nT: -1 0 0\n")
    (lidar.parent / "timestamps.txt").write_text("1970-01-02 00:00:00.000000001\n" * 2)
    for n in range(2):
        columns().tofile(lidar / f"{n}.bin")
        (oxts / f"{n}.txt").write_text(f"0 {n / 10_000} 100 0 0 {np.pi / 2} 7 7\n")
    *_, sweep = read(tmp_path / "drive")
    assert sweep.time_ns == 86_400 * 10**9 + 1
    # At the equator a degree is 111.32 km, and the lidar is 1 m ahead of a car that faces north.
    assert sweep.pose[:3, 3] == pytest.approx([11.132, 1, 0], abs=1e-3)


@pytest.mark.parametrize("text", ["1700000000.25", "1700000000250", "1700000000250000000"])
def test_a_unix_time_in_any_unit_is_read_from_a_name_or_a_list(tmp_path, text):
    columns().tofile(tmp_path / f"scan_{text}.bin")
    assert [sweep.time_ns for sweep in read(tmp_path)] == [1_700_000_000_250_000_000]
    (tmp_path / f"scan_{text}.bin").rename(tmp_path / "0.bin")
    (tmp_path / "timestamps.txt").write_text(f"{text}\n")
    assert [sweep.time_ns for sweep in read(tmp_path)] == [1_700_000_000_250_000_000]
