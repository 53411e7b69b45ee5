"""From positions to rays and back, with the same bits on every machine."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sweepzip_models import runtime
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.sensor.model import (
    AZIMUTH,
    DELAY,
    HEIGHT,
    LEAD,
    MIDDLE,
    ORIGIN,
    SIDE,
    SLOPE,
    VELOCITY,
    Sensor,
)
from sweepzip_models.sensor.nearest import cone_lookup, nearest_cones
from sweepzip_models.sensor.trig import TAU, atan2, sincos, small_atan, wrap

FARTHEST_M = 1e5  # Anything farther, or not finite, counts as a point at the sensor.
NEAREST_M = 1e-6
_BLIND_M = 0.25  # Nearer than this, a point takes the time of its beam's azimuth.
_CHUNK = 1024  # Points whose intermediate values stay in the first-level cache.

Vector = tuple[float, float, float]


class Polar(NamedTuple):
    """(M,) float64 cylindrical coordinates in the sensor's frame at the moment of firing."""

    rho: np.ndarray
    z: np.ndarray
    azimuth: np.ndarray
    """In turns. Under a twist it is not wrapped, since it also tells the time."""


class Aim(NamedTuple):
    """Where M positions lie as seen by one beam each. All arrays are (M,)."""

    beam: np.ndarray
    cone_m: np.ndarray
    azimuth: np.ndarray
    """The beam's azimuth in turns, wrapped like `Polar.azimuth`."""
    range_m: np.ndarray
    reach_m: np.ndarray
    """The horizontal distance along the beam."""


def aim(
    table: np.ndarray,
    twist: np.ndarray,
    xyz: np.ndarray,
    blur_m: float = np.inf,
    other_end: bool = False,
    helped: bool = False,
) -> Aim:
    """See (M, 3) positions along their nearest cones.

    Close to the sensor cones may cross, and mislead the quick search. A position that it leaves
    over `blur_m` from a cone is tried on others. Under a twist, a position near the seam may have
    been seen at either end of the sweep: `other_end` picks the one its azimuth does not suggest.
    If `helped`, a lane does half of the work, so the lanes must not ask for it.
    """
    beam, values = np.empty(len(xyz), np.int64), np.empty((4, len(xyz)))
    flat = np.ascontiguousarray(xyz, np.float64).ravel()
    job, half = partial(_aim, table, twist, flat, blur_m, other_end, beam, values), len(xyz) // 2
    if helped and half > 2 * _CHUNK:
        # Not `share_out`: the first lane is still busy with registration.
        second = runtime.submit(1, job, half, len(xyz))
        job(0, half)
        second.result()
    else:
        job(0, len(xyz))
    return Aim(beam, *values)


def at_sensor(twist: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Which of (M, 3) positions lie on the sensor's own path, as compensated placeholders do."""
    velocity = twist[VELOCITY]
    time = np.clip(xyz @ velocity / (velocity @ velocity + 1e-12), -1.5, 1.5)
    return np.linalg.norm(xyz - time[:, None] * velocity, axis=1) < 0.01


def untwist(twist: np.ndarray, xyz: np.ndarray, lag: np.ndarray | None = None) -> Polar:
    """`lag` is the (M,) turns by which each point's time falls behind its azimuth."""
    polar, flat = Polar(*np.empty((3, len(xyz)))), np.ascontiguousarray(xyz).ravel()
    _to_polar(twist, flat, False, *polar)
    _untwist(twist, flat, np.zeros(len(xyz)) if lag is None else lag, *polar)
    return polar


def trace(
    sensor: Sensor, beam: np.ndarray, turns: np.ndarray, range_m: np.ndarray, exact: bool = False
) -> np.ndarray:
    """(M, 3) positions of rays. `turns` is the head's angle, before the beam's azimuth offset.

    With `exact` ranges, repeat the rounding that came before the twist.
    """
    xyz, calibration = np.empty((len(beam), 3)), sensor.calibration
    grains = calibration.grains if exact else 0
    _trace(calibration.table, sensor.twist, grains, beam, turns, range_m, xyz.reshape(-1))
    return xyz


@inline
def _rotate(x: float, y: float, z: float, a: float, b: float, c: float) -> Vector:
    """Rodrigues' formula for the small rotation vector (a, b, c)."""
    square = a * a + b * b + c * c
    first = 1 - square * (1 / 6 - square * (1 / 120))
    second = 0.5 - square * (1 / 24 - square * (1 / 720))
    u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        x + first * u + second * (b * w - c * v),
        y + first * v + second * (c * u - a * w),
        z + first * w + second * (a * v - b * u),
    )


@inline
def _position(flat: np.ndarray, point: int) -> Vector:
    x, y, z = flat[3 * point], flat[3 * point + 1], flat[3 * point + 2]
    sane = abs(x) + abs(y) + abs(z) < FARTHEST_M
    return x if sane else 0.0, y if sane else 0.0, z if sane else 0.0


@kernel
def _to_polar(
    twist: np.ndarray,
    flat: np.ndarray,
    other_end: bool,
    rho: np.ndarray,
    height: np.ndarray,
    azimuth: np.ndarray,
) -> None:
    middle, lap = twist[MIDDLE], 1.0 if other_end else 0.0
    for point in range(len(rho)):
        x, y, z = _position(flat, point)
        past = wrap(atan2(y, x) - middle)
        azimuth[point] = middle + past + (lap if past < 0 else -lap)
        rho[point], height[point] = max(np.sqrt(x * x + y * y), NEAREST_M), z


@kernel
def _untwist(
    twist: np.ndarray,
    flat: np.ndarray,
    lag: np.ndarray,
    rho: np.ndarray,
    height: np.ndarray,
    azimuth: np.ndarray,
) -> None:
    """Improve the coordinates in place, starting from the azimuths given."""
    vx, vy, vz, wx, wy, wz = twist[0], twist[1], twist[2], twist[3], twist[4], twist[5]
    origin = twist[ORIGIN]
    if vx == vy == vz == wx == wy == wz == 0:
        return
    for _ in range(2):  # Newton's method on the time of firing, which the azimuth tells.
        for point in range(len(rho)):
            x, y, z = _position(flat, point)
            s = azimuth[point] - lag[point] - origin
            x, y, z = _rotate(x - s * vx, y - s * vy, z - s * vz, s * wx, s * wy, s * wz)
            dx, dy, dz = wy * z - wz * y - vx, wz * x - wx * z - vy, wx * y - wy * x - vz
            square = max(x * x + y * y, NEAREST_M**2)
            rate = TAU * square / max(TAU * square - x * dy + y * dx, 2 * square)
            later = wrap(atan2(y, x) - azimuth[point]) * rate
            x, y = x + later * dx, y + later * dy
            azimuth[point] += later
            rho[point], height[point] = max(np.sqrt(x * x + y * y), NEAREST_M), z + later * dz


@kernel
def _aim(
    table: np.ndarray,
    twist: np.ndarray,
    flat: np.ndarray,
    blur_m: float,
    other_end: bool,
    beam: np.ndarray,
    values: np.ndarray,
    first: int,
    end: int,
) -> None:
    lookup, timed, work = cone_lookup(table), _is_timed(table), np.empty((5, _CHUNK))
    for start in range(first, end, _CHUNK):
        stop = min(start + _CHUNK, end)
        z, azimuth = values[0, start:stop], values[1, start:stop]
        range_m, rho, beams = values[2, start:stop], values[3, start:stop], beam[start:stop]
        part, lag = flat[3 * start : 3 * stop], work[4]
        _to_polar(twist, part, other_end, rho, z, azimuth)
        for attempt in range(1 + timed):  # A point's delay is known once its beam is.
            for point in range(len(z)):
                lag[point] = 0.0
            for point in range(len(z) if attempt else 0):
                b = beams[point]
                lag[point] = table[DELAY, b] + small_atan(table[SIDE, b] / rho[point])
            _untwist(twist, part, lag, rho, z, azimuth)
            nearest_cones(table, lookup, blur_m, rho, z, beams)
        for point in range(len(z)):
            b = beams[point]
            work[0, point], work[1, point] = table[SLOPE, b], table[HEIGHT, b]
            work[2, point], work[3, point] = table[SIDE, b], table[LEAD, b]
        for point in range(len(z)):
            slope, side, rise = work[0, point], work[2, point], z[point] - work[1, point]
            reach = np.sqrt(max(rho[point] * rho[point] - side * side, NEAREST_M**2))
            cos = 1 / np.sqrt(1 + slope * slope)
            z[point], rho[point] = (rise - slope * reach) * cos, reach
            range_m[point] = (reach + slope * rise) * cos - work[3, point]
        for point in range(len(z)):
            azimuth[point] -= small_atan(work[2, point] / rho[point])


@inline
def _is_timed(table: np.ndarray) -> bool:
    timed = False
    for delay in table[DELAY]:
        timed |= delay != 0
    return timed


@kernel
def _trace(
    table: np.ndarray,
    twist: np.ndarray,
    grains: int,
    beam: np.ndarray,
    turns: np.ndarray,
    range_m: np.ndarray,
    flat: np.ndarray,
) -> None:
    vx, vy, vz, wx, wy, wz = twist[0], twist[1], twist[2], twist[3], twist[4], twist[5]
    origin, work = twist[ORIGIN], np.empty((5, _CHUNK))
    by_azimuth = 0.0 if _is_timed(table) else 1.0
    for start in range(0, len(beam), _CHUNK):
        count, out = min(_CHUNK, len(beam) - start), flat[3 * start :]
        for point in range(count):
            b = beam[start + point]
            work[0, point], work[1, point] = table[SLOPE, b], table[SIDE, b]
            work[2, point] = table[HEIGHT, b]
            work[3, point] = table[AZIMUTH, b] + turns[start + point]
            work[4, point] = table[LEAD, b] + range_m[start + point]
        for point in range(count):  # From here on the rows are x, y, z and the time.
            slope, side = work[0, point], work[1, point]
            reach = work[4, point] / np.sqrt(1 + slope * slope)
            sin, cos = sincos(work[3, point])
            work[0, point], work[1, point] = reach * cos - side * sin, reach * sin + side * cos
            work[2, point] += reach * slope
            work[3, point] += by_azimuth * small_atan(side / max(reach, _BLIND_M))
        for point in range(0 if by_azimuth else count):
            work[3, point] -= table[DELAY, beam[start + point]]
        for point in range(count if grains else 0):
            for axis in range(3):
                work[axis, point] = np.float32(np.rint(work[axis, point] * grains) / grains)
            work[3, point] += by_azimuth * wrap(
                atan2(work[1, point], work[0, point]) - work[3, point]
            )
        for point in range(count):
            x, y, z, s = work[0, point], work[1, point], work[2, point], work[3, point] - origin
            x, y, z = _rotate(x, y, z, -s * wx, -s * wy, -s * wz)
            out[3 * point], out[3 * point + 1] = x + s * vx, y + s * vy
            out[3 * point + 2] = z + s * vz
