"""Groups of symbols that a network predicts in one parallel pass (EHEM, section 4.2).

A layout hands its groups to a `GroupCoder` in order. Writing, reading and training differ only in
the coder, so they cannot drift apart.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sweepzip_models import runtime
from sweepzip_models.design import Design
from sweepzip_models.lane import Lane, LaneReader, LaneWriter
from sweepzip_models.simd import WIDTH

TILE_ROWS = 8192
"""Part of the format: rows coded together. Their features and activations stay in the cache."""
MOST_STRANDS = WIDTH
_POINTS_A_STRAND = 4096  # Each strand costs about 4 bytes.
_MOST_ROWS_AHEAD = 1 << 20  # A waiting group keeps its contexts' arrays alive.


@dataclass(frozen=True, eq=False)
class Contexts:
    """What a network sees of n symbols. All float32, except that features may be int16."""

    features: np.ndarray
    """(n, features), companded."""
    remembered: np.ndarray | None = None
    """(n, neighbours, 5), companded: an offset in 4 numbers and a value for each of the nearest
    points of the previous sweep."""
    centres: np.ndarray | None = None
    """(n, components) likely values of a level, for a mixture to start from."""


@dataclass(frozen=True, eq=False)
class Scale:
    """The axis on which a mixture predicts whole-numbered levels."""

    count: int
    """Levels lie from 0 to count - 1."""
    unit: float
    """A typical error of prediction, in levels. Networks measure in this unit."""
    edges: np.ndarray
    """(beams, count + 1) float32 lower edge of each level, or (0, 0) for even spacing."""
    beam: np.ndarray
    """(rows,) int32 row of `edges` for each symbol."""


@dataclass(frozen=True, eq=False)
class Group:
    network: str
    symbols: np.ndarray
    """(rows,) int32. Reading fills it."""
    contexts: Callable[[int, int], Contexts]
    """The contexts of rows `start` to `stop`. They may use only earlier groups and history, and
    what they use must not change afterwards, since a writer calls this later."""
    scale: Scale | None = None


class Needs(Protocol):
    """What a model's networks ask of the layouts."""

    wide: bool
    """Whether the scan lines' networks see the context of `lines.wide`."""
    design: Design | None = None
    """Of the configurable octree network, if there is one."""
    past_intensity: bool = False
    """Whether MuSCLE's intensity model codes an octree's leaves."""


class Predictor(Needs, Protocol):
    def code(self, lane: Lane, group: Group, start: int, stop: int) -> None:
        """Write or read some rows of a group."""


class GroupCoder(Needs, Protocol):
    def code(self, group: Group) -> None: ...

    def prepare(self, count: int, job: Callable[[int, int], None]) -> None:
        """Run `job(start, stop)` over `count` rows on whichever threads are free, and wait."""
        if count < 4 * runtime.SPLIT_ROWS:
            job(0, count)
        else:
            runtime.finish(runtime.share_out(count, lambda _, start, stop: job(start, stop)))


class _PredictingCoder(GroupCoder):
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self.wide = predictor, predictor.wide
        self.design, self.past_intensity = predictor.design, predictor.past_intensity

    def _code_tiles(self, lane: Lane, group: Group, start: int, stop: int) -> None:
        for first in range(start, stop, TILE_ROWS):
            self._predictor.code(lane, group, first, min(first + TILE_ROWS, stop))


class GroupWriter(_PredictingCoder):
    """Knows every symbol already, so the lanes code groups while the walk goes on."""

    def __init__(self, predictor: Predictor, account: str, points: int) -> None:
        self.account = account
        """The name that the following groups' bytes are booked to."""
        super().__init__(predictor)
        strands = min(max(points // _POINTS_A_STRAND, 1), MOST_STRANDS)
        self._lanes = [LaneWriter(strands, points // strands) for _ in range(runtime.LANES)]
        self._spent = [Counter[str]() for _ in self._lanes]
        self._jobs: list[Future[None]] = []
        self._rows_ahead = 0

    def code(self, group: Group) -> None:
        account = self.account

        def write(lane: int, start: int, stop: int) -> None:
            before = self._lanes[lane].size_bytes
            self._code_tiles(self._lanes[lane], group, start, stop)
            self._spent[lane][account] += self._lanes[lane].size_bytes - before

        self._jobs += runtime.share_out(len(group.symbols), write)
        self._rows_ahead += len(group.symbols)
        if self._rows_ahead > _MOST_ROWS_AHEAD:
            runtime.finish(self._jobs)
            self._rows_ahead = 0

    def prepare(self, count: int, job: Callable[[int, int], None]) -> None:
        if all(queued.done() for queued in self._jobs[-runtime.LANES :]):
            super().prepare(count, job)
        else:
            job(0, count)

    def finish(self) -> tuple[list[bytes], Counter[str]]:
        """The strands of one lane after the other, and the bytes spent on each account."""
        runtime.finish(self._jobs)
        lanes = [lane.finish() for lane in self._lanes]
        strands = None if any(any(lane[1:]) for lane in lanes) else 1
        return [strand for lane in lanes for strand in lane[:strands]], sum(self._spent, Counter())


class GroupReader(_PredictingCoder):
    def __init__(self, predictor: Predictor, strands: Sequence[bytes]) -> None:
        super().__init__(predictor)
        each = len(strands) // runtime.LANES
        self._lanes = [LaneReader(strands[at : at + each]) for at in range(0, len(strands), each)]

    def code(self, group: Group) -> None:
        def read(lane: int, start: int, stop: int) -> None:
            self._code_tiles(self._lanes[lane], group, start, stop)

        runtime.finish(runtime.share_out(len(group.symbols), read))
