"""A training run, from a folder of sweeps to a weights file. It resumes from its work folder."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sweepzip.atomic import publish
from sweepzip.errors import FileError, OptionError
from sweepzip_models.catalog import DEFAULT_MODEL, model_path
from sweepzip_models.design import Design
from sweepzip_models.model import REQUIRED, Model, build_network, choose_device, export, load_model
from sweepzip_models.networks.network import Size
from sweepzip_models.training.clips import read_clips, simulated_clips
from sweepzip_models.training.optimise import Schedule, fit, initialise, mean_bits
from sweepzip_models.training.presets import (
    DEPTHS,
    HEADER_SHARE,
    OCTREE_RATE,
    PAPERS_DEPTHS,
    PRESETS,
)
from sweepzip_models.training.recording import (
    Progress,
    Sizes,
    load_examples,
    record_examples,
    set_aside,
)

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Recipe:
    """Everything that decides the weights."""

    data: str
    preset: str
    seed: int
    steps: int
    """Of each network."""
    rows: int
    """Examples kept for each network."""
    sweeps: int
    """The most that are read."""
    simulated: int
    """Clips of simulated sensors that are added."""
    networks: str = ""
    """Those of the preset's to train, between commas; all by default."""
    batch: int = Schedule.batch
    rate: float | None = None
    """The learning rate; by default one that suits each network."""
    bf16: bool = False
    fields: str | None = None
    """The columns of .bin files and plain arrays."""

    def sizes(self) -> Sizes:
        if self.preset not in PRESETS:
            raise OptionError(f"preset is {self.preset!r}; use one of {', '.join(PRESETS)}")
        sizes = PRESETS[self.preset]
        names = [name.strip() for name in self.networks.split(",")] if self.networks else [*sizes]
        if not set(names) <= set(sizes):
            raise OptionError(
                f"networks is {self.networks!r}; the preset {self.preset} has {', '.join(sizes)}"
            )
        return {name: size for name, size in sizes.items() if name in names}

    def schedule(self, size: Size | Design) -> Schedule:
        if isinstance(size, Size):
            return Schedule(self.steps, self.batch, self.rate or Schedule.rate, self.bf16)
        header_share = HEADER_SHARE * size.surroundings
        return Schedule(self.steps, self.batch, self.rate or OCTREE_RATE, self.bf16, header_share)


@dataclass(frozen=True)
class Outcome:
    """Of one network. Bits are the mean cost of a held-out symbol."""

    network: str
    weights: int
    examples: int
    float_bits: float
    exact_bits: float


def train(
    recipe: Recipe,
    output: Path,
    work: Path,
    device: str,
    progress: Progress,
    base: str | None = None,
) -> list[Outcome]:
    """Networks that are not trained come from the model `base`, or else from the default one.

    The base plays no part in training, so a finished run is exported on another in seconds.
    """
    sizes, place = recipe.sizes(), choose_device(device)
    base_weights = _base_weights(base, sizes)
    _claim(work, recipe)
    if not (work / "recorded").exists():
        _record(recipe, sizes, work, progress)

    networks, counts = {}, {}
    for name, size in sizes.items():
        networks[name] = network = build_network(name, size)
        initialise(network, recipe.seed)
        network.place(place)
        examples = load_examples(work / "training", name)
        report = partial(_report, progress, name, recipe.steps)
        fit(network, examples, recipe.schedule(size), work / f"{name}.checkpoint", report)
        counts[name] = len(examples)
        network.place(_CPU)

    weights = export(networks, base_weights)
    exact, outcomes = Model(weights, place).networks, []
    for name, network in networks.items():
        network.place(place)
        held_out = load_examples(work / "validation", name)
        size_in_weights = sum(weight.numel() for weight in network.parameters())
        bits = mean_bits(network, held_out), mean_bits(exact[name], held_out)
        outcomes.append(Outcome(name, size_in_weights, counts[name], *bits))
    with publish(output, force=True) as partial_output:
        partial_output.write_bytes(weights)
    return outcomes


def _base_weights(base: str | None, sizes: Sizes) -> bytes | None:
    """Checked now, so that a base that does not fit fails before the training and not after."""
    if base is None and set(REQUIRED) <= set(sizes):
        return None
    base = base or DEFAULT_MODEL
    loaded = load_model(base, _CPU)
    contexts = {getattr(sizes.get(name), "wide", loaded.wide) for name in ("ranges", "line_levels")}
    if len(contexts) > 1:
        raise OptionError(f"with the base {base}, train ranges and line_levels together")
    return model_path(base).read_bytes()


def _report(progress: Progress, name: str, total: int, step: int, bits: float) -> None:
    progress(name, step, total, f"{bits:.3f} bits a symbol")


def _claim(work: Path, recipe: Recipe) -> None:
    """Start a work folder, or check that it belongs to this recipe."""
    note = work / "recipe.json"
    if note.exists():
        if (earlier := json.loads(note.read_text())) != asdict(recipe):
            raise OptionError(
                f"{work} holds a run with other options, {earlier}; use another --work"
            )
    elif work.exists() and any(work.iterdir()):
        raise FileError(f"{work} is not empty and holds no training run; use another --work")
    else:
        work.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps(asdict(recipe)))


def _record(recipe: Recipe, sizes: Sizes, work: Path, progress: Progress) -> None:
    rng, clips = np.random.default_rng(recipe.seed), []
    for clip in read_clips(Path(recipe.data), recipe.sweeps, rng, recipe.fields):
        clips.append(clip)
        progress("reading", sum(map(len, clips)), None, "sweeps")
    held_out, kept = set_aside(clips, rng)
    kept += simulated_clips(recipe.simulated, rng)
    depths = DEPTHS.get(recipe.preset, PAPERS_DEPTHS)
    record_examples(kept, sizes, recipe.rows, depths, work / "training", rng, progress)
    record_examples(held_out, sizes, recipe.rows // 16, depths, work / "validation", rng, progress)
    (work / "recorded").touch()
