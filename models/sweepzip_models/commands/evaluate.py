"""The command that measures size, error and speed beside other codecs."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from sweepzip.atomic import publish
from sweepzip.commands import flags
from sweepzip.errors import OptionError

if TYPE_CHECKING:
    from sweepzip.sweep import Sweep

app = typer.Typer()
_USUAL_DEPTHS = (12, 14, 16)
_PLOT_SUFFIXES = (".svg", ".png", ".pdf")

Value = TypeVar("Value")


@app.command("eval")
def evaluate(
    data: Annotated[Path, Argument(help="Sweeps in any format: a file, a log or a folder.")],
    depth: Annotated[list[str] | None, Option(metavar="D,...", help="Depths to try.")] = None,
    max_error: Annotated[
        list[str] | None, Option(metavar="METRES,...", help="Error bounds to try.")
    ] = None,
    lossless: Annotated[bool, Option("--lossless", help="Try lossless coding.")] = False,
    model: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Shipped models or weights files.")
    ] = None,
    peers: Annotated[
        str, Option(metavar="NAME,...", help="Other codecs to run, or none.")
    ] = "draco,laz,zstd",
    sweeps: Annotated[int, Option(min=0, help="The most sweeps to use; 0 for all.")] = 30,
    xyz: Annotated[bool, Option("--xyz", help="Leave out every field but x, y and z.")] = False,
    topic: flags.Topic = None,
    fields: flags.Fields = None,
    peak: Annotated[float, Option(metavar="METRES", help="The peak of the PSNR.")] = 59.7,
    downstream: Annotated[
        bool, Option("--downstream", help="Also compare odometry and ground segmentation.")
    ] = False,
    sensor_height: Annotated[
        float, Option(metavar="METRES", help="Of the origin above the ground, for --downstream.")
    ] = 1.73,
    plot: Annotated[
        Path | None, Option(help="Draw the rate-distortion plot to this .svg, .png or .pdf file.")
    ] = None,
    title: Annotated[str | None, Option(help="The title of the plot.")] = None,
    force: Annotated[bool, Option("--force", help="Overwrite the plot.")] = False,
    layout: flags.Layout = "auto",
    keyframe_interval: flags.KeyframeInterval = 10,
    device: flags.Device = "auto",
    as_json: flags.Json = False,
) -> None:
    """Measure size, error and speed beside Draco, LAZ and zstd at equal error.

    Given no fidelity, it tries the depths 12, 14 and 16 and a max error of 5 mm.
    """
    from sweepzip.options import CodecOptions, Fidelity

    fidelities = [
        *(Fidelity(depth=each) for each in _listed("--depth", depth, int)),
        *(Fidelity(max_error=each) for each in _listed("--max-error", max_error, float)),
        *([Fidelity(lossless=True)] if lossless else []),
    ] or [*(Fidelity(depth=each) for each in _USUAL_DEPTHS), Fidelity()]
    options = CodecOptions.of(layout=layout, keyframe_interval=keyframe_interval)
    if plot and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise OptionError(f"cannot draw {plot}; use a name ending in {', '.join(_PLOT_SUFFIXES)}")
    if plot and all(fidelity.lossless for fidelity in fidelities):
        raise OptionError("lossless coding has no distortion to plot; add --depth or --max-error")

    from rich.console import Console
    from rich.progress import Progress

    from sweepzip.formats.source import Source

    source = Source(data, [topic] if topic else [], fields)
    chosen: Iterable[Sweep] = islice(source.sweeps(), sweeps or None)
    available = sum(source.streams.values())

    from sweepzip_models.catalog import DEFAULT_MODEL
    from sweepzip_models.evaluation import plot as plotting
    from sweepzip_models.evaluation import run, tables

    study = run.Study(
        fidelities,
        _listed("--model", model, str) or [DEFAULT_MODEL],
        [name for name in _listed("--peers", [peers], str.lower) if name != "none"],
        options,
        device,
        peak,
        downstream,
        sensor_height,
    )
    console = Console(stderr=True)
    with publish(plot, force=force) if plot else nullcontext() as draft:
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
            task = bars.add_task("Evaluating", total=min(available, sweeps or available))
            chosen = map(_positions_only, chosen) if xyz else chosen
            report = run.evaluate(chosen, study, lambda share: bars.advance(task, share))
        typer.echo(report.to_json() if as_json else tables.tables(report))
        if draft:
            plotting.plot(report, data.resolve().name if title is None else title, draft)
    if report.sweeps == sweeps < available:
        typer.echo(f"Used the first {sweeps} of {available} sweeps; --sweeps 0 uses all.", err=True)


def _listed(flag: str, given: list[str] | None, parse: Callable[[str], Value]) -> list[Value]:
    """The distinct values of a flag that may be repeated, and may hold several with commas."""
    words = [word.strip() for text in given or () for word in text.split(",")]
    try:
        return list(dict.fromkeys(map(parse, words)))
    except ValueError:
        kind = "whole numbers" if parse is int else "numbers"
        raise OptionError(
            f"{flag} is {','.join(words)!r}; use {kind} with commas between"
        ) from None


def _positions_only(sweep: "Sweep") -> "Sweep":
    from sweepzip.sweep import XYZ

    packed = [(axis, sweep.points.dtype[axis]) for axis in XYZ]
    return replace(sweep, points=sweep.points[list(XYZ)].astype(packed))
