"""The integers that go into and come out of the networks."""

import math

import numpy as np

from sweepzip_models.kernel import inline, kernel
from sweepzip_models.simd import (
    WIDTH,
    Vector,
    bits_as_floats,
    bits_of,
    element,
    if_below,
    load,
    magnitude,
    minimum,
    spread,
    store,
    to_floats,
)

ONE = 128
"""Features, activations and outputs are whole numbers, in which this stands for 1.0."""
FEATURE_LIMIT = 1023
ACTIVATION_LIMIT = 2047


def _powers_of_two() -> np.ndarray:
    """Built from square roots and products, which IEEE 754 defines to the bit, unlike exp."""
    root = 2.0
    for _ in range(ONE.bit_length() - 1):
        root = math.sqrt(root)
    octave = [1.0]
    for _ in range(ONE - 1):
        octave.append(octave[-1] * root)
    table = [math.ldexp(value, power) for power in range(-32, 32) for value in octave]
    return np.array(table, np.float32)


EXP2 = _powers_of_two()
"""EXP2[EXP2_ZERO + n] is 2^(n / ONE)."""
EXP2_ZERO = 32 * ONE


@inline
def rough_exp2(exponents: Vector) -> Vector:
    """2^(n / ONE) of integers, to 0.3%, with no table to look up."""
    octaves = exponents >> 7
    rest = to_floats(exponents - (octaves << 7)) * (1 / ONE)
    return (1 + rest * (21 / 32 + rest * (11 / 32))) * bits_as_floats((octaves + 127) << 23)


@inline
def companded(raw: Vector) -> Vector:
    """The integer features of measurements: about 64 sign(x) log2(1 + |x|)."""
    # A float's bits are a piecewise-linear logarithm, and the same one everywhere.
    level = minimum((bits_of(magnitude(raw) + 1) - 0x3F7F_0000) >> 17, FEATURE_LIMIT)
    return if_below(raw, 0, 0 - level, level)


@kernel
def compand(raw: np.ndarray) -> np.ndarray:
    """Turn float32 measurements into features, in place."""
    flat, whole = raw.reshape(raw.size), raw.size & -WIDTH
    for i in range(0, whole, WIDTH):
        store(flat, i, to_floats(companded(load(flat, i))))
    for i in range(whole, len(flat)):
        flat[i] = element(companded(spread(flat[i])), 0)
    return raw
