from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sweepzip.errors import FrameError
from sweepzip_models.channel import Reader, Writer
from sweepzip_models.sensor import (
    ALONG_TURN,
    Sensor,
    SensorTracker,
    code_sensor,
    locate,
    same_calibration,
    sharpened,
    tracker,
    trig,
)
from sweepzip_models.sensor.geometry import trace
from sweepzip_models.sensor.model import Calibration
from sweepzip_models.simulator import Lidar, drive

LIDAR = Lidar(beams=16, firings=600, elevations_deg=(0, -24))
ROUNDED = replace(LIDAR, firings=1000, decimals=3, xyz_type="<f8")


@cache
def sweeps(lidar, count=1):
    return [sweep.xyz for sweep in drive(count, lidar=lidar)]


def compensated(xyz, velocity, spin):
    """As KITTI's odometry sweeps were made from its raw ones."""
    xyz = xyz.astype("f4").astype("f8")
    time = np.arctan2(xyz[:, 1:2], xyz[:, :1]) / (2 * np.pi)
    moved = Rotation.from_rotvec(-time * spin).apply(xyz) + time * velocity
    return moved.astype("f4").astype("f8")


def two_beams():
    """One level beam, and one that climbs at 3 in 4 from 10 cm up; 360 firings a turn."""
    table = np.array([[0, 0.75], [0, 0.1], [0, 0], [0, 0], [0, 0], [0, 0]])
    return Sensor(Calibration.of(table, 30, np.array([1, 0]), 360, 0.002, 0))


def test_trigonometry_agrees_with_numpy():
    turns = np.append(np.random.default_rng(0).uniform(-3, 3, 500), np.arange(-8, 9) / 8)
    for angle in turns:
        sin, cos = np.sin(2 * np.pi * angle), np.cos(2 * np.pi * angle)
        assert trig.sincos(angle) == pytest.approx((sin, cos), abs=1e-11)
        assert trig.wrap(trig.atan2(7 * sin, 7 * cos) - angle) == pytest.approx(0, abs=1e-11)


def test_locate_measures_from_the_nearest_ray():
    azimuth = np.radians(90.25)
    points = np.array([[10, 0, 0.02], [8 * np.cos(azimuth), 8 * np.sin(azimuth), 6.05]])
    seen = locate(two_beams(), points)
    assert seen.beam.tolist() == [0, 1]
    assert seen.cone_m == pytest.approx([0.02, -0.04], abs=1e-6)
    assert seen.firing_m == pytest.approx([0, 8 * np.radians(0.25)], abs=1e-6)
    assert seen.firing_gap_m == pytest.approx(np.radians([10, 8]))
    assert seen.range_m == pytest.approx([10, 9.97], abs=1e-6)
    assert seen.along.tolist() == [0, round(90.25 / 360 * ALONG_TURN)]


@pytest.mark.parametrize("twist", [np.zeros(8), np.array([16, -16, 16, 0.5, 0.5, 0.5, 2, 1])])
def test_locate_gives_finite_answers_for_any_position(twist):
    odd = [0, -0.0, 1e-300, 1, -1e30, 1e308, np.nan, np.inf]
    points = np.array(np.meshgrid(odd, odd, odd)).reshape(3, -1).T
    seen = locate(Sensor(two_beams().calibration, twist), points)
    assert np.isfinite([seen.cone_m, seen.firing_m, seen.firing_gap_m, seen.range_m]).all()
    assert set(seen.beam) <= {0, 1}
    assert seen.along.min() >= 0
    assert seen.along.max() < ALONG_TURN


def test_locate_undoes_trace_under_a_twist():
    rng = np.random.default_rng(1)
    sensor = Sensor(two_beams().calibration, np.array([-2, 0.1, 0.03, 0.004, -0.01, 0.05, 0, 0]))
    beam, range_m = rng.integers(2, size=3000), rng.uniform(4, 90, 3000)
    seen = locate(sensor, trace(sensor, beam, rng.integers(-170, 170, 3000) / 360, range_m))
    assert np.array_equal(seen.beam, beam)
    assert np.abs([seen.cone_m, seen.firing_m, seen.range_m - range_m]).max() < 1e-4


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "lidar",
    [
        LIDAR,
        replace(LIDAR, order="firing", range_step_m=0.008, clockwise=True, serial=1),
        replace(LIDAR, beams=5, firings=1024, range_step_m=0.0025, placeholder="nan", serial=2),
        ROUNDED,
    ],
)
def test_blind_fit_finds_the_beams_and_both_lattices(lidar, shuffled):
    (xyz,) = sweeps(lidar)
    sensor = SensorTracker().track(np.random.default_rng(0).permutation(xyz) if shuffled else xyz)
    slopes = np.tan(np.radians(np.linspace(-24, 0, lidar.beams)))
    assert sensor.elevations == pytest.approx(slopes, abs=3e-4)
    assert sensor.calibration.ticks == lidar.firings
    assert sensor.calibration.step_m == pytest.approx(lidar.range_step_m, rel=1e-4)
    assert not sensor.moving


def test_tracker_follows_abrupt_motion_without_a_new_calibration():
    motions = [
        ([-0.002, 0, 0], [0, 0, 0.001]),
        ([-0.4, 0.02, 0.01], [0.002, -0.004, 0.05]),
        ([-2.5, 0, -0.03], [-0.004, 0.006, -0.02]),
    ]
    follower, sensors = SensorTracker(), []
    for xyz, (velocity, spin) in zip(sweeps(ROUNDED, 3), motions, strict=True):
        moved, twist = compensated(xyz, velocity, spin), [*velocity, *spin]
        sensors.append(follower.track(moved))
        assert sensors[-1].twist[:6] == pytest.approx(twist, abs=2e-4)
        assert sharpened(sensors[-1], moved).twist[:6] == pytest.approx(twist, abs=1e-6)
        assert same_calibration(sensors[0], sensors[-1])


def test_tracker_refits_when_the_sensor_changes():
    follower = SensorTracker()
    first, second = (follower.track(xyz) for xyz in sweeps(LIDAR, 2))
    other = follower.track(*sweeps(replace(LIDAR, beams=9, serial=3)))
    assert same_calibration(first, second)
    assert not same_calibration(first, other)
    assert len(other.elevations) == 9


def test_tracker_backs_off_on_a_stream_without_cones(monkeypatch):
    fits, fit_sensor = [], tracker.fit_sensor
    monkeypatch.setattr(tracker, "fit_sensor", lambda *cloud: fits.append(1) or fit_sensor(*cloud))
    follower, cloud = SensorTracker(), np.random.default_rng(0).normal(0, 9, (1000, 3))
    assert all(follower.track(cloud) is None for _ in range(300))
    assert 2 <= len(fits) <= 6
    assert any(follower.track(*sweeps(LIDAR)) for _ in range(256))


@pytest.mark.parametrize("count", [0, 1, 100])
def test_tiny_clouds_have_no_sensor(count):
    assert SensorTracker().track(sweeps(LIDAR)[0][:count]) is None


def test_a_sensor_travels_in_full_once_and_then_as_its_twist():
    calibration = SensorTracker().track(*sweeps(LIDAR)).calibration
    sent, received, sizes = None, None, []
    for twist in (np.zeros(8), np.zeros(8), np.linspace(-0.3, 0.4, 8)):
        sensor, writer = Sensor(calibration, twist), Writer()
        sent = code_sensor(writer, sensor, sent)
        received = code_sensor(Reader(*writer.finish()), None, received)
        assert same_calibration(received, sensor)
        assert received.twist.tobytes() == sent.twist.tobytes() == sensor.twist.tobytes()
        sizes.append(writer.size_bytes)
    assert sizes[0] > 100
    assert sizes[1] == 2
    assert sizes[2] < 50


def test_a_frame_cannot_reuse_a_calibration_that_its_reference_lacks():
    writer = Writer()
    code_sensor(writer, two_beams(), two_beams())
    with pytest.raises(FrameError, match="its reference has none"):
        code_sensor(Reader(*writer.finish()), None, None)
