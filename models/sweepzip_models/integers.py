"""The plain exact coder: any int64 values, with a count table for each context.

A value becomes a token, which is range-coded, and low bits, which are stored as they are.
"""

from collections.abc import Callable
from typing import cast

import numpy as np
from numba.cpython.unsafe import numbers

from sweepzip.errors import FrameError
from sweepzip_models.channel import Channel
from sweepzip_models.kernel import inline, kernel

DIRECT_TOKENS = 32  # Folded values below this are their own token; then four tokens an octave.
TOKENS = DIRECT_TOKENS + 4 * (64 - 5)
TABLE_BITS_PER_TOKEN = 5
LONG_RUN = 8192

_leading_zeros = cast(Callable[[int], int], numbers.leading_zeros)


def code_integers(
    channel: Channel, values: np.ndarray | None, count: int, contexts: np.ndarray | None = None
) -> np.ndarray:
    """Code (count,) int64 values, cheapest near zero.

    `contexts` are (count,) small non-negative integers that both sides know. A context whose
    values are all the same small number costs a few bits in all, and almost no time.
    """
    if count == 0:
        return np.zeros(0, np.int64)
    if contexts is None:
        order, starts = np.arange(count, dtype=np.int32), np.array([0, count])
    else:
        contexts = np.require(contexts, np.int64, ["C", "W"])
        order, starts = _sort_by_context(contexts, int(contexts.max()) + 1)
    return _code_in_order(channel, values, order, starts)


def code_naturals(
    channel: Channel, values: np.ndarray | None, count: int, contexts: np.ndarray | None = None
) -> np.ndarray:
    """`code_integers` for values that are never negative, without paying for a sign."""
    signed = None if values is None else values >> 1 ^ -(values & 1)
    signed = code_integers(channel, signed, count, contexts)
    return signed << 1 ^ signed >> 63


def code_queues(
    channel: Channel,
    values: np.ndarray | None,
    contexts: np.ndarray | None,
    count: int,
    context_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Code (count,) int64 values whose contexts the decoder learns only from earlier values.

    Returns the values as one queue for each context, and (context_count, 2) cursors for `pop`.
    """
    sizes = None
    if values is not None and contexts is not None:
        order, starts = _sort_by_context(contexts, context_count)
        values, sizes = values[order], np.diff(starts)
    sizes = code_integers(channel, sizes, context_count)
    if not (sizes.view(np.uint64) <= count).all() or sizes.sum() != count:
        raise FrameError(f"the frame's queues do not hold {count} values")
    starts = np.concatenate([[0], np.cumsum(sizes)])
    values = _code_in_order(channel, values, np.arange(count, dtype=np.int32), starts)
    return values, np.column_stack([starts[:-1], starts[1:]])


@inline
def pop(queues: np.ndarray, cursors: np.ndarray, context: int) -> int:
    """The next value in a context. An empty queue, as in a damaged frame, gives zeros."""
    if cursors[context, 0] == cursors[context, 1]:
        return 0
    cursors[context, 0] += 1
    return queues[cursors[context, 0] - 1]


@inline
def wrapped_sum(a: int, b: int) -> int:
    """a + b modulo 2^64. A signed overflow is undefined in a kernel, and an unsigned one is not."""
    return int(np.int64(np.uint64(a) + np.uint64(b)))


@inline
def wrapped_difference(a: int, b: int) -> int:
    return int(np.int64(np.uint64(a) - np.uint64(b)))


@inline
def magnitude(value: int) -> int:
    """0 for 0, 1 for 1 and -1, 2 up to 3, 3 up to 7, and so on."""
    return 64 - _leading_zeros(abs(value))


def estimate_bits(values: np.ndarray, contexts: np.ndarray | None = None) -> float:
    """About what int64 `values` cost. Only encoders may depend on the figure."""
    if contexts is None:
        contexts = np.zeros(len(values), np.int64)
    return _entropy(values, contexts, int(contexts.max(initial=0)) + 1)


def _code_in_order(
    channel: Channel, values: np.ndarray | None, order: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    if values is None:
        tokens = np.empty(len(order), np.int32)
        bits = np.frombuffer(channel.blob(None), np.uint8)
    else:
        values = np.require(values, np.int64, ["C", "W"])
        tokens, bits = _split(values, order, starts)
        bits = np.frombuffer(channel.blob(bits.tobytes()), np.uint8)
    roots, position = _read_tables(bits, starts)
    for context in np.flatnonzero(np.diff(starts)):
        used, run = np.flatnonzero(roots[context]), tokens[starts[context] : starts[context + 1]]
        if len(used) == 0:
            raise FrameError("the frame holds an empty count table")
        if len(used) == 1:
            run[:] = used[0]
            continue
        squares = roots[context, : used[-1] + 1] ** 2
        if len(run) > LONG_RUN and 32 * squares.max() > 31 * squares.sum():
            _code_exceptions(channel, run, squares, values is not None)
        else:
            _code_tokens(channel, run, squares)
    return _join(tokens, order, bits, position) if values is None else values


def _code_tokens(channel: Channel, tokens: np.ndarray, counts: np.ndarray) -> None:
    channel.plain.code(tokens, counts[None])


def _code_exceptions(channel: Channel, run: np.ndarray, counts: np.ndarray, writing: bool) -> None:
    """Code only the tokens that are not the usual one, and the gaps between them, to save time."""
    usual = int(counts.argmax())
    where = np.flatnonzero(run != usual) if writing else None
    count = channel.bounded(None if where is None else len(where), 1, len(run) // 8, "exceptions")
    gaps = code_naturals(channel, None if where is None else np.diff(where, prepend=-1) - 1, count)
    if not (gaps.view(np.uint64) < len(run)).all() or gaps.sum() + count > len(run):
        raise FrameError(f"the frame holds exceptions beyond its {len(run)} values")
    where = np.cumsum(gaps + 1) - 1
    others = run[where]
    _code_tokens(channel, others, np.where(np.arange(len(counts)) == usual, 0, counts))
    run[:], run[where] = usual, others


@kernel
def _entropy(values: np.ndarray, contexts: np.ndarray, context_count: int) -> float:
    counts, totals = np.zeros((context_count, TOKENS), np.int32), np.zeros(context_count, np.int64)
    for index, context in enumerate(contexts):
        counts[context, _token(values[index])] += 1
        totals[context] += 1
    bits = 0.0
    for context, total in enumerate(totals):
        for token in range(TOKENS if total else 0):
            count = counts[context, token]
            if count:
                bits += count * (np.log2(total / count) + _low_width(token)) + TABLE_BITS_PER_TOKEN
    return bits


@kernel
def _sort_by_context(contexts: np.ndarray, context_count: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.zeros(context_count + 1, np.int64)
    for context in contexts:
        starts[context + 1] += 1
    for context in range(context_count):
        starts[context + 1] += starts[context]
    cursor, order = starts.copy(), np.empty(len(contexts), np.int32)
    for index, context in enumerate(contexts):
        order[cursor[context]] = index
        cursor[context] += 1
    return order, starts


@kernel
def _split(
    values: np.ndarray, order: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Tokens in context order, and the bytes that hold the tables and then the low bits."""
    tokens = np.empty(len(values), np.int32)
    low_bits = 0
    for rank, index in enumerate(order):
        tokens[rank] = _token(values[index])
        low_bits += _low_width(tokens[rank])
    bits = np.zeros(low_bits // 8 + 4 * TOKENS * len(starts), np.uint8)
    position = 0
    for context in range(len(starts) - 1):
        if starts[context] < starts[context + 1]:
            position = _put_table(bits, position, tokens[starts[context] : starts[context + 1]])
    for rank, index in enumerate(order):
        position = _put(bits, position, _fold(values[index]), _low_width(tokens[rank]))
    return tokens, bits[: (position + 7) // 8]


@kernel
def _join(tokens: np.ndarray, order: np.ndarray, bits: np.ndarray, position: int) -> np.ndarray:
    values = np.empty(len(tokens), np.int64)
    for rank, index in enumerate(order):
        folded, width = np.int64(tokens[rank]), _low_width(tokens[rank])
        if width:
            folded = (4 + (folded & 3)) << width | _get(bits, position, width)
            position += width
        values[index] = (folded >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(folded & 1)
    return values


@kernel
def _put_table(bits: np.ndarray, position: int, tokens: np.ndarray) -> int:
    """Store square roots of counts, whose rounding costs about the same for every token."""
    counts, first, last = np.zeros(TOKENS, np.int64), TOKENS, 0
    for token in tokens:
        counts[token] += 1
        first, last = min(first, token), max(last, token)
    position = _put_gamma(bits, position, first)
    position = _put_gamma(bits, position, last - first)
    previous = 0
    for count in counts[first : last + 1]:
        root = 1 if first == last else int(np.sqrt(count) + 0.5)
        position = _put_gamma(bits, position, _fold(root - previous))
        previous = root
    return position


@kernel
def _read_tables(bits: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, int]:
    roots = np.zeros((len(starts) - 1, TOKENS), np.int64)
    position = 0
    for context in range(len(starts) - 1):
        if starts[context] < starts[context + 1]:
            first, position = _get_gamma(bits, position)
            more, position = _get_gamma(bits, position)
            root = 0
            for token in range(first, min(first + more + 1, TOKENS)):
                folded, position = _get_gamma(bits, position)
                root = min(max(root + (folded >> 1 ^ -(folded & 1)), 0), 1 << 14)
                roots[context, token] = root
    return roots, position


@inline
def _fold(value: int) -> int:
    return value << 1 ^ value >> 63


@inline
def _token(value: int) -> int:
    folded = _fold(value)
    if 0 <= folded < DIRECT_TOKENS:
        return folded
    width = 61 - _leading_zeros(folded)
    return DIRECT_TOKENS + 4 * (width - 3) + (folded >> width & 3)


@inline
def _low_width(token: int) -> int:
    return 0 if token < DIRECT_TOKENS else (token - DIRECT_TOKENS) // 4 + 3


@inline
def _put(bits: np.ndarray, position: int, value: int, width: int) -> int:
    while width > 0:
        taken = min(width, 8 - (position & 7))
        bits[position >> 3] |= (value & (1 << taken) - 1) << (position & 7)
        position, value, width = position + taken, value >> taken, width - taken
    return position


@inline
def _get(bits: np.ndarray, position: int, width: int) -> int:
    """Bits past the end read as zeros, so a damaged frame cannot reach out of bounds."""
    value, done = 0, 0
    while done < width and position >> 3 < len(bits):
        taken = min(width - done, 8 - (position & 7))
        value |= (bits[position >> 3] >> (position & 7) & (1 << taken) - 1) << done
        position, done = position + taken, done + taken
    return value


@kernel
def _put_gamma(bits: np.ndarray, position: int, value: int) -> int:
    width = 63 - _leading_zeros(value + 1)
    return _put(bits, _put(bits, position + width, 1, 1), value + 1, width)


@kernel
def _get_gamma(bits: np.ndarray, position: int) -> tuple[int, int]:
    width = 0
    while width < 24 and not _get(bits, position + width, 1):
        width += 1
    return (1 << width | _get(bits, position + width + 1, width)) - 1, position + 2 * width + 1
