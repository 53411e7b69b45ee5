"""What the networks see of a point on a scan line. Values are measured from the interpolation
between its known neighbours, in the field's unit. Each vector holds 16 points of one pass."""

from typing import NamedTuple

import numpy as np

from sweepzip_models.fixed_point import companded
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.lines.arrangement import FIRST_STRIDE, Lines
from sweepzip_models.networks.mixture import COMPONENTS
from sweepzip_models.simd import (
    PLACES,
    WIDTH,
    Vector,
    if_below,
    load,
    magnitude,
    maximum,
    minimum,
    spread,
    store,
    take,
    to_floats,
    transpose,
)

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

_NO_GUIDE = 1e30  # In place of how badly a guide misses.


class Field(NamedTuple):
    """What holds for every pass over the M points of some lines."""

    lines: Lines
    values: np.ndarray
    """(M,) int32."""
    past: np.ndarray
    """What `Recall` gives for the values."""
    unit: float
    middle: float
    range_m: np.ndarray
    """(M,) float32 for an intensity-like field, and empty for ranges."""
    past_range_m: np.ndarray
    """What `Recall` gives for `range_m`."""


class _Places(NamedTuple):
    """Points, their known neighbours, and their lines with where those start and end."""

    row: Vector
    left: Vector
    right: Vector
    line: Vector
    first: Vector
    end: Vector
    stride: int
    odd: int
    per_gap: np.float32


class _Between(NamedTuple):
    """The known neighbours' values, and the right one's share in the interpolation."""

    left: Vector
    right: Vector
    share: Vector
    guess: Vector
    per_unit: np.float32


@kernel
def gather(field: Field, rows: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """The int16 features and the mixture's centres for some `rows` of one pass."""
    lines, is_level, count = field.lines, len(field.range_m) > 0, len(rows)
    pairs = (LEVEL_FEATURES if is_level else RANGE_FEATURES) // 2
    features = np.empty((count + WIDTH, pairs), np.int32)
    centres = np.empty((count + 2 * WIDTH, COMPONENTS), np.float32)
    out, paired = np.zeros(2 * pairs * WIDTH, np.int32), np.empty(pairs * WIDTH, np.int32)
    likely = np.zeros(WIDTH * WIDTH, np.float32)
    per_unit, per_gap = np.float32(1 / field.unit), np.float32(1 / (lines.spacing * stride))
    for i in range(0, count, WIDTH):
        row = load(rows, i) if i + WIDTH <= count else _last_rows(rows, i)
        at = _places(lines, row, stride, lines.line[rows[i]] & 1, per_gap)
        if stride == FIRST_STRIDE:
            own = _open_line(field, at, per_unit)
        else:
            own = _describe_line(out, field, at, per_unit)
        from_lines = _describe_other_lines(out, field, at, own)
        from_past = _describe_past(out, field.past, at, own) if len(field.past) else own.guess
        _put(out, _SCALE, spread(stride - 1.0))
        _put(out, _SCALE + 1, spread(3.0 * at.odd))
        _put(out, _SCALE + 2, spread(8 * per_unit))
        _put(out, _SCALE + 3, own.guess * per_unit * (1 if is_level else 1 / 128))
        _put(out, _CENTRES, (from_past - own.guess) * per_unit)
        _put(out, _CENTRES + 1, (from_lines - own.guess) * per_unit)
        if is_level:
            _describe_geometry(out, field, at, own)
            from_lines = spread(0.0)
        for pair in range(0, pairs * WIDTH, WIDTH):
            low, high = load(out, 2 * pair), load(out, 2 * pair + WIDTH)
            store(paired, pair, (low & 0xFFFF) + (high << 16))
        for pair in (0, pairs - WIDTH):
            transpose(paired, WIDTH * pair, features, i * pairs + pair, pairs)
        for k, centre in enumerate((own.guess, own.left, own.right, from_past, from_lines)):
            store(likely, WIDTH * k, centre)
        transpose(likely, 0, centres, i * COMPONENTS, COMPONENTS)
    return features[:count].view(np.int16), centres[:count]


@inline
def _put(out: np.ndarray, column: int, raw: Vector) -> None:
    store(out, WIDTH * column, companded(raw))


@inline
def _put_where(out: np.ndarray, column: int, there: Vector, raw: Vector) -> None:
    """The feature is 0 wherever `there` is negative."""
    _put(out, column, if_below(there, 0, 0, raw))


@inline
def _last_rows(rows: np.ndarray, first: int) -> Vector:
    return take(rows, minimum(first + load(PLACES, 0), len(rows) - 1))


@inline
def _last_known(first: Vector, end: Vector, every: int) -> Vector:
    return first + (end - first - 1 & -every)


@inline
def _places(lines: Lines, row: Vector, stride: int, odd: int, per_gap: np.float32) -> _Places:
    line = take(lines.line, row)
    first, end = take(lines.start, line), take(lines.start, line + 1)
    left = right = row
    if stride != FIRST_STRIDE:
        left, right = row - stride, minimum(row + stride, _last_known(first, end, 2 * stride))
    return _Places(row, left, right, line, first, end, stride, odd, per_gap)


@inline
def _beside(lines: Lines, side: int, row: Vector, every: int, first: Vector, end: Vector) -> Vector:
    """The nearest point on the line from `first` to `end`, which is known at every `every`-th."""
    place = take(lines.across, row + side * len(lines.line))
    return first + (minimum(place + (every >> 1), end - first - 1) & -every)


@inline
def _open_line(field: Field, at: _Places, per_unit: np.float32) -> _Between:
    """Without known neighbours, the line below stands in for them, or else history."""
    value = spread(field.middle)
    if at.odd:
        below = take(field.lines.start, at.line - 1)
        under = _beside(field.lines, 0, at.row, at.stride, below, at.first)
        value = to_floats(take(field.values, under))
    elif len(field.past):
        angle, nearest = take(field.past, 3 * at.row + 2), take(field.past, 3 * at.row + 1)
        value = if_below(angle, 0, value, nearest)
    return _Between(value, value, spread(0.5), value, per_unit)


@inline
def _describe_line(out: np.ndarray, field: Field, at: _Places, per_unit: np.float32) -> _Between:
    values, along, per_gap = field.values, field.lines.along, at.per_gap
    left, right = to_floats(take(values, at.left)), to_floats(take(values, at.right))
    place, sides = take(along, at.row), (take(along, at.left), take(along, at.right))
    behind, ahead = to_floats(place - sides[0]) * per_gap, to_floats(sides[1] - place) * per_gap
    slope = (right - left) / maximum(behind + ahead, 0.01)
    share = behind / maximum(behind + magnitude(ahead), 0.01)
    guess, rough = left + share * (right - left), spread(0.0)
    _put(out, _GAPS, behind - 1)
    _put(out, _GAPS + 1, ahead - 1)
    _put(out, _STEPS, (right - left) * per_unit)
    last = _last_known(at.first, at.end, 2 * at.stride)
    for side in range(2):
        bend = spread(0.0)
        for k in range(3):
            reach = (3 + 2 * k) * at.stride
            outer = minimum(at.row + reach, last) if side else maximum(at.row - reach, at.first)
            value, there = to_floats(take(values, outer)), take(along, outer)
            off_line = (value - guess - slope * (to_floats(there - place) * per_gap)) * per_unit
            _put(out, _BEND + 3 * side + k, off_line)
            rough, bend = rough + minimum(magnitude(off_line - bend), 12), off_line
            if k == 0:
                gap = magnitude(to_floats(there - sides[side])) * per_gap
                _put(out, _GAPS + 2 + side, 0.5 * gap - 1)
                _put(out, _STEPS + 1 + side, (value - (right if side else left)) * per_unit)
    _put(out, _SCALE + 4, rough * 0.5)
    return _Between(left, right, share, guess, per_unit)


@inline
def _describe_guide(
    out: np.ndarray, column: int, there: Vector, guide: tuple, own: _Between, best: tuple
) -> tuple[Vector, Vector]:
    """Of a guide's values left of, at and right of the ray, where it is `there`.

    Returns the value that it suggests and how badly it misses the known neighbours, or else the
    `best` such pair so far.
    """
    (before, here, after), (left, right, share, _, per_unit) = guide, own
    to_left, to_right = (here - before) * per_unit, (here - after) * per_unit
    _put_where(out, column, there, to_left + share * (to_right - to_left))
    _put_where(out, column + 1, there, to_left)
    _put_where(out, column + 2, there, to_right)
    _put_where(out, column + 3, there, (here - left - share * (right - left)) * per_unit)
    _put_where(out, column + 4, there, (before - left) * per_unit)
    _put_where(out, column + 5, there, (after - right) * per_unit)
    to_left, to_right = magnitude(to_left), magnitude(to_right)
    shift = if_below(to_left, to_right, left - before, right - after)
    suggested = if_below(minimum(to_left, to_right), 16, here + shift, here)
    miss = if_below(there, 0, _NO_GUIDE, magnitude(left - before) + magnitude(right - after))
    return if_below(miss, best[1], suggested, best[0]), minimum(miss, best[1])


@inline
def _describe_other_lines(out: np.ndarray, field: Field, at: _Places, own: _Between) -> Vector:
    """Returns the value that the better one suggests."""
    lines, values, best = field.lines, field.values, (own.guess, spread(_NO_GUIDE))
    every, top = at.stride if at.odd else 2 * at.stride, len(lines.start) - 2
    for side in range(2 if at.odd or at.stride != FIRST_STRIDE else 0):
        if side:
            there, other = top - 1 - at.line, minimum(at.line + 1, top)
        else:
            there, other = at.line - 1, maximum(at.line - 1, 0)
        first, end = take(lines.start, other), take(lines.start, other + 1)
        here = _beside(lines, side, at.row, every, first, end)
        guide = (
            to_floats(take(values, _beside(lines, side, at.left, every, first, end))),
            to_floats(take(values, here)),
            to_floats(take(values, _beside(lines, side, at.right, every, first, end))),
        )
        best = _describe_guide(out, _GUIDES + 6 * side, there, guide, own, best)
        apart = to_floats(take(lines.along, here) - take(lines.along, at.row))
        _put_where(out, _ALIGNMENT + side, there, apart * at.per_gap)
        if len(field.range_m):
            farther = take(field.range_m, here) - take(field.range_m, at.row)
            _put_where(out, _GEOMETRY + 7 + side, there, 20 * farther)
    return best[0]


@inline
def _describe_past(out: np.ndarray, past: np.ndarray, at: _Places, own: _Between) -> Vector:
    """Returns the value that history suggests."""
    here, best = 3 * at.row, (own.guess, spread(_NO_GUIDE))
    angle = take(past, here + 2)
    before = if_below(take(past, 3 * at.left + 2), 0, here, 3 * at.left)
    after = if_below(take(past, 3 * at.right + 2), 0, here, 3 * at.right)
    for kind in range(2):
        guide = take(past, before + kind), take(past, here + kind), take(past, after + kind)
        best = _describe_guide(out, _GUIDES + 12 + 6 * kind, angle, guide, own, best)
    _put_where(out, _ALIGNMENT + 2, angle, 1000 * angle)
    _put_where(out, _ALIGNMENT + 3, angle, spread(3.0))
    return best[0]


@inline
def _describe_geometry(out: np.ndarray, field: Field, at: _Places, own: _Between) -> None:
    range_m, along = field.range_m, field.lines.along
    before, after = maximum(at.row - 1, at.first), minimum(at.row + 1, at.end - 1)
    distance = take(range_m, at.row)
    back, forth = take(range_m, before) - distance, take(range_m, after) - distance
    to_left, to_right = take(range_m, at.left) - distance, take(range_m, at.right) - distance
    span = to_floats(take(along, after) - take(along, before))
    _put(out, _GEOMETRY, 0.5 * distance)
    _put(out, _GEOMETRY + 1, 40 * (back + forth))
    _put(out, _GEOMETRY + 2, 400 * magnitude(forth - back) / (distance + 1))
    _put(out, _GEOMETRY + 3, 40 * to_left)
    _put(out, _GEOMETRY + 4, 40 * to_right)
    _put(out, _GEOMETRY + 5, 40 * (to_left + own.share * (to_right - to_left)))
    _put(out, _GEOMETRY + 6, span * at.stride * at.per_gap - 2)
    if len(field.past):
        angle, earlier = take(field.past, 3 * at.row + 2), take(field.past_range_m, 3 * at.row)
        _put_where(out, _GEOMETRY + 9, angle, 40 * (earlier - distance))
    _put(out, _LEVELS, own.left * own.per_unit * 4)
    _put(out, _LEVELS + 1, own.right * own.per_unit * 4)
