"""What compression does to odometry (KISS-ICP) and to ground segmentation (Patchwork++)."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sweepzip.errors import OptionError
from sweepzip.sweep import Sweep
from sweepzip_models.evaluation.metrics import measurable

_NEAREST_M = 0.5  # Closer points are a driver's placeholders, or the vehicle itself.
_VOXEL_M = 1.0  # What KISS-ICP's own command uses with its default range of 100 m.


@dataclass(frozen=True)
class Drift:
    """The root mean square difference between two estimates of each sweep-to-sweep motion."""

    translation_m: float
    rotation_deg: float


@dataclass(frozen=True)
class Effect:
    odometry_vs_original: Drift | None
    """None with a single sweep."""
    odometry_vs_recorded: Drift | None
    """None unless the sweeps carry poses."""
    ground_iou: float


class Perception:
    """Runs both tasks on one version of a drive."""

    def __init__(self, sensor_height_m: float) -> None:
        try:
            import pypatchworkpp
            from kiss_icp.config import KISSConfig
            from kiss_icp.kiss_icp import KissICP
        except ImportError:
            raise OptionError("--downstream needs pip install '.[downstream]'") from None
        config = KISSConfig()
        config.data.deskew, config.mapping.voxel_size = False, _VOXEL_M
        config.registration.max_num_threads = 1  # Sums in a fixed order give repeatable poses.
        parameters = pypatchworkpp.Parameters()
        parameters.sensor_height, parameters.enable_RNR = sensor_height_m, False
        self._odometry = KissICP(config)
        with _muted():
            self._segmenter = pypatchworkpp.patchworkpp(parameters)
        self._poses: list[np.ndarray] = []
        self._recorded: list[np.ndarray | None] = []
        self._xyz, self._ground = np.empty((0, 3)), np.empty(0, bool)
        self._both = self._either = 0

    def add(self, sweep: Sweep, original: "Perception") -> None:
        """Take the next sweep, after `original` has taken the one that it stands for."""
        xyz = sweep.xyz
        xyz = xyz[measurable(xyz)]
        self._xyz = xyz = xyz[np.linalg.norm(xyz, axis=1) > _NEAREST_M]
        self._ground = np.zeros(len(xyz), bool)
        if len(xyz):
            self._odometry.register_frame(xyz, np.empty(0))
            self._segmenter.estimateGround(xyz)
            self._ground[self._segmenter.getGroundIndices()] = True
        self._poses.append(self._odometry.last_pose)
        self._recorded.append(sweep.pose)
        both, either = ground_overlap(original._xyz, original._ground, xyz, self._ground)
        self._both, self._either = self._both + both, self._either + either

    def effect(self, original: "Perception") -> Effect:
        recorded = [pose for pose in original._recorded if pose is not None]
        return Effect(
            drift(original._poses, self._poses),
            drift(recorded, self._poses) if len(recorded) == len(self._poses) else None,
            self._both / self._either if self._either else 1.0,
        )


@contextmanager
def _muted() -> Iterator[None]:
    """Patchwork++ greets on standard output from C++, which would spoil the JSON there."""
    with Path(os.devnull).open("wb") as nowhere, os.fdopen(os.dup(1), "wb") as stdout:
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(stdout.fileno(), 1)


def drift(reference: list[np.ndarray], estimate: list[np.ndarray]) -> Drift | None:
    """The relative pose error between two lists of (4, 4) poses, over steps of one sweep."""
    if len(reference) < 2:
        return None
    steps = [
        np.linalg.inv(poses[:-1]) @ poses[1:] for poses in map(np.array, (reference, estimate))
    ]
    errors = np.linalg.inv(steps[0]) @ steps[1]
    lengths_m = np.linalg.norm(errors[:, :3, 3], axis=1)
    angles_deg = np.degrees(Rotation.from_matrix(errors[:, :3, :3]).magnitude())
    return Drift(*(float(np.sqrt(np.mean(sizes**2))) for sizes in (lengths_m, angles_deg)))


def ground_overlap(
    xyz: np.ndarray, ground: np.ndarray, decoded_xyz: np.ndarray, decoded_ground: np.ndarray
) -> tuple[int, int]:
    """How many original points are ground in both versions, and in either.

    Each takes its second label from the nearest decoded point.
    """
    if not len(decoded_xyz):
        return 0, int(ground.sum())
    second = decoded_ground[KDTree(decoded_xyz, balanced_tree=False).query(xyz)[1]]
    return int((ground & second).sum()), int((ground | second).sum())


def shuffled(sweep: Sweep) -> Sweep:
    """The same points in another order: a control that shows how much the tasks vary anyway."""
    points = sweep.points.reshape(-1)
    return replace(sweep, points=points[np.random.default_rng(0).permutation(len(points))])
