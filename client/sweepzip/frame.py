"""The envelope of a compressed sweep: what can be checked and read without decoding it."""

import struct
import zlib
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from sweepzip.errors import FrameError, OptionError, SweepError
from sweepzip.options import LAYOUT_NAMES, Fidelity
from sweepzip.sweep import XYZ
from sweepzip.v1 import frame_pb2
from sweepzip.wire import SweepHeader, header_from_proto

FORMAT_VERSION = 1
MODEL_HASH_BYTES = 8
FREE_BYTES = 1 << 25
"""Of records, that a frame of any length may describe."""
MAX_EXPANSION = 1024
"""Further bytes of records that each byte of a frame may describe."""
LEAST_POINT_BYTES = 32
"""Decoding a point takes memory and time however small its record is."""
_TRAILER = struct.Struct("<BI")
_CHECKSUM_TAG = frame_pb2.Frame.CHECKSUM_FIELD_NUMBER << 3 | 5  # Wire type 5 is fixed32.


@dataclass(frozen=True, eq=False)
class FrameInfo:
    """A frame whose bytes are intact and whose header makes sense."""

    message: frame_pb2.Frame
    header: SweepHeader
    fidelity: Fidelity

    @property
    def time_ns(self) -> int:
        return self.header.time_ns

    @property
    def sequence(self) -> int:
        return self.message.sequence

    @property
    def keyframe(self) -> bool:
        return self.message.keyframe

    @property
    def layout(self) -> str:
        return LAYOUT_NAMES[self.message.layout]

    @property
    def model_hash(self) -> str:
        return self.message.model_hash.hex()

    @property
    def checksum(self) -> int:
        """Identifies this frame: the next predicted frame holds it as its `reference`."""
        return self.message.checksum

    @property
    def reference(self) -> int | None:
        return None if self.keyframe else self.message.reference

    @property
    def bytes_by_field(self) -> dict[str, int]:
        """Bytes spent on "xyz" and on each other field. The header takes the rest of the frame."""
        spent = zip(self.header.dtype.names or (), self.message.field_bytes, strict=False)
        return {"xyz": self.message.geometry_bytes} | {k: v for k, v in spent if k not in XYZ}


def padded(message: frame_pb2.Frame) -> frame_pb2.Frame:
    """Lengthen a frame, in place, if it is too short for the sweep that it describes."""
    missing = _least_length(header_from_proto(message.header)) - message.ByteSize()
    if missing > 0:
        message.padding += bytes(missing)
    return message


def seal(message: frame_pb2.Frame) -> bytes:
    """Serialise a frame and end it with its checksum."""
    message.ClearField("checksum")
    body = message.SerializeToString(deterministic=True)
    message.checksum = zlib.crc32(body)
    return body + _TRAILER.pack(_CHECKSUM_TAG, message.checksum)


def frame_info(frame: bytes) -> FrameInfo:
    """Check a frame's bytes and read its header. Raises `FrameError`."""
    view = memoryview(frame)
    body, trailer = view[: -_TRAILER.size], view[-_TRAILER.size :]
    if not body or trailer != _TRAILER.pack(_CHECKSUM_TAG, zlib.crc32(body)):
        raise FrameError(f"a frame of {len(view):,} bytes fails its checksum: it is cut or damaged")
    try:
        message = frame_pb2.Frame.FromString(bytes(frame))
    except DecodeError as error:
        raise FrameError(f"these bytes are not a frame: {error}") from None
    if message.format_version != FORMAT_VERSION:
        raise FrameError(
            f"the frame has format version {message.format_version}, and this sweepzip reads "
            f"version {FORMAT_VERSION}; a newer format needs a newer sweepzip"
        )
    if not message.HasField("checksum") or trailer[1:] != message.checksum.to_bytes(4, "little"):
        raise FrameError("these bytes are not a frame: their checksum is not their last field")
    if len(message.model_hash) != MODEL_HASH_BYTES:
        raise FrameError(
            f"frame {message.sequence} names its model in {len(message.model_hash):,} bytes, "
            f"not {MODEL_HASH_BYTES}"
        )
    if not message.layout or message.layout not in LAYOUT_NAMES:
        raise FrameError(f"frame {message.sequence} has the unknown layout {message.layout}")
    mode = message.fidelity.WhichOneof("mode")
    if mode is None or (mode == "lossless" and not message.fidelity.lossless):
        raise FrameError(f"frame {message.sequence} states no fidelity")
    try:
        header, fidelity = header_from_proto(message.header), Fidelity.from_proto(message.fidelity)
    except (SweepError, OptionError) as error:
        raise FrameError(f"frame {message.sequence} has a bad header: {error}") from None
    if len(view) < (least := _least_length(header)):
        raise FrameError(
            f"frame {message.sequence} claims {header.count:,} points of {header.dtype.itemsize:,} "
            f"bytes, which take a frame of at least {least:,} bytes; it has {len(view):,}"
        )
    return FrameInfo(message, header, fidelity)


def _least_length(header: SweepHeader) -> int:
    """Of a frame with this header. It ties a decoder's memory and time to the bytes it is given."""
    dtype = header.dtype
    values = sum(dtype[name].itemsize for name in dtype.names or ())  # Fields may overlap.
    described = header.count * max(dtype.itemsize, values, LEAST_POINT_BYTES)
    return -((FREE_BYTES - described) // MAX_EXPANSION)
