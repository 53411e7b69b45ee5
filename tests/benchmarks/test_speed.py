import subprocess
import sys

import pytest

from benchmarks.speed.__main__ import SECTIONS
from benchmarks.speed.api import Timing
from benchmarks.speed.report import Target, print_targets
from fleet import ROOT, START_S, environment, sweeps
from sweepzip import write


def test_every_section_runs_on_tiny_inputs(tmp_path):
    write(tmp_path / "own-drive", sweeps(2), "pcd")
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.speed", tmp_path / "own-drive", "--quick"],
        env=environment(PYTHONPATH=str(ROOT / "tests")),
        capture_output=True,
        text=True,
        timeout=START_S,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert all(f"## {name}\n" in done.stdout for name in (*SECTIONS, "targets"))
    assert "| own-drive |" in done.stdout
    assert done.returncode == ("not met" in done.stdout)


def test_a_rate_leaves_out_the_first_sweep_and_the_added_keyframe():
    timing = Timing.of([0.9, 0.01, 0.03, 0.02, 0.05], [True, False, True, False, True])
    assert (timing.per_s, timing.predicted, timing.keyframe) == pytest.approx((50, 15, 40))


def test_targets_are_judged_in_their_own_direction(capsys):
    print_targets([Target("rate", 19.9, at_least=20), Target("time", 0.25, at_most=0.3)])
    assert capsys.readouterr().out.splitlines()[4:6] == [
        "| rate | at least 20 | 19.9 | **not met** |",
        "| time | at most 0.3 | 0.25 | met |",
    ]
