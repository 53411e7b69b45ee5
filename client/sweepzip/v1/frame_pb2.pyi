from sweepzip.v1 import sweep_pb2 as _sweep_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Layout(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LAYOUT_UNSPECIFIED: _ClassVar[Layout]
    LAYOUT_OCTREE: _ClassVar[Layout]
    LAYOUT_SCAN: _ClassVar[Layout]
    LAYOUT_CHAIN: _ClassVar[Layout]
LAYOUT_UNSPECIFIED: Layout
LAYOUT_OCTREE: Layout
LAYOUT_SCAN: Layout
LAYOUT_CHAIN: Layout

class Frame(_message.Message):
    __slots__ = ("format_version", "sequence", "keyframe", "header", "fidelity", "model_hash", "layout", "reference", "side", "lanes", "geometry_bytes", "field_bytes", "content_checksum", "padding", "checksum")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    KEYFRAME_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    FIDELITY_FIELD_NUMBER: _ClassVar[int]
    MODEL_HASH_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    SIDE_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    GEOMETRY_BYTES_FIELD_NUMBER: _ClassVar[int]
    FIELD_BYTES_FIELD_NUMBER: _ClassVar[int]
    CONTENT_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    sequence: int
    keyframe: bool
    header: _sweep_pb2.SweepHeader
    fidelity: Fidelity
    model_hash: bytes
    layout: Layout
    reference: int
    side: bytes
    lanes: _containers.RepeatedScalarFieldContainer[bytes]
    geometry_bytes: int
    field_bytes: _containers.RepeatedScalarFieldContainer[int]
    content_checksum: int
    padding: bytes
    checksum: int
    def __init__(self, format_version: _Optional[int] = ..., sequence: _Optional[int] = ..., keyframe: bool = ..., header: _Optional[_Union[_sweep_pb2.SweepHeader, _Mapping]] = ..., fidelity: _Optional[_Union[Fidelity, _Mapping]] = ..., model_hash: _Optional[bytes] = ..., layout: _Optional[_Union[Layout, str]] = ..., reference: _Optional[int] = ..., side: _Optional[bytes] = ..., lanes: _Optional[_Iterable[bytes]] = ..., geometry_bytes: _Optional[int] = ..., field_bytes: _Optional[_Iterable[int]] = ..., content_checksum: _Optional[int] = ..., padding: _Optional[bytes] = ..., checksum: _Optional[int] = ...) -> None: ...

class Fidelity(_message.Message):
    __slots__ = ("max_error_m", "lossless", "depth")
    MAX_ERROR_M_FIELD_NUMBER: _ClassVar[int]
    LOSSLESS_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    max_error_m: float
    lossless: bool
    depth: int
    def __init__(self, max_error_m: _Optional[float] = ..., lossless: bool = ..., depth: _Optional[int] = ...) -> None: ...

class CodecOptions(_message.Message):
    __slots__ = ("fidelity", "model", "layout", "keyframe_interval")
    FIDELITY_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    KEYFRAME_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    fidelity: Fidelity
    model: str
    layout: Layout
    keyframe_interval: int
    def __init__(self, fidelity: _Optional[_Union[Fidelity, _Mapping]] = ..., model: _Optional[str] = ..., layout: _Optional[_Union[Layout, str]] = ..., keyframe_interval: _Optional[int] = ...) -> None: ...
