"""Coding one level's occupancy bytes, group by group (EHEM, section 4.2)."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from sweepzip_models.design import Design
from sweepzip_models.fixed_point import compand
from sweepzip_models.groups import Contexts, Group, GroupCoder
from sweepzip_models.history import History
from sweepzip_models.octree import contexts
from sweepzip_models.octree.forest import Forest, Grower, Windows
from sweepzip_models.octree.nodes import Memory, Nodes
from sweepzip_models.octree.surroundings import GRID_FEATURES, RAY_FEATURES, Surroundings
from sweepzip_models.octree.tree import Cube
from sweepzip_models.sensor import Sensor, locate

FINE_SIDE_M = 0.14
"""Nodes smaller than this are many and mostly hold one point, so a smaller network codes them."""
HAND_MADE_FEATURES = contexts.FEATURES + RAY_FEATURES + GRID_FEATURES
_NO_BEAMS = np.zeros((3, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Level:
    """What the configurable network knows of a level before any of its groups."""

    design: Design
    forest: Forest
    windows: np.ndarray
    """`forest.WINDOW` records."""
    _encoded: dict[int, Any] = field(default_factory=dict)
    _locks: dict[int, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))

    def encoded(self, start: int, stop: int, encode: Callable[[Windows], Any]) -> Any:
        """Encode a run of windows once, whichever group and lane asks first."""
        with self._locks[start]:
            if start not in self._encoded:
                chosen, design = self.windows[start:stop], self.design
                self._encoded[start] = encode(self.forest.windows(chosen, design.window, design))
            return self._encoded[start]


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelContexts(Contexts):
    """Of a group's rows from `start` on. Without `Design.surroundings`, arrays have no columns."""

    grids: np.ndarray
    """(n, GRID_FEATURES) uint8."""
    level: Level
    group: int
    start: int
    known: np.ndarray
    """(windows, window) uint8 mirrored bytes of the level's earlier groups, and 0 elsewhere."""


class LevelCoder:
    """Codes the levels of one tree in order, each with the network that the model has for it."""

    def __init__(
        self, coder: GroupCoder, cube: Cube, sensor: Sensor | None, history: History, memory: Memory
    ) -> None:
        self._coder, self._cube, self._sensor, self._tiers = coder, cube, sensor, memory.tiers
        self._above: np.ndarray | None = None
        self._surroundings = None
        if design := coder.design:
            self._grower = Grower(coder, design, cube, memory)
            if design.surroundings:
                older = [Memory.of(each.xyz, cube) for each in history.sweeps[1:]]
                self._surroundings = Surroundings(coder, cube, sensor, [memory, *older])

    def code(self, level: int, nodes: Nodes, truth: np.ndarray | None) -> np.ndarray:
        """Write the (n,) uint8 bytes `truth`, or read and return them."""
        design, side_m = self._coder.design, nodes.size * self._cube.step_m
        mirror = contexts.mirrors(nodes.centres, self._cube.sensor)
        occupancy = np.zeros(len(mirror), np.uint8) if truth is None else truth
        gather = partial(self._gather, level, nodes, mirror, occupancy)
        if design and side_m >= design.finest_m:
            self._code_windows(design, level, nodes, mirror, occupancy, gather)
            return occupancy
        network = "fine_occupancy" if side_m < FINE_SIDE_M else "coarse_occupancy"
        for group in range(min(len(mirror), 2)):
            self._code_group(network, mirror, occupancy, group, 2, partial(gather, group, 2))
        return occupancy

    def _code_windows(
        self,
        design: Design,
        number: int,
        nodes: Nodes,
        mirror: np.ndarray,
        occupancy: np.ndarray,
        gather: Callable[[int, int, int, int], Contexts],
    ) -> None:
        level = Level(design, *self._grower.grow(nodes, self._above))
        count, groups, around = len(mirror), design.groups, self._surroundings
        known, plain = (
            np.zeros((len(level.windows), design.window), np.uint8),
            np.zeros_like(mirror),
        )
        if around:
            around.begin(number, nodes, mirror)
        for group in range(min(count, groups)):
            rows = np.arange(group, count, groups)
            nothing = np.zeros((len(rows), 0), np.uint8)
            rays, grids = around.describe(rows, plain) if around else (nothing, nothing)
            near = partial(gather, group, groups) if around else None
            whole = LevelContexts(rays, grids=grids, level=level, group=group, start=0, known=known)
            symbols = self._code_group(
                "octree", mirror, occupancy, group, groups, partial(_some_rows, whole, near)
            )
            known = known.copy()  # A writer reads the earlier state later.
            known.reshape(-1)[rows], plain[rows] = symbols, occupancy[rows]
            if around and group + 1 < groups:
                around.learn(rows, occupancy)
        if around:
            around.end(occupancy)
        self._above = occupancy

    def _code_group(
        self,
        network: str,
        mirror: np.ndarray,
        occupancy: np.ndarray,
        group: int,
        groups: int,
        gather: Callable[[int, int], Contexts],
    ) -> np.ndarray:
        """Code every `groups`th byte of `occupancy` in its node's mirror, and return those."""
        tables = mirror[group::groups].astype(np.int64) << 8
        symbols = contexts.MIRROR_BYTE.take(tables + occupancy[group::groups]).astype(np.int32)
        reading = not symbols[0]  # No node is empty.
        self._coder.code(Group(network, symbols, gather))
        if reading:
            occupancy[group::groups] = contexts.UNMIRROR_BYTE.take(tables + symbols)
        return symbols

    def _gather(
        self,
        level: int,
        nodes: Nodes,
        mirror: np.ndarray,
        occupancy: np.ndarray,
        group: int,
        groups: int,
        start: int,
        stop: int,
    ) -> Contexts:
        cube, (tier, below) = self._cube, self._tiers[level : level + 2]
        rows, beams = np.arange(group + groups * start, group + groups * stop, groups), _NO_BEAMS
        if self._sensor:
            seen = locate(self._sensor, cube.place(nodes.centres.take(rows, axis=0)))
            beams = np.array([seen.cone_m, seen.firing_m, seen.firing_gap_m], np.float32)
        past = contexts.Past(tier.child_start, tier.centroids, below.centroids)
        eye, table = cube.sensor, contexts.NEIGHBOUR_TABLE
        features, recalled = contexts.gather(
            nodes, rows, occupancy, mirror, past, eye, cube.step_m, beams, table, groups
        )
        return Contexts(compand(features), compand(recalled))


def _some_rows(
    whole: LevelContexts, near: Callable[[int, int], Contexts] | None, start: int, stop: int
) -> LevelContexts:
    count = stop - start
    seen = near(start, stop) if near else Contexts(np.zeros((count, 0)), np.zeros((count, 0, 5)))
    features, grids = (
        np.hstack([seen.features, whole.features[start:stop]]),
        whole.grids[start:stop],
    )
    return replace(whole, features=features, remembered=seen.remembered, grids=grids, start=start)
