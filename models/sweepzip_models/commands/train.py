"""The command that trains a model."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sweepzip.commands import flags
from sweepzip.errors import FileError

app = typer.Typer()
_LOG_INTERVAL_S = 30


@app.command()
def train(
    data: Annotated[
        Path, Argument(help="Sweeps in any format; each subfolder or topic is a drive.")
    ],
    output: Annotated[Path, Argument(help="The weights file to write, such as fleet.safetensors.")],
    preset: Annotated[str, Option(help="fast, best, muscle, ehem or light-ehem.")] = "fast",
    networks: Annotated[
        str,
        Option(help="Train only these, such as octree,leaf_levels.", show_default="the preset's"),
    ] = "",
    base: Annotated[
        str | None,
        Option(help="The model that supplies the networks not trained.", show_default="fast"),
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    steps: Annotated[int, Option(min=1, help="Optimiser steps for each network.")] = 40_000,
    rows: Annotated[int, Option(min=10_000, help="Examples to keep for each network.")] = 6_000_000,
    sweeps: Annotated[int, Option(min=4, help="The most sweeps to learn from.")] = 400,
    simulated: Annotated[int, Option(min=0, help="Clips of simulated sensors to add.")] = 10,
    batch: Annotated[int, Option(min=1, help="Examples in each step.")] = 2048,
    rate: Annotated[
        float | None, Option(min=1e-6, max=1, help="Learning rate.", show_default="by network")
    ] = None,
    bf16: Annotated[
        bool, Option("--bf16", help="Train in bfloat16: faster on a GPU, or a CPU that has it.")
    ] = False,
    work: Annotated[
        Path | None,
        Option(help="Examples and checkpoints; a run resumes from it.", show_default="OUTPUT.work"),
    ] = None,
    fields: flags.Fields = None,
    device: flags.Device = "auto",
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Train a model on a folder of sweeps. Run the same command again to resume."""
    from rich.console import Console
    from rich.progress import Progress, TaskID, TextColumn

    from sweepzip_models.catalog import model_hash
    from sweepzip_models.training import run

    if output.is_dir() or (output.exists() and not force):
        raise FileError(f"{output} exists; choose another name, or overwrite a file with --force")
    if not data.exists():
        raise FileError(f"{data}: no such file or folder")
    recipe = run.Recipe(
        str(data.resolve()),
        preset,
        seed,
        steps,
        rows,
        sweeps,
        simulated,
        networks,
        batch,
        rate,
        bf16,
        fields,
    )
    console, tasks, logged_at = Console(stderr=True), dict[str, TaskID](), time.monotonic()
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[remark]}")
    with Progress(*columns, console=console, disable=not console.is_terminal) as bars:

        def show(stage: str, done: int, total: int | None, remark: str) -> None:
            nonlocal logged_at
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total, remark=remark)
            bars.update(tasks[stage], completed=done, remark=remark)
            if bars.disable and (done == total or time.monotonic() > logged_at + _LOG_INTERVAL_S):
                logged_at = time.monotonic()
                typer.echo(f"{stage}: {done} of {total or '?'} {remark}", err=True)

        folder = work or output.with_name(output.name + ".work")
        outcomes = run.train(recipe, output, folder, device, show, base)

    if as_json:
        results = [asdict(outcome) for outcome in outcomes]
        typer.echo(json.dumps({"model_hash": model_hash(output), "networks": results}))
        return
    for each in outcomes:
        typer.echo(
            f"{each.network}: {each.weights:,} weights, {each.examples:,} examples; held-out "
            f"symbols cost {each.float_bits:.3f} bits in float, {each.exact_bits:.3f} exactly"
        )
    typer.echo(f"Wrote {output} (model {model_hash(output)}). {folder} can be deleted.")
