"""Exact dense layers on the CPU, in 16-bit integers, one after another within the cache."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sweepzip_models.fixed_point import ACTIVATION_LIMIT
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.simd import (
    WIDTH,
    Vector,
    load,
    maximum,
    minimum,
    pair_products,
    store,
    to_floats,
    to_integers,
)

_BLOCK = 32  # Rows that go through all layers together.
_ROWS = 8  # Rows whose sums stay in registers.


class Stack(NamedTuple):
    """Layers whose outputs are padded to whole vectors, and whose inputs to pairs."""

    weights: np.ndarray
    """int16: for each layer, vector of outputs and pair of inputs, (WIDTH, 2) weights."""
    numbers: np.ndarray
    """int32: for each layer and vector of outputs, its biases and then its shifts."""
    shapes: np.ndarray
    """(layers, 3) int64: pairs of inputs, outputs, and the lowest output."""


def pack(weight: np.ndarray, bias: np.ndarray, shift: np.ndarray, lowest: int) -> Stack:
    """The stack of one layer. `weight` is (outputs, inputs)."""
    outputs, inputs = weight.shape
    weight = np.pad(weight, [(0, -outputs % WIDTH), (0, inputs % 2)]).astype(np.int16)
    numbers = np.pad([bias, shift], [(0, 0), (0, -outputs % WIDTH)]).astype(np.int32)
    return Stack(
        _aligned(weight.reshape(-1, WIDTH, weight.shape[1] // 2, 2).transpose(0, 2, 1, 3).ravel()),
        numbers.reshape(2, -1, WIDTH).transpose(1, 0, 2).ravel(),
        np.array([[weight.shape[1] // 2, outputs, lowest]]),
    )


def joined(stacks: Sequence[Stack]) -> Stack:
    weights, numbers, shapes = map(np.concatenate, zip(*stacks, strict=True))
    return Stack(_aligned(weights), numbers, shapes)


def _aligned(weights: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(len(weights) + 32, np.int16)
    aligned = room[-room.ctypes.data % 64 // 2 :][: len(weights)]
    aligned[:] = weights
    return aligned


@kernel
def run_stack(stack: Stack, inputs: np.ndarray) -> np.ndarray:
    """Whole-numbered (n, inputs) float32 or int16 to (n, outputs) float32."""
    (weights, numbers, shapes), (count, columns) = stack, inputs.shape
    pitch = (max(columns, shapes[:, 1].max()) + 2 * WIDTH - 1) & -2 * WIDTH
    source, target = np.zeros(_BLOCK * pitch, np.int16), np.zeros(_BLOCK * pitch, np.int16)
    results = np.empty((count, shapes[-1, 1]), np.float32)
    for first in range(0, count, _BLOCK):
        rows, at, vector = min(_BLOCK, count - first), 0, 0
        _read(inputs, first, rows, source, pitch)
        for layer in range(len(shapes)):
            pairs, lowest = shapes[layer, 0], shapes[layer, 2]
            for column in range(0, shapes[layer, 1], WIDTH):
                bias, shift = load(numbers, vector), load(numbers, vector + WIDTH)
                for row in range(0, rows * pitch, _ROWS * pitch):
                    sums = _sums(weights, at, pairs, source, row, pitch, bias)
                    for k in range(_ROWS):
                        y = maximum(minimum(sums[k] >> shift, ACTIVATION_LIMIT), lowest)
                        store(target, row + k * pitch + column, y)
                at, vector = at + 2 * WIDTH * pairs, vector + 2 * WIDTH
            source, target = target, source
        _write(source, pitch, results, first, rows)
    return results


@inline
def _sums(
    weights: np.ndarray, at: int, pairs: int, x: np.ndarray, row: int, pitch: int, bias: Vector
) -> tuple:
    a = b = c = d = e = f = g = h = bias
    for pair in range(pairs):
        w, i = at + 2 * WIDTH * pair, row + 2 * pair
        a = a + pair_products(weights, w, x, i)
        b = b + pair_products(weights, w, x, i + pitch)
        c = c + pair_products(weights, w, x, i + 2 * pitch)
        d = d + pair_products(weights, w, x, i + 3 * pitch)
        e = e + pair_products(weights, w, x, i + 4 * pitch)
        f = f + pair_products(weights, w, x, i + 5 * pitch)
        g = g + pair_products(weights, w, x, i + 6 * pitch)
        h = h + pair_products(weights, w, x, i + 7 * pitch)
    return a, b, c, d, e, f, g, h


@inline
def _read(inputs: np.ndarray, first: int, rows: int, block: np.ndarray, pitch: int) -> None:
    flat, columns = inputs.reshape(inputs.size), inputs.shape[1]
    for row in range(rows):
        start = (first + row) * columns
        if start + columns + WIDTH <= len(flat):  # What a vector takes beyond the row meets zeros.
            for column in range(0, columns, WIDTH):
                store(block, row * pitch + column, to_integers(load(flat, start + column)))
        else:
            for column in range(columns):
                block[row * pitch + column] = flat[start + column]


@inline
def _write(block: np.ndarray, pitch: int, results: np.ndarray, first: int, rows: int) -> None:
    flat, columns = results.reshape(results.size), results.shape[1]
    for row in range(rows):
        start = (first + row) * columns
        if start + columns + WIDTH <= len(flat):  # The next row overwrites what goes beyond.
            for column in range(0, columns, WIDTH):
                store(flat, start + column, to_floats(load(block, row * pitch + column)))
        else:
            for column in range(columns):
                flat[start + column] = block[row * pitch + column]
