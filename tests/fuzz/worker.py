"""The child process: it runs inputs under the caps, and prints a line of JSON for each."""

import faulthandler
import importlib
import itertools
import json
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
from numba.core import event

from sweepzip.errors import SweepzipError


class Clock(event.Listener):
    """Ends the process after so much CPU time, not counting the time that numba compiles."""

    def __init__(self):
        self._depth = self._left_s = 0
        faulthandler.register(signal.SIGPROF, chain=True)
        event.register("numba:compiler_lock", self)

    def set(self, seconds):
        """Returns the time that was left."""
        return signal.setitimer(signal.ITIMER_PROF, seconds)[0]

    def on_start(self, _):
        self._depth += 1
        self._left_s = max(self._left_s, self.set(0))

    def on_end(self, _):
        self._depth -= 1
        if not self._depth:
            self.set(self._left_s)
            self._left_s = 0


def cap_memory(more_bytes):
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    cap = data_pages * resource.getpagesize() + more_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def attempt(target, rng):
    try:
        target(rng)
    except SweepzipError as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return "refused", f"{Path(place.filename).name}:{place.lineno}"
    except Exception:
        return "fault", traceback.format_exc()
    return "accepted", ""


def main(module, targets, seed, first, count, seconds, memory_mib, input_s):
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    module, clock = importlib.import_module(module), Clock()
    getattr(module, "prepare", list)()
    cap_memory(memory_mib << 20)
    warnings.simplefilter("error", RuntimeWarning)
    print(flush=True)
    end = time.monotonic() + seconds
    for index in itertools.count(first) if count is None else range(first, first + count):
        if time.monotonic() > end:
            break
        clock.set(input_s)
        target = getattr(module, targets[index % len(targets)])
        outcome = attempt(target, np.random.default_rng([seed, index]))
        spent_s, peak_kib = input_s - clock.set(0), resource.getrusage(resource.RUSAGE_SELF)[2]
        print(json.dumps([*outcome, spent_s, peak_kib >> 10]), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
