"""Predicting integers from what followed in the same situation before.

Ring numbers, firing times and packet rounding repeat exactly, in patterns that differ from driver
to driver. A hash of the situation finds them all without being told which there are.
"""

from dataclasses import dataclass

import numpy as np

from sweepzip_models.channel import Channel
from sweepzip_models.integers import (
    code_queues,
    estimate_bits,
    magnitude,
    pop,
    wrapped_difference,
    wrapped_sum,
)
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.series import code_series, mix

ROLE_BITS = 2
ROLES = 1 << ROLE_BITS
CONTEXTS = ROLES * 4 * 4  # Role, trust in the prediction, size of the miss before.
WARM_UP, WINDOW, WINDOWS, SEAM = 3072, 768, 4, 8
NOTHING, NO_CURSORS = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)

CROSSED = -1
"""As a `depth`: the value is a term for its key plus a term for its column."""
RUNS = -2
"""As a `depth`: the situation is the latest symbol and how often in a row it has come."""


@dataclass(frozen=True)
class Pattern:
    depth: int = 0
    """How many of the latest values, or steps, belong to the situation besides the key."""
    steps: bool = False
    """Whether to predict the step from the value before rather than the value."""


@dataclass(frozen=True, eq=False)
class Situations:
    """What both sides know of N values. All are (N,) int64."""

    key: np.ndarray
    column: np.ndarray
    role: np.ndarray
    """Below `ROLES`. Each role has its own predictions and count tables."""

    @classmethod
    def by_key(cls, key: np.ndarray) -> "Situations":
        return cls(key, *np.zeros((2, len(key)), np.int64))


BLIND_PATTERNS = (Pattern(), Pattern(0, True), Pattern(1), Pattern(3), Pattern(3, True))


def code_pattern(channel: Channel, pattern: Pattern | None) -> Pattern:
    depth = channel.bounded(pattern.depth if pattern else None, RUNS, 8, "a pattern's depth")
    return Pattern(
        depth, bool(channel.bounded(pattern.steps if pattern else None, 0, 1, "a step flag"))
    )


def code_patterned(
    channel: Channel, pattern: Pattern, known: Situations, values: np.ndarray | None
) -> np.ndarray:
    """Code (N,) int64 values as misses of the pattern's predictions."""
    count = len(known.key)
    if values is not None:
        code_queues(channel, *_run(pattern, known, values, NOTHING, NO_CURSORS), count, CONTEXTS)
        return values
    values = np.empty(count, np.int64)
    _run(pattern, known, values, *code_queues(channel, None, None, count, CONTEXTS))
    return values


def choose_pattern(values: np.ndarray) -> tuple[Pattern | None, float]:
    """The best pattern that needs no keys, or None for a plain series; and about its bits."""
    sample = values[sample_of(len(values))]
    known = Situations.by_key(np.zeros(len(sample), np.int64))
    spread = values[:: 1 + len(values) // WARM_UP | 1]
    plain = estimate_bits(spread - np.sort(spread)[len(spread) // 2]) if len(values) else 0.0
    options: list[tuple[Pattern | None, float]] = [
        (None, plain * len(values) / max(len(spread), 1))
    ]
    patterns = (*BLIND_PATTERNS, Pattern(RUNS, True))
    options += [(each, pattern_bits(each, known, sample, len(values))) for each in patterns]
    return min(options, key=lambda option: option[1] + 300 * (option[0] is not None))


def code_blind(
    channel: Channel, pattern: Pattern | None, values: np.ndarray | None, count: int
) -> np.ndarray:
    """Code (count,) int64 values with the choice of `choose_pattern`."""
    patterned = None if values is None else pattern is not None
    if not channel.bounded(patterned, 0, int(count > 0), "a pattern flag"):
        return code_series(channel, values, count)
    known = Situations.by_key(np.zeros(count, np.int64))
    return code_patterned(channel, code_pattern(channel, pattern), known, values)


def sample_of(count: int) -> np.ndarray:
    """Positions on which to judge patterns: a stretch to learn from, then some to be tested on."""
    if count <= WARM_UP + WINDOWS * WINDOW:
        return np.arange(count)
    starts = np.linspace(WARM_UP, count - WINDOW, WINDOWS + 2).astype(np.int64)[1:-1]
    return np.concatenate([np.arange(WARM_UP), (starts[:, None] + np.arange(WINDOW)).ravel()])


def pattern_bits(pattern: Pattern, known: Situations, sample: np.ndarray, count: int) -> float:
    """About what all `count` values cost, given those at `sample_of(count)`."""
    return scaled_bits(*_run(pattern, known, sample, NOTHING, NO_CURSORS), count)


def scaled_bits(misses: np.ndarray, contexts: np.ndarray, count: int) -> float:
    if len(misses) == count:
        return estimate_bits(misses, contexts)
    tested = [each[WARM_UP:].reshape(WINDOWS, -1)[:, SEAM:].ravel() for each in (misses, contexts)]
    learning = estimate_bits(misses[:WARM_UP], contexts[:WARM_UP])
    return learning + estimate_bits(*tested) * (count - WARM_UP) / len(tested[0])


def _run(
    pattern: Pattern, known: Situations, values: np.ndarray, queues: np.ndarray, cursors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Misses and their contexts. Given cursors, `values` is filled from the queues."""
    if pattern.depth == CROSSED:
        return _cross(values, known.key, known.column, known.role, queues, cursors)
    return _recall(values, known.key, known.role, pattern.depth, pattern.steps, queues, cursors)


@inline
def _context(role: int, trust: int, miss_before: int) -> int:
    return (role * 4 + trust) * 4 + min((magnitude(miss_before) + 1) // 2, 3)


@kernel
def _recall(
    values: np.ndarray,
    keys: np.ndarray,
    roles: np.ndarray,
    depth: int,
    steps: bool,
    queues: np.ndarray,
    cursors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict what came last in the full situation, or failing that with the same key alone."""
    misses, contexts = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    bits = min(magnitude(len(values)), 16)
    # Two halves, for full situations and for keys. A slot is a hash with trust in its two low
    # bits, and a symbol.
    slots = np.zeros((2 << bits, 2), np.int64)
    before = key_before = miss = history = run = symbol_before = 0
    for point in range(len(values)):
        key = keys[point] << ROLE_BITS | roles[point]
        plain = mix(mix(1, key), key_before if steps else 0)
        full = mix(plain, history) if depth else plain
        plain_slot = (1 << bits) + (plain >> 20 & (1 << bits) - 1)
        slot = full >> 20 & (1 << bits) - 1 if depth else plain_slot
        trust = expected = 0
        if (slots[slot, 0] ^ full) >> 2 == 0:
            trust, expected = slots[slot, 0] & 3, slots[slot, 1]
        elif (slots[plain_slot, 0] ^ plain) >> 2 == 0:
            expected = slots[plain_slot, 1]
        elif not steps and not -2 <= before <= 2:  # Small values stray; others persist.
            expected = before
        start = before if steps else 0
        contexts[point] = _context(roles[point], trust, miss)
        if len(cursors):
            symbol = wrapped_sum(expected, pop(queues, cursors, contexts[point]))
            values[point] = wrapped_sum(start, symbol)
        symbol = wrapped_difference(values[point], start)
        miss = misses[point] = wrapped_difference(symbol, expected)
        slots[plain_slot, 0], slots[plain_slot, 1] = plain & -4, symbol
        if miss and trust > 1 and (steps or depth):  # One exception does not undo a habit.
            slots[slot, 0], slots[slot, 1] = full & -4 | trust - 1, expected
        else:
            slots[slot, 0], slots[slot, 1] = full & -4 | (1 if miss else min(trust + 1, 3)), symbol
        if depth == RUNS:
            run, symbol_before = run + 1 if symbol == symbol_before else 0, symbol
            history = mix(mix(1, run), symbol)
        elif depth:  # Each symbol's hash is shifted out again after `depth` more.
            width = (63 + depth) // depth
            history = history << width - 1 << 1 ^ mix(1, symbol)
        before, key_before = values[point], key
    return misses, contexts


@kernel
def _cross(
    values: np.ndarray,
    keys: np.ndarray,
    columns: np.ndarray,
    roles: np.ndarray,
    queues: np.ndarray,
    cursors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A column's term is set by its first value, and a key's term follows all later ones."""
    misses, contexts = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    by_key, key_seen = np.zeros(1 << 12, np.int64), np.zeros(1 << 12, np.bool_)
    by_column, column_seen = np.zeros(1 << 14, np.int64), np.zeros(1 << 14, np.bool_)
    key_term = column_term = stride = miss = 0
    for point in range(len(values)):
        key = (keys[point] << ROLE_BITS | roles[point]) & len(by_key) - 1
        column = columns[point] & len(by_column) - 1
        key_term = by_key[key] if key_seen[key] else key_term
        expected = by_column[column] if column_seen[column] else wrapped_sum(column_term, stride)
        predicted = wrapped_sum(key_term, expected)
        contexts[point] = _context(roles[point], 2 * key_seen[key] + column_seen[column], miss)
        if len(cursors):
            values[point] = wrapped_sum(predicted, pop(queues, cursors, contexts[point]))
        miss = misses[point] = wrapped_difference(values[point], predicted)
        if column_seen[column]:
            key_term = wrapped_sum(key_term, miss)
        else:
            by_column[column] = wrapped_sum(expected, miss)
            stride = wrapped_difference(by_column[column], column_term) if point else 0
        column_term, by_key[key] = by_column[column], key_term
        key_seen[key] = column_seen[column] = True
    return misses, contexts
