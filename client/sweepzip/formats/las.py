"""LAS and LAZ. Positions become float64 metres, and every other field stays as it is stored."""

import base64
import struct
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from sweepzip.errors import FileError
from sweepzip.formats import table
from sweepzip.formats.items import Cloud, Facts
from sweepzip.formats.registry import needs_extra
from sweepzip.sweep import XYZ

with needs_extra("las"):
    import laspy
    import lazrs
    from laspy.vlrs.known import ExtraBytesVlr

POINTS_PER_SWEEP = 1 << 21
"""A survey tile can be far larger than any sweep, so it is read in blocks."""
_GRID = ("X", "Y", "Z")
_IDENTITY = slice(24, 94)
"""The version, system, software and date, which laspy would change."""
_LEGACY_COUNTS, _COUNTS = slice(107, 131), slice(247, 295)
"""All points and the first five returns: as uint32 for old readers, and since 1.4 as uint64."""
_EVLR_HEAD_BYTES, _EVLR_LENGTH = 60, slice(20, 28)
_INT32_MAX = 2**31 - 1
_MALFORMED = (laspy.LaspyException, lazrs.LazrsError, struct.error, ValueError, EOFError)


def load(path: Path, fields: str | None) -> Iterator[tuple[np.ndarray, Facts]]:
    try:
        with laspy.open(path) as reader:
            header = reader.header
            _check(header, path.stat().st_size)
            _check_evlrs(path, header)
            facts = _describe(path, header.copy())
            for _ in range(0, max(header.point_count, 1), POINTS_PER_SWEEP):
                yield _to_metres(reader.read_points(POINTS_PER_SWEEP).array, header), facts
    except _MALFORMED as error:
        raise FileError(f"not a readable LAS or LAZ file: {error}") from None


def save(path: Path, format: str, clouds: Iterable[Cloud]) -> None:
    remaining = iter(clouds)
    first = next(remaining)
    if first.facts:
        header = laspy.open(BytesIO(base64.b64decode(first.facts["header"]))).header
        blocks: Iterable[np.ndarray] = (cloud.sweep.points for cloud in chain([first], remaining))
    else:
        header, points = _new_header(first.sweep.points.reshape(-1))
        blocks = [points]
    with path.open("w+b") as file:
        _write(file, header, blocks, compress=format == "laz")
        if first.facts:
            file.seek(_IDENTITY.start)
            file.write(bytes.fromhex(first.facts["identity"]))
        if first.facts.get("legacy_counts"):  # laspy leaves them 0.
            file.seek(_COUNTS.start)
            counts = np.frombuffer(file.read(_COUNTS.stop - _COUNTS.start), "<u8")
            file.seek(_LEGACY_COUNTS.start)
            file.write(counts.astype("<u4").tobytes())


def _describe(path: Path, header: laspy.LasHeader) -> Facts:
    """The file without its points, and without a COPC index, which holds their byte positions."""
    is_copc = any(vlr.user_id == "copc" for vlr in header.vlrs)
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "copc"]
    header.version = max(header.version, laspy.header.Version(1, 1))  # laspy writes no 1.0.
    header.creation_date = date.min  # Or laspy puts today's where a file has none.
    blank = BytesIO()
    _write(blank, header, [], compress=False)
    with path.open("rb") as file:
        start = file.read(_LEGACY_COUNTS.stop)
    return {
        "header": base64.b64encode(blank.getvalue()).decode(),
        "identity": start[_IDENTITY].hex(),
        "legacy_counts": header.version.minor >= 4 and any(start[_LEGACY_COUNTS]),
        "grid_m": np.abs(header.scales).tolist(),
        "copc": is_copc,
    }


def _check(header: laspy.LasHeader, size: int) -> None:
    if header.start_of_waveform_data_packet_record:
        raise FileError("it holds waveform packets, which sweepzip cannot carry")
    if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
        raise FileError(f"the scales {header.scales} and offsets {header.offsets} are unusable")
    end = header.start_of_first_evlr if header.number_of_evlrs else size
    room = (min(end, size) - header.offset_to_point_data) // header.point_format.size
    if not header.are_points_compressed and room != header.point_count:
        raise FileError(f"the header declares {header.point_count:,} points; the data has {room:,}")


def _check_evlrs(path: Path, header: laspy.LasHeader) -> None:
    """laspy reads a cut record without complaint, and it would be restored as a whole one."""
    end, size = header.start_of_first_evlr, path.stat().st_size
    with path.open("rb") as file:
        for _ in range(header.number_of_evlrs):
            file.seek(min(end, size))
            head = file.read(_EVLR_HEAD_BYTES)
            end += _EVLR_HEAD_BYTES + int.from_bytes(head[_EVLR_LENGTH], "little")
            if end > size:
                raise FileError(f"it is cut: its EVLRs need {end:,} bytes, and it has {size:,}")


def _write(
    file: IO[bytes], header: laspy.LasHeader, blocks: Iterable[np.ndarray], compress: bool
) -> None:
    # As plain bytes, the extra dimensions' limits are safe from laspy, which sets them wrongly.
    header.vlrs[:] = [
        laspy.VLR(vlr.user_id, vlr.record_id, vlr.description, vlr.record_data_bytes())
        if isinstance(vlr, ExtraBytesVlr)
        else vlr
        for vlr in header.vlrs
    ]
    # "ignore" lets laspy write back the text that is not ASCII, which it read as bytes.
    options = {"do_compress": compress, "closefd": False, "encoding_errors": "ignore"}
    with laspy.LasWriter(file, header, **options) as writer:
        for points in blocks:
            writer.write_points(
                laspy.PackedPointRecord(_to_grid(points, header), header.point_format)
            )
        if header.evlrs:
            writer.write_evlrs(header.evlrs)


def _sweep_type(stored: np.dtype) -> np.dtype:
    others = [(name, stored[name]) for name in stored.names or () if name not in _GRID]
    return np.dtype([*((axis, "f8") for axis in XYZ), *others])


def _after(records: np.ndarray, start: int) -> np.ndarray:
    """The bytes of each record from `start` on, which copy faster as one than field by field."""
    size = records.itemsize
    layout = {"names": ["rest"], "formats": [f"V{size - start}"], "offsets": [start]}
    return records.view(np.dtype({**layout, "itemsize": size}))["rest"]  # type: ignore[call-overload]


def _to_metres(stored: np.ndarray, header: laspy.LasHeader) -> np.ndarray:
    points = np.empty(len(stored), _sweep_type(stored.dtype))
    for axis, name, scale, offset in zip(XYZ, _GRID, header.scales, header.offsets, strict=True):
        points[axis] = stored[name] * scale + offset
    _after(points, 3 * 8)[:] = _after(stored, 3 * 4)
    return points


def _to_grid(points: np.ndarray, header: laspy.LasHeader) -> np.ndarray:
    stored = np.zeros(len(points), header.point_format.dtype())
    for axis, name, scale, offset in zip(XYZ, _GRID, header.scales, header.offsets, strict=True):
        steps = np.subtract(points[axis], offset, dtype=float)
        steps /= scale
        # A point at the grid's edge may have moved past it, and clipping only moves it back.
        stored[name] = np.rint(steps, out=steps).clip(-_INT32_MAX - 1, _INT32_MAX, out=steps)
    for name in points.dtype.names or ():
        if name not in XYZ:
            stored[name] = points[name]
    return stored


def _new_header(points: np.ndarray) -> tuple[laspy.LasHeader, np.ndarray]:
    """A header with the finest grid that spans the points, and the points with its field names."""
    columns = [points[axis].copy() if len(points) else np.zeros(1) for axis in XYZ]
    low, high = np.array([(column.min(), column.max()) for column in columns], float).T
    if not np.isfinite([low, high]).all():
        raise FileError("LAS cannot hold NaN or infinite positions; use pcd, ply or npy")
    fields = {k: points.dtype[k] for k in points.dtype.names or () if k not in XYZ}
    fitting = (n for n in (10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0) if _fields_of_format(n) <= set(fields))
    header = laspy.LasHeader(version="1.4", point_format=next(fitting, 6))
    header.generating_software = "sweepzip"
    header.offsets = np.round((low + high) / 2)
    reach = (high - low).max() / 2 + 1
    if reach > _INT32_MAX / 1000:
        raise FileError(f"LAS cannot hold points {2 * reach:g} m apart to a millimetre")
    header.scales = np.full(3, 10 ** np.ceil(np.log10(reach / _INT32_MAX)))
    standard, names = header.point_format.dtype(), {}
    taken = {*(standard.names or ()), *header.point_format.dimension_names}
    for name, field in fields.items():
        names[name] = name
        if name in (standard.names or ())[3:] and np.can_cast(field, standard[name]):
            continue
        # Such as a float intensity, which LAS's own field would round.
        while names[name] in taken or (names[name] != name and names[name] in fields):
            names[name] += "_"
        if len(names[name].encode()) > 32 or field.shape not in ((), (2,), (3,)):
            raise FileError(f"LAS cannot hold the field {name!r} of type {field}")
        taken.add(names[name])
        kind = np.dtype((table.portable(field.base), field.shape))
        header.add_extra_dim(laspy.ExtraBytesParams(names[name], kind))
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for described in vlr.extra_bytes_structs:  # Claim no limits.
            described.options &= ~(described.MIN_BIT_MASK | described.MAX_BIT_MASK)
    return header, table.renamed(points, [names.get(k, k) for k in points.dtype.names or ()])


@cache
def _fields_of_format(number: int) -> frozenset[str]:
    return frozenset(laspy.PointFormat(number).dtype().names[3:])
