"""What the networks see of a point on a scan line. Values are measured from the interpolation
between its known neighbours, in the field's unit."""

import numpy as np

from sweepzip_models.fixed_point import compand
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.lines.arrangement import FIRST_STRIDE, Lines
from sweepzip_models.networks.mixture import COMPONENTS

# First column of each block of features, before companding.
_SCALE = 0  # 5: stride, odd line, unit, the interpolated value, roughness of the line.
_GAPS = 5  # 4: how much wider than usual the two nearest gaps on each side are.
_BEND = 9  # 6: how far the 2nd to 4th known neighbour on each side lie off the interpolation.
_STEPS = 15  # 3: right less left neighbour, and from each to the next one out.
_GUIDES = 18  # 4 x 6: the lines below and above, then history interpolated and nearest.
_ALIGNMENT = 42  # 4: how far the first two guides are from this ray; history's angle and presence.
_CENTRES = 46  # 2: the centres that the guides give.
RANGE_FEATURES = 48
_GEOMETRY = 48  # 10: range, and how it differs from those of the points around.
_LEVELS = 58  # 2: the left and right neighbour's own level.
LEVEL_FEATURES = 60

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@inline
def _known(place: int, stride: int, first: int, end: int) -> np.uint64:
    """The point nearest to `place` on a line that is known at every `stride`-th."""
    return np.uint64(first + (min(place + (stride >> 1), end - first - 1) & -stride))


@inline
def _guide(out: np.ndarray, i: int, first: int, guide: tuple, own: tuple) -> tuple:
    """Describe a guide's values left of, at and right of the ray.

    Returns the value that it suggests, and how badly it misses the known neighbours.
    """
    (before, here, after), (left, right, share, per_unit) = guide, own
    to_left, to_right = (here - before) * per_unit, (here - after) * per_unit
    out[i, first] = to_left + share * (to_right - to_left)
    out[i, first + 1], out[i, first + 2] = to_left, to_right
    out[i, first + 3] = (here - left - share * (right - left)) * per_unit
    out[i, first + 4], out[i, first + 5] = (before - left) * per_unit, (after - right) * per_unit
    shift = left - before if abs(to_left) < abs(to_right) else right - after
    joined = min(abs(to_left), abs(to_right)) < np.float32(16)
    return here + shift if joined else here, abs(left - before) + abs(right - after)


@kernel
def gather(
    lines: Lines,
    rows: np.ndarray,
    stride: int,
    values: np.ndarray,
    past: np.ndarray,
    unit: float,
    middle: float,
    range_m: np.ndarray,
    past_range_m: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Features and the mixture's centres for the `rows` of one pass.

    `values` is (M,) int32 and `past` is what `Recall` gives for it. For an intensity-like field,
    `range_m` holds (M,) float32 ranges and `past_range_m` history's; for ranges both are empty.
    """
    is_level = len(range_m) > 0
    out = np.zeros((len(rows), LEVEL_FEATURES if is_level else RANGE_FEATURES), np.float32)
    centres = np.empty((len(rows), COMPONENTS), np.float32)
    start, line_of, along, across = lines.start, lines.line, lines.along, lines.across
    per_unit, per_gap = np.float32(1 / unit), np.float32(1 / (lines.spacing * stride))
    opening, step = stride == FIRST_STRIDE, 2 * stride
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        line = np.int64(line_of[row])
        first, end, odd = start[line], start[line + 1], line & 1
        last = first + (end - first - 1 & -step)
        on_left, on_right = np.uint64(rows[i] - stride), np.uint64(min(rows[i] + stride, last))
        remembered = len(past) > 0 and past[row, 2] >= 0

        if opening:
            on_left = on_right = row
            left, share = past[row, 1] if remembered else np.float32(middle), _HALF
            if odd:
                under = _known(across[0, row], stride, start[line - 1], first)
                left = np.float32(values[under])
            right = guess = left
        else:
            left, right = np.float32(values[on_left]), np.float32(values[on_right])
            behind = np.float32(along[row] - along[on_left]) * per_gap
            ahead = np.float32(along[on_right] - along[row]) * per_gap
            slope = (right - left) / max(behind + ahead, np.float32(0.01))
            share = behind / max(behind + abs(ahead), np.float32(0.01))
            guess = left + share * (right - left)
            out[i, _GAPS], out[i, _GAPS + 1] = behind - _ONE, ahead - _ONE
            out[i, _STEPS], rough = (right - left) * per_unit, _ZERO
            for side in range(2):
                inner, level = (on_right, right) if side else (on_left, left)
                bend = _ZERO
                for k in range(3):
                    reach = (3 + 2 * k) * stride
                    outer = np.uint64(
                        min(rows[i] + reach, last) if side else max(rows[i] - reach, first)
                    )
                    offset = np.float32(along[outer] - along[row]) * per_gap
                    off_line = (np.float32(values[outer]) - guess - slope * offset) * per_unit
                    out[i, _BEND + 3 * side + k] = off_line
                    rough, bend = rough + min(abs(off_line - bend), np.float32(12)), off_line
                    if k == 0:
                        gap = np.float32(abs(along[outer] - along[inner])) * per_gap
                        out[i, _GAPS + 2 + side] = _HALF * gap - _ONE
                        out[i, _STEPS + 1 + side] = (np.float32(values[outer]) - level) * per_unit
            out[i, _SCALE + 4] = rough * _HALF

        own = left, right, share, per_unit
        from_lines, best = guess, np.float32(1e30)
        known_every = stride if odd else step
        for side in range(2):
            other = line + 2 * side - 1
            if not 0 <= other < len(start) - 1 or (opening and not odd):
                continue
            low, high = start[other], start[other + 1]
            here = _known(across[side, row], known_every, low, high)
            before = _known(across[side, on_left], known_every, low, high)
            after = _known(across[side, on_right], known_every, low, high)
            guide = np.float32(values[before]), np.float32(values[here]), np.float32(values[after])
            suggested, miss = _guide(out, i, _GUIDES + 6 * side, guide, own)
            from_lines, best = suggested if miss < best else from_lines, min(miss, best)
            out[i, _ALIGNMENT + side] = np.float32(along[here] - along[row]) * per_gap
            if is_level:
                out[i, _GEOMETRY + 7 + side] = np.float32(20) * (range_m[here] - range_m[row])

        from_past, best = guess, np.float32(1e30)
        if remembered:
            before = on_left if past[on_left, 2] >= 0 else row
            after = on_right if past[on_right, 2] >= 0 else row
            for kind in range(2):
                guide = past[before, kind], past[row, kind], past[after, kind]
                suggested, miss = _guide(out, i, _GUIDES + 12 + 6 * kind, guide, own)
                from_past, best = suggested if miss < best else from_past, min(miss, best)
            out[i, _ALIGNMENT + 2], out[i, _ALIGNMENT + 3] = np.float32(1000) * past[row, 2], 3

        out[i, _SCALE], out[i, _SCALE + 1], out[i, _SCALE + 2] = stride - 1, 3 * odd, 8 * per_unit
        out[i, _SCALE + 3] = guess * per_unit * (_ONE if is_level else np.float32(1 / 128))
        out[i, _CENTRES] = (from_past - guess) * per_unit
        out[i, _CENTRES + 1] = (from_lines - guess) * per_unit
        centres[i, 0], centres[i, 1], centres[i, 2] = guess, left, right
        centres[i, 3], centres[i, 4] = from_past, _ZERO if is_level else from_lines

        if is_level:
            distance, fine = range_m[row], np.float32(40)
            back = range_m[np.uint64(max(rows[i] - 1, first))] - distance
            forth = range_m[np.uint64(min(rows[i] + 1, end - 1))] - distance
            to_left, to_right = range_m[on_left] - distance, range_m[on_right] - distance
            out[i, _GEOMETRY], out[i, _GEOMETRY + 1] = _HALF * distance, fine * (back + forth)
            out[i, _GEOMETRY + 2] = np.float32(400) * abs(forth - back) / (distance + _ONE)
            out[i, _GEOMETRY + 3], out[i, _GEOMETRY + 4] = fine * to_left, fine * to_right
            out[i, _GEOMETRY + 5] = fine * (to_left + share * (to_right - to_left))
            span = (
                along[np.uint64(min(rows[i] + 1, end - 1))]
                - along[np.uint64(max(rows[i] - 1, first))]
            )
            out[i, _GEOMETRY + 6] = np.float32(span * stride) * per_gap - np.float32(2)
            if remembered:
                out[i, _GEOMETRY + 9] = fine * (past_range_m[row, 0] - distance)
            out[i, _LEVELS], out[i, _LEVELS + 1] = left * per_unit * 4, right * per_unit * 4
    return compand(out), centres
