"""How frames depend on each other, on the model, and on nothing else."""

import gc
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib import recfunctions
from scipy.spatial import KDTree

from sweepzip import frame_info, read
from sweepzip.errors import MissingReferenceError, SweepError
from sweepzip.verify import verify
from sweepzip_models import Decoder, Encoder
from sweepzip_models.catalog import shipped_models
from sweepzip_models.simulator import Lidar, drive
from sweepzip_models.walk import Walk

LIDAR = Lidar(beams=24, firings=500, compensated=True)
OPTIONS = [{}, {"lossless": True}, {"depth": 12}, {"depth": 16}, {"layout": "chain"}]
DECODE = """
import pickle, sys
from sweepzip_models import Decoder, runtime
runtime.set_threads(1)
decoder, frames = Decoder(), pickle.load(sys.stdin.buffer)
pickle.dump([decoder.decode(frame).points.tobytes() for frame in frames], sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def sweeps():
    return list(drive(4, seed=3, lidar=LIDAR))


def encoded(sweeps, **options):
    return list(map(Encoder(**options).encode, sweeps))


def test_frames_decode_to_the_same_bits_on_a_plainer_cpu(sweeps):
    frames = [
        frame
        for model in shipped_models()
        for options in OPTIONS
        for frame in encoded(sweeps[:3], model=model, **options)
    ]
    plain = {
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_CBWR": "COMPATIBLE",
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "OMP_NUM_THREADS": "3",
    }
    command, decoder = [sys.executable, "-c", DECODE], Decoder()
    output = subprocess.check_output(command, input=pickle.dumps(frames), env=os.environ | plain)
    assert pickle.loads(output) == [decoder.decode(frame).points.tobytes() for frame in frames]


def test_keyframes_come_on_schedule_and_say_why(sweeps):
    encoder, causes = Encoder(keyframe_interval=3), []

    def encode(sweep, **options):
        info = frame_info(encoder.encode(sweep, **options))
        assert info.keyframe == bool(encoder.keyframe_cause) and info.sequence == len(causes)
        causes.append(encoder.keyframe_cause)

    for sweep in sweeps:
        encode(sweep)
    encode(sweeps[0], keyframe=True)
    encoder.reset()
    assert encoder.history_bytes == 0
    encode(sweeps[1])
    encode(replace(sweeps[2], points=sweeps[2].xyz))
    encode(replace(sweeps[2], points=next(drive(1, lidar=Lidar(beams=9, firings=300))).xyz))
    assert causes == ["start", None, None, "interval", "requested", "reset", "fields", "sensor"]


def test_decoding_can_start_at_any_keyframe_but_cannot_skip_a_frame(sweeps):
    frames, decoder = encoded(sweeps, keyframe_interval=2), Decoder()
    decoder.decode(frames[0])
    with pytest.raises(MissingReferenceError):
        decoder.decode(frames[3])
    for index in (1, 2, 3):
        assert verify(sweeps[index], decoder.decode(frames[index]), frame_info(frames[0]).fidelity)
    assert Decoder().decode(frames[2]).time_ns == sweeps[2].time_ns


def test_a_bare_array_is_refused_with_the_remedy(sweeps):
    with pytest.raises(SweepError, match=r"pass Sweep\(points\)"):
        Encoder().encode(sweeps[0].points)


def test_changing_a_decoded_sweep_does_not_touch_history(sweeps):
    frames, decoder = encoded(sweeps[:2]), Decoder()
    decoder.decode(frames[0]).points[...] = 0
    assert verify(sweeps[1], decoder.decode(frames[1]), frame_info(frames[1]).fidelity) <= 0.005


@pytest.mark.parametrize("options", [{}, {"depth": 12}])
def test_a_wrong_pose_only_costs_bits(options):
    right = list(drive(3, lidar=LIDAR, poses=True))
    wrong = [replace(each, pose=np.diag([1e6**i, 1, 0.5**i, 1])) for i, each in enumerate(right)]
    frames, decoder = encoded(wrong, **options), Decoder()
    for sweep, frame in zip(wrong, frames, strict=True):
        verify(sweep, decoder.decode(frame), frame_info(frame).fidelity)


@pytest.mark.parametrize("layout", ["scan", "octree", "chain"])
def test_a_preview_is_a_sparse_likeness_of_the_keyframe(sweeps, layout):
    frames = encoded(sweeps[:2], layout=layout)
    assert frame_info(frames[0]).layout == layout
    preview = Decoder().preview(frames[0])
    assert 1 / 16 < preview.points.size / sweeps[0].points.size < 1 / 2
    assert np.median(KDTree(sweeps[0].xyz).query(preview.xyz)[0]) < 0.6
    with pytest.raises(MissingReferenceError):
        Decoder().preview(frames[1])


def test_the_bytes_booked_to_fields_add_up_to_the_frame(sweeps):
    (frame,) = encoded(sweeps[:1])
    spent = frame_info(frame).bytes_by_field
    assert min(spent.values()) > 1000 and 0 < len(frame) - sum(spent.values()) < 200


def test_history_saves_a_tenth_of_the_bits_at_depth_12_on_kitti(real_data):
    source = zip(range(4), read(real_data("bench/kitti-odometry-00")), strict=False)
    sweeps = [
        replace(sweep, points=recfunctions.repack_fields(sweep.points[["x", "y", "z"]]), pose=None)
        for _, sweep in source
    ]
    predicted, alone = encoded(sweeps, depth=12), encoded(sweeps, depth=12, keyframe_interval=1)
    assert sum(map(len, predicted[1:])) < 0.9 * sum(map(len, alone[1:]))


def test_a_frame_leaves_no_arrays_waiting_for_the_garbage_collector(sweeps):
    encoder = Encoder()
    encoder.encode(sweeps[0])
    gc.collect()
    gc.disable()
    try:
        encoder.encode(sweeps[1])
        assert not [each for each in gc.get_objects() if type(each) is Walk]
    finally:
        gc.enable()
