import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sweepzip_models.registration import register
from sweepzip_models.simulator import Lidar, drive


@pytest.fixture(scope="module")
def street():
    return next(drive(1, lidar=Lidar(beams=48, firings=600))).xyz


def find_motion(before, now, poses=(None, None), guess=None):
    landmarks, _ = register(before, poses[0], None, None)
    return register(now, poses[1], landmarks, guess)[1]


def moved(xyz, motion):
    return xyz @ motion[:3, :3].T + motion[:3, 3]


@pytest.mark.parametrize("origin", [0.0, 5.4e6])
def test_registration_finds_a_known_motion_even_in_map_coordinates(street, origin):
    turned = Rotation.from_euler("z", 2, degrees=True).apply(street) + np.array([-1.2, 0.1, 0])
    before, now = street + origin, turned[1:] + origin
    motion = find_motion(before, now)
    assert np.median(np.linalg.norm(moved(before[1:], motion) - now, axis=1)) < 0.05


@pytest.mark.parametrize(("points", "error_m"), [(None, 0.2), (20, 0)])
def test_poses_give_a_motion_that_registration_alone_would_miss(street, points, error_m):
    ahead, before = np.eye(4), street[:points]
    ahead[0, 3], now = 30 + error_m, before - [30, 0, 0]
    motion = find_motion(before, now, (np.eye(4), ahead))
    assert np.allclose(moved(before, motion), now, atol=0.05)


def test_registration_follows_a_drive_whose_rings_move_with_the_sensor():
    before, now = drive(2, lidar=Lidar(beams=32, firings=900, compensated=True), poses=True)
    truth = np.linalg.solve(now.pose, before.pose)
    errors = moved(before.xyz, find_motion(before.xyz, now.xyz)) - moved(before.xyz, truth)
    assert np.median(np.linalg.norm(errors, axis=1)) < 0.03 < np.linalg.norm(truth[:3, 3]) / 10


def test_a_guess_that_is_far_off_is_dropped(street):
    guess = np.column_stack([np.eye(3), [0, 0, 500]])
    motion = find_motion(street, street - [1, 0, 0], guess=guess)
    assert np.allclose(moved(street, motion), street - [1, 0, 0], atol=0.05)


def test_clouds_that_do_not_match_give_no_motion_and_no_noise(street, capfd):
    noise = np.random.default_rng(0).uniform(-80, 80, (6000, 3))
    for other in (noise, np.zeros((0, 3)), np.full((500, 3), np.nan), np.ones((500, 3))):
        assert find_motion(other, street) is None
        assert find_motion(street, other) is None
    assert capfd.readouterr().err == ""
