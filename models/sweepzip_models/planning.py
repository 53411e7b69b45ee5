"""The encoder's decisions about a sweep. They can cost bits, but never correctness."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import numpy as np

from sweepzip.options import CodecOptions, Fidelity
from sweepzip.sweep import Sweep, positions
from sweepzip.v1 import frame_pb2
from sweepzip_models import runtime
from sweepzip_models.chain import ChainPlan, plan_chain, plan_repeats, repeat_bits
from sweepzip_models.corrections import LOSSLESS_STEP_M, cubic_step, is_real
from sweepzip_models.fields import Choice
from sweepzip_models.octree.layout import OctreePlan, plan_octree
from sweepzip_models.registration import Landmarks, register
from sweepzip_models.scan import ScanPlan, plan_scan
from sweepzip_models.scan.step import finer_than_grain
from sweepzip_models.sensor import Sensor, SensorTracker, sharpened
from sweepzip_models.voxels import central_points

LEAST_COVERAGE = 0.8
"""Of the real points, that must lie on rays for the scan layout to be chosen."""
SCAN_DEPTH = 14
"""From this depth on, nearly every ray keeps its point, and the scan layout beats the octree."""
DOUBTFUL_BITS = 16
"""A point. Positions that cost more are compared with a chain."""
REPEAT_BITS = 2
"""A point. Positions that a dictionary coder takes below this are made up, not measured."""
FEWEST_FOR_OCTREE = 2000
"""The octree's many small groups take milliseconds, which fewer points do not repay."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What the encoder finds out about a sweep, whatever the fidelity."""

    sweep: Sweep
    xyz: np.ndarray
    sensor: Sensor | None
    registered: Future[tuple[Landmarks, np.ndarray | None]]
    """Runs while the sweep is planned."""

    @property
    def landmarks(self) -> Landmarks:
        return self.registered.result()[0]

    @property
    def motion(self) -> np.ndarray | None:
        """(3, 4) transform from the previous sweep's coordinates, if the two match."""
        return self.registered.result()[1]


@dataclass(frozen=True, eq=False)
class Plan:
    points: np.ndarray
    """(N,) records to code: in `depth` mode, one for each voxel."""
    sensor: Sensor | None
    motion: np.ndarray | None
    scan: ScanPlan | None
    loose: OctreePlan | ChainPlan | None
    """For the real points, when the scan layout is not used."""
    choices: dict[str, Choice] = field(default_factory=dict)
    """Predictors that suited each field before. Coding the fields updates it."""

    @property
    def layout(self) -> str:
        return "scan" if self.scan else "octree" if isinstance(self.loose, OctreePlan) else "chain"


def survey(
    sweep: Sweep, tracker: SensorTracker, before: Landmarks | None, guess: np.ndarray | None
) -> Survey:
    """Fit the sensor, and meanwhile register the sweep against the one `before`."""
    xyz = sweep.xyz
    registered = runtime.submit(0, register, xyz, sweep.pose, before, guess)
    return Survey(sweep, xyz, tracker.track(xyz), registered)


def plan(found: Survey, options: CodecOptions, keyframe: bool, papers: bool = False) -> Plan:
    """`papers` says that the model has the papers' network, which holds out one depth longer."""
    fidelity, layout, sensor = options.fidelity, options.layout, found.sensor
    points, xyz = _coded_points(found, fidelity)
    if sensor and finer_than_grain(fidelity, sensor):
        sensor = sharpened(sensor, found.xyz)
    automatic = layout == "auto" and (not fidelity.depth or fidelity.depth >= SCAN_DEPTH + papers)
    scan = plan_scan(sensor, xyz, fidelity) if sensor and (automatic or layout == "scan") else None
    motion = None if keyframe else found.motion
    if scan and (layout == "scan" or scan.coverage >= LEAST_COVERAGE):
        return Plan(points, sensor, motion, scan, None)

    if layout == "auto" and fidelity.depth and sensor:
        layout = "octree"
    loose = plan_loose(_real(points, xyz, fidelity), fidelity, layout)
    if not isinstance(loose, OctreePlan):
        return Plan(points, sensor, None, None, loose)
    if fidelity.depth:
        loose, order = loose.in_leaf_order()
        points = points.take(order)
    return Plan(points, sensor, motion, None, loose)


def alternatives(
    found: Survey, options: CodecOptions, first: Plan, written: frame_pb2.Frame
) -> Iterator[Plan]:
    """Chains to try as well, where the chosen layout may have turned out costly.

    The networks do badly on points unlike any lidar's, and an octree's order scatters point times.
    """
    fidelity, count = options.fidelity, len(first.points)
    if options.layout != "auto" or not count:
        return
    bits, doubtful = 8 * written.geometry_bytes, DOUBTFUL_BITS * count
    step_m = fidelity.voxel_m if fidelity.depth else fidelity.max_error or LOSSLESS_STEP_M
    if repeat_bits(found.xyz, step_m) < min(REPEAT_BITS, 1 + bits / count):
        points, xyz = _coded_points(found, fidelity)
        if len(real := _real(points, xyz, fidelity)):
            yield Plan(points, None, None, None, plan_repeats(real, fidelity))

    scattered = (
        fidelity.depth and first.layout == "octree" and 8 * sum(written.field_bytes) > doubtful
    )
    if first.layout != "chain" and (scattered or bits > doubtful):
        other = plan(found, replace(options, layout="chain"), keyframe=True)
        chain = other.loose
        if isinstance(chain, ChainPlan) and (
            scattered or chain.estimated_bits + chain.exact_bits < bits
        ):
            yield other


def plan_loose(real: np.ndarray, fidelity: Fidelity, layout: str) -> OctreePlan | ChainPlan | None:
    """Choose between octree and chain for the records of real points, unless `layout` does."""
    if not len(real):
        return None
    octree = None
    if layout == "octree" or (layout == "auto" and len(real) >= FEWEST_FOR_OCTREE):
        octree = plan_octree(positions(real), *cubic_step(fidelity, real))
    if octree and layout == "octree":
        return octree
    chain = plan_chain(real, fidelity)
    if octree and octree.estimated_bits(ordered=not fidelity.depth) < chain.estimated_bits:
        return octree
    return chain


def _coded_points(found: Survey, fidelity: Fidelity) -> tuple[np.ndarray, np.ndarray]:
    """The records that the frame holds, and their positions."""
    points = found.sweep.points.reshape(-1)
    if not fidelity.depth:
        return points, found.xyz
    kept = central_points(found.xyz, fidelity.voxel_m)
    return points.take(kept), found.xyz.take(kept, axis=0)


def _real(points: np.ndarray, xyz: np.ndarray, fidelity: Fidelity) -> np.ndarray:
    return points if fidelity.depth else points.take(np.flatnonzero(is_real(xyz)))
