"""Find the ray of each point of a sweep. Only the encoder does this."""

import numpy as np

from sweepzip_models.sensor import Sensor
from sweepzip_models.sensor.geometry import FARTHEST_M, Aim, aim, trace
from sweepzip_models.sensor.model import AZIMUTH, MIDDLE, VELOCITY
from sweepzip_models.sensor.trig import TAU, wrap

ON_RAY_M = 0.002
_SEAM_TURNS = 0.45


def sight(sensor: Sensor, xyz: np.ndarray) -> Aim:
    calibration = sensor.calibration
    seen = aim(calibration.table, sensor.twist, xyz, calibration.blur_m, helped=True)
    if sensor.moving:
        _settle_seam(sensor, xyz, seen)
        _settle_by_order(sensor, xyz, seen)
    return seen


def _settle_seam(sensor: Sensor, xyz: np.ndarray, seen: Aim) -> None:
    """Near the seam, take the end of the sweep at which a ray passes closer."""
    table, ticks, middle = sensor.calibration.table, sensor.calibration.ticks, sensor.twist[MIDDLE]
    low, high = middle - _SEAM_TURNS, middle + _SEAM_TURNS
    seam = np.flatnonzero((seen.azimuth < low) | (seen.azimuth > high))
    miss_m = aside(Aim(*(values.take(seam) for values in seen)), table[AZIMUTH], ticks)
    miss_m += 0.1 * np.maximum(np.abs(seen.azimuth.take(seam) - middle) - 0.5, 0)
    seam, miss_m = seam[miss_m > ON_RAY_M / 2], miss_m[miss_m > ON_RAY_M / 2]
    other = aim(table, sensor.twist, xyz[seam], other_end=True)
    beyond = np.maximum(np.abs(other.azimuth - middle) - 0.5, 0)
    _adopt(seen, seam, other, aside(other, table[AZIMUTH], ticks) + 0.1 * beyond < miss_m / 2)


def _settle_by_order(sensor: Sensor, xyz: np.ndarray, seen: Aim) -> None:
    """Where every firing writes every beam, a point's position tells its ray.

    That settles the points whose direction does not: those about as close to the sensor as it
    moves, placeholders that were moved with the rest, and those at the seam.
    """
    ranks, offsets = sensor.calibration.ranks, sensor.calibration.table[AZIMUTH]
    beams, some = len(ranks), np.arange(0, len(xyz), len(xyz) // 512 | 1)
    phases = np.bincount((ranks[seen.beam[some]] - some) % beams)
    if beams < 4 or phases.max() < len(some) / 2:
        return
    firing, rank = np.divmod(np.arange(len(xyz)) + phases.argmax(), beams)
    beam, near_m = np.argsort(ranks)[rank], 0.5 + 2 * np.abs(sensor.twist[VELOCITY]).sum()
    sure = (seen.beam == beam) & (seen.reach_m > near_m) & (np.abs(seen.cone_m) < 4 * ON_RAY_M)
    if np.count_nonzero(sure) < len(xyz) / 4:
        return
    turns = np.unwrap(seen.azimuth[sure] - offsets[beam[sure]], period=1)
    turns -= np.rint(np.median(turns) - sensor.twist[MIDDLE])
    sure[sure] = np.abs(turns - seen.azimuth[sure]) < 0.5
    counts = np.bincount(firing[sure])
    known = np.flatnonzero(counts)
    if len(known) < 2:
        return
    head = seen.azimuth - offsets[beam]
    heads = np.bincount(firing[sure], head[sure])[known] / counts[known]
    pace = (heads[-1] - heads[0]) / (known[-1] - known[0])
    index = np.flatnonzero(~sure & (np.abs(xyz) < FARTHEST_M).all(axis=1))
    beam, firing = beam[index], firing[index]
    turns = np.interp(firing, known, heads - pace * known) + pace * firing
    start, ahead = (trace(sensor, beam, turns, np.full(len(index), end_m)) for end_m in (0.0, 1.0))
    range_m = np.maximum(np.sum((xyz[index] - start) * (ahead - start), axis=1), 0)
    off_m = np.linalg.norm(trace(sensor, beam, turns, range_m) - xyz[index], axis=1)
    # A point that was on its ray all along keeps its own, finer azimuth.
    agrees = (seen.beam[index] == beam) & (np.abs(head[index] - turns) < abs(pace) / 4)
    better = (off_m < 0.02 + 0.001 * range_m) & ~(agrees & (off_m > ON_RAY_M / 2))
    _adopt(seen, index, Aim(beam, off_m, turns + offsets[beam], range_m, range_m), better)


def _adopt(seen: Aim, index: np.ndarray, other: Aim, better: np.ndarray) -> None:
    for values, others in zip(seen, other, strict=True):
        values[index[better]] = others[better]


def aside(seen: Aim, offsets: np.ndarray, ticks: int) -> np.ndarray:
    """The distance in metres from the nearest ray, or without `ticks` from the nearest cone."""
    lateral = (
        wrap((seen.azimuth - offsets[seen.beam]) * ticks) * seen.reach_m * (TAU / (ticks or 1))
    )
    return np.sqrt(lateral**2 + seen.cone_m**2)
