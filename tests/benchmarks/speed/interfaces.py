"""The same sweeps through the command line, a server, both kinds of gateway and the archive."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.load import serving
from benchmarks.speed.api import run
from benchmarks.speed.report import table, timed
from benchmarks.speed.workload import check, described, stamped
from fleet import command, decode
from sweepzip import read, write

_API = ("API: encode", "Decode")
_CALLS = ("gRPC: Compress", "Decompress", "Upload", "Retrieve", "Gateway", "With `--encode`")


def interfaces(workload):
    cases = [(clip, {}) for clip in dict.fromkeys((*workload.sizes, workload.headline[-1]))]
    cases += [(workload.sizes[1], options) for options in workload.interface_modes]
    with ExitStack() as stack:
        server = stack.enter_context(serving())
        gateways = [
            stack.enter_context(serving("gateway", upstream=server.address, workers=1, **flags))
            for flags in ({}, {"encode": True})
        ]
        clients = [stack.enter_context(node.client()) for node in (server, *gateways)]
        with table("Sweeps/s", "Mode", *_API, *_CALLS) as row:
            for number, (clip, options) in enumerate(cases):
                largest = clip is workload.sizes[-1]
                done = run(clip.sweeps, options, workload.sizes[1].sweeps if largest else None)
                rates = _calls(clip.sweeps, options, f"car-{number}", *clients)
                row(clip.name, described(options), done.encode.per_s, done.decode.per_s, *rates)
    with table("Whole commands", "Mode", "Sweeps", "`compress`, s", "`decompress`, s") as row:
        for clip, options in cases:
            row(clip.name, described(options), len(clip.sweeps), *commands(clip.sweeps, options))
    return []


def commands(sweeps, options):
    """The seconds that `compress` and `decompress` take, from files to files."""
    flags = [f"--{name}" + f"={value}" * (value is not True) for name, value in options.items()]
    with tempfile.TemporaryDirectory() as home:
        write(Path(home, "in"), sweeps, "pcd")
        _, compress_s = timed(command, "compress", "in", "packed.mcap", *flags, cwd=home)
        _, decompress_s = timed(command, "decompress", "packed.mcap", "out", cwd=home)
        check(sweeps, stamped(read(Path(home, "out"))), options)
    return compress_s, decompress_s


def _calls(sweeps, options, vehicle, server, *gateways):
    frames, compress = _streamed(server.compress(sweeps, vehicle, **options))
    decoded, decompress = _streamed(server.decompress(frames))
    check(sweeps, decoded, options)
    taken, upload_s = timed(server.upload, frames, vehicle, "uploaded")
    retrieved, retrieve = _streamed(server.retrieve(vehicle, "uploaded"))
    check(sweeps, retrieved, options)
    yield from (compress, decompress, taken / upload_s, retrieve)
    for number, gateway in enumerate(gateways):
        passed, rate = _streamed(gateway.compress(sweeps, vehicle, f"gateway-{number}", **options))
        if passed != frames:
            check(sweeps, decode(passed), options)
        yield rate


def _streamed(replies):
    """A call's results, and their rate from the first one, which waits for the sensor fit."""
    first, began = next(replies), time.perf_counter()
    rest = list(replies)
    return [first, *rest], len(rest) / (time.perf_counter() - began)
