"""Coding the ranges and the intensity-like fields of a grid, pass by pass."""

import math
from functools import partial

import numpy as np

from sweepzip_models.channel import Channel
from sweepzip_models.fixed_point import compand
from sweepzip_models.groups import Contexts, Group, GroupCoder
from sweepzip_models.levels import LevelAxis, even_scale
from sweepzip_models.lines import contexts, wide
from sweepzip_models.lines.arrangement import Lines, Pass, passes
from sweepzip_models.lines.recall import NOTHING

RANGE_NOISE_M = 0.015
"""Of a typical lidar. With the step, it sets the unit that the range network measures in."""
_MOST_STEPS = 1 << 24
_NO_RANGES = np.zeros(0, np.float32)


def _gather(
    field: contexts.Field,
    group: Pass,
    older: np.ndarray,
    habits: np.ndarray | None,
    start: int,
    stop: int,
) -> Contexts:
    """`older` and `habits` are for the wide context, which None leaves out."""
    rows = group.rows[start:stop]
    features, centres = contexts.gather(field, rows, group.stride)
    if habits is None:
        return Contexts(features, centres=centres)
    more = wide.gather(field, rows, group.stride, centres[:, 0].copy(), older, habits[start:stop])
    return Contexts(np.hstack([features, compand(more)]), centres=centres)


def code_ranges(
    channel: Channel,
    coder: GroupCoder,
    truth: np.ndarray | None,
    lines: Lines,
    step_m: float,
    pasts: list[np.ndarray],
    finest_stride: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Code (M,) ranges in steps. Returns them, and the rows coded down to `finest_stride`."""
    count = middle = None
    if truth is not None:
        count, middle = int(truth.max()) + 1, int(np.median(truth[::64]))
    count = channel.bounded(count, 1, _MOST_STEPS, "the number of range steps")
    middle = channel.bounded(middle, 0, count, "the typical range")
    steps = np.zeros(len(lines.line), np.int32) if truth is None else truth.astype(np.int32)
    unit = math.sqrt(1 + (RANGE_NOISE_M / step_m) * (RANGE_NOISE_M / step_m))
    (past, older, *_), coded = (*pasts, NOTHING, NOTHING), []
    field = contexts.Field(lines, steps, past, unit, float(middle), _NO_RANGES, NOTHING)
    for group in passes(lines):
        if group.stride < finest_stride:
            break
        symbols, scale = steps[group.rows], even_scale(count, unit, len(group.rows))
        gather = partial(_gather, field, group, older, NOTHING if coder.wide else None)
        coder.code(Group("ranges", symbols, gather, scale))
        if truth is None:
            steps[group.rows] = symbols
        coded.append(group.rows)
    return steps.astype(np.int64), np.concatenate(coded)


def code_line_levels(
    coder: GroupCoder,
    lines: Lines,
    axis: LevelAxis,
    pasts: list[np.ndarray],
    range_m: np.ndarray,
    past_range_m: np.ndarray,
) -> None:
    """Code `axis.levels`, one for each point of the lines."""
    past, older, *_ = *pasts, NOTHING, NOTHING
    field = contexts.Field(lines, axis.levels, past, axis.unit, axis.middle, range_m, past_range_m)
    for group in passes(lines):
        symbols, scale = axis.levels[group.rows], axis.scale(group.rows)
        habits = axis.habits()[axis.beam[group.rows]] if coder.wide else None
        gather = partial(_gather, field, group, older, habits)
        coder.code(Group("line_levels", symbols, gather, scale))
        axis.learn(group.rows, symbols)
