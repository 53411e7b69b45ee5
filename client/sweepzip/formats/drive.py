"""The times and poses of a folder's sweeps, from KITTI's files beside them or from their names."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import numpy as np

from sweepzip.errors import FileError
from sweepzip.pose import pose_of

NOMINAL_PERIOD_NS = 100_000_000
_EARTH_RADIUS_M = 6378137.0
_IDENTITY_CALIBRATION = b"Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n"
_STAMP_IN_NAME = re.compile(r"(?<![\d.])(\d{10}\.\d+|\d{18,19}|\d{16}|\d{13})(?!\d)")

T = TypeVar("T")

log = logging.getLogger(__name__)


class Drive:
    """`files` are all sweep files of one folder, in order."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        folder = files[0].absolute().parent
        homes = [folder, folder.parent] if folder.name in ("velodyne", "data") else [folder]
        lists = (home / name for home in homes for name in ("times.txt", "timestamps.txt"))
        self._times_file = _first_file(lists)
        self._times = _rows(self._times_file, _from_stamp) if self._times_file else []
        self._poses = _odometry_poses(homes)
        self._oxts = folder.parent.parent / "oxts" / "data"
        self._lidar_to_imu = _lidar_to_imu(folder) if self._oxts.is_dir() else None
        self._origin: np.ndarray | None = None

    def time_ns(self, index: int) -> int:
        if (time_ns := self._row(self._times, index)) is not None:
            return time_ns
        stamp = _STAMP_IN_NAME.search(self._files[index].name)
        if stamp and (named_ns := _from_stamp(stamp[0])) < 1 << 63:
            return named_ns
        if self._times_file:
            log.warning(
                "%s has no time for %s; sweeps without one are placed 100 ms apart, from 0",
                *(self._times_file, self._files[index].name),
            )
            self._times_file = None  # Once is enough.
        return index * NOMINAL_PERIOD_NS

    def pose(self, index: int) -> np.ndarray | None:
        """(4, 4) from the lidar to the world."""
        packet = self._oxts / f"{self._files[index].stem}.txt"
        if self._lidar_to_imu is None or not packet.is_file():
            return self._row(self._poses, index)
        fixes = _rows(packet, lambda line: np.array(line.split()[:6], float).reshape(6))
        if not fixes or fixes[0] is None:
            return None
        if self._origin is None:
            self._origin = fixes[0]
        return _imu_pose(fixes[0], self._origin) @ self._lidar_to_imu

    def _row(self, rows: Sequence[T | None], index: int) -> T | None:
        """KITTI numbers its files by row, and a folder may hold only some of them."""
        number = self._files[index].name.partition(".")[0]
        count = len(self._files)
        if len(rows) < count or len(rows) - _blanks_at_end(rows) > count:
            index = int(number) if number.isdecimal() else len(rows)
        return rows[index] if index < len(rows) else None


def append_to_drive(folder: Path, index: int, time_ns: int, pose: np.ndarray | None) -> None:
    """Record the time and pose of a folder's next sweep, as KITTI odometry does."""
    with (folder / "times.txt").open("a") as times:
        print(f"{Decimal(time_ns).scaleb(-9):f}", file=times)
    poses = folder / "poses.txt"
    if pose is not None and not poses.exists():
        (folder / "calib.txt").write_bytes(_IDENTITY_CALIBRATION)
        poses.write_text("\n" * index)
    if poses.exists():
        with poses.open("a") as file:
            print(*(() if pose is None else pose[:3].ravel().tolist()), file=file)


def appended_to(folder: Path) -> tuple[int, list[Path]]:
    """The number of sweeps that `append_to_drive` has recorded in a folder, and its files there."""
    times, poses, calibration = (folder / f"{name}.txt" for name in ("times", "poses", "calib"))
    lines = times.read_bytes().splitlines() if times.is_file() else []
    if not lines or not all(re.fullmatch(rb"-?\d+\.\d{9}", line) for line in lines):
        return 0, []
    if poses.is_file() and calibration.is_file():
        if calibration.read_bytes() != _IDENTITY_CALIBRATION:
            return 0, []
        return len(lines), [times, poses, calibration]
    return len(lines), [times]


def _blanks_at_end(rows: Sequence[object]) -> int:
    return next((n for n, row in enumerate(reversed(rows)) if row is not None), len(rows))


def _first_file(paths: Iterable[Path]) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


def _rows(path: Path, parse: Callable[[str], T]) -> list[T | None]:
    """A blank line stands for a sweep without a value, as in KITTI's raw drives."""
    rows: list[T | None] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        try:
            if not line.startswith("#"):
                rows.append(parse(line.strip()) if line.strip() else None)
        except (ValueError, ArithmeticError):
            raise FileError(
                f"{path}, line {number}: {line[:60]!r} is not in KITTI's format; "
                "correct the file, or rename it to read the sweeps without it"
            ) from None
    return rows


def _from_stamp(text: str) -> int:
    """A date, seconds, or a whole Unix time whose length tells its unit."""
    if ":" in text:
        return int(np.datetime64(text, "ns").astype(np.int64))
    exponent = {13: 6, 16: 3, 18: 0, 19: 0}.get(len(text), 9) if text.isdecimal() else 9
    return round(Decimal(text).scaleb(exponent))


def _transform(text: str) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3] = np.array(text.split(), float).reshape(-1, 4)[:3].reshape(3, 4)
    return matrix


def _calibration(path: Path | None, key: str) -> str | None:
    lines = path.read_text("utf-8-sig", "replace") if path else ""
    found = re.search(rf"^{key}:(.*)", lines, re.MULTILINE)
    return found[1] if found else None


def _odometry_poses(homes: list[Path]) -> list[np.ndarray | None]:
    """KITTI's poses are the camera's, and `Tr` maps the lidar to it."""
    sequence = homes[-1]
    beside = [home / "poses.txt" for home in homes]
    poses = _first_file([*beside, sequence.parent.parent / "poses" / f"{sequence.name}.txt"])
    calibration = _first_file(home / "calib.txt" for home in homes)
    if not poses or not (text := _calibration(calibration, "Tr")):
        return []
    try:
        to_camera = _transform(text)
        to_lidar = np.linalg.inv(to_camera)
    except ValueError:
        raise FileError(f"{calibration}: Tr is not a transform of 12 numbers") from None
    return _rows(poses, lambda line: to_lidar @ _transform(line) @ to_camera)


def _lidar_to_imu(folder: Path) -> np.ndarray | None:
    path = _first_file(home / "calib_imu_to_velo.txt" for home in list(folder.parents)[:3])
    rotation, shift = _calibration(path, "R"), _calibration(path, "T")
    if not rotation or not shift:
        return None
    to_lidar = np.eye(4)
    try:
        to_lidar[:3, :3] = np.array(rotation.split(), float).reshape(3, 3)
        to_lidar[:3, 3] = np.array(shift.split(), float)
        return np.linalg.inv(to_lidar)
    except ValueError:
        raise FileError(f"{path}: R and T are not a rotation and a translation") from None


def _imu_pose(fix: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """A fix is latitude, longitude, altitude, roll, pitch and yaw (Geiger et al. 2013, IV-C)."""
    scale = _EARTH_RADIUS_M * np.cos(np.radians(origin[0]))

    def mercator(latitude: float, longitude: float, altitude: float) -> np.ndarray:
        north = np.log(np.tan(np.radians(90 + latitude) / 2))
        return np.array([scale * np.radians(longitude), scale * north, altitude])

    return pose_of(mercator(*fix[:3]) - mercator(*origin[:3]), fix[3:])
