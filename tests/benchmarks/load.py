"""The figures of docs/capacity.md, from `sweepzip loadtest` against servers on loopback.

    PYTHONPATH=tests .venv/bin/python tests/benchmarks/load.py DATA/bench [SCENARIO ...]

Each scenario starts a server of its own, and takes about a minute. Use an idle machine.
"""

import json
import math
import os
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from fleet import Process, command

MIB = 1 << 20
KITTI = "kitti-raw-0048"
SENSORS = (KITTI, "kitti-odometry-00", "ouster-os1-128", "hesai-40p", "argoverse")


@contextmanager
def serving(kind="serve", **flags):
    with tempfile.TemporaryDirectory() as home:
        server = Process(kind, Path(home), **{"workers": 2} | flags).start()
        try:
            yield server
        finally:
            server.stop(signal.SIGTERM)


def cpu_s(server):
    stats = (
        Path(f"/proc/{pid}/stat").read_text() for pid in (server.process.pid, *server.workers())
    )
    ticks = sum(int(field) for stat in stats for field in stat.rpartition(")")[2].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def memory_mib(server):
    return round((server.memory() + server.metric("worker_memory_bytes")) / MIB)


def measure(server, *clip, **flags):
    """The load test's report, with what the server used meanwhile."""
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    cpu_before, memory, history = cpu_s(server), [], []
    stored_before = server.metric("archive_bytes_total")
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(
            command, "loadtest", *clip, f"--server={server.address}", "--json", *arguments
        )
        while not run.done():
            memory.append(memory_mib(server))
            history.append(server.metric("history_bytes") / MIB)
            wait([run], timeout=1)
    report = json.loads(run.result().stdout)
    return report | {
        "cpu_ms": 1000 * (cpu_s(server) - cpu_before) / report["encoded"],
        "stored_bytes": (server.metric("archive_bytes_total") - stored_before) / report["durable"],
        "memory_mib": memory,
        "history_mib": max(history),
    }


def show(title, report):
    latency, health, memory = (
        report["latency_ms"],
        report["health_latency_ms"],
        report["memory_mib"],
    )
    print(
        f"{title}: {report['sweeps_per_s']:.1f} of {report['offered_per_s']:g} sweeps/s, "
        f"{report['cpu_ms']:.0f} ms of CPU a sweep\n"
        f"  latency p50 {latency['p50']:.0f} ms, p99 {latency['p99']:.0f} ms; "
        f"health p99 {health['p99']:.0f} ms, worst {health['max']:.0f} ms\n"
        f"  held back {report['held_back']}, unanswered {report['unanswered']}, rejected "
        f"{report['rejected']}, failed calls {report['failed_calls']}\n"
        f"  MiB every 5 s {memory[::5]}, peak {max(memory)}; history {report['history_mib']:.0f}",
        flush=True,
    )


def sustained(data):
    """Target: 10 KITTI sweeps/s in all."""
    with serving() as server:
        show("2 x 5 Hz", measure(server, data / KITTI, vehicles=2, rate=5, duration_s=30))


def single(data):
    """Target: a p99 under 250 ms."""
    with serving() as server:
        show("1 x 10 Hz", measure(server, data / KITTI, warmup_s=10, duration_s=40))


def many(data):
    """Target: memory stays within what is configured, which is less than the histories need."""
    with serving(history_mib=16) as server:
        flags = {"vehicles": 200, "rate": 0.2, "points": 2000, "warmup_s": 15, "duration_s": 35}
        show("200 x 0.2 Hz, 2,000 points, --history-mib 16", measure(server, **flags))
        print(f"  evicted {server.metric('histories_dropped_total', cause='evicted'):.0f}")


def overload(data):
    """Target: at three times capacity it pushes back, memory is flat, health takes under 100 ms."""
    with serving() as server:
        full = measure(server, data / KITTI, vehicles=2, rate=30, warmup_s=4, duration_s=12)
        show("capacity", full)
        vehicles = math.ceil(3 * full["sweeps_per_s"] / 10)
        show(f"{vehicles} x 10 Hz", measure(server, data / KITTI, vehicles=vehicles, duration_s=40))


def sensors(data):
    """What one stream at 10 Hz needs. Workers are kept busy, so that each sweep has one thread."""
    print("sensor | points | cores | history MiB | raw Mbit/s | frames Mbit/s | stored GB/h")
    with serving() as server:
        for name in SENSORS:
            flags = {"vehicles": 2, "rate": 10, "warmup_s": 4, "duration_s": 6}
            report = measure(server, data / name, **flags)
            raw, frames = (
                report[f"{kind}_bytes_per_s"] / report["sweeps_per_s"] for kind in ("raw", "frame")
            )
            print(
                f"{name} | {report['points']:,} | {report['cpu_ms'] / 100:.2f} | "
                f"{report['history_mib'] / 2:.1f} | {80 * raw / 1e6:.0f} | "
                f"{80 * frames / 1e6:.1f} | {36_000 * report['stored_bytes'] / 1e9:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    scenarios = {each.__name__: each for each in (sustained, single, many, overload, sensors)}
    for name in sys.argv[2:] or scenarios:
        print(f"{name}. {scenarios[name].__doc__}", flush=True)
        scenarios[name](Path(sys.argv[1]))
