"""MuSCLE's intensity entropy model (section 2.4, appendices B.2 and B.3)."""

import math

import numpy as np
from torch import Tensor, nn

from sweepzip_models.fixed_point import EXP2, EXP2_ZERO, ONE
from sweepzip_models.groups import Contexts, Group
from sweepzip_models.lane import Lane
from sweepzip_models.networks.layers import Dense
from sweepzip_models.networks.network import Network, Size
from sweepzip_models.networks.papers.muscle import Convolution, perceptron
from sweepzip_models.octree.past_intensity import COLUMNS, LEVELS, OFFSET, POSITION

_KERNEL = (16, 32)
_TOP_BITS = 24


class _Neighbours(nn.Module):
    """Embeds the nearest previous points and convolves them; or embeds only the nearest."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.embedding = perceptron(COLUMNS if size.convolution else POSITION, size.widths)
        self.convolution = Convolution(_KERNEL, size.widths[-1]) if size.convolution else None

    def forward(self, features: Tensor, remembered: Tensor | None) -> Tensor:
        if not self.convolution:
            return self.embedding(features[:, :POSITION])
        points = features.unflatten(1, (-1, COLUMNS))
        values = self.embedding(points.flatten(0, 1)).unflatten(0, points.shape[:2])
        return self.convolution(points[:, :, OFFSET : OFFSET + 3], values)


class IntensityNetwork(Network):
    """With `Size.convolution` it is the paper's CC, and without it the MLP."""

    def __init__(self, features: int, size: Size) -> None:
        super().__init__(features, size)
        self.trunk = _Neighbours(size)  # type: ignore[assignment]
        self.head = Dense(size.widths[-1], LEVELS, relu=False)

    def outputs(self, hidden: Tensor) -> Tensor:
        return self.head(hidden)

    def code(self, lane: Lane, group: Group, start: int, stop: int) -> None:
        logits = self.head(self.hidden(group.contexts(start, stop))).int()
        below_top = (logits - logits.amax(1, keepdim=True)).cpu().numpy()
        weights = EXP2[EXP2_ZERO + _TOP_BITS * ONE + below_top].astype(np.int64)
        lane.code(group.symbols[start:stop], weights)

    @staticmethod
    def targets(group: Group, contexts: Contexts, start: int, stop: int) -> np.ndarray:
        return group.symbols[start:stop].astype(np.int64)

    def bits(self, hidden: Tensor, targets: Tensor) -> Tensor:
        logits = self.head(hidden) * (math.log(2) / ONE)
        return nn.functional.cross_entropy(logits, targets, reduction="none") / math.log(2)
