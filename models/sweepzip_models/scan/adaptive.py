"""Bits whose odds are learned as they are coded, on a lane's tape.

The firing pattern is a bitmap in which each bit's context is the bits just before it. As elsewhere,
one call serves both directions: it is given the true value when writing, anything when reading,
and returns the decoded value.
"""

import numpy as np

from sweepzip_models.kernel import inline, kernel
from sweepzip_models.lane import TOTAL, code_split

VALUE_BITS = 40
VALUE_SLOTS = 2 + 2 * VALUE_BITS
"""Odds that `code_value` needs for one context."""
VALUE_WORDS = 26
"""That it can write at worst, with a flag or two beside it."""
_LEAST_ODDS = TOTAL >> 13

_MEMORY = 255  # Odds follow about this many of the latest bits.
_RATES = np.array([(2 << 16) // (2 * seen + 3) for seen in range(_MEMORY + 1)])


def fresh_odds(contexts: int) -> np.ndarray:
    """For each context: the chance of a one in 22 bits, above 8 bits that count the bits seen."""
    return np.full(contexts, 1 << 29, np.int32)


@inline
def learn(state: int, bit: int) -> int:
    """An entry of the odds after one more bit."""
    chance, seen = state >> 8, state & 255
    chance += ((0x3F_FFFF if bit else 0) - chance) * _RATES[seen] >> 16
    return chance << 8 | min(seen + 1, _MEMORY)


@inline
def code_bit(tape: np.ndarray, odds: np.ndarray, context: int, bit: int) -> int:
    bit = code_split(tape, min(max(odds[context] >> 8 << 2, _LEAST_ODDS), TOTAL - _LEAST_ODDS), bit)
    odds[context] = learn(odds[context], bit)
    return bit


@inline
def code_value(tape: np.ndarray, odds: np.ndarray, context: int, value: int) -> int:
    """Code an integer below 2^VALUE_BITS in size: zero or not, sign, length, and its bits."""
    slot = context * VALUE_SLOTS
    nonzero = code_bit(tape, odds, slot, int(value != 0))
    return _code_nonzero(tape, odds, slot, value) if nonzero else 0


@kernel
def _code_nonzero(tape: np.ndarray, odds: np.ndarray, slot: int, value: int) -> int:
    size = abs(value)
    negative, length = code_bit(tape, odds, slot + 1, int(value < 0)), 0
    while length < VALUE_BITS - 1 and code_bit(
        tape, odds, slot + 2 + length, int(size >> length > 1)
    ):
        length += 1
    decoded = 1
    for place in range(length - 1, -1, -1):
        if place == length - 1:
            bit = code_bit(tape, odds, slot + 2 + VALUE_BITS + length, size >> place & 1)
        else:
            bit = code_split(tape, TOTAL // 2, size >> place & 1)
        decoded = 2 * decoded + bit
    return -decoded if negative else decoded
