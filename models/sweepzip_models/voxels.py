"""`depth` mode: which of a sweep's points stand for their voxels."""

import numpy as np

from sweepzip_models.corrections import VOXEL_ORIGIN_M, VOXEL_REACH_M
from sweepzip_models.kernel import kernel
from sweepzip_models.series import first_equal


def central_points(xyz: np.ndarray, voxel_m: float) -> np.ndarray:
    """The rising indices of each occupied voxel's most central point; the first, on a tie."""
    centres = _centres(xyz.reshape(-1), voxel_m).reshape(-1, 3)
    return np.flatnonzero(_nearest(xyz, centres, first_equal(centres.view(np.int64))))


@kernel
def _centres(values: np.ndarray, step: float) -> np.ndarray:
    centres = np.empty_like(values)
    for at in range(len(values)):
        centre = np.rint((values[at] - VOXEL_ORIGIN_M) / step) * step + VOXEL_ORIGIN_M
        centres[at] = centre if abs(values[at]) <= VOXEL_REACH_M else values[at]
    return centres


@kernel
def _nearest(xyz: np.ndarray, centres: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Marks the point nearest to each centre, given the first point that shares it."""
    best, distances = np.empty(len(xyz), np.uint32), np.empty(len(xyz))
    kept = np.zeros(len(xyz), np.bool_)
    for point in range(len(xyz)):
        x, y = xyz[point, 0] - centres[point, 0], xyz[point, 1] - centres[point, 1]
        z, voxel = xyz[point, 2] - centres[point, 2], np.uint32(first[point])
        distances[point], best[point] = np.sqrt(x * x + y * y + z * z), point
        rival = best[voxel]
        best[voxel] = winner = np.uint32(point) if distances[point] < distances[rival] else rival
        kept[rival] = False
        kept[winner] = not np.isnan(distances[point])  # As it is for a point that is not finite.
    return kept
