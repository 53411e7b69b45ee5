"""Poses from positions and angles."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


def pose_of(position_m: ArrayLike, roll_pitch_yaw_rad: Iterable[float]) -> np.ndarray:
    """The (4, 4) transform that turns about x, y and z, in that order, and then moves."""
    pose = np.eye(4)
    for (a, b), angle in zip(((1, 2), (2, 0), (0, 1)), roll_pitch_yaw_rad, strict=True):
        turn = np.eye(4)
        turn[a, a] = turn[b, b] = np.cos(angle)
        turn[b, a], turn[a, b] = np.sin(angle), -np.sin(angle)
        pose = turn @ pose
    pose[:3, 3] = position_m
    return pose
