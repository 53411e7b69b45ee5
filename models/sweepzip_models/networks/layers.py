"""Layers that compute on whole numbers held in float32.

Operands are at most 2048 in magnitude and every sum is below 2^24, so no product or partial sum is
ever rounded. A GPU's matmul is then exact in any order, also in TF32, and equals the integer
arithmetic of `stack`, which the CPU uses.
"""

from functools import cached_property

import torch
from torch import Tensor, nn

from sweepzip.errors import ModelError
from sweepzip_models.fixed_point import ACTIVATION_LIMIT, FEATURE_LIMIT, ONE
from sweepzip_models.networks.stack import Stack, joined, pack, run_stack

WEIGHT_LIMIT = 2048
SUM_LIMIT = 1 << 24
SHIFTS = range(1, 25)


class Dense(nn.Module):
    """floor(x W / 2^shift + bias), clamped, with one shift for each output."""

    matrix: Tensor
    offset: Tensor
    stack: Stack

    def __init__(
        self, inputs: int, outputs: int, *, limit: int = ACTIVATION_LIMIT, relu: bool = True
    ) -> None:
        """`limit` is the largest magnitude of an input."""
        super().__init__()
        self.limit, self.lowest = limit, 0 if relu else -ACTIVATION_LIMIT
        self.exact = False
        self.weight = nn.Parameter(torch.zeros(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        if not self.exact:
            y = torch.addmm(ONE * self.bias, x, self.weight.T)
            return nn.functional.hardtanh(y, self.lowest, ACTIVATION_LIMIT)
        return _on_cpu(self.stack, x) if x.is_cpu else self.by_matmul(x)

    def by_matmul(self, x: Tensor) -> Tensor:
        y = torch.addmm(self.offset, x, self.matrix.T)
        return y.clamp_(self.lowest, ACTIVATION_LIMIT).floor_()

    def to_integers(self) -> dict[str, Tensor]:
        """The finest whole-numbered form of the trained weights that keeps to the bounds."""
        weight, bias = self.weight.detach().double(), ONE * self.bias.detach().double() + 0.5
        shift = torch.full_like(bias, SHIFTS[0])
        for finer in SHIFTS:
            fits = self._within_bounds((weight * 2**finer).round(), (bias * 2**finer).round())
            shift[fits] = finer
        return {
            "weight": (weight * 2 ** shift[:, None]).round().clamp(-32767, 32767).short(),
            "bias": (bias * 2**shift).round().int(),
            "shift": shift.to(torch.int8),
        }

    def load_integers(self, name: str, weight: Tensor, bias: Tensor, shift: Tensor) -> None:
        """Prove the bounds for these integers, and compute exactly with them from now on."""
        if weight.shape != self.weight.shape or not bias.shape == shift.shape == self.bias.shape:
            raise ModelError(f"layer {name} has the wrong shape {tuple(weight.shape)}")
        whole = not any(part.is_floating_point() for part in (weight, bias, shift))
        shifts = shift.tolist()
        bounded = self._within_bounds(weight.double(), bias.double()).all()
        if not (whole and bounded and all(each in SHIFTS for each in shifts)):
            raise ModelError(f"layer {name} has weights too large for exact arithmetic")
        scale = torch.tensor([1 / (1 << each) for each in shifts], dtype=torch.float32)
        self.register_buffer("matrix", weight.float() * scale[:, None])
        self.register_buffer("offset", bias.float() * scale)
        self.stack = pack(weight.numpy(), bias.numpy(), shift.numpy(), self.lowest)
        self.exact = True

    def _within_bounds(self, weight: Tensor, bias: Tensor) -> Tensor:
        worst_sum = self.limit * weight.abs().sum(1) + bias.abs()
        return (weight.abs().amax(1) <= WEIGHT_LIMIT) & (worst_sum < SUM_LIMIT)


class ContinuousConvolution(nn.Module):
    """The sum over neighbours j of kernel(p_j - p_i) h_j (MuSCLE, section 2.3)."""

    OFFSETS = 4

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kernel = Dense(self.OFFSETS + 1, width, limit=FEATURE_LIMIT)

    def forward(self, neighbours: Tensor) -> Tensor:
        """(n, k, 5) offsets and values to (n, width). Sums stay below 2^24 for k up to 8."""
        rows, count, columns = neighbours.shape
        weights = self.kernel(neighbours.reshape(-1, columns)).view(rows, count, -1)
        mixed = (weights * neighbours[:, :, self.OFFSETS :]).sum(1) * (1 / (2 * ONE))
        mixed = mixed.clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
        return mixed.floor_() if self.kernel.exact else mixed


class Perceptron(nn.Sequential):
    """`Dense` layers, which the CPU runs as one stack once they are exact."""

    @cached_property
    def stack(self) -> Stack:
        return joined([layer.stack for layer in self if isinstance(layer, Dense)])

    def forward(self, x: Tensor) -> Tensor:
        return _on_cpu(self.stack, x) if x.is_cpu and self[0].exact else super().forward(x)


class Trunk(nn.Module):
    """A perceptron over a symbol's features and a convolution of the points remembered near it."""

    def __init__(self, features: int, widths: tuple[int, ...], convolution: int) -> None:
        super().__init__()
        self.convolution = ContinuousConvolution(convolution) if convolution else None
        self.layers = Perceptron(
            Dense(features + convolution, widths[0], limit=FEATURE_LIMIT),
            *map(Dense, widths, widths[1:]),
        )

    def forward(self, features: Tensor, remembered: Tensor | None) -> Tensor:
        if self.convolution:
            features = torch.cat([features, self.convolution(remembered)], 1)
        return self.layers(features)


def _on_cpu(stack: Stack, x: Tensor) -> Tensor:
    return torch.from_numpy(run_stack(stack, x.contiguous().numpy()))
