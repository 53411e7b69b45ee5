"""The model of an octree node's occupancy byte, coded as two 16-way symbols."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sweepzip_models.fixed_point import ACTIVATION_LIMIT, ONE, rough_exp2
from sweepzip_models.groups import Contexts, Group
from sweepzip_models.kernel import kernel
from sweepzip_models.lane import TOTAL, Lane, code_symbols
from sweepzip_models.networks.layers import Dense, Perceptron
from sweepzip_models.networks.network import Network, Size
from sweepzip_models.simd import (
    PLACES,
    WIDTH,
    element,
    if_below,
    load,
    running_max,
    running_sum,
    store,
    to_floats,
    to_integers,
)

_NIBBLE_FEATURES = 8


class OccupancyNetwork(Network):
    nibble_features: Tensor

    def __init__(self, features: int, size: Size) -> None:
        super().__init__(features, size)
        width = size.widths[-1]
        self.first = Dense(width, 16, relu=False)
        self.second = Perceptron(
            Dense(width + _NIBBLE_FEATURES, width), Dense(width, 16, relu=False)
        )
        # A nibble's four bits, then whether it has 0, 1, 2 or more of them set.
        table = [
            [nibble >> bit & 1 for bit in range(4)]
            + [min(nibble.bit_count(), 3) == count for count in range(4)]
            for nibble in range(16)
        ]
        self.register_buffer("nibble_features", 2 * ONE * torch.tensor(table, dtype=torch.float32))

    def second_logits(self, hidden: Tensor, first: Tensor) -> Tensor:
        return self.second(torch.cat([hidden, self.nibble_features.index_select(0, first)], 1))

    def code(self, lane: Lane, group: Group, start: int, stop: int) -> None:
        hidden, symbols = self.hidden(group.contexts(start, stop)), group.symbols[start:stop]
        first, second = symbols & 15, symbols >> 4
        with lane.tape(2 * len(symbols)) as tape:
            code_symbols(tape, _softmax(self.first(hidden).cpu().numpy()), first)
            logits = self.second_logits(hidden, self.tensor(first))
            code_symbols(tape, _softmax(logits.cpu().numpy()), second)
        symbols[:] = first | second << 4

    @staticmethod
    def targets(group: Group, contexts: Contexts, start: int, stop: int) -> np.ndarray:
        return group.symbols[start:stop].astype(np.int64)

    def bits(self, hidden: Tensor, targets: Tensor) -> Tensor:
        first, second = targets & 15, targets >> 4
        logits = torch.cat([self.first(hidden), self.second_logits(hidden, first)])
        nats = nn.functional.cross_entropy(
            logits * (math.log(2) / ONE), torch.cat([first, second]), reduction="none"
        )
        return nats.view(2, -1).sum(0) / math.log(2)

    def outputs(self, hidden: Tensor) -> Tensor:
        first = torch.arange(len(hidden), device=hidden.device) % 16
        return torch.cat([self.first(hidden), self.second_logits(hidden, first)])


@kernel
def _softmax(logits: np.ndarray) -> np.ndarray:
    """The ends of a lane's intervals, from (n, 16) base-2 logits."""
    ends, places = np.empty(logits.shape, np.int32), load(PLACES, 0)
    for row in range(0, logits.size, WIDTH):
        raised = to_integers(load(logits, row)) + ACTIVATION_LIMIT
        powers = rough_exp2(raised - element(running_max(raised), WIDTH - 1) + 26 * ONE)
        passed = to_floats(running_sum(to_integers(powers)))
        share = np.float32(TOTAL - 2 * WIDTH) / element(passed, WIDTH - 1)
        shared = to_integers(passed * share) + places + 1
        store(ends, row, if_below(places, WIDTH - 1, shared, TOTAL))
    return ends
