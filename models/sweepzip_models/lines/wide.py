"""The further context of a large model: more of the lines around, and two sweeps of history.

Values are measured from the interpolation that `contexts.gather` found, in the field's unit.
"""

import numpy as np

from sweepzip_models.kernel import kernel
from sweepzip_models.lines.arrangement import FIRST_STRIDE
from sweepzip_models.lines.contexts import Field

_REACH = 8  # Known neighbours that are looked at on each side.
_RUN = 5  # Known points that are looked at on another line.

# First column of each block of features, before companding.
_PLACE = 0  # 2: which line, and whether the point is on its last stretch.
_OWN = 2  # 2 x 8: the known neighbours on each side; beyond the 4th, from the one before.
_MEANS = 18  # 4: their mean weighted by likeness, its weight, their spread, their share of zeros.
_LINES = 22  # 4 x 10: lines -2, -1, 1, 2: a run of 5, then offset, bias, bend, spread and range.
_PAST = 62  # 2 x 16: for each sweep of history, see `_describe_past`.
RANGE_FEATURES = 94
_RANGES = 94  # 6 + 6: ranges of the 3 nearest points, and of known neighbours 2 to 4, on each side.
_BEAM = 106  # 3: the beam's mean level, spread of levels and share of zeros, since the keyframe.
LEVEL_FEATURES = 109


@kernel
def gather(
    field: Field,
    rows: np.ndarray,
    stride: int,
    guesses: np.ndarray,
    older: np.ndarray,
    habits: np.ndarray,
) -> np.ndarray:
    """Raw features for the `rows` of one pass. `habits` is (rows, 3) for levels, else empty."""
    lines, values, unit, range_m = field.lines, field.values, field.unit, field.range_m
    is_level, pasts = len(range_m) > 0, (field.past, older)
    out = np.zeros((len(rows), LEVEL_FEATURES if is_level else RANGE_FEATURES), np.float32)
    start, along, opening = lines.start, lines.along, stride == FIRST_STRIDE
    own, beside = np.empty(2 * _REACH, np.int64), np.empty(4, np.int64)
    for i, row in enumerate(rows):
        line, guess = lines.line[row], guesses[i]
        first, end = start[line], start[line + 1]
        last = first + (end - first - 1 & -2 * stride)
        out[i, _PLACE], out[i, _PLACE + 1] = 6 * line / len(start) - 3, row > last

        own[:], beside[:] = -1, -1
        total = mass = spread = zeros = 0.0
        for slot in range(0 if opening else 2 * _REACH):
            k = slot % _REACH
            reach = (2 * k + 1) * stride
            own[slot] = other = (
                min(row + reach, last) if slot >= _REACH else max(row - reach, first)
            )
            change = (values[other] - guess) / unit
            out[i, _OWN + slot] = (
                change if k < 4 else (values[other] - values[own[slot - 1]]) / unit
            )
            apart = 10 * (range_m[other] - range_m[row]) if is_level else change / 8
            weight = 1 / ((1 + k) * (1 + apart * apart))
            total, mass = total + weight * change, mass + weight
            spread, zeros = spread + weight * abs(change), zeros + weight * (values[other] == 0)
            if is_level and 1 <= k <= 3:
                out[i, _RANGES + 5 + 3 * (slot // _REACH) + k] = 4 * apart
        if mass > 0:
            out[i, _MEANS], out[i, _MEANS + 1] = 2 * total / mass, mass
            out[i, _MEANS + 2], out[i, _MEANS + 3] = 2 * spread / mass, 6 * zeros / mass

        for slot in range(4):
            side, hops = slot >> 1, 2 if slot % 3 == 0 else 1
            other_line = line + hops * (2 * side - 1)
            same_pass = hops == 2 or not line & 1
            if not 0 <= other_line < len(start) - 1 or (opening and same_pass):
                continue
            near = row
            for hop in range(1, hops + 1):
                near = start[line + hop * (2 * side - 1)] + lines.across[side, near]
            step, low, high = stride << same_pass, start[other_line], start[other_line + 1]
            top = low + (high - low - 1 & -step)
            beside[slot] = here = min(low + (near - low + (step >> 1) & -step), top)
            column, total, spread = _LINES + 10 * slot, 0.0, 0.0
            for k in range(_RUN):
                value = values[min(max(here + (k - _RUN // 2) * step, low), top)]
                out[i, column + k] = (value - (guess if k == _RUN // 2 else values[here])) / unit
                total, spread = total + value, spread + abs(value - values[here])
            out[i, column + 5] = (along[here] - along[row]) / (lines.spacing * stride)
            out[i, column + 6] = (total / _RUN - guess) / unit - out[i, _MEANS] / 2
            out[i, column + 7] = 2 * (values[here] - total / _RUN) / unit
            out[i, column + 8] = spread / (2 * unit)
            out[i, column + 9] = 20 * (range_m[here] - range_m[row]) if is_level else 1

        for age, past in enumerate(pasts):
            if len(past) and past[row, 2] >= 0:
                features = out[i, _PAST + 16 * age :]
                _describe_past(features, past, values, row, first, end, own, beside, guess, unit)

        if is_level:
            for k in range(1, 4):
                out[i, _RANGES + k - 1] = 40 * (range_m[max(row - k, first)] - range_m[row])
                out[i, _RANGES + k + 2] = 40 * (range_m[min(row + k, end - 1)] - range_m[row])
            out[i, _BEAM], out[i, _BEAM + 1] = (habits[i, 0] - guess) / unit, habits[i, 1] / unit
            out[i, _BEAM + 2] = 16 * habits[i, 2]
    return out


@kernel
def _describe_past(
    out: np.ndarray,
    past: np.ndarray,
    values: np.ndarray,
    row: int,
    first: int,
    end: int,
    own: np.ndarray,
    beside: np.ndarray,
    guess: float,
    unit: float,
) -> None:
    """What history says here and on the rays around, and how wrong it was at known points."""
    here = past[row, 0]
    out[0], out[1], out[2] = (here - guess) / unit, (past[row, 1] - guess) / unit, 3
    out[3] = 1000 * past[row, 2]
    for slot, shift in enumerate((-2, -1, 1, 2)):
        other = min(max(row + shift, first), end - 1)
        out[4 + slot] = (past[other, 0] - here) / unit if past[other, 2] >= 0 else 0
    known = own[0], own[1], own[_REACH], own[_REACH + 1], beside[1], beside[2]
    for slot, other in enumerate(known):
        if other >= 0 and past[other, 2] >= 0:
            out[8 + slot] = (values[other] - past[other, 0]) / unit
    total = mass = spread = 0.0
    for slot, other in enumerate(own):
        if other >= 0 and past[other, 2] >= 0:
            miss = (values[other] - past[other, 0]) / unit
            weight = 1 / ((1 + slot % _REACH) * (1 + miss * miss / 64))
            total, mass, spread = total + weight * miss, mass + weight, spread + weight * abs(miss)
    if mass > 0:
        out[14], out[15] = out[0] + total / mass, 2 * spread / mass
