"""Find the cone that passes closest above or below each point."""

import numpy as np

from sweepzip_models.kernel import kernel
from sweepzip_models.sensor.model import HEIGHT, SLOPE

_BINS = 2048
_BLIND_M = 0.01  # Nothing nearer is a return, so placeholders do not pay for a full search.


@kernel
def cone_lookup(table: np.ndarray) -> np.ndarray:
    """The nearest beam for evenly spaced slopes, from the lowest beam's to the highest's."""
    slope, lookup, nearest = table[SLOPE], np.empty(_BINS, np.int64), 0
    for cell in range(_BINS):
        wanted = slope[0] + (slope[-1] - slope[0]) * cell / (_BINS - 1)
        while nearest + 1 < len(slope) and slope[nearest] + slope[nearest + 1] < 2 * wanted:
            nearest += 1
        lookup[cell] = nearest
    return lookup


@kernel
def nearest_cones(
    table: np.ndarray,
    lookup: np.ndarray,
    blur_m: float,
    rho: np.ndarray,
    z: np.ndarray,
    beam: np.ndarray,
) -> None:
    """Look a beam up and walk downhill from it. Beyond `blur_m`, try all that may be nearer."""
    slope, height, last, mean_height = table[SLOPE], table[HEIGHT], table.shape[1] - 1, 0.0
    for b in range(last + 1):
        mean_height += height[b] / (last + 1)
    uneven = 0.0
    for b in range(last + 1):
        uneven = max(uneven, abs(height[b] - mean_height))
    lowest, scale = slope[0], (_BINS - 1) / (slope[last] - slope[0] + 1e-9)
    for point in range(len(z)):
        place = ((z[point] - mean_height) / rho[point] - lowest) * scale
        beam[point] = int(min(place if place > 0 else 0.0, _BINS - 1.0))
    for point in range(len(z)):
        b = lookup[beam[point]]
        above = z[point] - slope[b] * rho[point] - height[b]
        way = 1 if above > 0 else -1
        while 0 <= b + way <= last:
            other = z[point] - slope[b + way] * rho[point] - height[b + way]
            if abs(other) >= abs(above):
                break
            b, above = b + way, other
        if abs(above) > blur_m and rho[point] > _BLIND_M:
            for way in (-1, 1):
                for rival in range(b + way, last + 1 if way > 0 else -1, way):
                    rise = z[point] - slope[rival] * rho[point]
                    if way * (mean_height - rise) > abs(above) + uneven:
                        break
                    if abs(rise - height[rival]) < abs(above):
                        b, above = rival, rise - height[rival]
        beam[point] = b
