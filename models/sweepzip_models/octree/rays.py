"""The sensor's rays, followed down the octree.

A ray ends in at most one of the occupied nodes that it crosses. Sharing each ray out among them
tells how many points to expect in every child, and that sharpens with each group that is coded.
"""

import numpy as np

from sweepzip_models.groups import GroupCoder
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.octree.spans import Spans, enter, keep, split
from sweepzip_models.octree.tree import Cube
from sweepzip_models.sensor import Sensor
from sweepzip_models.sensor.geometry import trace
from sweepzip_models.sensor.model import AZIMUTH, MIDDLE

# What is measured for each child, before companding. Lengths are in child sides.
_CHORDS = 0  # The length of all rays inside it.
_HITS = 1  # 3: rays expected to end in it, under each of the weightings below.
_CERTAIN = 4  # Like the first of those, but large when some ray has nowhere else to end.
_BEHIND = 5  # How far it lies behind the mean end of its rays.
_SMOOTH = 6  # Rays that end in it, if each ends where the rays beside it do.
MEASURES = 7

# A piece of a ray is weighted by its length, times: 1; how much its node needs a ray; history.
_PLAIN, _NEEDY, _FAMILIAR, _MOMENT = range(4)
_UNKNOWN = 0.4  # About the share of children that are occupied.
_MOST_RAYS = 1 << 19
_MOST_SPANS = 1 << 22  # Beyond it the cloud is a volume, not surfaces, and the rays are given up.
_TICKS_WITHOUT_LATTICE = 2048
_NEAR_M, _FAR_M = 5.0, 45.0
_SMOOTHED_RAYS = 8


class Rays:
    """At each level: `split`, `weigh`, then `measure` and `learn` for each group, and `descend`."""

    def __init__(self, coder: GroupCoder, sensor: Sensor | None, cube: Cube) -> None:
        self._coder = coder
        self._lines = np.zeros((0, 6), np.float32) if sensor is None else _lines(sensor, cube)
        self._spans = enter(self._lines, float(1 << cube.depth))

    def split(self, centres: np.ndarray, size: float) -> None:
        """Cut the nodes' spans into those of their children."""
        self._side = np.float32(size / 2)
        self._spans = split(self._coder, self._spans, self._lines, centres)

    def weigh(self, familiar: np.ndarray) -> None:
        """`familiar` is the (8 n,) density of history in each child."""
        self._familiar, self._weights = familiar, np.zeros((len(familiar), 3))
        self._totals = np.zeros((len(self._lines), 4))
        self._weights[:, _PLAIN] = _UNKNOWN
        self._weights[:, _FAMILIAR] = _UNKNOWN * (0.1 + familiar)
        _begin(self._spans, self._weights, self._totals)
        self._smooth = _smoothed(self._totals, self._side)

    def measure(self, nodes: np.ndarray) -> np.ndarray:
        """(n, MEASURES, 8) float32 for some nodes."""
        return _measure(self._spans, self._weights, self._totals, self._smooth, nodes, self._side)

    def learn(self, nodes: np.ndarray, occupancy: np.ndarray) -> None:
        _learn(self._spans, self._weights, self._totals, self._familiar, nodes, occupancy)
        self._smooth = _smoothed(self._totals, self._side)

    def descend(self, occupancy: np.ndarray) -> None:
        self._spans = start, _, ray, ends = keep(self._coder, self._spans, occupancy)
        if len(ray) > _MOST_SPANS:
            self._spans = Spans(0 * start, 0 * start, ray[:0], ends[:0])


def _lines(sensor: Sensor, cube: Cube) -> np.ndarray:
    """(rays, 6) float32 origin and direction in cells, beam after beam."""
    beams, ticks = len(sensor.elevations), sensor.calibration.ticks
    ticks = ticks if 0 < beams * ticks <= _MOST_RAYS else _TICKS_WITHOUT_LATTICE
    beam, offsets = np.arange(beams).repeat(ticks), sensor.calibration.table[AZIMUTH]
    head = np.arange(ticks) / ticks + offsets[:, None] - sensor.twist[MIDDLE]
    turns = (np.arange(ticks) / ticks - np.rint(head)).ravel()
    near, far = (trace(sensor, beam, turns, np.full(len(beam), end)) for end in (_NEAR_M, _FAR_M))
    direction = (far - near) / (_FAR_M - _NEAR_M)
    with np.errstate(over="ignore"):
        origin = (near - _NEAR_M * direction - cube.origin) / cube.step_m - cube.corner
    return np.hstack([origin.clip(-1e12, 1e12), direction], dtype=np.float32)


@inline
def _length(spans: Spans, first_cell: int, last_cell: int) -> float:
    total = 1e-3
    for span in range(spans.start[first_cell], spans.stop[last_cell]):
        total += spans.ends[span, 1] - spans.ends[span, 0]
    return total


@inline
def _add(spans: Spans, totals: np.ndarray, cell: int, weights: tuple) -> None:
    for span in range(spans.start[cell], spans.stop[cell]):
        ray, first, last = np.uint32(spans.ray[span]), spans.ends[span, 0], spans.ends[span, 1]
        chord = np.float64(last - first)
        totals[ray, _PLAIN] += weights[_PLAIN] * chord
        totals[ray, _NEEDY] += weights[_NEEDY] * chord
        totals[ray, _FAMILIAR] += weights[_FAMILIAR] * chord
        totals[ray, _MOMENT] += weights[_PLAIN] * chord * (first + last) / 2


@kernel
def _begin(spans: Spans, weights: np.ndarray, totals: np.ndarray) -> None:
    for first in range(0, len(weights), 8):
        need = 1 / _length(spans, first, first + 7)
        for cell in range(first, first + 8):
            weights[cell, _NEEDY] = need
            _add(spans, totals, cell, (weights[cell, _PLAIN], need, weights[cell, _FAMILIAR]))


@kernel
def _learn(
    spans: Spans,
    weights: np.ndarray,
    totals: np.ndarray,
    familiar: np.ndarray,
    nodes: np.ndarray,
    occupancy: np.ndarray,
) -> None:
    for node in nodes:
        for cell in range(8 * node, 8 * node + 8):
            full = np.float64(occupancy[node] >> (cell & 7) & 1)
            change = (
                full - weights[cell, _PLAIN],
                full / _length(spans, cell, cell) - weights[cell, _NEEDY],
                full * (0.1 + familiar[cell]) - weights[cell, _FAMILIAR],
            )
            _add(spans, totals, cell, change)


@kernel
def _smoothed(totals: np.ndarray, side: np.float32) -> np.ndarray:
    """Each ray's mean end, averaged with those of the rays beside it that end close by."""
    count, one = len(totals), np.float32(1)
    mean, trust = np.zeros((2, count + 2 * _SMOOTHED_RAYS), np.float32)
    for ray in range(count):
        length = totals[ray, _PLAIN]
        if length > 1e-4:
            mean[ray + _SMOOTHED_RAYS] = totals[ray, _MOMENT] / length
            trust[ray + _SMOOTHED_RAYS] = one / (np.float32(length) / side + np.float32(0.5))
    smooth = np.empty(count, np.float32)
    for ray in range(count):
        own, shift, mass = mean[ray + _SMOOTHED_RAYS], np.float32(0), np.float32(1e-6)
        for beside in range(2 * _SMOOTHED_RAYS + 1):
            gap = mean[ray + beside] - own
            weight = trust[ray + beside] * max(np.float32(3) * side - abs(gap), np.float32(0))
            shift, mass = shift + weight * gap, mass + weight
        smooth[ray] = own + shift / mass
    return smooth


@kernel
def _measure(
    spans: Spans,
    weights: np.ndarray,
    totals: np.ndarray,
    smooth: np.ndarray,
    nodes: np.ndarray,
    side: np.float32,
) -> np.ndarray:
    out = np.zeros((len(nodes), MEASURES, 8), np.float32)
    for i, node in enumerate(nodes):
        for child in range(8):
            cell = 8 * node + child
            chords = plain = needy = familiar = certain = behind = agreed = 0.0
            for span in range(spans.start[cell], spans.stop[cell]):
                ray = np.uint32(spans.ray[span])
                first, last = spans.ends[span, 0], spans.ends[span, 1]
                chord, inverse = last - first, 1 / (abs(totals[ray, _PLAIN]) + 1e-9)
                share = min(chord * _UNKNOWN * inverse, 1.0)
                chords, plain = chords + chord, plain + share
                needy += chord / (abs(totals[ray, _NEEDY]) + 1e-9)
                familiar += chord / (abs(totals[ray, _FAMILIAR]) + 1e-9)
                certain += share * share
                behind += share * ((first + last) / 2 - totals[ray, _MOMENT] * inverse)
                blur = 0.35 * side
                agreed += max(min(last, smooth[ray] + blur) - max(first, smooth[ray] - blur), 0.0)
            out[i, _CHORDS, child], out[i, _HITS, child] = 4 * chords / side, 4 * plain
            out[i, _HITS + 1, child] = 4 * needy * weights[cell, _NEEDY]
            out[i, _HITS + 2, child] = 4 * familiar * weights[cell, _FAMILIAR]
            out[i, _CERTAIN, child], out[i, _SMOOTH, child] = 8 * certain, 4 * agreed / side
            out[i, _BEHIND, child] = 2 * behind / (side * (plain + 0.01))
    return out
