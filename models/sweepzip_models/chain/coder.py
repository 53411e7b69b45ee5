"""Coding a chain, and arranging its points for the learned field model."""

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models.chain.plan import CHAINED, ChainPlan, CubePlan, RayPlan
from sweepzip_models.chain.repeats import code_repeats
from sweepzip_models.chain.trace import (
    BLOCK,
    CONTEXTS,
    MAX_LINES,
    STRIDE_UNIT,
    Scanner,
    Trace,
    trace,
)
from sweepzip_models.channel import Channel
from sweepzip_models.integers import code_queues
from sweepzip_models.kernel import kernel
from sweepzip_models.lattice import code_float, whole
from sweepzip_models.patterns import NO_CURSORS, NOTHING, code_blind
from sweepzip_models.scene import Grid
from sweepzip_models.series import code_series, code_sparse

LIMITS = {
    "stride": (-(1 << 28), 1 << 28),
    "share": (1, 63),
    "azimuth_jitter": (0, 30),
    "elevation_jitter": (0, 30),
    "curved": (0, 1),
}


def code_chain(
    channel: Channel, plan: ChainPlan | None, count: int
) -> tuple[np.ndarray, Grid | None]:
    """The (count, 3) float64 guesses, and the scan lines of the points if they have any."""
    source = code_sparse(channel, plan.source if plan else None, count)
    taken, copies = np.flatnonzero(source == CHAINED), np.flatnonzero(source > 0)
    if (source[copies] > copies).any():
        raise FrameError("the frame repeats a point from before its first")
    if source[copies - source[copies]].any():
        raise FrameError("the frame repeats a point that is not on its chain")
    route, xyz = (plan.route, plan.xyz) if plan else (None, np.zeros((0, 3)))
    by_rays = isinstance(route, RayPlan) if route else None
    grid = None
    if channel.bounded(by_rays, 0, int(len(taken) > 0), "the kind of a chain"):
        assert not isinstance(route, CubePlan)
        xyz, grid = _code_rays(channel, route, xyz, taken)
    else:
        assert not isinstance(route, RayPlan)
        xyz = _code_cubes(channel, route, xyz, len(taken))
    if len(taken) == count:
        return xyz, grid
    guess = np.zeros((count, 3))
    guess[taken] = xyz
    guess[copies] = guess[copies - source[copies]]
    return guess, grid


def _code_cubes(channel: Channel, plan: CubePlan | None, xyz: np.ndarray, count: int) -> np.ndarray:
    guess, step_m = np.empty((count, 3)), code_float(channel, plan.step_m if plan else None)
    repeats = channel.bounded(plan.repeats if plan else None, 0, 1, "the flag for repeats")
    for axis in range(3):
        origin = code_float(channel, plan.origin[axis] if plan else None)
        index = whole((xyz[:, axis] - origin) / step_m) if plan else None
        if repeats:
            index = code_repeats(channel, index, count)
        else:
            index = code_blind(channel, plan.patterns[axis] if plan else None, index, count)
        guess[:, axis] = index * step_m + origin
    return guess


def _code_rays(
    channel: Channel, plan: RayPlan | None, xyz: np.ndarray, taken: np.ndarray
) -> tuple[np.ndarray, Grid]:
    count = len(taken)
    scanner = _code_scanner(channel, plan.scanner if plan else None, count)
    line = code_blind(
        channel, plan.line_pattern if plan else None, plan.line if plan else None, count
    )
    if not (line.view(np.uint64) < MAX_LINES).all():
        raise FrameError(f"the frame names a scan line outside 0 to {MAX_LINES - 1}")
    if plan:
        traced = trace(scanner, line, xyz, NOTHING, NO_CURSORS)
        code_queues(channel, traced.symbols, traced.contexts, 4 * count, CONTEXTS)
    else:
        traced = trace(scanner, line, xyz, *code_queues(channel, None, None, 4 * count, CONTEXTS))
    return traced.guess, _grid(scanner, line, traced, taken)


def _code_scanner(channel: Channel, scanner: Scanner | None, count: int) -> Scanner:
    bound_m = code_float(channel, scanner.bound_m if scanner else None)
    if not bound_m > 1e-60:
        raise FrameError(f"the frame's chain has a bound of {bound_m} m")
    knots = [scanner.path[:, axis] if scanner else None for axis in range(3)]
    path = np.column_stack([code_series(channel, axis, count // BLOCK + 2) for axis in knots])
    numbers = {
        name: channel.bounded(getattr(scanner, name, None), *limits, f"a chain's {name}")
        for name, limits in LIMITS.items()
    }
    return Scanner(bound_m, path, **numbers)


def _grid(scanner: Scanner, line: np.ndarray, traced: Trace, taken: np.ndarray) -> Grid:
    """Lines from the top down. Curved lines cross, so there only the order in time means much."""
    azimuth, elevation = traced.angles[:, 0], whole(traced.angles[:, 1] * 2.0**24)
    sizes = np.bincount(line)
    heights = np.bincount(line, elevation) / np.maximum(sizes, 1)
    ranked = np.argsort(-heights, kind="stable")
    ranked = ranked[sizes[ranked] > 0]
    starts, line_start = np.zeros(len(sizes), np.int64), np.append(0, np.cumsum(sizes[ranked]))
    starts[ranked] = line_start[:-1]
    along, order = traced.firing, np.arange(len(line))
    crossing = whole(np.abs(elevation[::16] - heights[line[::16]])).mean() > 2.0**24 / 360
    if not crossing:
        stride = max(abs(scanner.stride) * STRIDE_UNIT, 2.0**-14)
        along = whole((0.5 + (azimuth if scanner.stride > 0 else -azimuth)).clip(0, 1) / stride)
        counts = np.bincount(along)
        order = _dealt(order, along, np.cumsum(counts) - counts)
    order = _dealt(order, line, starts)
    along, interleaved = along.take(order), 4 * int(traced.firing[-1]) < len(line)
    firing = traced.firing.take(order) if interleaved else along
    return Grid(taken.take(order), line_start, along, firing)


@kernel
def _dealt(order: np.ndarray, keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`order`, stably sorted by its points' keys, given where each key starts. Uses up `starts`."""
    dealt = np.empty_like(order)
    for point in order:
        dealt[starts[keys[point]]] = point
        starts[keys[point]] += 1
    return dealt
