"""Exact coders for integers in sequence: series, masks, and values that are nearly all zero."""

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models.channel import Channel
from sweepzip_models.integers import code_integers, code_naturals, estimate_bits
from sweepzip_models.kernel import inline, kernel

SAMPLE = 4096
CONSTANT, LEVEL, STEPS = range(3)
_MIXER = np.uint64(0x2545_F491_4F6C_DD1D)


def code_series(channel: Channel, values: np.ndarray | None, count: int) -> np.ndarray:
    """Code (count,) int64 values as a constant, as offsets from their median, or as steps."""
    if count == 0:
        return np.zeros(0, np.int64)
    form = origin = rest = None
    if values is not None:
        form, origin, rest = _reduce(values)
    form = channel.bounded(form, CONSTANT, STEPS, "the form of a series")
    origin = channel.number(origin)
    if form == CONSTANT:
        return np.full(count, origin, np.int64)
    rest = code_integers(channel, rest, count)
    return origin + (np.cumsum(rest) if form == STEPS else rest)


def code_mask(channel: Channel, mask: np.ndarray | None, count: int) -> np.ndarray:
    """Code (count,) booleans as the lengths of their runs. All false costs one byte."""
    edges = (
        None
        if mask is None
        else np.flatnonzero(np.diff(mask, prepend=False) if mask.any() else mask[:0])
    )
    edge_count = channel.bounded(None if edges is None else len(edges), 0, count, "a mask's edges")
    if edge_count == 0:
        return np.zeros(count, bool)
    runs = None if edges is None else np.diff(edges, prepend=-1) - 1
    runs = code_naturals(channel, runs, edge_count, np.arange(edge_count) & 1)
    if not (runs.view(np.uint64) < count).all() or runs.sum() + edge_count > count:
        raise FrameError(f"the frame holds a mask that runs past its {count} points")
    if mask is not None:
        return mask
    lengths = np.diff(np.cumsum(runs + 1) - 1, prepend=0, append=count)
    return np.repeat(np.arange(edge_count + 1) % 2 == 1, lengths)


def code_sparse(channel: Channel, values: np.ndarray | None, count: int) -> np.ndarray:
    """Code (count,) int64 values of which few are not zero, in time for those few."""
    mask = code_mask(channel, None if values is None else values != 0, count)
    where, out = np.flatnonzero(mask), np.zeros(count, np.int64)
    out[where] = code_series(channel, None if values is None else values[where], len(where))
    return out


def _reduce(values: np.ndarray) -> tuple[int, int, np.ndarray | None]:
    if (values == values[0]).all():
        return CONSTANT, int(values[0]), None
    stride = 1 + len(values) // SAMPLE | 1
    sample, steps = np.sort(values[::stride]), np.diff(values, prepend=values[0])
    median = int(sample[len(sample) // 2])
    if estimate_bits(sample - median) <= estimate_bits(steps[::stride].copy()):
        return LEVEL, median, values - median
    return STEPS, int(values[0]), steps


def first_equal(rows: np.ndarray) -> np.ndarray:
    """For each of (N, C) int64 rows, the position of the first row that equals it."""
    first = _look_up(rows)
    if len(left := np.flatnonzero(first < 0)):  # These can equal only each other.
        _, at, back = np.unique(rows[left], axis=0, return_index=True, return_inverse=True)
        first[left] = left[at[back.ravel()]]
    return first


@inline
def mix(mixed: int, value: int) -> int:
    """A 64-bit hash, with one more value in it. It is unsigned inside, like `wrapped_sum`."""
    product = np.uint64(mixed ^ value) * _MIXER
    return int(np.int64((product ^ product >> np.uint64(29)) * _MIXER))


@kernel
def _look_up(rows: np.ndarray) -> np.ndarray:
    """`first_equal` by hashing, or -1 where that takes too many probes to be quick."""
    shift = 63
    while 1 << 64 - shift < 2 * len(rows):
        shift -= 1
    slots, first = np.full(1 << 64 - shift, -1, np.int32), np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        mixed = 0
        for column in range(rows.shape[1]):
            mixed = mix(mixed, rows[row, column])
        first[row] = -1
        for probe in range(32):
            slot = (mixed >> shift) + probe & len(slots) - 1
            if slots[slot] < 0:
                slots[slot] = first[row] = row
                break
            differences = 0
            for column in range(rows.shape[1]):
                differences |= rows[row, column] ^ rows[slots[slot], column]
            if differences == 0:
                first[row] = slots[slot]
                break
    return first
