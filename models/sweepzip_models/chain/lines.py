"""Finding, blind, the scan line of each point. Only the encoder runs this."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sweepzip_models.chain.path import CONE_BEND, find_path, refit_path, typical
from sweepzip_models.chain.trace import BLIND_M, BLOCK, MAX_LINES, origin_at
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.sensor.trig import TAU, atan2, wrap

LOOK_BACK = 288
PAIRS_PER_BLOCK = 96
LIVE_LINES = 320
NEW_LINE_COST = 200.0
MAX_PARALLEL = 16
_CLEARLY_COST = 1.6
"""The first line that a point continues for less than this is taken."""
_LAST, _PLACE = (1 << 63) - 1, (1 << 32) - 1


@dataclass(frozen=True, eq=False)
class Lines:
    path: np.ndarray
    """(K // BLOCK + 2, 3) metres."""
    line: np.ndarray
    """(K,) int64, numbered in the order in which lines take turns."""
    stride: float
    """Turns of azimuth."""
    curved: bool = False


def find_lines(xyz: np.ndarray) -> Iterator[Lines]:
    """Up to two readings of (K, 3) float64 points: lines follow each other, or take turns."""
    pairs = _nearest_pairs(xyz, 1 + min(len(xyz), BLOCK) // PAIRS_PER_BLOCK | 1)
    lags = pairs[:, 1] - pairs[:, 0]
    if np.bincount(lags // 16, minlength=1).max() <= 0.12 * len(lags):  # The order is arbitrary.
        return
    path = find_path(xyz, pairs)
    rays = _rays(xyz, path)
    turns, tilts = _steps(rays, pairs[:, 0], pairs[:, 1])
    next_turns, next_tilts = _steps(rays, pairs[:, 1] - 1, pairs[:, 1])
    in_turn = 2 * np.count_nonzero(lags <= 2) < len(lags)
    if not in_turn or typical(np.abs(next_tilts)) < 0.5 * typical(np.abs(next_turns)) < 0.003:
        stride = _stride(next_turns)
        yield Lines(path, _cut(rays[:, 0], stride), stride)
    stride, wobble = _stride(turns), typical(np.abs(tilts))
    if wobble > CONE_BEND * abs(stride) and (count := _parallel_lines(rays, pairs[:, 1])) > 1:
        yield Lines(path, _link_parallel(rays, count), stride, curved=True)
    elif in_turn:
        line, before = _link_cones(rays, abs(stride) + 1e-9, 3 * wobble + 2e-5)
        if path.any():
            later = np.flatnonzero(before[::13] >= 0) * 13
            path = refit_path(xyz, np.column_stack([before[later], later]), path)
        yield Lines(path, _renumbered(line), stride)


def _parallel_lines(rays: np.ndarray, points: np.ndarray) -> int:
    """The number of lines that sweep a curve side by side: the lag at which it is smoothest."""
    at, lags = (
        points[points >= 2 * MAX_PARALLEL][:: 1 + len(points) // 256],
        range(1, MAX_PARALLEL + 1),
    )
    bends = [
        np.abs(_steps(rays, at - lag, at) - _steps(rays, at - 2 * lag, at - lag)).sum(axis=0)
        for lag in lags
    ]
    # Evenly stacked lines are smooth from one to the next too, but not across a whole round.
    return 1 + int(np.argmin([np.minimum(bend, 5e-4).sum() for bend in bends]))


def _steps(rays: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(2, P) changes of azimuth and elevation."""
    return np.asarray(wrap(rays[second, :2] - rays[first, :2])).T


def _stride(turns: np.ndarray) -> float:
    return typical(np.abs(turns)) * (1 if 2 * (turns > 0).sum() >= len(turns) else -1)


def _cut(azimuth: np.ndarray, stride: float) -> np.ndarray:
    """Lines that follow each other: each ends where the azimuth flies back or comes round."""
    steps = wrap(np.diff(azimuth, prepend=azimuth[0])) * np.sign(stride)
    if np.count_nonzero(steps < -abs(stride) / 4) > 0.2 * len(steps):
        return np.zeros(len(steps), np.int64)
    progress = np.cumsum(np.where(steps < -0.05, steps + 1, steps))
    return np.maximum.accumulate(progress).astype(np.int64) % MAX_LINES


def _renumbered(line: np.ndarray) -> np.ndarray:
    """Number lines so that each one's usual successor comes next, and dropouts are small steps."""
    count = int(line.max()) + 1
    follows = np.bincount(line[:-1] * count + line[1:], minlength=count * count).reshape(count, -1)
    order = [int(line[0])]
    for _ in range(count - 1):
        follows[:, order[-1]] = -1
        order.append(int((follows[order[-1]] * 2 + follows[order[-2:][0]]).argmax()))
    return np.argsort(order)[line]


@kernel
def _nearest_pairs(xyz: np.ndarray, every: int) -> np.ndarray:
    """Some points, each after the nearest recent point. On smooth surfaces they share a line."""
    pairs, count = np.empty((len(xyz) // every + 1, 2), np.int64), 0
    axes = np.empty((3, len(xyz)))
    for point in range(len(xyz)):
        for axis in range(3):
            axes[axis, point] = xyz[point, axis]
    for point in range(1, len(xyz), every):
        first, best = max(point - LOOK_BACK, 0), _LAST
        xs, ys, zs = axes[0, first:point], axes[1, first:point], axes[2, first:point]
        for other in range(len(xs)):
            x, y, z = (
                xs[other] - xyz[point, 0],
                ys[other] - xyz[point, 1],
                zs[other] - xyz[point, 2],
            )
            best = min(best, _keyed(x * x + y * y + z * z, len(xs) - other))
        if best > _keyed(1e-6, 0):
            pairs[count, 0], pairs[count, 1] = point - (best & _PLACE), point
            count += 1
    return pairs[:count]


@inline
def _keyed(cost: float | np.float32, place: int) -> int:
    """Sorts by a cost of at least 0, then by `place`. The least of integers is found in vectors."""
    return int(np.float32(cost).view(np.int32)) << 32 | place


@kernel
def _rays(xyz: np.ndarray, path: np.ndarray) -> np.ndarray:
    """(K, 3) azimuth and elevation in turns, and range."""
    rays = np.empty((3, len(xyz)))
    for point in range(len(xyz)):
        origin = origin_at(path, point)
        for axis in range(3):
            rays[axis, point] = xyz[point, axis] - origin[axis]
    for point in range(len(xyz)):  # On its own, this loop runs in vectors.
        x, y, z = rays[0, point], rays[1, point], rays[2, point]
        rays[0, point], rays[1, point] = atan2(y, x), atan2(z, np.sqrt(x * x + y * y))
        rays[2, point] = np.sqrt(x * x + y * y + z * z)
    return rays.T


@kernel
def _link_cones(rays: np.ndarray, stride: float, wobble: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's line, and the point before it on that line or -1."""
    line, before = np.empty(len(rays), np.int64), np.empty(len(rays), np.int64)
    ends, successor = np.zeros((4, LIVE_LINES), np.float32), np.zeros(LIVE_LINES, np.int64)
    costs, scales = np.empty(LIVE_LINES, np.float32), (np.float32(stride), np.float32(wobble))
    count = own = 0
    for point in range(len(rays)):
        azimuth, elevation = np.float32(rays[point, 0]), np.float32(rays[point, 1])
        ray = azimuth, elevation, np.float32(rays[point, 2]), np.float32(point)
        # The line that came next last time is tried first, and is usually right.
        best = successor[own]
        cost = _cone_cost(ends, best, ray, scales) / 2 if count else np.inf
        if cost >= _CLEARLY_COST:
            least = _LAST
            for other in range(count + 15 & -16):  # Whole vectors are quicker than what is left.
                costs[other] = _cone_cost(ends, other, ray, scales)
                key = _keyed(max(costs[other], np.float32(_CLEARLY_COST)), other)
                least = min(least, key if other < count else _LAST)
            if count and costs[least & _PLACE] < cost:
                best, cost = least & _PLACE, costs[least & _PLACE]
        before[point] = ends[3, best]
        if cost > NEW_LINE_COST and count < LIVE_LINES:
            best, before[point] = count, -1
            count += 1
        if best != own:
            successor[own] = best
        line[point] = own = best
        for column in range(4):
            ends[column, best] = ray[column]
    return line, before


@inline
def _cone_cost(ends: np.ndarray, line: int, ray: tuple, scales: tuple) -> np.float32:
    """From 1, if the ray continues a line's cone perfectly.

    `ray` and the columns of `ends` hold azimuth, elevation, range and the point's number.
    """
    (azimuth, elevation, range_m, point), (stride, wobble), f = ray, scales, np.float32
    jump, turn = abs(range_m - ends[2, line]), abs(azimuth - ends[0, line])
    turn = min(turn, f(1) - turn)
    # An origin or an axis that is a little off makes elevation change with range and azimuth.
    slack = wobble + f(0.01 / TAU) * jump / (range_m * ends[2, line]) + f(0.002) * turn
    tilt = (elevation - ends[1, line]) / slack
    strides = min(abs(turn - stride), turn + f(0.1) * stride) * (f(1) / stride)
    spread = np.sqrt(np.sqrt(strides) * slack * (f(4) / wobble))
    in_time = strides <= f(3) + (point - ends[3, line]) * f(0.25)
    cost = (f(1) + tilt * tilt) * (f(1) + spread) if in_time else f(np.inf)
    return f(1) + f(200) * jump if min(range_m, ends[2, line]) < f(BLIND_M) else cost


@kernel
def _link_parallel(rays: np.ndarray, count: int) -> np.ndarray:
    """Lines take turns in a fixed order, and each keeps its place beside the one before.

    A stretch without lost points, where every step repeats a round later, gives those places.
    """
    start, least = 0, np.inf
    for first in range(0, len(rays) - 3 * count, 1 + len(rays) // 500):
        change = 0.0
        for point in range(first, first + 2 * count):
            for axis in range(2):
                step = rays[point + count + 1, axis] - rays[point + count, axis]
                change += abs(step - rays[point + 1, axis] + rays[point, axis])
        if change < least:
            start, least = first, change
    steps = np.empty((count, 2))
    for own in range(count):
        for axis in range(2):
            steps[own, axis] = rays[start + own + 1, axis] - rays[start + own, axis]
    # Viterbi: where points are lost, only the steps after them tell which line goes on.
    costs, came_from = np.zeros((2, count)), np.zeros((len(rays), count), np.int8)
    for point in range(1, len(rays)):
        turn, tilt = rays[point, 0] - rays[point - 1, 0], rays[point, 1] - rays[point - 1, 1]
        costs[point & 1] = np.inf
        for before in range(count):
            run, rise, own = turn, tilt, before
            for skipped in range(count):
                run, rise = run - steps[own, 0], rise - steps[own, 1]
                own = own + 1 if own + 1 < count else 0
                cost = costs[~point & 1, before] + abs(run) + abs(rise) + 2e-5 * skipped
                if cost < costs[point & 1, own]:
                    costs[point & 1, own], came_from[point, own] = cost, before
    line = np.zeros(len(rays), np.int64)
    for point in range(len(rays) - 1, 0, -1):
        line[point - 1] = came_from[point, line[point]]
    return line
