"""The encoder's choice of how to chain a sweep, made on samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweepzip.options import Fidelity
from sweepzip.sweep import XYZ, positions
from sweepzip_models.chain.lines import LOOK_BACK, Lines, find_lines
from sweepzip_models.chain.trace import BLOCK, KNOT_UNIT_M, STRIDE_UNIT, Scanner, trace
from sweepzip_models.corrections import cubic_step
from sweepzip_models.integers import estimate_bits
from sweepzip_models.lattice import find_lattice, ordinals, stored, whole, widened
from sweepzip_models.patterns import NO_CURSORS, NOTHING, Pattern, choose_pattern
from sweepzip_models.series import first_equal

CHAINED, LEFT = 0, -1
REACH_M = 1e8
"""Points beyond this are left to the corrections."""
FEWEST_POINTS = 200
ROOM_TO_ROUND = 1 - 2.0**-9
STRETCHES, STRETCH = 4, 1024
TRIALS: dict[str, tuple[Any, ...]] = {
    "curved": (1,),
    "azimuth_jitter": (13, 17),
    "elevation_jitter": (13, 17),
    "share": (37, 57),
}


@dataclass(frozen=True, eq=False)
class RayPlan:
    scanner: Scanner
    line: np.ndarray
    line_pattern: Pattern | None


@dataclass(frozen=True, eq=False)
class CubePlan:
    """Plain rounding of each axis, for points that follow no rays."""

    step_m: float
    origin: np.ndarray
    patterns: list[Pattern | None]
    repeats: bool = False
    """Whether to use `code_repeats` instead of the patterns."""


@dataclass(frozen=True, eq=False)
class ChainPlan:
    source: np.ndarray
    """(K,) int64. `CHAINED`, `LEFT` to the corrections, or how far back the same point was."""
    xyz: np.ndarray
    """The positions of the chained points."""
    route: RayPlan | CubePlan
    estimated_bits: float
    """Without `exact_bits`, to compare with other layouts on the cubic step."""
    exact_bits: float = 0.0
    """About what corrections from the cubic step cost in lossless mode."""

    @property
    def by_rays(self) -> bool:
        return isinstance(self.route, RayPlan)


def plan_chain(truth: np.ndarray, fidelity: Fidelity) -> ChainPlan:
    """`truth` is the (K,) records of the real points, in the sweep's order."""
    xyz = positions(truth)
    source = _sources(xyz)
    if source.any():
        truth, xyz = truth[source == CHAINED], xyz[source == CHAINED]
    step_m, origin = cubic_step(fidelity, truth)
    axes = [choose_pattern(whole((xyz[:, axis] - origin[axis]) / step_m)) for axis in range(3)]
    cube = CubePlan(step_m, origin, [pattern for pattern, _ in axes])
    plan = ChainPlan(source, xyz, cube, sum(bits for _, bits in axes))

    if readings := list(find_lines(xyz)) if len(xyz) >= FEWEST_POINTS else []:
        bound_m = fidelity.max_error * ROOM_TO_ROUND if fidelity.max_error else step_m * 3**0.5 / 2
        rays, bits = _plan_rays(xyz, readings, float(bound_m))
        # Rays land beside the cubic lattice, and where that must be met exactly, pay to get back.
        bits += 0 if fidelity.max_error else 1.5 * len(xyz)
        if bits < plan.estimated_bits:
            plan = replace(plan, route=rays, estimated_bits=bits)
    if fidelity.lossless and len(xyz):
        costs = np.array([_bits_to_keep(truth[axis], step_m) for axis in XYZ])
        exact_bits, alone_bits = costs.min(axis=1).sum(), costs[:, 1].sum()
        plan = replace(plan, exact_bits=exact_bits)
        if alone_bits < plan.estimated_bits + exact_bits:
            nothing = np.full(len(source), LEFT)
            return ChainPlan(
                nothing,
                xyz[:0],
                CubePlan(1, np.zeros(3), [None] * 3),
                alone_bits - exact_bits,
                exact_bits,
            )
    copy_bits = choose_pattern(source[source > 0])[1]
    return replace(plan, estimated_bits=plan.estimated_bits + copy_bits)


def plan_repeats(truth: np.ndarray, fidelity: Fidelity) -> ChainPlan:
    """A chain for points that repeat themselves. Its cost is known only once it is written."""
    xyz = positions(truth)
    near = (np.abs(xyz) < REACH_M).all(axis=1)
    cube = CubePlan(*cubic_step(fidelity, truth[near]), [None] * 3, repeats=True)
    return ChainPlan(np.where(near, CHAINED, LEFT), xyz[near], cube, 0.0)


def _sources(xyz: np.ndarray) -> np.ndarray:
    """Clouds that were padded to a fixed size repeat points from far back."""
    source = np.arange(len(xyz)) - first_equal(xyz.view(np.int64))
    if 16 * np.count_nonzero(source > LOOK_BACK) < len(xyz):
        source[:] = CHAINED
    source[np.flatnonzero(~(np.abs(xyz) < REACH_M).ravel()) // 3] = LEFT
    return source


def _bits_to_keep(column: np.ndarray, step_m: float) -> tuple[float, float]:
    """About what a column's exact values cost: given them to the nearest step, and alone."""
    lattice, sample = find_lattice(column), column[:: 1 + len(column) // 512]
    if lattice is not None:
        fine = max(np.log2(step_m / lattice.step), 0)
        return fine * len(column), choose_pattern(lattice.nearest(column))[1]
    beside = stored(widened(sample) + step_m * np.sign(sample), column.dtype)
    places = np.abs(widened(ordinals(beside) - ordinals(sample)))
    return np.log2(places.clip(1, None)).mean() * len(column), choose_pattern(ordinals(column))[1]


def _plan_rays(xyz: np.ndarray, found: list[Lines], bound_m: float) -> tuple[RayPlan, float]:
    """Take the better reading of the lines, then try one setting of the scanner after another."""
    readings = [
        (
            Scanner(
                bound_m,
                whole(each.path / KNOT_UNIT_M),
                round(each.stride / STRIDE_UNIT),
                curved=each.curved,
            ),
            each.line,
        )
        for each in found
    ]
    costs = [_bits_a_point(scanner, line, xyz) for scanner, line in readings]
    least, (best, line) = min(costs), readings[int(np.argmin(costs))]
    for name, values in TRIALS.items():
        for value in values:
            other = replace(best, **{name: value})
            if (bits := _bits_a_point(other, line, xyz)) < least:
                best, least = other, bits
                break
    pattern, bits = choose_pattern(line)
    return RayPlan(best, line, pattern), least * len(xyz) + bits


def _bits_a_point(scanner: Scanner, line: np.ndarray, xyz: np.ndarray) -> float:
    """On some stretches of the sweep, without their starts, where the lines have to catch up."""
    stretches = max(min(len(xyz) // STRETCH, STRETCHES), 1)
    starts = np.linspace(0, max(len(xyz) - STRETCH, 0), 2 * stretches + 1)[1::2].astype(np.int64)
    at = starts[:, None] + np.arange(min(STRETCH, len(xyz)))
    near = (
        xyz[at] - scanner.path[(starts[:, None] + STRETCH // 2 + BLOCK // 2) // BLOCK] * KNOT_UNIT_M
    )
    still = replace(scanner, path=np.zeros((at.size // BLOCK + 2, 3), np.int64))
    tried = trace(still, line[at.ravel()], near.reshape(-1, 3), NOTHING, NO_CURSORS)
    symbols, contexts = (
        each.reshape(stretches, -1)[:, at.shape[1] :].ravel()
        for each in (tried.symbols, tried.contexts)
    )
    return 4 * estimate_bits(symbols, contexts) / len(symbols)
