"""The groups in which the points of scan lines are coded, and who neighbours whom."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sweepzip_models.kernel import kernel
from sweepzip_models.scene import Grid

FIRST_STRIDE = 32


class Lines(NamedTuple):
    """The M points of a grid's L lines that are not empty."""

    start: np.ndarray
    """(L + 1,) int32."""
    line: np.ndarray
    """(M,) int32."""
    along: np.ndarray
    """(M,) int32, as in `Grid`."""
    spacing: float
    """The usual difference in `along` between neighbours on a line."""
    across: np.ndarray
    """(2, M) int32 place, within the line below and the line above, of the nearest point."""


@dataclass(frozen=True, eq=False)
class Pass:
    """One group: the points midway between known ones, on the even or on the odd lines."""

    stride: int
    rows: np.ndarray
    """int32."""


def arrange(grid: Grid) -> Lines:
    start, along = np.unique(grid.line_start).astype(np.int32), grid.along.astype(np.int32)
    sample = np.arange(1, len(along), 1 + len(along) // 512)
    gaps = np.sort(np.append(along[sample] - along[sample - 1], 1))
    line = np.repeat(np.arange(len(start) - 1, dtype=np.int32), np.diff(start))
    return Lines(start, line, along, float(max(gaps[len(gaps) // 2], 1)), _match(start, along))


def passes(lines: Lines) -> Iterator[Pass]:
    """Coarse to fine, so that the first groups make a preview."""
    stride = FIRST_STRIDE
    while stride:
        first, step = (0, stride) if stride == FIRST_STRIDE else (stride, 2 * stride)
        for parity in range(2):
            if len(rows := _rows(lines.start, parity, first, step)):
                yield Pass(stride, rows)
        stride //= 2


@kernel
def _rows(start: np.ndarray, parity: int, first: int, step: int) -> np.ndarray:
    rows, count = np.empty(start[-1] // step + len(start), np.int32), 0
    for line in range(parity, len(start) - 1, 2):
        for row in range(start[line] + first, start[line + 1], step):
            rows[count] = row
            count += 1
    return rows[:count]


@kernel
def _match(start: np.ndarray, along: np.ndarray) -> np.ndarray:
    across = np.zeros((2, len(along)), np.int32)
    for line in range(len(start) - 1):
        for side in range(2):
            other = line + 2 * side - 1
            if not 0 <= other < len(start) - 1:
                continue
            near, last = np.uint64(start[other]), np.uint64(start[other + 1] - 1)
            for row in range(np.uint64(start[line]), np.uint64(start[line + 1])):
                while near < last and along[near] + along[near + np.uint64(1)] < 2 * along[row]:
                    near += np.uint64(1)
                across[side, row] = np.int64(near) - start[other]
    return across
