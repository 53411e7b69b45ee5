"""The motion between two sweeps, from their poses and by point-to-plane registration.

Only the encoder runs this, so floats are free to differ: the rounded result travels in the frame.
"""

from dataclasses import dataclass

import numpy as np

from sweepzip_models.history import quantise_motion
from sweepzip_models.kernel import kernel
from sweepzip_models.patches import Patches, distances, find_patches

_SAMPLE_POINTS = 16_000
_LANDMARKS = 1500
_FEWEST_LANDMARKS = 50
_REACH_M = 900.0
_LEAST_OVERLAP = 0.5
_GUESSED, _BLIND = (4, 2), (8, 4, 2)  # The coarser cell sizes that a search goes through.
_MOST_STEPS = 8
_SETTLED = 0.004  # In cells: a step that ends the search at the finest size.
_LEVER_M = 20.0  # Weighs a rotation against a shift.


@dataclass(frozen=True, eq=False)
class Landmarks:
    """What registration keeps of a sweep."""

    xyz: np.ndarray
    """(n, 3) float64 places on its surfaces, measured from `centre`."""
    centre: np.ndarray
    pose: np.ndarray | None


def register(
    xyz: np.ndarray, pose: np.ndarray | None, before: Landmarks | None, guess: np.ndarray | None
) -> tuple[Landmarks, np.ndarray | None]:
    """A sweep's landmarks, and the (3, 4) transform from `before`'s coordinates if they match.

    `guess` is the motion found for the previous pair. The sweeps' own poses are a better one, and
    stand if registration fails. They are still refined, since centimetres of error cost bits.
    """
    some = _sample(xyz, _LANDMARKS, np.zeros(3), 1e12)
    centre = np.median(some, axis=0) if len(some) else np.zeros(3)
    sample = _sample(xyz, _SAMPLE_POINTS, centre, _REACH_M)
    size_m = float(np.clip(np.abs(sample).sum() / max(len(sample), 1) / 16, 0.01, 0.7))
    finest = find_patches(sample, size_m)
    now = Landmarks(finest.means[:: 1 + len(finest.moments) // _LANDMARKS].copy(), centre, pose)
    if before is None:
        return now, None
    with np.errstate(all="ignore"):
        given = _between_poses(before, now)
        if min(len(before.xyz), len(now.xyz)) < _FEWEST_LANDMARKS:
            return now, given
        guess, blind = guess if given is None else given, (np.eye(3, 4), _BLIND)
        for start, sizes in [blind] if guess is None else [(guess, _GUESSED), blind]:
            transform = _centred(start, before, now)
            for coarseness in sizes:
                patches = find_patches(sample[::coarseness].copy(), coarseness * size_m)
                few = before.xyz[::coarseness].copy()
                overlap = _align(patches, few, transform, _SETTLED * coarseness)
            if overlap >= _LEAST_OVERLAP:
                _align(finest, before.xyz, transform, _SETTLED)
                transform[:, 3] += now.centre - transform[:, :3] @ before.centre
                return now, quantise_motion(transform, before.centre)
    return now, given


def _between_poses(before: Landmarks, now: Landmarks) -> np.ndarray | None:
    if before.pose is None or now.pose is None:
        return None
    try:
        return quantise_motion(np.linalg.solve(now.pose, before.pose), before.centre)
    except np.linalg.LinAlgError:
        return None


def _centred(motion: np.ndarray, before: Landmarks, now: Landmarks) -> np.ndarray:
    """The same motion from one centre to the other."""
    left, _, right = np.linalg.svd(motion[:, :3])  # A rounded rotation is not quite one.
    shift = motion[:, :3] @ before.centre + motion[:, 3] - now.centre
    return np.column_stack([left @ right, shift])


def _align(patches: Patches, xyz: np.ndarray, transform: np.ndarray, settled: float) -> float:
    """Improve the transform in place by Gauss-Newton. Returns the share of points matched."""
    levers = np.repeat([_LEVER_M, 1.0], 3) / patches.size_m
    for _ in range(_MOST_STEPS):
        rows = distances(patches, xyz @ transform[:, :3].T + transform[:, 3])
        products = rows.T @ rows
        # The damping leaves what the surfaces do not tell, as along a tunnel, as it was.
        step = -np.linalg.solve(products[:6, :6] + np.diag(levers * levers), products[:6, 6])
        _turn(transform, step)
        if not np.abs(step * levers).max() > settled:
            break
    return len(rows) / len(xyz)


@kernel
def _turn(transform: np.ndarray, step: np.ndarray) -> None:
    """Apply a small rotation vector, in Cayley's form, and then a shift."""
    a, b, c = step[0] / 2, step[1] / 2, step[2] / 2
    gain = 2 / (1 + a * a + b * b + c * c)
    for column in range(4):
        x, y, z = transform[0, column], transform[1, column], transform[2, column]
        u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
        turned = u + b * w - c * v, v + c * u - a * w, w + a * v - b * u
        for row in range(3):
            transform[row, column] += gain * turned[row] + (column == 3) * step[3 + row]


@kernel
def _sample(xyz: np.ndarray, most: int, centre: np.ndarray, reach_m: float) -> np.ndarray:
    """Of the real points within reach of `centre`, measured from it."""
    count, kept = min(len(xyz), most), 0
    sample = np.empty((count, 3))
    for pick in range(count):
        # Golden-ratio offsets cannot fall in with the period of beams or of returns.
        point = int((pick + pick * 0.6180339887498949 % 1) * (len(xyz) / count))
        real, within = False, True
        for axis in range(3):
            value = xyz[min(point, len(xyz) - 1), axis]
            sample[kept, axis] = value - centre[axis]
            real, within = real | (value != 0), within & (abs(sample[kept, axis]) < reach_m)
        kept += real & within
    return sample[:kept]
