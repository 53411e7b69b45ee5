"""The firing pattern: at which angles the head fired, and which beams saw something each time."""

from dataclasses import dataclass
from typing import final

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models.channel import Channel
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.scan.adaptive import (
    VALUE_BITS,
    VALUE_SLOTS,
    VALUE_WORDS,
    code_bit,
    code_value,
    fresh_odds,
)
from sweepzip_models.sensor.model import AZIMUTH, MAX_TICKS, Calibration

MOST_RETURNS = 3  # In one cell.
FEWEST_TICKS = 16
_RUNS = 24
_BLOCK = 16
_ALL_HITS = (1 << _BLOCK) - 1
_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)])
# Where each kind of context starts among the odds. Those for hits come first.
_MORE_CONTEXTS = 4 * 3 * 6 * 3 * 2 * 3 * 2 * 4
_BLOCK_CONTEXTS = _MORE_CONTEXTS + MOST_RETURNS * 64
_COUNT_CONTEXTS = _BLOCK_CONTEXTS + 3 * 4 * 3
_FINE_CONTEXTS = 3 * 3 * 4
_MARGIN = 8


@final
@dataclass(frozen=True, eq=False)
class Pattern:
    """B beams by C columns of cells, which hold M points. A column is one firing.

    "Cell order" runs through the points beam by beam, then column by column.
    """

    ticks: int
    """Units of azimuth in a turn."""
    column_tick: np.ndarray
    """(C,) int64 angle of the head, not wrapped. A dual-return driver may repeat one."""
    counts: np.ndarray
    """(B, C) uint8 points in each cell."""
    fine: np.ndarray | None
    """(M,) int64 ticks by which each point, in cell order, differs from its column, if any does."""


@dataclass(frozen=True, eq=False)
class Memory:
    """What one frame's pattern teaches the next."""

    pattern: Pattern
    odds: np.ndarray


def most_columns(count: int, beams: int) -> int:
    """The limit for a sweep of `count` points, which bounds what a damaged frame can ask for."""
    return min(12 * count // beams, count) + (1 << 19) // max(beams, 8)


def within_reach(ticks: np.ndarray) -> bool:
    """Whether a frame can hold these numbers of ticks, and the differences between them."""
    return bool(max(-int(ticks.min()), ticks.max()) < 1 << VALUE_BITS - 3)


def code_pattern(
    channel: Channel,
    known: Pattern | None,
    calibration: Calibration,
    count: int,
    before: Memory | None,
) -> Memory:
    beams = len(calibration.ranks)
    ticks = channel.bounded(known and known.ticks, FEWEST_TICKS, MAX_TICKS, "the ticks in a turn")
    columns = channel.bounded(
        known and len(known.column_tick), 1, most_columns(count, beams), "the number of firings"
    )
    depth = channel.bounded(known and int(known.counts.max()), 1, MOST_RETURNS, "the returns a ray")
    solid = channel.bounded(known and _usual_count(known), 1, depth, "the usual returns a ray")
    has_fine = channel.bounded(known and int(known.fine is not None), 0, 1, "a flag")
    usual = channel.bounded(known and _usual_gap(known), -ticks, ticks, "the firings' usual gap")
    column_tick = known.column_tick if known else np.zeros(columns, np.int64)
    counts = known.counts if known else np.zeros((beams, columns), np.uint8)
    if before is not None and len(before.pattern.counts) != beams:
        before = None
    odds = before.odds.copy() if before else fresh_odds(_COUNT_CONTEXTS)

    with channel.plain.tape(
        VALUE_WORDS * (columns + has_fine * count) + (depth + 1) * counts.size
    ) as tape:
        _code_columns(tape, fresh_odds((_RUNS + 6) * VALUE_SLOTS), usual, column_tick)
        if not within_reach(column_tick):
            raise FrameError("the frame holds a firing at an impossible angle")
        offsets = np.diff(calibration.table[AZIMUTH], prepend=calibration.table[AZIMUTH, 0])
        span = int(column_tick[-1] - column_tick[0]) or ticks
        shifts = np.rint(offsets * (ticks * columns / span)).astype(np.int64)
        earlier, match = _match(before, ticks, column_tick)
        _code_counts(tape, odds, depth, solid, column_tick, shifts, earlier, match, counts)
        points = int(counts.sum(dtype=np.int64))
        if not 0 < points <= count:
            raise FrameError(f"the frame puts {points} points on rays, in a sweep of {count}")
        fine = known.fine if known else np.zeros(points, np.int64) if has_fine else None
        if fine is not None:
            fine_odds = fresh_odds((beams * _FINE_CONTEXTS + 1) * VALUE_SLOTS)
            _code_fine(tape, fine_odds, usual, column_tick, counts, fine)
    return Memory(Pattern(ticks, column_tick, counts, fine), odds)


def _usual_count(pattern: Pattern) -> int:
    return 1 + int(np.bincount(pattern.counts.ravel()[::61], minlength=2)[1:].argmax())


def _usual_gap(pattern: Pattern) -> int:
    gaps = np.diff(pattern.column_tick)
    gaps = np.sort(gaps[gaps != 0])
    return int(np.clip(gaps[len(gaps) // 2], -pattern.ticks, pattern.ticks)) if len(gaps) else 0


def _match(
    before: Memory | None, ticks: int, column_tick: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The previous sweep's counts, and for each column its first one at or after the same angle."""
    if before is None:
        return np.zeros((0, 0), np.uint8), column_tick
    earlier = before.pattern
    angles = earlier.column_tick % earlier.ticks * ticks // earlier.ticks
    order = np.argsort(angles, kind="stable")
    return earlier.counts, order[np.searchsorted(angles[order], column_tick % ticks) % len(order)]


@kernel
def _code_columns(tape: np.ndarray, odds: np.ndarray, usual: int, column_tick: np.ndarray) -> None:
    """A gap departs from the usual one at steady intervals, so the time since is its context."""
    tick, repeated, context = 0, 0, 0
    for column in range(len(column_tick)):
        gap = column_tick[column] - tick
        repeated = code_bit(tape, odds, (_RUNS + 5) * VALUE_SLOTS + repeated, int(gap == 0))
        if not repeated:
            extra = code_value(tape, odds, context, gap - usual)
            tick += usual + extra
            if extra:
                context = _RUNS + 2 + min(max(extra, -2), 2)
            else:
                context = min(context + 1, _RUNS - 1) if context < _RUNS else 0
        column_tick[column] = tick


@inline
def _level(count: int, many: int) -> int:
    return int(count > 0) + int(count >= many)


@kernel
def _code_counts(
    tape: np.ndarray,
    odds: np.ndarray,
    depth: int,
    solid: int,
    column_tick: np.ndarray,
    shifts: np.ndarray,
    earlier: np.ndarray,
    match: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Contexts: cells to the left, the beam below at the same azimuth, the same column, and the
    same ray of the previous sweep. `shifts` are each beam's columns ahead of the beam below.

    Most blocks of cells all hold `solid` points, and one flag says so.
    """
    (beams, columns), known = counts.shape, len(earlier) > 0
    padded, live = np.zeros(columns + 2 * _MARGIN, np.uint8), np.zeros(columns, np.uint8)
    for beam in range(beams):
        row, shift, then = counts[beam], shifts[beam] % columns, earlier[beam if known else 0 :]
        if beam:
            _copy(counts[beam - 1, shift:], padded[_MARGIN:])
            _copy(counts[beam - 1, :shift], padded[_MARGIN + columns - shift :])
        left = last = second_last = 0
        for start in range(0, columns, _BLOCK):
            stop, odd, odd_below, odd_then = min(start + _BLOCK, columns), 0, 0, 0
            for column in range(start, stop):
                odd |= row[np.uint64(column)] ^ solid
                odd_below += padded[np.uint64(_MARGIN + column)] != solid
            for column in range(start, stop if known else start):
                odd_then += then[0, np.uint64(match[np.uint64(column)])] != solid
            context = _level(odd_below, 4) * 4 + (_level(odd_then, 4) if known else 3)
            context = _BLOCK_CONTEXTS + context * 3 + int(left & 1 == 0) + int(left != _ALL_HITS)
            if not code_bit(tape, odds, context, int(odd != 0)):
                for column in range(start, stop):
                    row[np.uint64(column)] = solid
                    live[np.uint64(column)] = live[np.uint64(column)] << 1 | 1
                left, last, second_last = _ALL_HITS, solid, solid
                continue
            due, below_hits = 1, 0  # Whether the block's odd cell is still to come.
            for at in range(_MARGIN + start - 5, _MARGIN + start + 4):
                below_hits += padded[at] > 0
            for column in range(start, stop):
                at = _MARGIN + column
                below_hits += int(padded[at + 4] > 0) - int(padded[at - 5] > 0)
                before, below, after = padded[at - 1], padded[at], padded[at + 1]
                past = np.int64(then[0, match[column]]) if known else 0
                repeat = column > 0 and column_tick[column] == column_tick[column - 1]
                context = (left & 3) * 3 + _level(_BIT_COUNTS[left >> 2 & 255] - 1, 7)
                context = (context * 2 + int(below > 0)) * 3 + int(before > 0) + int(after > 0)
                context = (context * 3 + _level(below_hits - 1, 8)) * 2 + int(live[column] > 0)
                context = (context * 3 + (1 + int(past > 0) if known else 0)) * 2 + int(repeat)
                context = context * 4 + due * (3 - _level((stop - column) >> 1, 3))
                hit = count = code_bit(tape, odds, context, int(row[column] > 0))
                while 0 < count < depth:
                    context = int(last > count) + 2 * int(second_last > count)
                    context += 4 * int(past > count) + 8 * (
                        int(before > count) + int(after > count)
                    )
                    context += 32 * int(below > count) + 64 * count + _MORE_CONTEXTS
                    if not code_bit(tape, odds, context, int(row[column] > count)):
                        break
                    count += 1
                row[column], last, second_last = count, count, last
                left, due = (left << 1 | hit) & _ALL_HITS, due & (count == solid)
                live[column] = live[column] << 1 | hit


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def _code_fine(
    tape: np.ndarray,
    odds: np.ndarray,
    usual: int,
    column_tick: np.ndarray,
    counts: np.ndarray,
    fine: np.ndarray,
) -> None:
    """Drivers interpolate a beam's azimuth towards the next firing's, and round it."""
    beams, columns = counts.shape
    same_column, point = np.zeros(columns, np.int64), 0
    for beam in range(beams):
        last, last_tick = 0, column_tick[0] - 1
        for column in range(columns):
            tick = column_tick[column]
            for _ in range(counts[beam, column]):
                if tick == last_tick:
                    last += code_value(tape, odds, beams * _FINE_CONTEXTS, fine[point] - last)
                else:
                    context = (beam * 3 + np.sign(last) + 1) * 3 + np.sign(same_column[column]) + 1
                    gap = column_tick[min(column + 1, columns - 1)] - tick
                    last = code_value(tape, odds, context * 4 + (gap - usual & 3), fine[point])
                fine[point] = same_column[column] = last
                point, last_tick = point + 1, tick
