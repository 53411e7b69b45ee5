"""Draco, LAZ and zstd, each as a coder of quantised columns with a few settings to choose from."""

import io
import struct
from collections.abc import Sequence
from typing import Any, Protocol

import laspy
import numpy as np
import zstandard

from sweepzip_models.evaluation.quantise import Columns, Unsupported

Types = Sequence[np.dtype]


class Peer(Protocol):
    name: str
    settings: tuple[Any, ...]
    grid_bits: int | None
    """The widest coordinate that it holds, or None if it also takes the bits of floats."""

    def encode(self, columns: Columns, setting: Any) -> bytes: ...

    def decode(self, data: bytes, types: Types) -> Columns: ...


class Draco:
    """Level 10, as a k-d tree or as a sequence."""

    name = "Draco"
    settings = ("k-d tree", "sequence")
    grid_bits: int | None = 22  # Its quantiser works in float32.

    def __init__(self) -> None:
        try:
            import DracoPy
        except ImportError:
            raise Unsupported("it needs pip install '.[eval]'") from None
        self._draco = DracoPy

    def encode(self, columns: Columns, setting: str) -> bytes:
        xyz = np.column_stack(columns[:3])
        bits = max(int(xyz.max()).bit_length(), 1)
        attributes = {number: self._attribute(codes) for number, codes in enumerate(columns[3:])}
        return self._draco.encode(
            xyz.astype(np.float32),
            quantization_bits=bits,
            quantization_range=2**bits - 1,
            quantization_origin=[0, 0, 0],
            compression_level=10,
            preserve_order=setting == "sequence",
            generic_attributes=attributes or None,
        )

    def decode(self, data: bytes, types: Types) -> Columns:
        cloud = self._draco.decode(data)
        columns = list(np.round(cloud.points).T)
        for number, dtype in enumerate(types[3:]):
            parts = cloud.get_attribute_by_unique_id(number)["data"]
            whole = parts if parts.shape[1] == 1 else parts.astype(np.uint16, order="C").view(dtype)
            columns.append(whole[:, 0])
        return [codes.astype(dtype) for codes, dtype in zip(columns, types, strict=True)]

    @staticmethod
    def _attribute(codes: np.ndarray) -> np.ndarray:
        """Draco has no 64-bit attributes, and predicts 32-bit ones with signed arithmetic."""
        parts = codes if codes.max() < 1 << 24 else codes.view(np.uint16)
        return parts.reshape(len(codes), -1)


class Laz:
    """Point format 0, 1 or 6. Fields use the intensity and time coders first, then extra bytes."""

    name = "LAZ"
    settings = (0, 1, 6)
    grid_bits: int | None = 31

    def encode(self, columns: Columns, setting: int) -> bytes:
        header = laspy.LasHeader(point_format=setting)
        places = self._places(header, [codes.dtype for codes in columns])
        header.add_extra_dims(
            [
                laspy.ExtraBytesParams(place, codes.dtype)
                for place, codes in zip(places, columns, strict=True)
                if place.startswith("extra")
            ]
        )
        points = laspy.PackedPointRecord.zeros(len(columns[0]), header.point_format)
        points["return_number"][:] = points["number_of_returns"][:] = 1
        for place, codes in zip(places, columns, strict=True):
            self._slot(points.array, place)[:] = codes
        file = io.BytesIO()
        with laspy.LasWriter(file, header, True, laspy.LazBackend.Lazrs, closefd=False) as writer:
            writer.write_points(points)
        return file.getvalue()

    def decode(self, data: bytes, types: Types) -> Columns:
        las = laspy.read(io.BytesIO(data), laz_backend=laspy.LazBackend.Lazrs)
        pairs = zip(self._places(las.header, types), types, strict=True)
        return [self._slot(las.points.array, place).astype(dtype) for place, dtype in pairs]

    @staticmethod
    def _places(header: laspy.LasHeader, types: Types) -> list[str]:
        places, standard = ["X", "Y", "Z"], set(header.point_format.standard_dimension_names)
        for dtype in types[3:]:
            place = "intensity" if dtype.itemsize <= 2 else "gps_time"
            free = place in standard and place not in places
            places.append(place if free else f"extra{len(places)}")
        return places

    @staticmethod
    def _slot(records: np.ndarray, place: str) -> np.ndarray:
        """LAZ predicts the bits of a time as a 64-bit integer."""
        return records[place].view(np.uint64) if place == "gps_time" else records[place]


class Zstd:
    """Level 19 on the byte planes of each column, or of its differences if they pack smaller."""

    name = "zstd"
    settings = (19,)
    grid_bits: int | None = None
    _HEAD = struct.Struct("<?I")

    def encode(self, columns: Columns, setting: int) -> bytes:
        data = b""
        for codes in columns:
            steps = np.diff(codes, prepend=codes.dtype.type(0)).view(f"i{codes.itemsize}")
            zigzag = (steps << 1) ^ (steps >> 8 * codes.itemsize - 1)
            differenced = len(self._pack(zigzag, 1)) < len(self._pack(codes, 1))
            packed = self._pack(zigzag if differenced else codes, setting)
            data += self._HEAD.pack(differenced, len(packed)) + packed
        return data

    def decode(self, data: bytes, types: Types) -> Columns:
        file, columns = io.BytesIO(data), []
        for dtype in types:
            differenced, size = self._HEAD.unpack(file.read(self._HEAD.size))
            reader = zstandard.ZstdDecompressor().stream_reader(
                file.read(size), read_across_frames=True
            )
            planes = np.frombuffer(reader.readall(), np.uint8).reshape(dtype.itemsize, -1)
            codes = planes.T.copy().view(dtype)[:, 0]
            if differenced:
                codes = np.cumsum((codes >> 1) ^ -(codes & 1), dtype=dtype)
            columns.append(codes)
        return columns

    @staticmethod
    def _pack(codes: np.ndarray, level: int) -> bytes:
        planes = codes.view(np.uint8).reshape(len(codes), -1).T
        return b"".join(zstandard.compress(plane.tobytes(), level) for plane in planes)


PEERS: dict[str, type[Peer]] = {"draco": Draco, "laz": Laz, "zstd": Zstd}
