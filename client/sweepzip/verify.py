"""Checks a decoded sweep against its original. It shares no code with the codec."""

import numpy as np

from sweepzip.errors import SweepzipError
from sweepzip.options import Fidelity
from sweepzip.sweep import XYZ, Sweep, positions

_ORIGIN_M = 200.0
_DISTANT_M = 1000.0
"""In `depth` mode, a point with a coordinate beyond this may be stored as it is."""


class FidelityError(SweepzipError):
    """A decoded sweep does not keep the promise of its fidelity mode."""


def verify(original: Sweep, decoded: Sweep, fidelity: Fidelity) -> float:
    """Return the farthest that a point moved, in metres, or raise `FidelityError`."""
    before, after = original.points, decoded.points
    if _fields(before) != _fields(after):
        raise FidelityError(f"the fields {_fields(before)} became {_fields(after)}")
    for name in ("time_ns", "frame_id"):
        if (old := getattr(original, name)) != (new := getattr(decoded, name)):
            raise FidelityError(f"{name} {old!r} became {new!r}")
    if fidelity.depth is not None:
        return _verify_voxels(before.reshape(-1), after.reshape(-1), fidelity.voxel_m)
    if before.shape != after.shape:
        raise FidelityError(f"the shape {before.shape} became {after.shape}")
    return _verify_points(before.reshape(-1), after.reshape(-1), fidelity.max_error)


def point_errors(original: Sweep, decoded: Sweep, fidelity: Fidelity) -> np.ndarray:
    """(N,) metres that each original point moved. It is 0 for a point that is not finite."""
    xyz = original.xyz
    with np.errstate(invalid="ignore", over="ignore"):
        target = decoded.xyz if fidelity.depth is None else _centres(xyz, fidelity.voxel_m)
        return np.where(np.isfinite(xyz).all(axis=1), np.linalg.norm(xyz - target, axis=1), 0)


def _fields(points: np.ndarray) -> list[tuple[str, str]]:
    return [(name, str(points.dtype[name])) for name in points.dtype.names or ()]


def _expect_same(name: str, before: np.ndarray, after: np.ndarray, index: np.ndarray) -> None:
    """Compares bits, since a NaN may be a packed colour. `index` numbers the original's points."""
    bits = f"u{before.itemsize}"
    if len(changed := np.nonzero(before.view(bits) != after.view(bits))[0]):
        first = changed[0]
        raise FidelityError(
            f"field {name!r} of point {index[first]} changed from {before[first]} to {after[first]}"
        )


def _verify_points(before: np.ndarray, after: np.ndarray, bound_m: float | None) -> float:
    source, index = positions(before), np.arange(len(before))
    with np.errstate(invalid="ignore"):  # Comparing a signalling NaN raises the flag.
        movable = (
            np.isfinite(source).all(axis=1) & (source != 0).any(axis=1) & (bound_m is not None)
        )
    for name in before.dtype.names or ():
        kept = ~movable if name in XYZ else slice(None)
        _expect_same(name, before[name][kept], after[name][kept], index[kept])
    with np.errstate(over="ignore"):
        errors = np.linalg.norm(source[movable] - positions(after)[movable], axis=1)
    worst = float(errors.max(initial=0))
    if bound_m is not None and not worst <= bound_m:
        point = index[movable][errors.argmax()]
        raise FidelityError(f"point {point} moved {worst:.9g} m, over the bound of {bound_m:g} m")
    return worst


def _centres(xyz: np.ndarray, step_m: float) -> np.ndarray:
    return np.round((xyz + _ORIGIN_M) / step_m) * step_m - _ORIGIN_M


def _as_stored(xyz: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest positions that the coordinates' own types hold."""
    stored = np.empty_like(xyz)
    for column, axis in enumerate(XYZ):
        values = xyz[:, column]
        if dtype[axis].kind != "f":
            limits = np.iinfo(dtype[axis])
            values = np.round(values).clip(limits.min, limits.max)
        stored[:, column] = values.astype(dtype[axis])
    return stored


def _rows(xyz: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xyz + 0.0).view("V24").reshape(-1)


def _verify_voxels(before: np.ndarray, after: np.ndarray, step_m: float) -> float:
    source, result = positions(before), positions(after)
    kept, found = np.isfinite(source).all(axis=1), np.ones(len(after), bool)
    distant = kept & (np.abs(source).max(axis=1, initial=0) > _DISTANT_M)
    if distant.any():
        distant[distant] = np.isin(_rows(source[distant]), _rows(result))
        found = ~np.isin(_rows(result), _rows(source[distant]))
        with np.errstate(over="ignore", invalid="ignore"):
            voxels = _rows(_centres(source, step_m))
        distant = kept & np.isin(voxels, voxels[distant])  # It stands for its whole voxel.
        kept &= ~distant
        for name in set(before.dtype.names or ()) - set(XYZ):
            known = {values.tobytes() for values in before[name][distant]}
            if any(values.tobytes() not in known for values in after[name][~found]):
                raise FidelityError(f"field {name!r} of a distant point changed")
    index, source, after, result = np.flatnonzero(kept), source[kept], after[found], result[found]
    centres = _centres(source, step_m)
    errors = np.linalg.norm(source - centres, axis=1)
    order = np.lexsort((errors, *centres.T))  # Stable, so the first point wins a tie.
    opens_voxel = np.diff(centres[order], axis=0, prepend=np.nan).any(axis=1)
    central = order[opens_voxel]
    if len(central) != len(after):
        raise FidelityError(f"{len(central):,} voxels are occupied, but {len(after):,} came back")
    expected = _as_stored(centres[central], before.dtype)
    others = [name for name in before.dtype.names or () if name not in XYZ]
    ours, theirs = _sorted(expected, before[index[central]], others), _sorted(result, after, others)
    # Two ways of working out a centre may round to neighbouring values of the stored type.
    resolution = max(
        np.finfo(t).eps if (t := before.dtype[axis]).kind == "f" else 0 for axis in XYZ
    )
    slack = 1e-12 + float(resolution) * np.abs(expected[ours])
    if len(off := np.nonzero(~(np.abs(expected[ours] - result[theirs]) <= slack))[0]):
        raise FidelityError(f"no point lies at the voxel centre {expected[ours][off[0]].tolist()}")
    chosen = index[central][ours]
    for name in others:
        _expect_same(name, before[name][chosen], after[name][theirs], chosen)
    return float(errors.max(initial=0))


def _sorted(xyz: np.ndarray, points: np.ndarray, others: list[str]) -> np.ndarray:
    """By position, then by the other fields: coarse types may store two centres as one."""
    bits = [points[name].view(f"u{points[name].itemsize}") for name in others]
    keys = [key for values in bits for key in values.reshape(len(values), -1 if len(xyz) else 1).T]
    return np.lexsort((*keys, *xyz.T))
