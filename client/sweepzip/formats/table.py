"""Tables of points, as PCD and PLY files declare and store them."""

import io
from collections.abc import Sequence
from copy import copy

import numpy as np

from sweepzip.errors import FileError
from sweepzip.sweep import XYZ

TEXT_TOLERANCE = 5e-4


def field_names(declared: Sequence[str]) -> list[str]:
    """Distinct names for the declared columns, with X, Y and Z in lower case."""
    names: list[str] = []
    for name in declared:
        if name.lower() in XYZ and name.lower() not in declared:
            name = name.lower()
        while name in names:
            name += "_"
        names.append(name)
    return names


def renamed(points: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """A view with other field names. NumPy's `rename_fields` forgets the padding."""
    dtype = copy(points.dtype)
    dtype.names = tuple(names)
    return points.view(dtype)


def check_names(points: np.ndarray) -> None:
    for name in points.dtype.names or ():
        if name.split() != [name]:
            raise FileError(f"this format cannot hold a field named {name!r}")


def portable(base: np.dtype) -> np.dtype:
    """Files have neither booleans nor half floats: the next type up holds them."""
    return np.promote_types(base, {"f": "f4", "b": "u1"}.get(base.kind, base))


def cast(points: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The fields of `dtype`, taken by name, in a flat array. Refuses to change a value."""
    points = points.reshape(-1)
    if (
        points.dtype == dtype
        and sum(dtype[k].itemsize for k in dtype.names or ()) == dtype.itemsize
    ):
        return points
    result = np.zeros(len(points), dtype)
    for name in dtype.names or ():
        values = points[name].reshape(result[name].shape)
        with np.errstate(invalid="ignore", over="ignore"):
            result[name] = values
            back = result[name].astype(values.dtype)
            changed = ((back != values) | (result[name] != values)) & (values == values)
            if result[name].dtype.kind != "f":
                changed |= values != values
        if changed.any():
            raise FileError(
                f"field {name!r} holds {values[changed][0]}, which {dtype[name].base.name} cannot"
            )
    return result


def parse_binary(data: bytes | memoryview, dtype: np.dtype, count: int) -> np.ndarray:
    size = count * dtype.itemsize
    # PCL fills its files up to a page with zeros, and editors add a line end.
    if len(data) < size or bytes(data[size:]).strip(b"\0\r\n"):
        raise FileError(
            f"the header declares {count:,} points of {dtype.itemsize} bytes, "
            f"which need {size:,} bytes, but the data has {len(data):,}"
        )
    return np.frombuffer(bytearray(data[:size]), dtype)


def parse_text(data: bytes, dtype: np.dtype, count: int) -> np.ndarray:
    """A float32 column whose digits say more than a float32 holds becomes float64."""
    fields = {name: dtype[name] for name in dtype.names or ()}
    # Many writers print integers as 7.0, and float64 holds every integer of up to 32 bits.
    wide = [(k, v.base if v.base.itemsize == 8 else "f8", v.shape) for k, v in fields.items()]
    data = data.strip(b"\0 \t\r\n")
    try:  # Without comments, or Windows' 1.#QNAN would be read as 1.
        points = (
            np.loadtxt(io.BytesIO(data), wide, comments=None, ndmin=1)
            if data
            else np.zeros(0, wide)
        )
    except ValueError as error:
        cause = str(error).partition("; use")[0]
        raise FileError(f"the data does not match the header's fields: {cause}") from None
    if len(points) != count:
        raise FileError(f"the header declares {count:,} points, but the data has {len(points):,}")
    for name, field in fields.items():
        if field.base == np.float32:
            if _fits_float32(points[name]):
                points[name] = points[name].astype(np.float32)
            else:
                fields[name] = points.dtype[name]
    return cast(points, np.dtype(list(fields.items())))


def format_text(points: np.ndarray, newline: str) -> bytes:
    """Each value with the fewest digits that give back its bits."""
    columns = []
    for name in points.dtype.names or ():
        for values in (
            points[name].reshape(points.size, np.prod(points.dtype[name].shape, dtype=int)).T
        ):
            text = np.where(np.isnan(values) & np.signbit(values), "-nan", values.astype(str))
            columns.append([word.removesuffix(".0") for word in text.tolist()])
    return "".join(" ".join(row) + newline for row in zip(*columns, strict=True)).encode()


def has_widened_positions(points: np.ndarray, declared: np.dtype) -> bool:
    """Readers round such positions to the declared type, which magnifies any error in them."""
    return any(points.dtype[axis].itemsize > declared[axis].itemsize for axis in XYZ)


def _fits_float32(values: np.ndarray) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(np.float32)
        moved = np.abs(narrow - values) > TEXT_TOLERANCE
    return bool((narrow[moved].astype(str).astype(float) == values[moved]).all())
