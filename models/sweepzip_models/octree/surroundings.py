"""The hand-made contexts of the large octree network, beyond those of `contexts`.

Three grids of 4 x 4 x 4 children are centred on the node: the density of the previous sweep, that
of the sweep before, and what is known so far of the current one.
"""

import numpy as np

from sweepzip_models.fixed_point import compand
from sweepzip_models.groups import GroupCoder
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.octree import rays
from sweepzip_models.octree.contexts import MIRROR_BYTE
from sweepzip_models.octree.nodes import Memory, Nodes
from sweepzip_models.octree.tree import CHILD_COUNT, Cube
from sweepzip_models.sensor import Sensor
from sweepzip_models.series import mix

SWEEPS = 2
GRID_FEATURES = 64 * (SWEEPS + 1)
RAY_FEATURES = 8 * rays.MEASURES
LARGEST_SIDE_M = 4.0
"""Larger nodes are few, and crossed by too many rays for measuring them to be worth the time."""

_OCCUPIED, _UNKNOWN = 160, 48


def _mirrored_grids() -> np.ndarray:
    """(8, 64): the place in the unmirrored grid of each place in the mirrored one."""
    grid = np.arange(64).reshape(4, 4, 4)
    flipped = [grid[:: -1 if mirror & 4 else 1, :: -1 if mirror & 2 else 1] for mirror in range(8)]
    return np.array(
        [
            (each.swapaxes(0, 1) if mirror & 1 else each).ravel()
            for mirror, each in enumerate(flipped)
        ]
    )


_MIRRORED_GRID = _mirrored_grids()
_OWN_CHILDREN = np.arange(64).reshape(4, 4, 4)[1:3, 1:3, 1:3].flatten()


class Surroundings:
    """Call `begin`, then `describe` and `learn` for each group, then `end`, level by level."""

    def __init__(
        self, coder: GroupCoder, cube: Cube, sensor: Sensor | None, memories: list[Memory]
    ) -> None:
        self._coder, self._cube, self._memories = coder, cube, memories
        self._rays = rays.Rays(coder, sensor, cube)

    def begin(self, level: int, nodes: Nodes, mirror: np.ndarray) -> None:
        self._nodes, self._mirror, depth = nodes, mirror, self._cube.depth
        density = np.zeros((SWEEPS, len(mirror), 64), np.float32)
        source = min(level + 2, depth)
        for memory, grids in zip(self._memories, density, strict=False):
            _splat(memory.tiers[source].centroids, 2.0 ** (depth - source), nodes, grids)
        familiar = density[:, :, _OWN_CHILDREN]
        self._measured = nodes.size * self._cube.step_m <= LARGEST_SIDE_M
        self._rays.split(nodes.centres, nodes.size)
        if self._measured:
            self._rays.weigh((familiar[0] + familiar[1]).ravel())
        density *= np.float32(6)
        self._density = compand(density).clip(max=255).astype(np.uint8)

    def describe(self, rows: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, RAY_FEATURES) float32 and (n, GRID_FEATURES) uint8. Unknown bytes are 0."""
        measures = np.zeros((len(rows), RAY_FEATURES), np.float32)
        grids = np.empty((len(rows), GRID_FEATURES), np.uint8)

        def some(start: int, stop: int) -> None:
            own = rows[start:stop]
            if self._measured:
                _mirror_children(self._rays.measure(own), self._mirror[own], measures[start:stop])
            grids[start:stop] = _grids(self._nodes, own, self._mirror, known, self._density)

        self._coder.prepare(len(rows), some)
        return compand(measures), grids

    def learn(self, rows: np.ndarray, occupancy: np.ndarray) -> None:
        if self._measured:
            self._rays.learn(rows, occupancy)

    def end(self, occupancy: np.ndarray) -> None:
        self._rays.descend(occupancy)


@inline
def _slot(keys: np.ndarray, x: int, y: int, z: int) -> tuple[int, int]:
    """The key of a node's cell, and its place in an open hash table or the free place for it."""
    key, mask = (x << 21 | y) << 21 | z, len(keys) - 1
    slot = mix(0, key) >> 32 & mask
    while keys[slot] != key and keys[slot] != -1:
        slot = slot + 1 & mask
    return key, slot


@kernel
def _splat(points: np.ndarray, blur: float, nodes: Nodes, grids: np.ndarray) -> None:
    """Spread each of history's (m, 4) points over a cube of side `blur`, into the nodes' grids."""
    count, per_child = len(nodes.centres), 2 / nodes.size
    capacity = 4
    while capacity < 3 * count:
        capacity *= 2
    keys, owners = np.full(capacity, -1), np.empty(capacity, np.int32)
    for node in range(count):
        x, y, z = nodes.centres[node, :3]
        key, slot = _slot(keys, int(x / nodes.size), int(y / nodes.size), int(z / nodes.size))
        keys[slot], owners[slot] = key, node
    width, low, shares = blur * per_child, np.empty(3, np.int64), np.empty((3, 2))
    for point in range(len(points)):
        for axis in range(3):
            edge = (points[point, axis] + 0.5) * per_child - width / 2
            low[axis] = np.floor(edge)
            shares[axis, 0] = min((low[axis] + 1 - edge) / width, 1.0)
            shares[axis, 1] = 1 - shares[axis, 0]
        mass = width * np.sqrt(np.sqrt(points[point, 3]))
        # A node's grid starts one child before it, so 2 or 3 nodes along each axis see the point.
        for x in range(max(low[0] - 1 >> 1, 0), (low[0] + 2 >> 1) + 1):
            for y in range(max(low[1] - 1 >> 1, 0), (low[1] + 2 >> 1) + 1):
                for z in range(max(low[2] - 1 >> 1, 0), (low[2] + 2 >> 1) + 1):
                    key, slot = _slot(keys, x, y, z)
                    if keys[slot] != key:
                        continue
                    i, j, k = low[0] + 1 - 2 * x, low[1] + 1 - 2 * y, low[2] + 1 - 2 * z
                    for a in range(max(i, 0), min(i + 2, 4)):
                        for b in range(max(j, 0), min(j + 2, 4)):
                            weight = mass * shares[0, a - i] * shares[1, b - j]
                            for c in range(max(k, 0), min(k + 2, 4)):
                                grids[owners[slot], 16 * a + 4 * b + c] += weight * shares[2, c - k]


@kernel
def _grids(
    nodes: Nodes, rows: np.ndarray, mirror_of: np.ndarray, known: np.ndarray, density: np.ndarray
) -> np.ndarray:
    out, current = np.empty((len(rows), GRID_FEATURES), np.uint8), np.empty(64, np.uint8)
    centres, per_child = nodes.centres, 2 / nodes.size
    for i, node in enumerate(rows):
        current[:] = 0
        for other in nodes.neighbours[node, 1:]:
            if other < 0:
                break
            x = 1 + int((centres[other, 0] - centres[node, 0]) * per_child)
            y = 1 + int((centres[other, 1] - centres[node, 1]) * per_child)
            z = 1 + int((centres[other, 2] - centres[node, 2]) * per_child)
            for a in range(max(x, 0), min(x + 2, 4)):
                for b in range(max(y, 0), min(y + 2, 4)):
                    for c in range(max(z, 0), min(z + 2, 4)):
                        full = known[other] >> 4 * (a - x) + 2 * (b - y) + c - z & 1
                        current[16 * a + 4 * b + c] = _OCCUPIED * full if known[other] else _UNKNOWN
        for place in range(64):
            source = _MIRRORED_GRID[mirror_of[node], place]
            out[i, 64 * SWEEPS + place] = current[source]
            for sweep in range(SWEEPS):
                out[i, 64 * sweep + place] = density[sweep, node, source]
    return out


@kernel
def _mirror_children(measures: np.ndarray, mirror_of: np.ndarray, out: np.ndarray) -> None:
    for i, mirror in enumerate(mirror_of):
        for child in range(8):
            mirrored = CHILD_COUNT[MIRROR_BYTE[mirror, 1 << child] - 1]
            for measure in range(rays.MEASURES):
                out[i, 8 * measure + mirrored] = measures[i, measure, child]
