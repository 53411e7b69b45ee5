import argparse
import os
import sys
import time
from pathlib import Path

from benchmarks import speed
from benchmarks.speed import api, interfaces, service, startup
from benchmarks.speed.report import print_targets
from benchmarks.speed.workload import FULL, QUICK

SECTIONS = {
    "modes": api.modes,
    "sensors": api.sensors,
    "scaling": api.scaling,
    "cores": api.cores,
    "interfaces": interfaces.interfaces,
    "server": service.server,
    "startup": startup.startup,
}


def main():
    parser = argparse.ArgumentParser(usage=speed.__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of real sweeps, one sensor each")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to check that it runs")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    workload, targets = (QUICK if arguments.quick else FULL).with_folders(arguments.folders), []
    for name in arguments.only:
        began = time.perf_counter()
        print(f"## {name}\n", flush=True)
        targets += SECTIONS[name](workload)
        print(f"{name} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
    print_targets(targets)
    return 0 if all(target.met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
