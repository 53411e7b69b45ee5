"""The aligned previous sweep, as seen along the current sweep's rays.

This is a continuous convolution (MuSCLE, section 2.3) with a fixed kernel: each ray takes the two
nearest remembered points below it and the two above, weighted by their angles from it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sweepzip_models.groups import GroupCoder
from sweepzip_models.kernel import kernel
from sweepzip_models.lines.arrangement import Lines
from sweepzip_models.sensor import ALONG_TURN, Sensor, locate

_MOST_BINS = 8192
_CACHED_POINTS = 1 << 16
_EMPTY = 0x7FFF_FFFF_FFFF_FFFF  # Sorts last, and its low half is the index -1.
_WIDEST_GAP = np.float32(0.03)  # Radians beyond the outer beams that history still counts.


@dataclass(frozen=True, eq=False)
class Recall:
    source: np.ndarray
    """(M, 4) int32 points of history, the two on the nearer side first; -1 first if none."""
    blend: np.ndarray
    """(M, 4) float32: share of the second point on each side, share of the farther side, and the
    angle to the nearer side in radians."""
    range_m: np.ndarray
    """(H,) float32 range of each point of history."""

    def ranges(self, step_m: float) -> np.ndarray:
        # On a plane it is the inverse of range that is linear in angle.
        inverse = np.float32(step_m) / np.maximum(self.range_m, np.float32(1e-3))
        return _sample(self.source, self.blend, inverse, True)

    def levels(self, remembered: np.ndarray) -> np.ndarray:
        return _sample(self.source, self.blend, remembered, False)


NOTHING = np.zeros((0, 3), np.float32)
"""In place of what `Recall` gives: (M, 3) interpolated value, nearer side's value, and angle."""


class Projection(NamedTuple):
    """H points of history, as the sensor sees them."""

    cells: np.ndarray
    """(H, 2) int32 beam and `along`."""
    polar: np.ndarray
    """(2, H) float32 range and distance above the beam's cone."""


def project(sensor: Sensor, xyz: np.ndarray) -> Projection:
    cells, polar = np.empty((len(xyz), 2), np.int32), np.empty((2, len(xyz)), np.float32)
    for start in range(0, len(xyz), _CACHED_POINTS):
        part = slice(start, start + _CACHED_POINTS)
        seen = locate(sensor, xyz[part])
        with np.errstate(all="ignore"):
            cells[part, 0], cells[part, 1] = seen.beam, seen.along
            polar[0, part], polar[1, part] = seen.range_m, seen.cone_m
    return Projection(cells, polar)


def recall(
    coder: GroupCoder, sensor: Sensor, lines: Lines, beam: np.ndarray, history: Projection
) -> Recall:
    """Find the points of history around each ray. `beam` is each ray's."""
    bins = int(min(max(ALONG_TURN / lines.spacing, 1), _MOST_BINS))
    slopes = sensor.elevations
    gaps = (np.diff(slopes) / (1 + slopes[1:] * slopes[:-1]).clip(1)).astype(np.float32)
    gaps = np.concatenate([[_WIDEST_GAP], gaps, [_WIDEST_GAP]])
    source, blend = np.empty((len(beam), 4), np.int32), np.empty((len(beam), 4), np.float32)

    def choose(start: int, stop: int) -> None:
        rays = slice(start, stop)
        _choose(image, *history, beam[rays], lines.along[rays], source[rays], blend[rays])

    image = _paint(*history, gaps, bins)
    coder.prepare(len(beam), choose)
    return Recall(source, blend, history.polar[0])


@kernel
def _paint(cells: np.ndarray, polar: np.ndarray, gaps: np.ndarray, bins: int) -> np.ndarray:
    """(beams + 2, bins, 2): angle and index of the nearest point below and above each cone."""
    image = np.full((len(gaps) + 1, bins, 2), _EMPTY, np.int64)
    for point in range(len(cells)):
        angle = polar[1, point] / polar[0, point]
        if not (abs(angle) < 2 * _WIDEST_GAP and polar[0, point] < 1e6):
            continue
        beam, column = cells[point, 0], np.uint64((cells[point, 1] & ALONG_TURN - 1) * bins >> 20)
        above = np.int64(angle > 0)
        rest = abs(gaps[np.uint64(beam + above)] - abs(angle))
        own, next_one = np.uint64(beam + 1), np.uint64(beam + 2 * above)
        key = np.int64(np.float32(abs(angle)).view(np.int32)) << 32 | point
        image[own, column, above] = min(image[own, column, above], key)
        key = np.int64(np.float32(rest).view(np.int32)) << 32 | point
        image[next_one, column, 1 - above] = min(image[next_one, column, 1 - above], key)
    return image


@kernel
def _choose(
    image: np.ndarray,
    cells: np.ndarray,
    polar: np.ndarray,
    beam: np.ndarray,
    along: np.ndarray,
    source: np.ndarray,
    blend: np.ndarray,
) -> None:
    bins, none = image.shape[1], np.float32(1e3)
    for ray in range(len(beam)):
        row, place = np.uint64(beam[ray] + 1), (along[ray] & ALONG_TURN - 1) * bins
        own = place >> 20
        beside = min(max(own + 2 * (place >> 19 & 1) - 1, 0), bins - 1)
        angle_below = angle_above = none
        for side in range(2):
            a, b = image[row, np.uint64(own), side], image[row, np.uint64(beside), side]
            a = b if a == _EMPTY else a
            b = a if b == _EMPTY else b
            first, second, share, angle = np.int32(a), np.int32(b), np.float32(0), none
            if a != _EMPTY:
                angle = np.int32(a >> 32).view(np.float32)
                p, q = np.uint32(first), np.uint32(second)
                to_first, to_second = abs(cells[p, 1] - along[ray]), abs(cells[q, 1] - along[ray])
                share = np.float32(to_first) / np.float32(to_first + to_second + 1)
                if abs(polar[0, p] - polar[0, q]) > np.float32(0.03) * polar[0, p]:
                    share = np.rint(share)  # Across an edge, a blend lies on neither surface.
            source[ray, 2 * side], source[ray, 2 * side + 1], blend[ray, side] = (
                first,
                second,
                share,
            )
            angle_below, angle_above = angle_above, angle
        near, far = min(angle_below, angle_above), max(angle_below, angle_above)
        nearer = 2 * (angle_above < angle_below)
        farther = nearer if far == none else 2 - nearer
        shares = blend[ray, nearer >> 1], blend[ray, farther >> 1]
        points = source[ray, nearer], source[ray, nearer + 1]
        others = source[ray, farther], source[ray, farther + 1]
        source[ray, 0], source[ray, 1], source[ray, 2], source[ray, 3] = points + others
        blend[ray, 0], blend[ray, 1] = shares
        blend[ray, 2], blend[ray, 3] = near / (near + far + np.float32(1e-9)), near


@kernel
def _sample(source: np.ndarray, blend: np.ndarray, values: np.ndarray, invert: bool) -> np.ndarray:
    out, one = np.empty((len(source), 3), np.float32), np.float32(1)
    for ray in range(len(source)):
        if source[ray, 0] < 0:
            out[ray, 0], out[ray, 1], out[ray, 2] = 0, 0, -1
            continue
        a, b = values[np.uint32(source[ray, 0])], values[np.uint32(source[ray, 1])]
        c, d = values[np.uint32(source[ray, 2])], values[np.uint32(source[ray, 3])]
        near, far = a + blend[ray, 0] * (b - a), c + blend[ray, 1] * (d - c)
        between = near + blend[ray, 2] * (far - near)
        if invert:
            between, near = one / max(between, np.float32(1e-8)), one / max(near, np.float32(1e-8))
        out[ray, 0], out[ray, 1], out[ray, 2] = between, near, blend[ray, 3]
    return out
