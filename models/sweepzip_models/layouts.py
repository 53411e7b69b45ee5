"""The three layouts behind one shape: each guesses positions and offers a model for intensities."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from sweepzip.errors import FrameError
from sweepzip.options import Fidelity
from sweepzip_models import runtime, scan
from sweepzip_models.chain import ChainPlan, code_chain
from sweepzip_models.channel import Channel
from sweepzip_models.groups import GroupCoder
from sweepzip_models.history import History
from sweepzip_models.levels import LevelAxis
from sweepzip_models.lines.arrangement import Lines, arrange
from sweepzip_models.lines.recall import NOTHING, Recall, project, recall
from sweepzip_models.lines.values import code_line_levels, code_ranges
from sweepzip_models.octree.intensity import code_leaf_levels
from sweepzip_models.octree.layout import Octree, OctreePlan, code_leaves, code_tree
from sweepzip_models.planning import plan_loose
from sweepzip_models.scene import Grid
from sweepzip_models.sensor import Sensor, locate

PREVIEW_STRIDE = 8
"""A preview holds about one point in this many."""
_MOST_BEAMS = 256

Remembered = list[np.ndarray | None]
"""A field's levels in each of `History.sweeps`, where it has them."""


@dataclass(frozen=True, eq=False)
class Setting:
    """What both sides hold before any position is coded."""

    channel: Channel
    coder: GroupCoder
    fidelity: Fidelity
    sensor: Sensor | None
    history: History
    """Aligned with this sweep."""


class LevelModel(Protocol):
    @property
    def beam(self) -> np.ndarray:
        """(M,) int32 beam of each modelled point, or zeros where that is unknown."""

    def code(self, coder: GroupCoder, axis: LevelAxis, remembered: Remembered) -> None: ...


@dataclass(frozen=True, eq=False)
class Placement:
    modelled: np.ndarray
    """As in `Scene`."""
    levels: LevelModel | None = None
    grid: Grid | None = None
    rays: scan.Rays | None = None


@dataclass(frozen=True, eq=False)
class _LineLevels:
    lines: Lines
    beam: np.ndarray
    range_m: np.ndarray
    recalls: Sequence[Recall] = ()
    past_range_m: np.ndarray = field(default_factory=lambda: NOTHING)

    def code(self, coder: GroupCoder, axis: LevelAxis, remembered: Remembered) -> None:
        pasts = [
            NOTHING if values is None else recalled.levels(values)
            for recalled, values in zip(self.recalls, remembered, strict=False)
        ]
        code_line_levels(coder, self.lines, axis, pasts, self.range_m, self.past_range_m)


@dataclass(frozen=True, eq=False)
class _LeafLevels:
    tree: Octree
    sensor: Sensor | None

    @cached_property
    def beam(self) -> np.ndarray:
        if self.sensor is None:
            return np.zeros(len(self.tree.nodes.centres), np.int32)
        return locate(self.sensor, self.tree.xyz).beam.astype(np.int32)

    def code(self, coder: GroupCoder, axis: LevelAxis, remembered: Remembered) -> None:
        code_leaf_levels(coder, self.tree, axis, remembered[0] if remembered else None)


def place_scan(
    setting: Setting,
    plan: scan.ScanPlan | None,
    previous: scan.Rays | None,
    guess: np.ndarray,
    twin: np.ndarray,
) -> Placement:
    """Code the points that lie on the sensor's rays, and enter them in `guess` and `twin`."""
    channel, coder, sensor = setting.channel, setting.coder, _required(setting.sensor)
    seen = [runtime.submit(1, project, sensor, past.xyz) for past in setting.history.sweeps]
    rays = scan.code_rays(channel, plan, sensor, len(guess), previous)
    lines, beam = arrange(rays.grid), _beams(rays.grid)
    recalls = [recall(coder, sensor, lines, beam, past.result()) for past in seen]
    pasts = [recalled.ranges(rays.step_m) for recalled in recalls]
    steps, _ = code_ranges(channel, coder, plan.steps if plan else None, lines, rays.step_m, pasts)
    echoes = scan.code_echoes(channel, plan, rays, steps)
    index, xyz = scan.place(sensor, rays, steps, echoes)
    _scatter(guess, index, xyz)
    twin[echoes.index] = echoes.twin
    step_m = np.float32(rays.step_m)
    range_m, past_range_m = steps.astype(np.float32) * step_m, (pasts or [NOTHING])[0] * step_m
    levels = _LineLevels(lines, beam, range_m, recalls, past_range_m)
    return Placement(rays.grid.index, levels, rays.grid, rays)


def place_loose(
    setting: Setting,
    plan: OctreePlan | ChainPlan | None,
    layout: str,
    index: np.ndarray,
    guess: np.ndarray,
    twin: np.ndarray,
    has_fields: bool,
) -> Placement:
    """Code the points `index` of the sweep as an octree or a chain, like `place_scan`."""
    if not len(index):
        return Placement(index)
    if layout == "chain":
        assert not isinstance(plan, OctreePlan)
        xyz, grid = code_chain(setting.channel, plan, len(index))
        _scatter(guess, index, xyz)
        if grid is None:
            return Placement(index[:0])
        x, y, z = xyz.take(grid.index, axis=0).clip(-1e9, 1e9).T
        range_m = np.sqrt(x * x + y * y + z * z).astype(np.float32)
        grid = replace(grid, index=index[grid.index])
        return Placement(grid.index, _LineLevels(arrange(grid), _beams(grid), range_m), grid)

    assert not isinstance(plan, ChainPlan)
    channel, sensor, past = setting.channel, setting.sensor, setting.history
    for tree in code_tree(channel, setting.coder, plan, len(index), sensor, past, has_fields):
        leaves = len(tree.nodes.centres)
    leaf, first = code_leaves(channel, plan, len(index), leaves)
    inside = np.flatnonzero(leaf >= 0)
    _scatter(guess, index[inside], tree.xyz.take(leaf[inside], axis=0))
    twin[index[inside]] = index[first[leaf[inside]]]
    twin[index[first]] = -1
    return Placement(index[first], _LeafLevels(tree, sensor))


def place_strays(
    setting: Setting, truth: np.ndarray | None, index: np.ndarray, guess: np.ndarray
) -> None:
    """Code the real points `index` that the scan layout left. They are too sparse for history."""
    plan = None if truth is None else plan_loose(truth.take(index), setting.fidelity, "auto")
    layout = "octree" if setting.channel.number(isinstance(plan, OctreePlan)) else "chain"
    alone, no_twins = replace(setting, history=History()), np.empty(len(guess), np.int64)
    place_loose(alone, plan, layout, index, guess, no_twins, has_fields=False)


def preview_scan(setting: Setting, count: int) -> np.ndarray:
    channel, sensor = setting.channel, _required(setting.sensor)
    rays = scan.code_rays(channel, None, sensor, count, None)
    steps, rows = code_ranges(
        channel, setting.coder, None, arrange(rays.grid), rays.step_m, [], PREVIEW_STRIDE
    )
    return scan.place(sensor, rays, steps, rows=np.sort(rows).astype(np.int64))[1]


def preview_loose(setting: Setting, layout: str, count: int) -> np.ndarray:
    if not count:
        return np.zeros((0, 3))
    if layout == "chain":
        xyz, grid = code_chain(setting.channel, None, count)
        return (xyz if grid is None else xyz[grid.index])[::PREVIEW_STRIDE]
    channel, past = setting.channel, setting.history
    for tree in code_tree(channel, setting.coder, None, count, setting.sensor, past, False):
        if len(tree.nodes.centres) >= count / PREVIEW_STRIDE:
            break
    return tree.xyz


def _required(sensor: Sensor | None) -> Sensor:
    if sensor is None:
        raise FrameError("the frame has the scan layout but no sensor model")
    return sensor


def _beams(grid: Grid) -> np.ndarray:
    lengths = np.diff(grid.line_start)
    return np.repeat(np.arange(len(lengths), dtype=np.int32) % _MOST_BEAMS, lengths)


def _scatter(guess: np.ndarray, index: np.ndarray, xyz: np.ndarray) -> None:
    """`guess[index] = xyz`, several times faster."""
    guess.view("V24").put(index, np.ascontiguousarray(xyz).view("V24"))
