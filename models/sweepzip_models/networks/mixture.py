"""The model of a whole-numbered level, such as a range or an intensity: a mixture of bell curves.

Each component starts from a likely value that the layout supplies. The network gives its weight,
moves it and sets its width. A level's interval is found by bisection, so no table of all levels is
ever made.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sweepzip_models.fixed_point import ONE, rough_exp2
from sweepzip_models.groups import Contexts, Group
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.lane import TOTAL, Lane, advance, is_writing, peek
from sweepzip_models.networks.layers import Dense
from sweepzip_models.networks.network import Network, Size
from sweepzip_models.networks.stack import Stack, joined, run_stack
from sweepzip_models.simd import (
    PLACES,
    WIDTH,
    Vector,
    if_below,
    load,
    magnitude,
    maximum,
    minimum,
    spread,
    sqrt,
    store,
    take,
    to_floats,
    to_integers,
)

COMPONENTS = 5
_MOST_HALVINGS, _HALVINGS = 16, 12  # For one symbol; and for the first, where it takes two.
_FLOOR = 2.0**-23
_WIDTH_AT_ZERO = 4.0  # In units. A curve of width w has a standard deviation of w / 2.
FAR = 1e9
"""The outer edge of the first and of the last level, which take the curves' tails."""

# A row's outputs, and the curves made from them, have these entries for each component.
_WEIGHT, _MEAN, _SHARPNESS = 0, COMPONENTS, 2 * COMPONENTS


class MixtureNetwork(Network):
    def __init__(self, features: int, size: Size) -> None:
        super().__init__(features, size)
        self.head = Dense(size.widths[-1], WIDTH, relu=False)

    def outputs(self, hidden: Tensor) -> Tensor:
        return self.head(hidden)

    def code(self, lane: Lane, group: Group, start: int, stop: int) -> None:
        contexts, scale = group.contexts(start, stop), group.scale
        assert scale is not None and contexts.centres is not None
        if self.device.type == "cpu" and not self.size.convolution:
            outputs = run_stack(self._stack, contexts.features)
        else:
            outputs = self.head(self.hidden(contexts)).cpu().numpy()
        axis, levels = (scale.unit, scale.count, scale.edges), group.symbols[start:stop]
        with lane.tape(2 * (len(levels) // lane.strands + 1), lane.strands) as tape:
            _code_levels(
                tape, lane.strands, outputs, contexts.centres, *axis, scale.beam[start:stop], levels
            )

    @cached_property
    def _stack(self) -> Stack:
        return joined([self.trunk.layers.stack, self.head.stack])

    @staticmethod
    def targets(group: Group, contexts: Contexts, start: int, stop: int) -> np.ndarray:
        """(n, 2, components): the true level's edges, from each centre, in units."""
        scale, levels = group.scale, group.symbols[start:stop]
        assert scale is not None and contexts.centres is not None
        bounds = levels[:, None] + np.arange(2)
        edges = scale.edges[scale.beam[start:stop, None], bounds] if scale.edges.size else bounds
        edges = np.where(bounds == 0, -FAR, np.where(bounds == scale.count, FAR, edges - 0.5))
        return ((edges[:, :, None] - contexts.centres[:, None]) / scale.unit).astype(np.float32)

    def bits(self, hidden: Tensor, targets: Tensor) -> Tensor:
        # Rows run along the last axis, where torch vectorises.
        outputs = self.head(hidden).T[: 3 * COMPONENTS].contiguous() / ONE
        logits, moves, log_widths = outputs.view(3, COMPONENTS, -1)
        x = targets.permute(1, 2, 0).contiguous() - moves * (1 + moves.abs())
        lower, upper = _bell_cdf(x * (torch.exp2(-log_widths) / _WIDTH_AT_ZERO))
        mass = (torch.softmax(logits * math.log(2), 0) * (upper - lower)).sum(0)
        return -torch.log2(mass.clamp_min(0) + 2e-7)


def _bell_cdf(x: Tensor) -> Tensor:
    u = x * torch.rsqrt(1 + x * x)
    square = u * u
    return u * (15 / 16 + square * (-10 / 16 + square * (3 / 16)))


@inline
def _exact_bell_cdf(x: Vector) -> Vector:
    """Student's t with 6 degrees of freedom, less a half: near a logistic, but needs no exp."""
    u = x / sqrt(1 + x * x)
    square = u * u
    return u * (15 / 16 + square * (-10 / 16 + square * (3 / 16)))


@kernel
def _code_levels(
    tape: np.ndarray,
    strands: int,
    outputs: np.ndarray,
    centres: np.ndarray,
    unit: float,
    count: int,
    edges: np.ndarray,
    beam: np.ndarray,
    levels: np.ndarray,
) -> None:
    """Take one row for each strand at a time, and halve all their intervals together."""
    curves, bits = np.empty(WIDTH * WIDTH, np.float32), 0
    work = np.zeros(2 * WIDTH, np.int32)
    while 1 << bits < count:
        bits += 1
    for first in range(0, len(levels), strands):
        used = min(strands, len(levels) - first)
        rows = minimum(first + load(PLACES, 0), len(levels) - 1)
        whole = _set_curves(curves, outputs, centres, rows, unit)
        truth, axis = take(levels, rows), take(beam, rows) * (count + 1)
        level, below_low, below_high, top = spread(0), whole * -0.5, whole * 0.5, bits
        while top:
            bottom = top - _HALVINGS if top > _MOST_HALVINGS else 0
            for strand in range(0 if is_writing(tape) else used):
                work[strand] = peek(tape, strand)
            target, parts = load(work, 0), 1 << top - bottom
            # Every part has one of TOTAL to itself, and the others go by mass. The floor makes
            # a far tail, which has none, evenly likely.
            base, floor = below_low, whole * (_FLOOR / parts)
            share = (TOTAL - parts) / (maximum(below_high - base, 0) + floor * parts)
            part, start, end = spread(0), spread(0.0), spread(float(TOTAL - parts))
            for bit in range(top - bottom - 1, -1, -1):
                half = part + (1 << bit)
                middle = level + (half << bottom)
                if edges.size:
                    edge = take(edges, axis + minimum(middle, count))
                else:
                    edge = if_below(middle, count, to_floats(middle), FAR)
                below = _mass_below(curves, edge)
                # Rounding can make the mass dip, so it is kept between the ends found so far.
                cut = minimum(maximum((below - base + to_floats(half) * floor) * share, start), end)
                room = truth - middle if is_writing(tape) else target - half - to_integers(cut)
                part, start = if_below(room, 0, part, half), if_below(room, 0, start, cut)
                end = if_below(room, 0, cut, end)
                below_low = if_below(room, 0, below_low, below)
                below_high = if_below(room, 0, below, below_high)
            store(work, 0, to_integers(start) + part)
            store(work, WIDTH, to_integers(end) + part + 1)
            for strand in range(used):
                advance(tape, strand, work[strand], work[WIDTH + strand])
            level, top = level + (part << bottom), bottom
        store(work, 0, minimum(level, count - 1))
        for strand in range(used):
            levels[first + strand] = work[strand]


@inline
def _set_curves(
    curves: np.ndarray, outputs: np.ndarray, centres: np.ndarray, rows: Vector, unit: float
) -> Vector:
    """Fill in a vector for each of the rows' outputs. Returns the sums of their weights."""
    whole, per_width = spread(0.0), np.float32(1 / (_WIDTH_AT_ZERO * unit))
    for k in range(COMPONENTS):
        at = rows * WIDTH + k
        weight = rough_exp2(to_integers(take(outputs, at + _WEIGHT)))
        move = take(outputs, at + _MEAN) * (1 / ONE)
        mean = move * (unit * (1 + magnitude(move))) + 0.5 + take(centres, rows * COMPONENTS + k)
        sharpness = rough_exp2(0 - to_integers(take(outputs, at + _SHARPNESS))) * per_width
        store(curves, WIDTH * (_WEIGHT + k), weight)
        store(curves, WIDTH * (_MEAN + k), mean)
        store(curves, WIDTH * (_SHARPNESS + k), sharpness)
        whole = whole + weight
    return whole


@inline
def _mass_below(curves: np.ndarray, edge: Vector) -> Vector:
    """Less half of the whole mass."""
    below = spread(0.0)
    for k in range(COMPONENTS):
        x = (edge - load(curves, WIDTH * (_MEAN + k))) * load(curves, WIDTH * (_SHARPNESS + k))
        below = below + load(curves, WIDTH * (_WEIGHT + k)) * _exact_bell_cdf(x)
    return below
