"""`loadtest`."""

import json
import logging
import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sweepzip.commands.flags import Codec, Fields, Json, Server, Topic, with_groups
from sweepzip.errors import OptionError
from sweepzip_server.settings import Load

if TYPE_CHECKING:
    from sweepzip import Sweep
    from sweepzip_server.loadtest import Report

app = typer.Typer()

_READ_SWEEPS, _SIMULATED_SWEEPS = 50, 20
_SIMULATED_POINTS = 120_000


@app.command()
@with_groups
def loadtest(
    load: Load,
    codec: Codec,
    server: Server,
    input: Annotated[
        Path | None,
        Argument(help="Sweeps to replay: the first 50.", show_default="a simulated drive"),
    ] = None,
    points: Annotated[
        int | None,
        Option(min=100, max=1 << 20, help="In a simulated sweep.", show_default="120000"),
    ] = None,
    topic: Topic = None,
    fields: Fields = None,
    as_json: Json = False,
) -> None:
    """Stream from many vehicles for a fixed time, and report throughput and latency."""
    import asyncio

    from sweepzip import read
    from sweepzip.options import CodecOptions
    from sweepzip_server.loadtest import LoadTest

    endpoint, options = server.endpoint(), CodecOptions.of(**vars(codec))
    if input is None:
        clip = _simulated(points or _SIMULATED_POINTS)
    elif points:
        raise OptionError("--points is for simulated sweeps; give it or an input, not both")
    elif not (clip := list(islice(read(input, topic, fields), _READ_SWEEPS))):
        raise OptionError(f"{input} holds no sweeps")
    logging.getLogger("sweepzip.remote").setLevel(logging.ERROR)  # The report counts retries.
    print(f"Loading {endpoint.address} for {load.end_s:g} s...", file=sys.stderr)
    report = asyncio.run(LoadTest(endpoint, load, clip, options).run())
    source = "a simulated drive" if input is None else str(input)
    each = sum(sweep.points.size for sweep in clip) // len(clip)
    if as_json:
        facts = {"input": source, "points": each, "offered_per_s": load.vehicles * load.rate}
        print(json.dumps(facts | vars(report), default=asdict))
    else:
        print(f"input        {source}, {each:,} points a sweep\n{_text(load, report)}")
    if report.left_in_archive and not load.keep:
        print(
            f"warning: {report.vehicles} is left in the archive: {report.left_in_archive}",
            file=sys.stderr,
        )
    if report.rejected or not report.encoded:
        why = report.first_rejection or "the server encoded no sweep in time"
        print(f"error: {why}", file=sys.stderr)
        raise typer.Exit(1)


def _simulated(points: int) -> list["Sweep"]:
    from sweepzip_models.simulator import Lidar, drive

    beams = min(128, max(4, round((points / 30) ** 0.5)))
    return list(drive(_SIMULATED_SWEEPS, lidar=Lidar(beams=beams, firings=points // beams)))


def _text(load: Load, report: "Report") -> str:
    failures = ", ".join(f"{count:,} {code}" for code, count in report.failed_calls.items())
    lines = [
        f"offered      {load.vehicles * load.rate:g} sweeps/s: "
        f"{load.vehicles:,} x {load.rate:g} Hz, as {report.vehicles}",
        f"throughput   {report.sweeps_per_s:.1f} sweeps/s, {report.raw_bytes_per_s / 1e6:.2f} MB/s"
        f" in, {report.frame_bytes_per_s / 1e6:.2f} MB/s of frames",
        f"sweeps       {report.due:,} due: {report.encoded:,} encoded ({report.durable:,} durable),"
        f" {report.held_back:,} held back, {report.unanswered:,} unanswered, "
        f"{report.rejected:,} rejected",
        f"failures     {failures or 'no'} calls, {report.failed_health_checks or 'no'} "
        "health checks",
        f"\n{'latency, ms':<12}{'p50':>9}{'p90':>9}{'p99':>9}{'max':>9}",
    ]
    for name, found in (
        ("to a frame", report.latency_ms),
        ("to durable", report.durable_latency_ms),
        ("health", report.health_latency_ms),
    ):
        if found:
            lines.append(f"{name:<12}" + "".join(f"{ms:>9,.0f}" for ms in vars(found).values()))
    return "\n".join(lines)
