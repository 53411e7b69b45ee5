"""The stretches of the sensor's rays that lie in an octree's cells, from level to level.

Rays are (rays, 6) float32 `lines`: an origin and a direction, in cells.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sweepzip_models.groups import GroupCoder
from sweepzip_models.kernel import inline, kernel

_MOST_PIECES = 4
"""A span crosses up to three of its node's middle planes, and so up to four children."""


class Spans(NamedTuple):
    """Stretches of rays, sorted by the cell that they cross."""

    start: np.ndarray
    stop: np.ndarray
    """(cells,) int64, like `start`. The spans of a node's children follow each other."""
    ray: np.ndarray
    """(s,) int32."""
    ends: np.ndarray
    """(s, 2) float32 range of entry and exit, in leaf sides."""


def split(coder: GroupCoder, spans: Spans, lines: np.ndarray, centres: np.ndarray) -> Spans:
    """Cut the spans of n nodes into those of their 8 n children."""
    start, stop = np.zeros((2, 8 * len(centres)), np.int64)
    cut = _room(start, stop, _MOST_PIECES * len(spans.ray))
    _share_out(coder, spans, partial(_split, spans, lines, centres, cut))
    return cut


def keep(coder: GroupCoder, spans: Spans, occupancy: np.ndarray) -> Spans:
    """The spans of the occupied children, which are the next level's nodes."""
    cells = np.flatnonzero(np.unpackbits(occupancy, bitorder="little"))
    sizes = spans.stop[cells] - spans.start[cells]
    stop = np.cumsum(sizes)
    kept = _room(stop - sizes, stop, sizes.sum())
    _share_out(coder, kept, partial(_copy, spans, cells, kept))
    return kept


def _room(start: np.ndarray, stop: np.ndarray, count: int) -> Spans:
    return Spans(start, stop, np.empty(count, np.int32), np.empty((count, 2), np.float32))


def _share_out(coder: GroupCoder, spans: Spans, job: Callable[[int, int], None]) -> None:
    """Run `job(first, stop)` over the cells, in parts with about as many spans each."""
    coder.prepare(len(spans.ray), lambda *part: job(*np.searchsorted(spans.start, part)))


@kernel
def enter(lines: np.ndarray, size: float) -> Spans:
    """Each ray's stretch in the root."""
    ray, ends = np.empty(len(lines), np.int32), np.empty((len(lines), 2), np.float32)
    count = 0
    for line in range(len(lines)):
        first, last = 0.0, 1e30
        for axis in range(3):
            pace = 1 / (np.float64(lines[line, 3 + axis]) + 1e-30)
            low, high = (-0.5 - lines[line, axis]) * pace, (size - 0.5 - lines[line, axis]) * pace
            first, last = max(first, min(low, high)), min(last, max(low, high))
        ray[count], ends[count, 0], ends[count, 1] = line, first, last
        count += ends[count, 0] < ends[count, 1]
    return Spans(np.array([0]), np.array([count]), ray[:count], ends[:count])


@inline
def _crossing(lines: np.ndarray, ray: np.uint32, axis: int, centre: np.float32) -> np.float32:
    return (centre - lines[ray, axis]) / (lines[ray, 3 + axis] + np.float32(1e-20))


@kernel
def _split(
    spans: Spans, lines: np.ndarray, centres: np.ndarray, cut: Spans, first: int, stop: int
) -> None:
    """Write the pieces of some nodes' spans into those nodes' share of `cut`."""
    if first == stop:
        return
    (_, _, rays, ends), (_, _, cut_ray, cut_ends) = spans, cut
    used, longest = _MOST_PIECES * spans.start[first], 1
    for node in range(first, stop):
        longest = max(longest, _MOST_PIECES * (spans.stop[node] - spans.start[node]) + 1)
    children, sources = np.empty(longest, np.uint8), np.empty(longest, np.int32)
    stretches, cursor = np.empty((longest, 2), np.float32), np.empty(8, np.int64)
    for node in range(first, stop):
        count, cursor[:] = 0, 0
        for span in range(spans.start[node], spans.stop[node]):
            ray, here, last = np.uint32(rays[span]), ends[span, 0], ends[span, 1]
            x = _crossing(lines, ray, 0, centres[node, 0])
            y = _crossing(lines, ray, 1, centres[node, 1])
            z = _crossing(lines, ray, 2, centres[node, 2])
            backward = 4 * (lines[ray, 3] < 0) + 2 * (lines[ray, 4] < 0) + (lines[ray, 5] < 0)
            middle = max(min(x, y), min(max(x, y), z))
            for crossing in (min(x, y, z), middle, max(x, y, z), last):
                there = min(max(crossing, here), last)
                child = 4 * (x <= here) + 2 * (y <= here) + (z <= here) ^ backward
                children[count], sources[count] = child, ray
                stretches[count, 0], stretches[count, 1] = here, there
                cursor[child] += there > here
                count += there > here
                here = there
        for child in range(8):
            cut.start[8 * node + child], cut.stop[8 * node + child] = used, used + cursor[child]
            cursor[child], used = used, used + cursor[child]
        for piece in range(count):
            slot = np.uint64(cursor[children[piece]])
            cursor[children[piece]] += 1
            cut_ray[slot] = sources[piece]
            cut_ends[slot, 0], cut_ends[slot, 1] = stretches[piece, 0], stretches[piece, 1]


@kernel
def _copy(spans: Spans, cells: np.ndarray, kept: Spans, first: int, stop: int) -> None:
    for node in range(first, stop):
        shift = spans.start[cells[node]] - kept.start[node]
        for span in range(kept.start[node], kept.stop[node]):
            to, source = np.uint64(span), np.uint64(span + shift)
            kept.ray[to] = spans.ray[source]
            kept.ends[to, 0], kept.ends[to, 1] = spans.ends[source, 0], spans.ends[source, 1]
