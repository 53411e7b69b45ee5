"""A server with a worker for each core: all that it can take in, its memory, and look-ups."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load import serving
from benchmarks.speed.report import Target, median_s, memory_mib, table, timed
from benchmarks.speed.workload import check, stamped
from fleet import PERIOD, T0, decode
from sweepzip_server.archive.segment import Segment
from sweepzip_server.loadtest import replayed

VEHICLES = ("car", "van")
_MIB_IN_GB = 1e9 / (1 << 20)


def server(workload):
    clip = workload.headline[-1]
    sweeps = stamped(replayed(clip.sweeps, number) for number in range(workload.stream_sweeps))
    with serving() as node, node.client() as client, ThreadPoolExecutor(len(VEHICLES)) as threads:

        def together(call):
            """Each vehicle's results, and the rate of all once each has had its first."""
            runs = list(threads.map(lambda name: [*map(_timestamped, call(name))], VEHICLES))
            began, ends = max(run[0][1] for run in runs), [at for run in runs for _, at in run]
            rate = sum(at > began for at in ends) / (max(ends) - began)
            return [[result for result, _ in run] for run in runs], rate

        _, ingest = together(lambda vehicle: client.compress(sweeps, vehicle))
        retrieved, egress = together(client.retrieve)
        for each in retrieved:
            check(sweeps, each, {})
        worker_mib = max(memory_mib("VmHWM", pid) for pid in node.workers())
        with table(f"Two streams of {clip.name}", "") as row:
            row("Compress, sweeps/s in all", ingest)
            row("Retrieve, sweeps/s in all", egress)
            row("A worker's peak, MiB", worker_mib)
            row("The server's own peak, MiB", memory_mib("VmHWM", node.process.pid))

        few = _lookups(client, sweeps)
        _fill(node.home / "sweepzip-archive", len(sweeps), workload.stored_segments)
        many = _lookups(client, sweeps)
        stored = f"With {workload.stored_segments:,} segments more"
        with table("Retrieving", "Median ms", stored) as row:
            for name in few:
                row(name, few[name], many[name])
            row("The list of streams", None, 1000 * timed(client.streams)[1])
    return [
        Target(f"{clip.name} through gRPC: sweeps/s in all", ingest, at_least=16),
        Target(f"A worker on {clip.name}: GB", worker_mib / _MIB_IN_GB, at_most=1),
    ]


def _timestamped(result):
    return result, time.perf_counter()


def _lookups(client, sweeps):
    def median_ms(index, repeats, retrieve=client.retrieve, decoded=list, **options):
        start = sweeps[index].time_ns

        def fetch():
            return list(retrieve(VEHICLES[0], start=start, end=start + 1, **options))

        (found,) = decoded(fetch())
        if not options:
            check([sweeps[index]], [found], {})
        return 1000 * median_s(fetch, repeats)

    return {
        "One frame, undecoded": median_ms(10, 21, client.retrieve_frames, decode),
        "A preview": median_ms(10, 9, preview=True),
        "A keyframe's sweep": median_ms(10, 7),
        "The last sweep before a keyframe": median_ms(19, 3),
    }


def _fill(archive, sweeps, segments):
    """Empty segments of the same stream, one a second, on both sides of the real ones."""
    after = 1 + sweeps // 10
    for number in (*range(-segments // 2, 0), *range(after, after + segments // 2)):
        start = T0 + 10 * number * PERIOD
        key = Segment(VEHICLES[0], "lidar", start, start + 9 * PERIOD, "r", 0, 9, 10, "0", 0).key
        (archive / key).parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(archive / key, os.O_CREAT))
