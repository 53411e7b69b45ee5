"""The sweeps and the codec options that the sections time."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

from fleet import PERIOD, T0
from sweepzip import Sweep, read
from sweepzip.options import CodecOptions
from sweepzip.verify import verify
from sweepzip_models.simulator import Lidar, drive

MOST_REAL_SWEEPS = 22

# No real sensor has these beams, and no model or constant was tuned to them.
_UNSEEN = Lidar(elevations_deg=(4.5, -3, -9, -28), range_step_m=0.003, offset_m=0.05, serial=41)
_DUAL = replace(
    _UNSEEN,
    beams=48,
    firings=1250,
    order="firing",
    dual_return=True,
    azimuth_jitter_deg=0.03,
    placeholder="nan",
    fields=("reflectivity", "ring", "timestamp"),
)


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    load: Callable[[], Iterable[Sweep]]

    @functools.cached_property
    def sweeps(self):
        return stamped(self.load())

    @property
    def points(self):
        return sum(sweep.points.size for sweep in self.sweeps) // len(self.sweeps)


@dataclass(frozen=True)
class Workload:
    sizes: tuple[Clip, ...]
    """One kind of sensor at rising sizes. The last has ten times the points of the one before."""
    others: tuple[Clip, ...]
    modes: tuple[dict, ...]
    interface_modes: tuple[dict, ...]
    layouts: tuple[str, ...]
    stream_sweeps: int
    stored_segments: int
    cold_start: bool
    real: tuple[Clip, ...] = ()

    @property
    def headline(self):
        """The clips that the targets are for: KITTI's, or else a simulated one of that size."""
        return [clip for clip in self.real if "kitti" in clip.name.lower()] or [self.sizes[-2]]

    def with_folders(self, folders):
        def clip(folder):
            return Clip(folder.resolve().name, lambda: islice(read(folder), MOST_REAL_SWEEPS))

        return replace(self, real=tuple(map(clip, folders)))


def stamped(sweeps):
    """At 10 Hz and without poses, so that the encoder has to find the motion."""
    return [Sweep(sweep.points, T0 + number * PERIOD) for number, sweep in enumerate(sweeps)]


def described(options):
    chosen = CodecOptions.of(**options)
    layout = "" if chosen.layout == "auto" else f", forced {chosen.layout}"
    return f"`{chosen.model or 'fast'}`, {str(chosen.fidelity).removeprefix('max error ')}{layout}"


def check(sweeps, decoded, options):
    fidelity = CodecOptions.of(**options).fidelity
    for original, result in zip(sweeps, decoded, strict=True):
        verify(original, result, fidelity)


def _simulated(name, count, lidar=_UNSEEN, **changes):
    return Clip(f"simulated, {name}", lambda: drive(count, 17, replace(lidar, **changes)))


_SMALLEST = _simulated("1,000", 41, beams=10, firings=104)
FULL = Workload(
    sizes=(
        _SMALLEST,
        _simulated("30,000", 11, beams=36, firings=870),
        _simulated("120,000", 11, beams=72, firings=1740),
        _simulated("1.2 million", 3, beams=180, firings=6960),
    ),
    others=(
        _simulated("compensated", 4, beams=72, firings=1740, compensated=True),
        _simulated("dual return, 6 fields", 4, _DUAL),
        _simulated("rosette", 4, beams=6, firings=24_000, order="firing", rosette=True),
    ),
    modes=(
        {},
        {"max_error": 0.02},
        {"lossless": True},
        {"depth": 12},
        {"depth": 14},
        {"depth": 16},
        {"depth": 16, "layout": "octree"},
        {"layout": "octree"},
        {"layout": "chain"},
        {"model": "best"},
        {"model": "best", "lossless": True},
        {"model": "best", "depth": 12},
        {"model": "best", "depth": 16},
    ),
    interface_modes=(
        {"lossless": True},
        {"depth": 12},
        {"layout": "octree"},
        {"layout": "chain"},
        {"model": "best"},
    ),
    layouts=("scan", "octree", "chain"),
    stream_sweeps=61,
    stored_segments=100_000,
    cold_start=True,
)
QUICK = Workload(
    sizes=(_simulated("1,000", 3, beams=10, firings=104),) * 2,
    others=(),
    modes=({}, {"depth": 16}),
    interface_modes=(),
    layouts=("chain",),
    stream_sweeps=21,
    stored_segments=10,
    cold_start=False,
)
