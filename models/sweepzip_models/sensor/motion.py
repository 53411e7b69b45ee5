"""Follow the twist of a motion-compensated stream whose calibration is known."""

import numpy as np
from scipy.spatial.transform import Rotation

from sweepzip_models.sensor.cones import solve, trust, twist_gradients, typical
from sweepzip_models.sensor.geometry import Polar, aim, untwist
from sweepzip_models.sensor.model import (
    AZIMUTH,
    ORIGIN,
    SLOPE,
    SPIN,
    TWIST_LIMITS,
    VELOCITY,
    YAW,
    Calibration,
)
from sweepzip_models.sensor.trig import TAU, wrap

_YAW_BINS = 512
_HORIZONS = (0.12, 0.25, 0.45, 1.0, 1.0)  # Turns from the origin within which points are used.
_CAREFUL_HORIZONS = (0.03, 0.05, 0.07, 0.1, 0.14, 0.2, 0.27, 0.35, 0.45, 0.6, 1.0, 1.0, 1.0)


def follow(
    calibration: Calibration, twist: np.ndarray, xyz: np.ndarray, free: int, careful: bool = False
) -> np.ndarray:
    """The twist of a sweep, from a sample of its points and a guess. Solves for `free` entries.

    Near the origin's azimuth a wrong twist moves points least, so they still find their own cones.
    The fit starts there, and widens: if `careful`, slowly enough for a very wrong guess.
    """
    few, horizons = (xyz, _CAREFUL_HORIZONS) if careful else (xyz[::3], _HORIZONS)
    for horizon in horizons:
        twist = _step(calibration, twist, few, ORIGIN if horizon < 1 else free, horizon, False)
    if calibration.ticks:
        twist = _step(calibration, twist, xyz, free, 1.0, False)
        seen = aim(calibration.table, twist, xyz, calibration.blur_m)
        cycles = (seen.azimuth - calibration.table[AZIMUTH, seen.beam]) * calibration.ticks
        twist[YAW] -= TAU * drift(seen.azimuth - twist[ORIGIN], cycles) / calibration.ticks
    for _ in range(2):
        twist = _step(calibration, twist, xyz, free, 1.0, bool(calibration.ticks))
    return twist


def snap_to_grid(
    twist: np.ndarray, xyz: np.ndarray, grains: int, horizons: tuple[float, ...]
) -> tuple[np.ndarray, bool]:
    """The twist under which points lie on a grid of `grains` a metre, and whether they then do.

    It is then sharp enough to give back the last bit of most float32 coordinates.
    """
    weights = 1 / (np.abs(xyz) + 0.05) ** 2
    for horizon in (*horizons, 0.0, 0.0, 0.0):
        if horizon:
            rho, z, azimuth = untwist(twist, xyz)
            seen = np.column_stack([rho * np.cos(TAU * azimuth), rho * np.sin(TAU * azimuth), z])
            seen = (np.rint(seen * grains) / grains).astype(np.float32).astype(np.float64)
            s = azimuth + wrap(np.arctan2(seen[:, 1], seen[:, 0]) / TAU - azimuth) - twist[ORIGIN]
            levers = np.cross(seen, np.eye(3)[:, None])
            gradients = np.concatenate([np.eye(3)[:, None] + 0 * seen, levers]) * s[:, None]
            inside = np.abs(s[:, None]) < horizon
        moved = Rotation.from_rotvec(-s[:, None] * twist[SPIN]).apply(seen)
        misses = moved + s[:, None] * twist[VELOCITY] - xyz
        distance = np.linalg.norm(misses, axis=1)
        noise = typical(distance[inside[:, 0]]) if inside.any() else 1.0
        trusted = inside * trust(distance, noise)[:, None] * (np.ones(3) if horizon else weights)
        twist = twist + solve(gradients.reshape(ORIGIN, -1), misses.ravel(), trusted.ravel())
    return twist, noise < 0.02 / grains


def drift(time: np.ndarray, cycles: np.ndarray) -> float:
    """How many cycles a turn the lattice's phase drifts. `time` lies within one turn of 0."""
    bins = np.rint(time * _YAW_BINS).astype(np.int64) % (8 * _YAW_BINS)
    cos, sin = (np.bincount(bins, part(TAU * cycles), 8 * _YAW_BINS) for part in (np.cos, np.sin))
    best = np.argmax(np.fft.fft(cos + 1j * sin).real)
    return float(np.fft.fftfreq(8 * _YAW_BINS, 1 / _YAW_BINS)[best])


def _step(
    calibration: Calibration,
    twist: np.ndarray,
    xyz: np.ndarray,
    free: int,
    horizon: float,
    on_lattice: bool,
) -> np.ndarray:
    table = calibration.table
    beam, cone_m, azimuth, _, reach = aim(table, twist, xyz, calibration.blur_m)
    slope = table[SLOPE, beam]
    polar = Polar(reach, slope * reach, azimuth)
    up, sideways = twist_gradients(twist, polar, slope)[:, :free]
    inside = np.abs(azimuth - twist[ORIGIN]) < (horizon if horizon < 1 else np.inf)
    if not inside.any():
        return twist
    residuals = cone_m * np.sqrt(1 + slope * slope)
    scale = reach if horizon < 1 else np.ones(len(reach))  # While far off, errors are angles.
    noise = typical((residuals / scale)[inside])
    weights = inside * trust(residuals / scale, noise) / scale**2
    if on_lattice:
        ticks = calibration.ticks
        miss_m = wrap((azimuth - table[AZIMUTH, beam]) * ticks) * (TAU / ticks) * reach
        lateral = weights * trust(miss_m, typical(miss_m))
        up, residuals = np.hstack([up, sideways]), np.hstack([residuals, miss_m])
        weights = np.hstack([weights, lateral])
    else:
        up[YAW] = 0
    return np.clip(
        twist + solve(up, residuals, weights, noise * (horizon < 1)), -TWIST_LIMITS, TWIST_LIMITS
    )
