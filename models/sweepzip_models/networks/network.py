"""What the networks have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sweepzip_models.groups import Contexts, Group
from sweepzip_models.lane import Lane
from sweepzip_models.networks.layers import Dense, Trunk


@dataclass(frozen=True)
class Size:
    widths: tuple[int, ...]
    """Of the hidden layers."""
    convolution: int = 0
    """Channels of the continuous convolution over the previous sweep; 0 leaves it out."""
    wide: bool = False
    """For the scan lines' networks, which must agree: add the context of `lines.wide`."""


class Network(nn.Module, ABC):
    def __init__(self, features: int, size: Size) -> None:
        super().__init__()
        self.features, self.size = features, size
        self.trunk = Trunk(features, size.widths, size.convolution)
        self.device = torch.device("cpu")

    @abstractmethod
    def code(self, lane: Lane, group: Group, start: int, stop: int) -> None:
        """Write or read some rows of a group, exactly."""

    @staticmethod
    @abstractmethod
    def targets(group: Group, contexts: Contexts, start: int, stop: int) -> np.ndarray:
        """What `bits` needs to know of the true symbols: one row for each."""

    @abstractmethod
    def bits(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """(n,) cost of each symbol, given the trunk's output."""

    @abstractmethod
    def outputs(self, hidden: Tensor) -> Tensor:
        """Run every layer after the trunk, for the self-test."""

    def hidden(self, contexts: Contexts) -> Tensor:
        remembered = None if contexts.remembered is None else self.tensor(contexts.remembered)
        return self.trunk(self.tensor(contexts.features).float(), remembered)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def place(self, device: torch.device) -> None:
        self.device = device
        self.to(device)

    def dense_layers(self) -> dict[str, Dense]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Dense)}
