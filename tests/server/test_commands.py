"""`demo`, `serve`, `upload`, `fetch`, `streams` and `delete`, run as a user runs them."""

import json
import signal
import socket
import subprocess
import sys

import pytest

from fleet import (
    DEFAULT,
    PERIOD,
    SWEEPZIP,
    T0,
    WAIT_S,
    assert_same,
    command,
    decode,
    encode,
    environment,
    eventually,
    sweeps,
)
from sweepzip import read, write
from sweepzip.framefile import read_frames, write_frames
from sweepzip.remote.times import to_iso


def test_the_demo_says_that_its_drive_is_simulated_and_leaves_nothing(tmp_path):
    printed = command("demo", "--count", 2, cwd=tmp_path).stdout
    for part in ("simulated", "bits a point", "worst error", "sweeps/s", "sweepzip demo FOLDER"):
        assert part in printed
    assert list(tmp_path.iterdir()) == []


def test_the_demo_verifies_real_kitti_sweeps(real_data):
    folder = real_data("bench/kitti-raw-0048")
    report = json.loads(command("demo", folder, "--count", 3, "--json").stdout)
    assert (report["sweeps"], report["simulated"]) == (3, False)
    assert 0 < report["worst_error_m"] <= DEFAULT.max_error and report["ratio"] > 8


def test_a_drive_goes_up_once_however_often_it_is_sent_and_comes_back(server, vehicle, tmp_path):
    drive, where = sweeps(12), ("--server", server.address, "--vehicle", vehicle)
    write(tmp_path / "drive", drive, "bin")
    for _ in range(2):
        assert "12 sweeps are durable" in command("upload", tmp_path / "drive", *where).stdout
    (listed,) = json.loads(command("streams", *where, "--json").stdout)
    assert (listed["sensor"], listed["sweeps"]) == ("lidar", 12)
    between = ("--start", to_iso(drive[3].time_ns), "--end", drive[11].time_ns)
    command("fetch", tmp_path / "back", *where, *between, "--format", "bin")
    assert_same(drive[3:11], read(tmp_path / "back"))
    assert "--force" in command("fetch", tmp_path / "back", *where, code=1).stderr
    assert "no sweep" in command("fetch", tmp_path / "none", *where, "--end", 5, code=1).stderr
    assert not (tmp_path / "none").exists()
    asked = command("delete", *where, "--start", drive[0].time_ns, code=1).stderr
    assert "from 2025-06-15T15:07:00Z to the end" in asked
    for unclear in (20250616, 1760000000):
        assert "ISO 8601" in command("delete", *where, "--start", unclear, "--yes", code=1).stderr
    assert "12 sweeps" in command("delete", *where, "--yes").stdout


def test_a_compressed_file_goes_up_and_comes_back_as_it_is(server, vehicle, tmp_path):
    drive, where = sweeps(6), ("--server", server.address, "--vehicle", vehicle)
    frames = encode(drive[:3]) + encode(drive[3:])
    write_frames(tmp_path / "in.mcap", frames)
    assert (
        "already compressed"
        in command("upload", tmp_path / "in.mcap", *where, "--lossless", code=1).stderr
    )
    command("upload", tmp_path / "in.mcap", *where, "--sensor", "top")
    fetched = command("fetch", tmp_path / "out.mcap", *where, "--frames", "--json")
    assert [gap["cause"] for gap in json.loads(fetched.stdout)["gaps"]] == ["new_recording"]
    assert list(read_frames(tmp_path / "out.mcap")) == frames
    assert_same(drive, decode(frames))


def test_a_folder_of_segments_goes_up_with_each_sweep_once(server, client, vehicle):
    frames = encode(sweeps(4, T0 - 2 * PERIOD))
    client.upload(frames, vehicle)
    where = ("--server", server.address, "--vehicle", f"{vehicle}-copy", "--json")
    sent = json.loads(command("upload", server.home / "sweepzip-archive" / vehicle, *where).stdout)
    assert (sent["sweeps"], sent["frame_bytes"]) == (4, sum(map(len, frames)))
    assert list(client.retrieve_frames(f"{vehicle}-copy")) == frames


def test_calls_to_loopback_do_not_go_to_the_environments_proxy(server):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {"https_proxy": url, "no_proxy": "", "no_grpc_proxy": ""}
        command("streams", "--server", server.address, "--retry-s", 0, **variables)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_fetch_that_is_ended_leaves_its_folder_free_for_the_next(tmp_path, number):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        where = ("--server", f"127.0.0.1:{silent.getsockname()[1]}", "--vehicle=a", "--sensor=b")
        with subprocess.Popen([SWEEPZIP, "fetch", tmp_path, *where], env=environment()) as process:
            silent.settimeout(WAIT_S)
            with silent.accept()[0]:
                eventually(lambda: any(tmp_path.iterdir()))
                process.send_signal(number)
                process.wait(WAIT_S)
    assert any(tmp_path.iterdir()) == (number == signal.SIGKILL)
    assert write(tmp_path, sweeps(1)) == 1


def test_without_archive_flags_data_is_in_a_folder_that_the_log_names(server):
    assert server.events("ready")[0]["archive"] == str(server.home / "sweepzip-archive")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SWEEPZIP_ARCHIVE": "memory:///"}, "use a folder or s3://"),
        ({"SWEEPZIP_RETENTION": "soon"}, "as in 30d"),
        ({"SWEEPZIP_RETENTION": "30"}, "as in 30d"),
        ({"SWEEPZIP_MAX_STREAMS": "0"}, "--max-streams is 0"),
        ({"SWEEPZIP_MODEL": "absent"}, "model 'absent'"),
        ({"SWEEPZIP_LISTEN": "50051"}, "HOST:PORT"),
        ({}, "is the port in use"),
    ],
)
def test_serve_refuses_bad_settings_from_the_environment(server, tmp_path, variables, cause):
    variables = {"SWEEPZIP_LISTEN": server.address} | variables
    assert cause in command("serve", code=1, cwd=tmp_path, **variables).stderr


def test_a_files_name_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "\x1b[2J.pcd").write_text("nonsense")
    assert "\\x1b[2J.pcd: not a PCD file" in command("inspect", tmp_path, code=1).stderr


def test_help_loads_nothing_heavy():
    script = (
        "import atexit, sys; from sweepzip.cli import main\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert "gateway" in done.stdout
    assert not {"torch", "numba", "grpc", "obstore", "scipy"} & set(done.stderr.split())
