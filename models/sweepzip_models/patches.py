"""The surfaces of a cloud, as the moments of its points in cubic cells, and how far points lie off.

Blending the eight cells around a place gives the plane through it without a search for neighbours.
"""

from typing import NamedTuple

import numpy as np

from sweepzip_models.kernel import inline, kernel

_MOMENTS = 10  # Sums of 1, x, y, z, xx, xy, xz, yy, yz and zz.
_AXIS_BITS = 21
_REACH = 1 << _AXIS_BITS - 2  # In cells.
_ROUGHNESS = 0.02  # Of any surface, in cells.
_DOUBT = 0.1  # In cells, of where the surface lies that a single point belongs to.


class Patches(NamedTuple):
    size_m: float
    keys: np.ndarray
    """int64 hash table of the cells, with 0 for none."""
    rows: np.ndarray
    """int32 row of `moments` for each entry of `keys`."""
    moments: np.ndarray
    """(1 + cells, 10) float64, after a row of zeros."""

    @property
    def means(self) -> np.ndarray:
        return self.moments[1:, 1:4] / self.moments[1:, :1]


@inline
def _key(x: float, y: float, z: float) -> int:
    """Of the cell at a place that is given in cells. Beyond their reach, of one that is empty."""
    if not abs(x) + abs(y) + abs(z) < _REACH:
        return 1
    high = (int(x + 2 * _REACH) << _AXIS_BITS) + int(y + 2 * _REACH)
    return (high << _AXIS_BITS) + int(z + 2 * _REACH)


@inline
def _entry(keys: np.ndarray, key: int) -> np.uint64:
    """Where the key is, or else where it belongs."""
    last = np.uint64(len(keys) - 1)
    at = np.uint64(key) * np.uint64(0x9E37_79B9_7F4A_7C15) >> np.uint64(40) & last
    while keys[at] != key and keys[at]:
        at = at + np.uint64(1) & last
    return at


@kernel
def find_patches(xyz: np.ndarray, size_m: float) -> Patches:
    """Of (n, 3) positions within 100,000 cells of the origin."""
    entries, used = 2, 1
    while entries < 2 * len(xyz):
        entries *= 2
    keys, rows = np.zeros(entries, np.int64), np.zeros(entries, np.int32)
    moments = np.zeros((len(xyz) + 1, _MOMENTS))
    for point in range(len(xyz)):
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        key = _key(x / size_m, y / size_m, z / size_m)
        at = _entry(keys, key)
        if not keys[at]:
            keys[at], rows[at], used = key, used, used + 1
        for k, term in enumerate((1.0, x, y, z, x * x, x * y, x * z, y * y, y * z, z * z)):
            moments[np.uint32(rows[at]), k] += term
    return Patches(size_m, keys, rows, moments[:used])


@kernel
def distances(patches: Patches, xyz: np.ndarray) -> np.ndarray:
    """(m, 7) for the m positions that have points near them, in robust standard deviations: how a
    small rotation vector and a shift move each along its plane's normal, and how far off it is."""
    (size_m, keys, rows, moments), found = patches, 0
    out, near = np.empty((len(xyz), 7)), np.empty(_MOMENTS)
    for point in range(len(xyz)):
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        u, v, w = x / size_m - 0.5, y / size_m - 0.5, z / size_m - 0.5
        key, u, v, w = _key(u, v, w), u - np.floor(u), v - np.floor(v), w - np.floor(w)
        near[:] = 0
        for corner in range(8):
            i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
            row = np.uint32(rows[_entry(keys, key + (((i << _AXIS_BITS) + j) << _AXIS_BITS) + k)])
            share = (u if i else 1 - u) * (v if j else 1 - v) * (w if k else 1 - w)
            for term in range(_MOMENTS):
                near[term] += share * moments[row, term]
        if near[0] > 1e-3:
            a, b, c, variance = _plane(near, size_m)
            off = a * x + b * y + c * z - (a * near[1] + b * near[2] + c * near[3]) / near[0]
            trust = 1 / np.sqrt(variance + off * off)
            for k, part in enumerate((y * c - z * b, z * a - x * c, x * b - y * a, a, b, c, off)):
                out[found, k] = trust * part
            found += 1
    return out[:found]


@inline
def _plane(moments: np.ndarray, size_m: float) -> tuple[float, float, float, float]:
    """The unit normal, and the variance along it."""
    each = 1 / moments[0]
    x, y, z = moments[1] * each, moments[2] * each, moments[3] * each
    blur = (_ROUGHNESS * size_m) ** 2 + (_DOUBT * size_m * each) ** 2
    xx, xy, xz = moments[4] * each - x * x, moments[5] * each - x * y, moments[6] * each - x * z
    yy, yz, zz = moments[7] * each - y * y, moments[8] * each - y * z, moments[9] * each - z * z
    xx, yy, zz = xx + blur, yy + blur, zz + blur
    # The covariance's adjugate has the normal as its main axis, which two products bring out.
    p, q, r = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    s, t, u = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    a, b, c = (p, q, r) if p >= max(s, u) else (q, s, t) if s >= u else (r, t, u)
    a, b, c = p * a + q * b + r * c, q * a + s * b + t * c, r * a + t * b + u * c
    scale = 1 / np.sqrt(a * a + b * b + c * c)
    a, b, c = a * scale, b * scale, c * scale
    return a, b, c, a * (xx * a + 2 * (xy * b + xz * c)) + b * (yy * b + 2 * yz * c) + zz * c * c
