"""How many processes are worth starting here."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, or fewer under a container's CPU limit."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1.
        with suppress(OSError):
            quota, period = " ".join((cgroup / file).read_text() for file in files).split()
            if quota.isdigit():
                cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus
