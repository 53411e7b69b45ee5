"""`demo`."""

import json
import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sweepzip.commands.flags import Codec, Device, Fields, Json, Topic, with_groups

app = typer.Typer()

_SIMULATED_SWEEPS = 20


@app.command()
@with_groups
def demo(
    codec: Codec,
    input: Annotated[
        Path | None, Argument(help="Sweeps in any format.", show_default="a simulated drive")
    ] = None,
    count: Annotated[
        int | None, Option(min=1, help="Stop after this many sweeps.", show_default="all")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Of the simulated drive.")] = 0,
    topic: Topic = None,
    fields: Fields = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Stream sweeps through a real server on this machine, decode them, and check every point."""
    import asyncio

    from sweepzip import read
    from sweepzip.options import CodecOptions
    from sweepzip_server.demo import round_trip

    options = CodecOptions.of(**vars(codec))
    if input is None:
        from sweepzip_models.simulator import drive

        print("Simulating a drive...", file=sys.stderr)
        simulated = list(drive(count or _SIMULATED_SWEEPS, seed=seed))
        sweeps, again = iter(simulated), iter(simulated)
    else:
        sweeps, again = (islice(read(input, topic, fields), count) for _ in range(2))
    print("Starting a server...", file=sys.stderr)
    report = asyncio.run(round_trip(sweeps, again, options, device))
    source = f"a simulated drive (ray-cast, seed {seed})" if input is None else str(input)
    if as_json:
        facts = {"input": source, "simulated": input is None, "fidelity": str(options.fidelity)}
        derived = {"ratio": report.ratio, "bits_per_point": report.bits_per_point}
        print(json.dumps(facts | asdict(report) | derived))
        return
    print(
        f"input        {source}\n"
        f"sweeps       {report.sweeps:,}, with {report.points:,} points\n"
        f"size         {report.raw_bytes:,} -> {report.frame_bytes:,} bytes\n"
        f"ratio        {report.ratio:.1f}x, {report.bits_per_point:.2f} bits a point\n"
        f"worst error  {1000 * report.worst_error_m:.3f} mm ({options.fidelity}); "
        "every point verified\n"
        f"speed        {report.sweeps / report.encode_s:.1f} sweeps/s to encode and archive, "
        f"{report.sweeps / report.decode_s:.1f} to decode and verify, over gRPC"
    )
    if input is None:
        print("\nThese sweeps are simulated. For real data: sweepzip demo FOLDER_OR_FILE")
