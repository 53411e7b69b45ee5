"""The blocks of MuSCLE's occupancy model (section 2.3 and appendix B.1)."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sweepzip_models.design import Design
from sweepzip_models.fixed_point import FEATURE_LIMIT, ONE
from sweepzip_models.networks.layers import Dense, Perceptron
from sweepzip_models.networks.papers.arithmetic import clamped


def perceptron(inputs: int, widths: Sequence[int], *, last_relu: bool = True) -> Perceptron:
    sizes = list(itertools.pairwise([inputs, *widths]))
    return Perceptron(*(Dense(*size) for size in sizes[:-1]), Dense(*sizes[-1], relu=last_relu))


class TopDown(nn.Module):
    """Ancestral node dependence: embed each context, then mix in the parent's, round by round."""

    def __init__(self, features: int, width: int, design: Design) -> None:
        super().__init__()
        self.embedding = perceptron(features, [width] * design.embedding_layers)
        self.rounds = nn.ModuleList(
            perceptron(2 * width, [width, width]) for _ in range(design.rounds)
        )

    def forward(self, features: Tensor, parent: Tensor) -> Tensor:
        hidden = self.embedding(features)
        for aggregate in self.rounds:
            hidden = aggregate(torch.cat([hidden, hidden.index_select(0, parent)], 1))
        return hidden


class BottomUp(nn.Module):
    """g_j = f_agg1(h_j, the sum of f_agg2(g_c) over j's children), from the deepest level up."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.message_width = width // 2
        self.message = perceptron(width, [self.message_width] * 2)
        self.update = perceptron(width + self.message_width, [width, width])

    def forward(self, hidden: Tensor, parent: Tensor, starts: list[int]) -> Tensor:
        """The features of the first of the generations that begin at `starts`."""
        sizes, below = np.diff([0, *starts]).tolist(), None
        generations = zip(starts, hidden.split(sizes)[1:], parent.split(sizes)[1:], strict=False)
        for start, own, parents in reversed(list(generations)):
            heard = own.new_zeros(len(own), self.message_width)
            if below is not None:
                # Sums of whole numbers are the same in whatever order a GPU adds them.
                heard = clamped(heard.index_add(0, below[1] - start, self.message(below[0])))
            below = self.update(torch.cat([own, heard], 1)), parents
        assert below is not None
        return below[0]


class Convolution(nn.Module):
    """The sum over up to 8 neighbours j of kernel(p_j - p_i) h_j."""

    def __init__(self, hidden: Sequence[int], width: int) -> None:
        super().__init__()
        self.kernel = perceptron(3, [*hidden, width], last_relu=False)

    def forward(self, offsets: Tensor, values: Tensor) -> Tensor:
        """(n, k, 3) and (n, k, width) to (n, width). Sums stay below 8 x 1023 x 2047 < 2^24."""
        # Centred on 1, the kernel starts as a plain mean, through which the values can learn.
        weights = clamped(self.kernel(offsets.flatten(0, 1)) + ONE, FEATURE_LIMIT)
        mixed = clamped((weights.view_as(values) * values).sum(1) * (1 / (4 * ONE)))
        return mixed.floor_() if self.kernel[0].exact else mixed


class Temporal(nn.Module):
    """Temporal octree dependence, and its spatio-temporal aggregation at the current nodes."""

    def __init__(self, features: int, design: Design) -> None:
        super().__init__()
        width = design.past_width
        self.top_down = TopDown(features, width, design)
        self.bottom_up = BottomUp(width) if design.descent else None
        self.convolutions = nn.ModuleList(
            Convolution(design.kernel, width)
            for _ in range(design.kernels * bool(design.neighbours))
        )

    def embed(self, features: Tensor, parent: Tensor, starts: list[int]) -> Tensor:
        """The features of a patch's own nodes, and a last row of zeros that stands for none."""
        hidden = self.top_down(features, parent)
        own = self.bottom_up(hidden, parent, starts) if self.bottom_up else hidden[starts[0] :]
        return nn.functional.pad(own, (0, 0, 0, 1))

    def forward(self, past: Tensor, nearest: Tensor, offsets: Tensor, level: np.ndarray) -> Tensor:
        """(w n, width) for w windows, given (w, n, k) rows of `past` and their offsets."""
        length = nearest.shape[1]
        values = past.index_select(0, nearest.flatten()).view(-1, nearest.shape[2], past.shape[1])
        if not self.convolutions:
            return values[:, 0]
        runs = itertools.groupby(np.minimum(level, len(self.convolutions) - 1))
        kernels, sizes = zip(
            *((kernel, length * len(list(run))) for kernel, run in runs), strict=True
        )
        parts = zip(kernels, offsets.flatten(0, 1).split(sizes), values.split(sizes), strict=True)
        return torch.cat([self.convolutions[kernel](*inputs) for kernel, *inputs in parts])
