"""Code which points lie on which rays, and turn rays and ranges back into positions."""

from dataclasses import dataclass

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models.channel import Channel
from sweepzip_models.kernel import kernel
from sweepzip_models.scan.adaptive import VALUE_SLOTS, VALUE_WORDS, code_bit, code_value, fresh_odds
from sweepzip_models.scan.lines import Lines, arrange
from sweepzip_models.scan.order import code_order
from sweepzip_models.scan.pattern import Memory, code_pattern
from sweepzip_models.scan.plan import ScanPlan
from sweepzip_models.scan.step import STEP_LIMIT, STEPS_PM, RangeStep
from sweepzip_models.scene import Grid
from sweepzip_models.sensor import Sensor
from sweepzip_models.sensor.geometry import trace
from sweepzip_models.sensor.model import PICOMETRES

_ECHO_CONTEXTS = 16


@dataclass(frozen=True, eq=False)
class Rays:
    lines: Lines
    step: RangeStep
    memory: Memory

    @property
    def grid(self) -> Grid:
        """The first returns, one line a beam in order of elevation."""
        return self.lines.grid

    @property
    def taken(self) -> np.ndarray:
        """(M,) int64 positions in the sweep of the grid's points, and then of the echoes."""
        return self.lines.index

    @property
    def step_m(self) -> float:
        return self.step.step_pm / PICOMETRES

    @property
    def nbytes(self) -> int:
        pattern = self.memory.pattern
        arrays = (pattern.column_tick, pattern.counts, self.memory.odds)
        return 7 * self.taken.nbytes + sum(array.nbytes for array in arrays)


@dataclass(frozen=True, eq=False)
class Echoes:
    """E further returns on rays of the grid. All arrays are (E,) int64."""

    index: np.ndarray
    """Position in the sweep."""
    twin: np.ndarray
    """Position in the sweep of the ray's return in the grid."""
    steps: np.ndarray


def code_rays(
    channel: Channel, plan: ScanPlan | None, sensor: Sensor, count: int, previous: Rays | None
) -> Rays:
    """Code which of a sweep's `count` positions lie on rays, and on which."""
    calibration = sensor.calibration
    step_pm = channel.bounded(plan and plan.step.step_pm, STEPS_PM[0], STEPS_PM[-1], "a range step")
    bias_pm = channel.bounded(plan and plan.step.bias_pm, 0, step_pm, "the bias of ranges")
    exact = channel.bounded(plan and plan.step.exact, 0, 1, "a flag")
    last = channel.bounded(plan and plan.last, 0, 1, "a flag")
    before = previous.memory if previous else None
    memory = code_pattern(channel, plan.pattern if plan else None, calibration, count, before)
    counts = memory.pattern.counts
    index = code_order(channel, plan.order if plan else None, calibration, counts, count)
    lines = plan.lines if plan else arrange(memory.pattern, index, calibration, bool(last))
    return Rays(lines, RangeStep(step_pm, bias_pm, bool(exact)), memory)


def code_echoes(channel: Channel, plan: ScanPlan | None, rays: Rays, steps: np.ndarray) -> Echoes:
    """Code the ranges of further returns, given the (G,) `steps` of the grid."""
    twin_row = rays.lines.twin_row
    echo_steps = plan.echo_steps if plan else np.zeros(len(twin_row), np.int64)
    if len(twin_row):
        with channel.plain.tape(VALUE_WORDS * len(twin_row)) as tape:
            odds = fresh_odds((2 * _ECHO_CONTEXTS + 2) * VALUE_SLOTS)
            _code_echoes(tape, odds, twin_row, steps.astype(np.int64), echo_steps)
        if not (echo_steps.view(np.uint64) < STEP_LIMIT).all():
            raise FrameError("the frame holds an echo at an impossible range")
    return Echoes(rays.taken[len(rays.grid.index) :], rays.grid.index[twin_row], echo_steps)


def place(
    sensor: Sensor,
    rays: Rays,
    steps: np.ndarray,
    echoes: Echoes | None = None,
    rows: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The (K,) positions in the sweep, and (K, 3) guesses, of the grid's points and the echoes.

    `steps` is (G,). `rows` selects points of the grid, and then echoes are left out.
    """
    chosen: np.ndarray | slice = slice(len(steps)) if rows is None else rows
    if echoes is not None and rows is None and len(echoes.steps):
        chosen, steps = slice(None), np.concatenate([steps, echoes.steps])
    lines, range_m = rays.lines, rays.step.range_m(steps[chosen])
    guess = trace(sensor, lines.beam[chosen], lines.turns[chosen], range_m, rays.step.exact)
    return lines.index[chosen], guess


@kernel
def _code_echoes(
    tape: np.ndarray, odds: np.ndarray, twin_row: np.ndarray, steps: np.ndarray, echo: np.ndarray
) -> None:
    """An echo copies its twin, or lies near the last echo that did not, or near its twin."""
    copies = followed = last = size = last_row = 0
    for number, row in enumerate(twin_row):
        twin, truth = steps[row], echo[number]
        close = int(row - last_row <= 2)
        edge = int(abs(steps[max(row - 1, 0)] - steps[min(row + 1, len(steps) - 1)]) > 16)
        slot = 2 * _ECHO_CONTEXTS * VALUE_SLOTS
        copy = code_bit(tape, odds, slot + 2 * (copies & 15) + edge, int(truth == twin))
        copies = (copies << 1 | copy) & 255
        if copy:
            echo[number] = twin
            continue
        slot += VALUE_SLOTS + 2 * followed + close
        followed = code_bit(tape, odds, slot, int(abs(truth - last) < abs(truth - twin)))
        base, context = last if followed else twin, 2 * (2 * size + close) + followed
        change = code_value(tape, odds, context, truth - base)
        echo[number] = last = base + change
        size, last_row = 0, row
        while size < _ECHO_CONTEXTS // 2 - 1 and abs(change) >> size:
            size += 1
