"""Short runs of sweeps to learn from, and the codec options to walk through them with."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.lib import recfunctions

from sweepzip.formats.source import Source
from sweepzip.options import DEFAULT_MAX_ERROR_M, CodecOptions
from sweepzip.sweep import XYZ, Sweep
from sweepzip_models.lattice import find_lattice
from sweepzip_models.planning import Survey, survey
from sweepzip_models.sensor import SensorTracker
from sweepzip_models.simulator import Lidar, drive

CLIP_SWEEPS = 4

Clip = list[Survey]


@dataclass(frozen=True, eq=False)
class Visit:
    """One walk through a clip."""

    clip: Clip
    options: CodecOptions
    use_sensor: bool = True
    """Some walks hide the sensor model, since not every sweep has one."""
    gain: float = 1.0
    """Some spread intensities over more levels, as sensors with 16-bit fields do."""

    def surveys(self, rng: np.random.Generator) -> Iterator[Survey]:
        for found in self.clip:
            sweep = found.sweep if self.gain == 1 else _amplified(found.sweep, self.gain, rng)
            yield replace(found, sweep=sweep, sensor=found.sensor if self.use_sensor else None)


def read_clips(
    folder: Path, most_sweeps: int, rng: np.random.Generator, fields: str | None = None
) -> Iterator[Clip]:
    """Clips from all over the folder's streams. Neighbours that do not match become keyframes."""
    streams = Source(folder).streams
    runs = [
        (name, run) for name in streams for run in range(math.ceil(streams[name] / CLIP_SWEEPS))
    ]
    chosen = {runs[index] for index in rng.permutation(len(runs))[: most_sweeps // CLIP_SWEEPS]}
    for name in streams:
        if wanted := {run for stream, run in chosen if stream == name}:
            sweeps, tracker = Source(folder, [name], fields).sweeps(), SensorTracker()
            for run in range(max(wanted) + 1):
                clip = list(itertools.islice(sweeps, CLIP_SWEEPS))
                if run in wanted and clip:
                    yield _surveyed(clip, tracker)


def simulated_clips(count: int, rng: np.random.Generator) -> Iterator[Clip]:
    """Sensors with other beams, noise and range steps than any real one at hand."""
    for _ in range(count):
        lidar = Lidar(
            beams=int(rng.choice([16, 32, 48, 96])),
            firings=int(rng.integers(400, 1100)),
            elevations_deg=(rng.uniform(2, 22), rng.uniform(-30, -15)),
            range_step_m=rng.choice([0.001, 0.002, 0.004, 0.008]),
            noise_m=_log_uniform(rng, 0.002, 0.03),
            dropout=_log_uniform(rng, 0.002, 0.2),
            fields=(str(rng.choice(["intensity", "reflectivity", "ambient"])),),
            serial=int(rng.integers(1 << 30)),
        )
        yield _surveyed(drive(3, int(rng.integers(1 << 30)), lidar), SensorTracker())


def plan_visits(clips: list[Clip], rounds: int, rng: np.random.Generator) -> list[Visit]:
    """Walks through both layouts at many fidelities. Rare kinds of sensor get more of them."""
    kinds = Counter(sensor_kind(found) for clip in clips for found in clip)
    visits = []
    for clip in clips:
        rarity = max(kinds.values()) / min(kinds[sensor_kind(found)] for found in clip)
        for _ in range(round(rounds * rarity**0.2)):
            gains = np.where(rng.random(2) < 0.12, _log_uniform(rng, 2, 200), 1)
            depth = int(rng.choice([11, 12, 12, 12, 13, 14, 14, 14, 15, 16, 16, 16, 17]))
            octree = CodecOptions.of(depth=depth, layout="octree")
            visits.append(Visit(clip, _scan_options(rng), gain=gains[0]))
            visits.append(Visit(clip, octree, use_sensor=rng.random() > 0.12, gain=gains[1]))
    return visits


def _scan_options(rng: np.random.Generator) -> CodecOptions:
    draw = rng.random()
    if draw < 0.12:
        return CodecOptions.of(lossless=True)
    bound = DEFAULT_MAX_ERROR_M if draw < 0.6 else _log_uniform(rng, 0.001, 0.1)
    return CodecOptions.of(max_error=bound)


def _surveyed(sweeps: Iterable[Sweep], tracker: SensorTracker) -> Clip:
    clip: Clip = []
    for sweep in sweeps:
        last = clip[-1] if clip else None
        before, guess = (last.landmarks, last.motion) if last else (None, None)
        found = survey(sweep, tracker, before, guess)
        if found.sensor is None and found.motion is None and last:
            found = survey(sweep, SensorTracker(), None, None)  # It may be another sensor's.
        clip.append(found)
    return clip


def sensor_kind(found: Survey) -> tuple:
    return len(found.sensor.elevations) // 8 if found.sensor else 0, found.sweep.points.dtype


def _amplified(sweep: Sweep, gain: float, rng: np.random.Generator) -> Sweep:
    """x, y and z, and the first other field with each of its levels spread over `gain` levels."""
    points = sweep.points.reshape(-1)
    names = [name for name in points.dtype.names or () if name not in XYZ]
    if not names or points.dtype[names[0]].shape:
        return sweep
    column = points[names[0]]
    lattice = find_lattice(column)
    levels = np.nan_to_num(column / (lattice.step if lattice else 1)) + rng.random(len(column))
    spread = (gain * levels).clip(0, 65535).astype(np.uint16)
    xyz = recfunctions.repack_fields(points[list(XYZ)])
    return replace(sweep, points=recfunctions.append_fields(xyz, names[0], spread, usemask=False))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
