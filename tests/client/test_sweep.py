import subprocess
import sys

import numpy as np
import pytest

from sweepzip import Sweep
from sweepzip.errors import SweepError
from sweepzip.options import CodecOptions
from sweepzip.wire import sweep_from_proto, sweep_to_proto

XYZ_FIELDS = [(axis, "f4") for axis in "xyz"]


def test_a_plain_array_gets_named_fields():
    sweep = Sweep(np.arange(8, dtype=np.float32).reshape(2, 4))
    assert sweep.points["intensity"].tolist() == [3, 7]
    assert sweep.xyz.tolist() == [[0, 1, 2], [4, 5, 6]]


def test_a_sweep_crosses_the_wire_whole():
    dtype = [("x", ">f8"), ("y", "<f4"), ("z", "<i2"), ("normal", "<f2", 3), ("hit", "?")]
    points = np.ones((2, 3), dtype)
    points["x"] = np.arange(6).reshape(2, 3)
    back = sweep_from_proto(sweep_to_proto(Sweep(points, -5, 2 * np.eye(4), "tôp")))
    assert back.points.dtype == points.dtype and np.array_equal(back.points, points)
    assert (back.time_ns, back.frame_id, back.pose.trace()) == (-5, "tôp", 8)


def test_a_field_left_out_by_a_view_is_not_sent():
    points = np.zeros(4, [("x", "f4"), ("secret", "S4"), ("y", "f4"), ("z", "f4")])
    points["secret"] = b"1234"
    assert sweep_to_proto(Sweep(points[["x", "y", "z"]])).data == bytes(64)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"points": np.zeros((4, 5))}, r"shape \(4, 5\)"),
        ({"time_ns": 1.5}, "whole number"),
        ({"time_ns": 1 << 63}, "64-bit"),
        ({"pose": np.eye(3)}, "pose has shape"),
        ({"pose": np.full((4, 4), np.nan)}, "NaN"),
        ({"pose": "none"}, "pose must be an array"),
        ({"points": [[1, 2, 3], [4]]}, "points must be an array"),
        ({"frame_id": "\udc80"}, "not valid Unicode"),
        ({"points": np.zeros(1, [*XYZ_FIELDS, ("a", "u1", (1,) * 5)])}, "4 dimensions"),
        ({"points": np.zeros(1, [*XYZ_FIELDS, ("a", "u1", 0)])}, r"shape \(0,\)"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(SweepError, match=cause):
        Sweep(**{"points": np.zeros((4, 3))} | arguments)


@pytest.mark.parametrize("fidelity", [{"max_error": 0.02}, {"lossless": True}, {"depth": 9}])
def test_options_cross_the_wire_whole(fidelity):
    options = CodecOptions.of(**fidelity, model="fast", layout="octree", keyframe_interval=3)
    assert CodecOptions.from_proto(options.to_proto()) == options


def test_importing_the_client_loads_neither_torch_nor_numba():
    code = "import sys, sweepzip; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
