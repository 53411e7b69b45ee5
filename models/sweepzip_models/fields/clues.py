"""What both sides know about the points when a field is coded: geometry and the earlier fields."""

from functools import cached_property

import numpy as np

from sweepzip_models.kernel import kernel
from sweepzip_models.lattice import ordinals, whole, widened
from sweepzip_models.patterns import Situations, sample_of
from sweepzip_models.scene import Scene
from sweepzip_models.sensor.trig import TAU, atan2

FIRST, COPY, FURTHER, UNMODELLED = range(4)
"""Roles: a modelled point, its twin at the same place or another, and all else."""
NO_KEY, LINE = range(2)
"""Keys. Those from `KEYS` on are the earlier fields."""
KEYS = 2
NO_MEASURE, RANGE, AZIMUTH, ELEVATION = range(4)
"""Measures that a field may be proportional to. Those from `MEASURES` on are the earlier fields."""
MEASURES = 4
REMEMBERED = 8
ELEVATION_BINS_PER_RADIAN = 600


class Clues:
    """The clues to all N points of a sweep. Each is worked out when it is first needed."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.earlier: list[np.ndarray] = []
        """The latest columns that were not constant, the most recent last."""

    def remember(self, column: np.ndarray) -> None:
        self.earlier = [*self.earlier, column][-REMEMBERED:]

    @cached_property
    def role(self) -> np.ndarray:
        scene = self.scene
        return _roles(scene.xyz, scene.modelled, scene.twin)

    @cached_property
    def cells(self) -> np.ndarray:
        """(2, N) line and firing of each point; a twin has those of its first point."""
        grid = self.scene.grid
        assert grid is not None
        return _cells(grid.index, grid.line_start, grid.firing, self.scene.twin)


class Subset:
    """The clues to some of the points. `where` holds their positions, or is None for all."""

    def __init__(self, clues: Clues, where: np.ndarray | None) -> None:
        self.clues, self.where = clues, where
        self.count = len(clues.scene.xyz if where is None else where)

    def of(self, column: np.ndarray) -> np.ndarray:
        return column if self.where is None else column.take(self.where, axis=0)

    @cached_property
    def sample(self) -> "Subset":
        chosen = sample_of(self.count)
        return Subset(self.clues, chosen if self.where is None else self.where[chosen])

    @cached_property
    def role(self) -> np.ndarray:
        return self.of(self.clues.role)

    @cached_property
    def line(self) -> np.ndarray:
        """Without scan lines, narrow bands of elevation stand in for them."""
        if self.clues.scene.grid is not None:
            return self.of(self.clues.cells[0])
        return whole((self.measure(ELEVATION) + 2) * ELEVATION_BINS_PER_RADIAN)

    @cached_property
    def firing(self) -> np.ndarray:
        return self._zeros if self.clues.scene.grid is None else self.of(self.clues.cells[1])

    def situations(self, key: int) -> Situations:
        if key >= KEYS:
            keys = ordinals(self.of(self.clues.earlier[key - KEYS]))
            return Situations(keys, self.firing, self.role)
        return Situations(self.line if key == LINE else self._zeros, self.firing, self.role)

    def measure(self, measure: int) -> np.ndarray:
        """(count,) float64 in metres, radians or an earlier field's unit; 0 where there is none."""
        if measure >= MEASURES:
            return _moderate(widened(self.of(self.clues.earlier[measure - MEASURES])))
        return getattr(self, ("_range", "_azimuth", "_elevation")[measure - RANGE])

    @cached_property
    def _zeros(self) -> np.ndarray:
        return np.zeros(self.count, np.int64)

    @cached_property
    def _xyz(self) -> np.ndarray:
        return _moderate(self.of(self.clues.scene.xyz)).T.copy()

    @cached_property
    def _range(self) -> np.ndarray:
        x, y, z = self._xyz
        return np.sqrt(x * x + y * y + z * z)

    @cached_property
    def _azimuth(self) -> np.ndarray:
        x, y, _ = self._xyz
        return _angles(y, x)

    @cached_property
    def _elevation(self) -> np.ndarray:
        x, y, z = self._xyz
        return _angles(z, np.sqrt(x * x + y * y))


def _moderate(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < 1e20, values, 0)


@kernel
def _roles(xyz: np.ndarray, modelled: np.ndarray, twin: np.ndarray) -> np.ndarray:
    role = np.full(len(twin), UNMODELLED)
    for point in modelled:
        role[point] = FIRST
    for point, first in enumerate(twin):
        if first >= 0:
            role[point] = COPY
            for axis in range(3):
                if xyz[point, axis] != xyz[first, axis]:
                    role[point] = FURTHER
    return role


@kernel
def _cells(
    index: np.ndarray, line_start: np.ndarray, firing: np.ndarray, twin: np.ndarray
) -> np.ndarray:
    cells = np.zeros((2, len(twin)), np.int64)
    for line in range(len(line_start) - 1):
        for cell in range(line_start[line], line_start[line + 1]):
            cells[0, index[cell]], cells[1, index[cell]] = line + 1, firing[cell]
    for point, first in enumerate(twin):
        if first >= 0:
            cells[0, point], cells[1, point] = cells[0, first], cells[1, first]
    return cells


@kernel
def _angles(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    radians = np.empty(len(x))
    for point in range(len(x)):
        radians[point] = TAU * atan2(y[point], x[point])
    return radians
