"""One sweep of a lidar, and the limits that every sweep obeys."""

import math
import operator
from dataclasses import dataclass

import numpy as np
from numpy.lib import recfunctions

from sweepzip.errors import SweepError

XYZ = ("x", "y", "z")
MAX_POINTS = 1 << 24
MAX_BYTES = 1 << 30
MAX_RECORD_BYTES = 1 << 20
MAX_VALUES_PER_POINT = 1024
MAX_FIELD_DIMENSIONS = 4
MAX_NAME_LENGTH = 1024


@dataclass(frozen=True, eq=False)
class Sweep:
    """The points of one turn, or one scan, of a lidar.

    `points` is a structured array with the fields x, y and z in metres: 1-D, or 2-D if the sweep is
    organised. A plain (N, 3) or (N, 4) array becomes x, y, z and intensity. It is not copied.
    `pose` is the (4, 4) rigid transform from the sweep's coordinates to a fixed world frame.
    """

    points: np.ndarray
    time_ns: int = 0
    pose: np.ndarray | None = None
    frame_id: str = ""

    def __post_init__(self) -> None:
        points = _structured(_array("points", self.points))
        check_records(points.dtype, points.shape)
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "time_ns", _checked_time(self.time_ns))
        if self.pose is not None:
            object.__setattr__(self, "pose", checked_pose(self.pose))
        check_name("frame_id", self.frame_id)

    @property
    def xyz(self) -> np.ndarray:
        """(N, 3) float64 positions in metres, row after row."""
        return positions(self.points)


def positions(points: np.ndarray) -> np.ndarray:
    """(N, 3) float64 positions of a structured array of any shape."""
    xyz = np.empty((points.size, 3))
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        for column, axis in enumerate(XYZ):
            xyz[:, column] = points[axis].reshape(-1)
    return xyz


def check_records(dtype: np.dtype, shape: tuple[int, ...]) -> None:
    """Raise `SweepError` unless an array of this type and shape can be a sweep's points."""
    names = dtype.names or ()
    if missing := [axis for axis in XYZ if axis not in names]:
        raise SweepError(
            f"a sweep needs x, y and z; {', '.join(missing)} is not among {names!r:.300}"
        )
    if len(shape) not in (1, 2):
        raise SweepError(f"points have shape {shape!r:.100}; use (points,) or (rows, columns)")
    check_record_size(dtype.itemsize)
    count = shape[0] * shape[-1] if len(shape) == 2 else shape[0]
    if max(count, *shape) > MAX_POINTS:
        raise SweepError(f"a sweep of {max(count, *shape):,} points is over {MAX_POINTS:,}")
    if count * dtype.itemsize > MAX_BYTES:
        raise SweepError(f"a sweep of {count * dtype.itemsize:,} bytes is over {MAX_BYTES:,}")
    values = sum(_checked_field(dtype, name) for name in names)
    if values > MAX_VALUES_PER_POINT:
        raise SweepError(f"a point of {values:,} values is over {MAX_VALUES_PER_POINT:,}")


def check_record_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise SweepError(f"a record of {size:,} bytes is over {MAX_RECORD_BYTES:,}")


def check_field_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) > MAX_FIELD_DIMENSIONS or not 0 < math.prod(shape) <= MAX_VALUES_PER_POINT:
        raise SweepError(
            f"field {name!r} has shape {shape!r:.100}; use at most {MAX_FIELD_DIMENSIONS} "
            f"dimensions and 1 to {MAX_VALUES_PER_POINT:,} values"
        )


def check_name(what: str, name: str) -> None:
    if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH:
        raise SweepError(f"{what} must be text of at most {MAX_NAME_LENGTH} characters")
    try:
        name.encode()
    except UnicodeEncodeError:
        raise SweepError(f"{what} is {name!r}, which is not valid Unicode") from None


def checked_pose(pose: np.ndarray) -> np.ndarray:
    matrix = _array("pose", pose, np.float64).copy()
    if matrix.shape != (4, 4):
        raise SweepError(f"pose has shape {matrix.shape}; use a (4, 4) transform, or None")
    if not np.isfinite(matrix).all():
        raise SweepError("pose holds NaN or infinity; use None when the pose is unknown")
    return matrix


def _checked_field(dtype: np.dtype, name: str) -> int:
    """The number of values in a field."""
    assert dtype.fields is not None
    check_name("a field name", name)
    field, offset = dtype.fields[name][:2]
    if field.base.kind not in "biuf" or not 0 < field.base.itemsize <= 8:
        raise SweepError(f"field {name!r} has type {field}; use numbers of at most 64 bits")
    check_field_shape(name, field.shape)
    if name in XYZ and (field.shape or field.kind == "b"):
        raise SweepError(f"field {name!r} has type {field}; a coordinate is a single number")
    for axis in XYZ:
        other, start = dtype.fields[axis][:2]
        if axis != name and start < offset + field.itemsize and offset < start + other.itemsize:
            raise SweepError(f"field {name!r} at byte {offset} overlaps {axis!r} at byte {start}")
    return field.itemsize // field.base.itemsize


def _array(what: str, values: np.ndarray, dtype: type | None = None) -> np.ndarray:
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise SweepError(f"{what} must be an array of numbers: {error}") from None


def _structured(points: np.ndarray) -> np.ndarray:
    if points.dtype.names is not None:
        return points
    if points.ndim != 2 or points.shape[1] not in (3, 4) or points.dtype.kind not in "iuf":
        raise SweepError(
            f"points are {points.dtype} of shape {points.shape}; "
            "use (N, 3) or (N, 4) numbers, or a structured array with x, y and z"
        )
    names = [*XYZ, "intensity"][: points.shape[1]]
    return recfunctions.unstructured_to_structured(points, names=names)


def _checked_time(time_ns: int) -> int:
    try:
        whole = operator.index(time_ns)
    except TypeError:
        raise SweepError(f"time_ns is {time_ns!r}; use a whole number of nanoseconds") from None
    if not -(1 << 63) <= whole < 1 << 63:
        raise SweepError(f"time_ns is {whole}, which does not fit a signed 64-bit integer")
    return whole
