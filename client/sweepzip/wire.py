"""Sweeps to and from their protobuf messages."""

import math
from dataclasses import dataclass

import numpy as np

from sweepzip.errors import SweepError
from sweepzip.sweep import (
    MAX_VALUES_PER_POINT,
    Sweep,
    check_field_shape,
    check_name,
    check_record_size,
    check_records,
    checked_pose,
)
from sweepzip.v1 import sweep_pb2

FIELD_TYPES = {
    number: np.dtype(name.removeprefix("FIELD_TYPE_").lower())
    for name, number in sweep_pb2.FieldType.items()
    if number
}
_TYPE_NAMES = {dtype: sweep_pb2.FieldType.Name(number) for number, dtype in FIELD_TYPES.items()}


@dataclass(frozen=True, eq=False)
class SweepHeader:
    """Everything about a sweep but its points."""

    dtype: np.dtype
    shape: tuple[int, ...]
    time_ns: int
    pose: np.ndarray | None
    frame_id: str

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def sweep(self, points: np.ndarray) -> Sweep:
        return Sweep(points.reshape(self.shape), self.time_ns, self.pose, self.frame_id)


def header_to_proto(sweep: Sweep) -> sweep_pb2.SweepHeader:
    dtype = sweep.points.dtype
    assert dtype.names is not None and dtype.fields is not None
    fields = [
        sweep_pb2.Field(
            name=name,
            offset=dtype.fields[name][1],
            type=_TYPE_NAMES[dtype[name].base.newbyteorder("=")],
            shape=dtype[name].shape,
            big_endian=dtype[name].base.str.startswith(">"),
        )
        for name in dtype.names
    ]
    return sweep_pb2.SweepHeader(
        time_ns=sweep.time_ns,
        shape=sweep.points.shape,
        point_step=dtype.itemsize,
        fields=fields,
        pose=() if sweep.pose is None else sweep.pose.ravel().tolist(),
        frame_id=sweep.frame_id,
    )


def header_from_proto(message: sweep_pb2.SweepHeader) -> SweepHeader:
    """Raises `SweepError` for a header that no valid sweep has."""
    if len(message.fields) > MAX_VALUES_PER_POINT:
        raise SweepError(f"{len(message.fields):,} fields are over {MAX_VALUES_PER_POINT:,}")
    names = [field.name for field in message.fields]
    if len(set(names)) < len(names):
        raise SweepError(f"a field name is repeated in {names!r:.300}")
    check_record_size(message.point_step)
    dtype = np.dtype(
        {
            "names": names,
            "formats": [_field_type(field, message.point_step) for field in message.fields],
            "offsets": [field.offset for field in message.fields],
            "itemsize": message.point_step,
        }
    )
    shape = tuple(message.shape)
    check_records(dtype, shape)
    if len(message.pose) not in (0, 16):
        raise SweepError(f"pose has {len(message.pose)} entries; give 16, or none")
    pose = checked_pose(np.reshape(message.pose, (4, 4))) if message.pose else None
    check_name("frame_id", message.frame_id)
    return SweepHeader(dtype, shape, message.time_ns, pose, message.frame_id)


def sweep_to_proto(sweep: Sweep) -> sweep_pb2.Sweep:
    return sweep_pb2.Sweep(header=header_to_proto(sweep), data=record_bytes(sweep.points))


def sweep_from_proto(message: sweep_pb2.Sweep) -> Sweep:
    header, data = header_from_proto(message.header), message.data
    expected = header.count * header.dtype.itemsize
    if len(data) != expected:
        raise SweepError(
            f"data has {len(data):,} bytes, but {header.count:,} points "
            f"of {header.dtype.itemsize} bytes need {expected:,}"
        )
    return header.sweep(np.frombuffer(bytearray(data), header.dtype))


def record_bytes(points: np.ndarray) -> bytes:
    """The records of an array with padding as zeros: it may hold fields left out by a view."""
    assert points.dtype.fields is not None
    covered = np.zeros(points.dtype.itemsize, bool)
    for field, offset, *_ in points.dtype.fields.values():
        covered[offset : offset + field.itemsize] = True
    if covered.all():
        return points.tobytes()
    clean = np.zeros(points.shape, points.dtype)
    for name in points.dtype.fields:
        clean[name] = points[name]
    return clean.tobytes()


def _field_type(field: sweep_pb2.Field, point_step: int) -> np.dtype:
    check_name("a field name", field.name)
    if field.type not in FIELD_TYPES:
        raise SweepError(f"field {field.name!r} has the unknown type {field.type}")
    base = FIELD_TYPES[field.type].newbyteorder(">" if field.big_endian else "<")
    shape = tuple(field.shape)
    check_field_shape(field.name, shape)
    end = field.offset + base.itemsize * math.prod(shape)
    if end > point_step:
        raise SweepError(
            f"field {field.name!r} ends at byte {end}, past the record's end at {point_step}"
        )
    return np.dtype((base, shape))
