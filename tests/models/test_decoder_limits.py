"""What a decoder refuses before it allocates, and that it never refuses the encoder's frames."""

import tracemalloc

import numpy as np
import pytest

from fleet import encode, sweeps
from sweepzip import Sweep, frame_info
from sweepzip.errors import FrameError, OptionError
from sweepzip.frame import seal
from sweepzip_models import Decoder, Encoder
from sweepzip_models.channel import Reader, Writer
from sweepzip_models.lattice import code_float


@pytest.fixture(scope="module")
def frames():
    return encode(sweeps(3))


def test_a_small_frame_that_claims_the_most_points_is_refused_without_allocating(frames):
    message, decoder = frame_info(frames[0]).message, Decoder()
    message.header.shape[0] = 1 << 24
    tracemalloc.start()
    try:
        for read in (decoder.decode, decoder.preview):
            with pytest.raises(FrameError, match="claims 16,777,216 points"):
                read(seal(message))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_sweep_that_costs_nothing_still_gets_a_frame_that_decodes():
    frame = Encoder().encode(Sweep(np.zeros((1_100_000, 3), np.float32)))
    assert 1600 < len(frame) < 1700
    assert Decoder().decode(frame).points.tobytes() == bytes(12 * 1_100_000)


@pytest.mark.parametrize(("limit", "per_point"), [("max_points", 1), ("max_bytes", 16)])
def test_a_decoder_keeps_to_its_own_limits(limit, per_point, frames):
    count = sweeps(1)[0].points.size
    assert Decoder(**{limit: count * per_point}).decode(frames[0]).points.size == count
    strict = Decoder(**{limit: count * per_point - 1})
    for read in (strict.decode, strict.preview):
        with pytest.raises(FrameError, match=f"{limit}={count * per_point - 1:,}"):
            read(frames[0])
    with pytest.raises(OptionError, match=limit):
        Decoder(**{limit: 0})


def test_a_frame_with_an_impossible_pose_leaves_the_history_as_it_was(frames):
    message, decoder = frame_info(frames[1]).message, Decoder()
    message.header.pose.extend([np.inf] * 16)
    decoder.decode(frames[0])
    with pytest.raises(FrameError, match="pose"):
        decoder.decode(seal(message))
    assert decoder.decode(frames[1]).time_ns == sweeps(2)[1].time_ns


def test_a_float_of_more_than_eight_bytes_is_refused():
    writer = Writer()
    writer.blob(bytes(9))
    with pytest.raises(FrameError, match="float of 9 bytes"):
        code_float(Reader(*writer.finish()), None)
