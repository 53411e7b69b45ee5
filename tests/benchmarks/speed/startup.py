"""How long commands take to start, with and without compiled kernels."""

import tempfile
import time
from pathlib import Path

from benchmarks.load import serving
from benchmarks.speed.interfaces import commands
from benchmarks.speed.report import Target, median_s, table, timed
from benchmarks.speed.workload import check, stamped
from fleet import command
from sweepzip import read, write

NOTICE = "Compiling kernels"


def startup(workload):
    clip = workload.headline[-1]
    sweeps = clip.sweeps[:1]
    help_s = median_s(lambda: command("--help"), 5)
    compress_s, decompress_s = commands(sweeps, {})
    began = time.perf_counter()
    with serving():
        serve_s = time.perf_counter() - began
    targets = [
        Target("`--help`: s", help_s, at_most=0.3),
        Target(f"`compress` of one sweep of {clip.name}: s", compress_s, at_most=6),
    ]
    with table("Command", "Seconds") as row:
        row("`--help`", help_s)
        row(f"`compress`, one sweep of {clip.name}", compress_s)
        row("`decompress`, the same", decompress_s)
        row("`serve` with two workers, until ready", serve_s)
        if workload.cold_start:
            seconds, first, second = _first_runs(sweeps)
            row("`compress`, one sweep, with nothing compiled yet", seconds)
            targets.append(Target("Notices of compiling, first run", first, at_least=1))
            targets.append(Target("Notices of compiling, second run", second, at_most=0))
    return targets


def _first_runs(sweeps):
    """The seconds that a first run takes, and how many notices it and a second run give."""
    with tempfile.TemporaryDirectory() as home:
        write(Path(home, "in"), sweeps, "pcd")
        empty = {"NUMBA_CACHE_DIR": f"{home}/kernels"}
        first, seconds = timed(command, "compress", "in", "first.mcap", cwd=home, **empty)
        second = command("compress", "in", "second.mcap", cwd=home, **empty)
        command("decompress", "first.mcap", "out", cwd=home)
        check(sweeps, stamped(read(Path(home, "out"))), {})
    return seconds, first.stderr.count(NOTICE), second.stderr.count(NOTICE)
