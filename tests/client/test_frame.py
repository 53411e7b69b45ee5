"""What a frame's envelope refuses, even under a valid checksum."""

import struct
import zlib

import numpy as np
import pytest

from sweepzip import Sweep, frame_info
from sweepzip.errors import FrameError
from sweepzip.frame import padded, seal
from sweepzip.v1 import frame_pb2, sweep_pb2
from sweepzip.wire import header_to_proto


def message(points=4):
    header = header_to_proto(Sweep(np.zeros((4, 4), np.float32)))
    header.shape[0] = points
    return frame_pb2.Frame(
        format_version=1,
        keyframe=True,
        header=header,
        fidelity=frame_pb2.Fidelity(lossless=True),
        model_hash=bytes(8),
        layout=frame_pb2.LAYOUT_CHAIN,
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.header.pose.extend([np.nan] * 16), "NaN"),
        (lambda m: setattr(m.header, "frame_id", "x" * 2000), "frame_id"),
        (lambda m: setattr(m.header, "point_step", 1 << 30), "1,073,741,824"),
        (lambda m: setattr(m.header.fields[3], "name", "x" * 10**5), "field name"),
        (lambda m: m.header.fields.extend([sweep_pb2.Field()] * 10**4), "10,004 fields"),
        (lambda m: m.header.fields[3].shape.extend([1] * 10**4), "4 dimensions"),
        (lambda m: m.header.shape.extend([1] * 10**4), "rows, columns"),
        (lambda m: setattr(m.fidelity, "lossless", False), "no fidelity"),
        (lambda m: setattr(m, "model_hash", bytes(10**4)), "10,000 bytes"),
    ],
)
def test_an_impossible_header_is_refused_in_a_few_words(change, cause):
    frame = message()
    assert frame_info(seal(frame)).keyframe
    change(frame)
    with pytest.raises(FrameError, match=cause) as caught:
        frame_info(seal(frame))
    assert len(str(caught.value)) < 300


def test_a_checksum_hidden_in_another_field_is_refused():
    side_of_five_bytes = b"\x4a\x05"
    body = message().SerializeToString() + side_of_five_bytes
    with pytest.raises(FrameError, match="last field"):
        frame_info(body + struct.pack("<BI", 0x7D, zlib.crc32(body)))


def test_a_short_frame_may_describe_a_million_points_but_not_two():
    assert frame_info(seal(message(1 << 20))).header.count == 1 << 20
    with pytest.raises(FrameError, match=r"2,097,152 points .* at least 32,768 bytes"):
        frame_info(seal(message(1 << 21)))


def test_wide_records_and_overlapping_fields_count_against_a_frames_length():
    wide, overlapping = message(1 << 10), message(1 << 20)
    wide.header.point_step = 1 << 20
    for name in "abcdefgh":
        overlapping.header.fields.add(name=name, offset=12, type=sweep_pb2.FIELD_TYPE_FLOAT32)
    for frame in (wide, overlapping):
        with pytest.raises(FrameError, match="at least"):
            frame_info(seal(frame))


@pytest.mark.parametrize(("points", "least"), [(4, 0), (1 << 21, 32_768), (1 << 24, 491_520)])
def test_padding_makes_a_frame_just_long_enough(points, least):
    plain, frame = seal(message(points)), seal(padded(message(points)))
    assert frame_info(frame).header.count == points
    assert frame == plain if not least else least <= len(frame) < least + 16
