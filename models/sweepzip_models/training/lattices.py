"""Octrees to learn from. Each lies on a lattice of its own, so a few sweeps give many trees."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sweepzip.options import Fidelity
from sweepzip_models.channel import Writer
from sweepzip_models.corrections import is_real
from sweepzip_models.groups import GroupCoder
from sweepzip_models.history import History
from sweepzip_models.octree.layout import OctreePlan, code_tree, plan_octree
from sweepzip_models.octree.surroundings import SWEEPS
from sweepzip_models.training.clips import Clip, sensor_kind
from sweepzip_models.training.examples import KEYFRAME_WEIGHT

_STEP_OCTAVES = 0.2  # The step varies by this much either way.
_SHORT_HISTORY = 0.1  # The share of sweeps that follow each of a keyframe's first places.
_WITHOUT_SENSOR = 0.06


@dataclass(frozen=True, eq=False)
class Lesson:
    clip: Clip
    order: Sequence[int]
    """The sweep to code, then those that it remembers. Time may run either way."""
    step_m: float
    use_sensor: bool

    def walk(self, coder: GroupCoder, rng: np.random.Generator) -> None:
        """Code the sweep's octree, as the codec would."""
        now, history = self.order[0], History()
        for before, after in reversed(list(zip(self.order[1:], self.order, strict=False))):
            if earlier := self._plan(before, rng):
                leaves = earlier.cube.place(np.rint(earlier.tiers[-1].centroids))
                history = History(leaves, older=history)
            history = history.moved(_motion(self.clip, before, after))
        if plan := self._plan(now, rng):
            sensor = self.clip[now].sensor if self.use_sensor else None
            deque(code_tree(Writer(), coder, plan, len(plan.leaf), sensor, history, False), 0)

    def _plan(self, index: int, rng: np.random.Generator) -> OctreePlan | None:
        xyz = self.clip[index].xyz
        xyz = xyz[is_real(xyz)]
        return plan_octree(xyz, self.step_m, self.step_m * rng.random(3)) if len(xyz) else None


def lessons(clips: list[Clip], depths: Sequence[int], rng: np.random.Generator) -> Iterator[Lesson]:
    """Go round all the sweeps without end. Rare kinds of sensor come up a little more often."""
    sweeps = [(clip, index) for clip in clips for index in range(len(clip))]
    kinds = Counter(sensor_kind(clip[index]) for clip, index in sweeps)
    rarest = min(kinds.values())
    while True:
        for clip, index in (sweeps[pick] for pick in rng.permutation(len(sweeps))):
            orders = [_matching(clip, index, way) for way in rng.permutation([-1, 1])]
            order = max(orders, key=len)
            weight = (rarest / kinds[sensor_kind(clip[index])]) ** 0.1
            if rng.random() < weight * (1 if len(order) > 1 else KEYFRAME_WEIGHT):
                step_m = Fidelity(depth=int(rng.choice(depths))).voxel_m
                step_m *= 2 ** rng.uniform(-_STEP_OCTAVES, _STEP_OCTAVES)
                order = order[: 1 + int(rng.random() / _SHORT_HISTORY)]
                yield Lesson(clip, order, step_m, rng.random() > _WITHOUT_SENSOR)


def _matching(clip: Clip, index: int, way: int) -> list[int]:
    order = [index]
    while len(order) <= SWEEPS and 0 <= (other := order[-1] + way) < len(clip):
        if clip[max(other, order[-1])].motion is None:
            break
        order.append(other)
    return order


def _motion(clip: Clip, before: int, after: int) -> np.ndarray:
    motion = clip[max(before, after)].motion
    assert motion is not None
    return motion if before < after else np.linalg.inv(np.vstack([motion, [0, 0, 0, 1]]))[:3]
