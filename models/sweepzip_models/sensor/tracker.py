"""Keep a stream's sensor model up to date at little cost."""

from contextlib import suppress

import numpy as np

from sweepzip_models.kernel import kernel
from sweepzip_models.sensor.cones import tolerance_m
from sweepzip_models.sensor.fit import Fit, fit_sensor
from sweepzip_models.sensor.geometry import FARTHEST_M, aim, at_sensor
from sweepzip_models.sensor.model import AZIMUTH, ORIGIN, Sensor
from sweepzip_models.sensor.motion import follow, snap_to_grid
from sweepzip_models.sensor.trig import TAU, wrap

FEWEST_POINTS = 512
_MOST_POINTS = 300_000  # A blind fit thins out larger sweeps.
_SAMPLE_POINTS = 1500
_LONGEST_WAIT = 256  # Sweeps between blind fits that bring nothing.
_SLACK = 0.006  # The share of points that may stop fitting before a new fit is tried.
_USEFUL = 0.25  # The share of points below which a sensor is no help.


class SensorTracker:
    """Fits a sensor to a stream's first sweep, and again only when it stops fitting."""

    def __init__(self) -> None:
        self._fit: Fit | None = None
        self._enough = 1.0
        self._since_fit, self._wait = _LONGEST_WAIT, 1

    def track(self, xyz: np.ndarray) -> Sensor | None:
        """The sensor that saw the (N, 3) float64 positions, or None if they lie on no cones."""
        if len(xyz) < FEWEST_POINTS:
            return None
        index = real_points(np.ascontiguousarray(xyz))
        if len(index) < FEWEST_POINTS:
            return None
        sample, share = _sample(xyz, index), 0.0
        self._since_fit += 1
        # Degenerate clouds, such as a line, may leave a system of equations without a solution.
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            share = self._follow(sample)
            if share < self._enough and self._since_fit >= self._wait:
                share = self._refit(xyz, index, sample, share)
        return self._fit.sensor if self._fit and share > _USEFUL else None

    def _follow(self, sample: np.ndarray) -> float:
        """Update the twist, and return the share of points that then fit."""
        if self._fit is None:
            return 0.0
        share, (sensor, noise_m, free) = _share(self._fit, sample), self._fit
        if not free and share >= self._enough:
            return share
        at_rest = np.where(np.arange(len(sensor.twist)) < ORIGIN, 0.0, sensor.twist)
        attempts = [(sensor.twist, False), (sensor.twist, True), (at_rest, True)]
        for guess, careful in attempts if free else attempts[:1]:
            twist = follow(sensor.calibration, guess, sample, free or ORIGIN, careful)
            moved = Fit(Sensor(sensor.calibration, twist), noise_m, free or ORIGIN)
            # A twist can do harm to a stream without compensation, so there it must clearly help.
            if (fitted := _share(moved, sample)) > share + (-_SLACK if free else 0.1):
                self._fit, share = moved, fitted
            if share >= self._enough:
                break
        return share

    def _refit(self, xyz: np.ndarray, index: np.ndarray, sample: np.ndarray, share: float) -> float:
        rested = self._since_fit > 2 * max(self._wait, 16)
        self._since_fit, self._wait = 0, 1 if rested else min(4 * self._wait, _LONGEST_WAIT)
        if len(index) > _MOST_POINTS:  # At random, since a stride could skip whole beams.
            index = index[np.random.default_rng(0).random(len(index)) < _MOST_POINTS / len(index)]
        fit = fit_sensor(xyz[index], index)
        fitted = _share(fit, sample) if fit else 0.0
        if fitted > share + _SLACK:
            self._fit, share = fit, fitted
        self._enough = max(share - _SLACK - 4 * np.sqrt(share * (1 - share) / len(sample)), 0.8)
        return share


def sharpened(sensor: Sensor, xyz: np.ndarray) -> Sensor:
    """The tracked sensor of the same positions, with a twist that repeats their rounding."""
    if sensor.moving and (grains := sensor.calibration.grains):
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            sample = _sample(xyz, real_points(xyz))
            twist, on_grid = snap_to_grid(sensor.twist, sample, grains, (1.0,))
            return Sensor(sensor.calibration, twist) if on_grid else sensor
    return sensor


def _sample(xyz: np.ndarray, index: np.ndarray) -> np.ndarray:
    picks = np.random.default_rng(0).integers(len(index), size=_SAMPLE_POINTS)
    return xyz[index[np.sort(picks)]]


def _share(fit: Fit, sample: np.ndarray) -> float:
    """Of the points that lie on a ray, at a native range."""
    calibration, twist = fit.sensor.calibration, fit.sensor.twist
    ticks, step_m = calibration.ticks, calibration.step_m
    seen = aim(calibration.table, twist, sample, calibration.blur_m)
    square = seen.cone_m**2
    if ticks:
        place = (seen.azimuth - calibration.table[AZIMUTH, seen.beam]) * ticks
        square += (wrap(place) * seen.reach_m * TAU / ticks) ** 2
    if step_m:
        square += (wrap(seen.range_m / step_m) * step_m) ** 2
    return float(np.mean((square < tolerance_m(fit.noise_m) ** 2) | at_sensor(twist, sample)))


@kernel
def real_points(xyz: np.ndarray) -> np.ndarray:
    """Positions of the points that are neither placeholders nor absurdly far."""
    index, count = np.empty(len(xyz), np.int64), 0
    for point in range(len(xyz)):
        index[count] = point
        count += 0 < abs(xyz[point, 0]) + abs(xyz[point, 1]) + abs(xyz[point, 2]) < FARTHEST_M
    return index[:count]
