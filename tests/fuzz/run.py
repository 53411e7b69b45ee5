"""Fuzz the decoder and the wire conversion. From tests/: python -m fuzz.run --seconds 600"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
TARGETS = ("decode", "forged", "decode", "preview", "forged", "info", "wire")
# numba's cache does not tell checked kernels from unchecked ones.
_ENVIRONMENT = {
    "NUMBA_BOUNDSCHECK": "1",
    "NUMBA_CACHE_DIR": str(TESTS.parent / ".bounds_checked_cache"),
}


@dataclass(frozen=True)
class Run:
    """Input n goes to the nth of `targets`, in rotation, and depends only on `seed` and n."""

    seed: int = 0
    first: int = 0
    count: int | None = None
    seconds: float = math.inf
    targets: tuple[str, ...] = TARGETS
    module: str = "fuzz.targets"
    memory_mib: int = 1024
    """Beyond what the process holds before the first input."""
    input_s: float = 20
    """Of CPU time."""


@dataclass(frozen=True)
class Result:
    index: int
    target: str
    outcome: str
    """accepted, refused or fault."""
    detail: str
    """Where an input was refused, or the trace of a fault."""
    cpu_s: float = 0.0
    peak_mib: int = 0


def results(run):
    """A result for each input. A child that dies is a fault, and another takes over."""
    index, end = run.first, time.monotonic() + run.seconds
    while True:
        for line in _lines(run):
            yield Result(index, run.targets[index % len(run.targets)], *line)
            index += 1
            if line[0] == "fault" and len(line) == 2:
                break
        else:
            return
        count = None if run.count is None else run.first + run.count - index
        run = replace(run, first=index, count=count, seconds=end - time.monotonic())
        if count == 0 or run.seconds <= 0:
            return


def _lines(run):
    command = [sys.executable, "-m", "fuzz.worker", json.dumps(asdict(run))]
    options = {"cwd": TESTS, "env": os.environ | _ENVIRONMENT, "stdout": subprocess.PIPE}
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stderr=log, **options) as child:
            started = child.stdout.readline()
            yield from map(json.loads, child.stdout)
        log.seek(0)
        assert started, log.read()
        if child.returncode:
            yield "fault", f"the process died with status {child.returncode}\n{log.read()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--first", type=int, default=0, help="the first input's number")
    parser.add_argument("--count", type=int, help="stop after this many inputs")
    parser.add_argument("--targets", nargs="+", default=TARGETS, choices={*TARGETS, "encode"})
    tally, places, slowest, peak_mib = Counter(), set(), None, 0
    for result in results(Run(**vars(parser.parse_args()))):
        tally[result.target, result.outcome] += 1
        slowest = max(slowest or result, result, key=lambda each: each.cpu_s)
        peak_mib = max(peak_mib, result.peak_mib)
        if result.outcome == "fault":
            print(
                f"fault: repeat with --first {result.index} --count 1\n{result.detail}", flush=True
            )
        elif result.outcome == "refused":
            places.add(result.detail)
    for (target, outcome), count in sorted(tally.items()):
        print(f"{target:8} {outcome:9} {count:9,}")
    print(
        f"{tally.total():,} inputs, refused in {len(places)} places; peak memory {peak_mib:,} MiB; "
        f"input {slowest.index} was the slowest, at {slowest.cpu_s:.1f} s"
    )
    sys.exit(any(outcome == "fault" for _, outcome in tally))


if __name__ == "__main__":
    main()
