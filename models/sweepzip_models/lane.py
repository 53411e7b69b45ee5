"""Range coding. Writing and reading take the same calls, so one walk does both.

A lane has one or more strands: streams with a coder each, whose symbols a reader can look for side
by side. A symbol is an interval of 0 to `TOTAL`. Kernels code them on a lane's tape, an int64 array
of the coders' states and then their streams, 24 bits an entry.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models.kernel import inline, kernel
from sweepzip_models.simd import WIDTH, count_below, load

_WORD_BITS, _WORD_BYTES = 24, 3
TOTAL = 1 << _WORD_BITS
_FIRST_RANGE, _LEAST_RANGE = TOTAL * TOTAL, 1 << 38
# A coder's state. A writer's offset is the start of its range, and a reader's is the stream's value
# less that start. The stream lies from its first entry to its last, which takes any overrun.
_OFFSET, _RANGE, _CURSOR, _FIRST, _LAST, _STATE = range(6)
_WRITING, _STATES = range(2)
_ZERO_WORDS = 2  # That a reader may take past the end.


class Lane(ABC):
    def __init__(self, writing: bool, words: Sequence[int] | np.ndarray) -> None:
        self.strands = len(words)
        self._lay_out(writing, np.asarray(words))

    def _lay_out(self, writing: bool, words: np.ndarray) -> None:
        start = _STATES + _STATE * self.strands
        self._tape = (np.empty if writing else np.zeros)(start + (words + 1).sum(), np.int64)
        self._tape[_WRITING] = writing
        states = self._states = self._tape[_STATES:start].reshape(-1, _STATE).T
        states[_OFFSET], states[_RANGE] = 0, _FIRST_RANGE
        states[_LAST] = start + np.cumsum(words + 1) - 1
        states[_CURSOR] = states[_FIRST] = states[_LAST] - words

    @abstractmethod
    def tape(self, most_words: int, strands: int = 1) -> AbstractContextManager[np.ndarray]:
        """For kernels that write no more than this on each of the first `strands`.

        A symbol takes one word at most.
        """

    def code(self, symbols: np.ndarray, weights: np.ndarray) -> None:
        """Write the int32 `symbols` on the first strand, or read into them.

        `weights` are int64 of up to 2^29, (1, alphabet) for all symbols or (symbols, alphabet).
        """
        with self.tape(len(symbols)) as tape:
            code_symbols(tape, _ends(weights), symbols)


class LaneWriter(Lane):
    def __init__(self, strands: int = 1, room_words: int = 0) -> None:
        super().__init__(True, [room_words] * strands)

    @contextmanager
    def tape(self, most_words: int, strands: int = 1) -> Iterator[np.ndarray]:
        if (self._states[_LAST] - self._states[_CURSOR])[:strands].min() < most_words:
            self._grow(2 * most_words * (np.arange(self.strands) < strands))
        yield self._tape
        assert (self._states[_CURSOR] <= self._states[_LAST]).all(), "the tape is too short"

    def _grow(self, more: np.ndarray) -> None:
        tape, states = self._tape, self._states
        used = states[_CURSOR] - states[_FIRST]
        self._lay_out(True, np.maximum(states[_LAST] - states[_FIRST], 2 * used + more))
        self._states[:_CURSOR] = states[:_CURSOR]
        self._states[_CURSOR] += used
        for old, new, words in zip(states[_FIRST], self._states[_FIRST], used, strict=True):
            self._tape[new : new + words] = tape[old : old + words]

    @property
    def size_bytes(self) -> int:
        return _WORD_BYTES * int((self._states[_CURSOR] - self._states[_FIRST]).sum())

    def finish(self) -> list[bytes]:
        """Each strand, which is empty only if nothing was written on it."""
        return [
            _to_bytes(self._tape[first:cursor], offset, size).tobytes()
            if cursor > first or size < _FIRST_RANGE
            else b""
            for offset, size, cursor, first, _ in self._states.T.tolist()
        ]


class LaneReader(Lane):
    def __init__(self, strands: Sequence[bytes]) -> None:
        super().__init__(False, [-(-len(data) // _WORD_BYTES) + _ZERO_WORDS for data in strands])
        for data, first in zip(strands, self._states[_FIRST], strict=True):
            _from_bytes(np.frombuffer(data, np.uint8), self._tape[first:])
        first = self._states[_FIRST]
        self._states[_OFFSET] = self._tape[first] << _WORD_BITS | self._tape[first + 1]
        self._states[_CURSOR] += 2

    @contextmanager
    def tape(self, most_words: int, strands: int = 1) -> Iterator[np.ndarray]:
        yield self._tape
        if (self._states[_CURSOR] > self._states[_LAST]).any():
            raise FrameError("a lane of the frame ends before its symbols do")


@inline
def is_writing(tape: np.ndarray) -> bool:
    return tape[_WRITING] != 0


@inline
def _entry(strand: int, part: int) -> np.uint64:
    return np.uint64(_STATES + _STATE * strand + part)


@inline
def peek(tape: np.ndarray, strand: int) -> int:
    """A number within the interval of a reader's next symbol."""
    offset, size = tape[_entry(strand, _OFFSET)], tape[_entry(strand, _RANGE)]
    return min(int(np.int64(np.uint64(offset) // np.uint64(size >> _WORD_BITS))), TOTAL - 1)


@inline
def advance(tape: np.ndarray, strand: int, start: int, end: int) -> None:
    """Narrow the range to a symbol's interval. It has no branch that depends on the data."""
    unit, cursor = tape[_entry(strand, _RANGE)] >> _WORD_BITS, tape[_entry(strand, _CURSOR)]
    size, at = unit * (end - start), np.uint64(min(cursor, tape[_entry(strand, _LAST)]))
    offset, full = tape[_entry(strand, _OFFSET)], size < _LEAST_RANGE
    if is_writing(tape):
        offset += unit * start
        tape[at] = offset >> _WORD_BITS  # With a carry, which `finish` passes on.
        shifted = (offset & TOTAL - 1) << _WORD_BITS
    else:
        offset = min(offset - unit * start, size - 1)  # Only damage takes it further.
        shifted = offset << _WORD_BITS | tape[at]
    tape[_entry(strand, _OFFSET)] = shifted if full else offset
    tape[_entry(strand, _RANGE)] = size << _WORD_BITS if full else size
    tape[_entry(strand, _CURSOR)] = cursor + full


@inline
def code_split(tape: np.ndarray, split: int, bit: int) -> int:
    """Code a bit whose ones take the interval below `split`. A reader ignores the one given."""
    if not is_writing(tape):
        unit = tape[_entry(0, _RANGE)] >> _WORD_BITS
        bit = 1 if tape[_entry(0, _OFFSET)] < unit * split else 0
    advance(tape, 0, 0 if bit else split, split if bit else TOTAL)
    return bit


@kernel
def code_symbols(tape: np.ndarray, ends: np.ndarray, symbols: np.ndarray) -> None:
    """Write the int32 `symbols` on the first strand, or read into them.

    `ends` is int32 with one row for all symbols, or one for each. It has where each symbol's
    interval ends and the next one's starts, and is padded to whole vectors with `TOTAL`.
    """
    flat, width = ends.reshape(ends.size), ends.shape[1]
    stride = width if len(ends) > 1 else 0
    for index in range(len(symbols)):
        row, symbol = index * stride, int(symbols[index])
        if not is_writing(tape):
            limit, symbol = peek(tape, 0) + 1, 0
            for part in range(0, width, WIDTH):
                symbol += count_below(load(flat, row + part), limit)
            symbols[index] = symbol
        start = flat[np.uint64(row + max(symbol - 1, 0))] if symbol else 0
        advance(tape, 0, start, flat[np.uint64(row + symbol)])


@kernel
def _ends(weights: np.ndarray) -> np.ndarray:
    """Share out `TOTAL` by weight, after one for each symbol."""
    rows, alphabet = weights.shape
    ends = np.full((rows, -(-alphabet // WIDTH) * WIDTH), TOTAL, np.int32)
    for row in range(rows):
        share, passed = (TOTAL - alphabet) / max(weights[row].sum(), 1), 0
        for symbol in range(alphabet - 1):
            passed += weights[row, symbol]
            ends[row, symbol] = int(passed * share) + symbol + 1
    return ends


@kernel
def _to_bytes(words: np.ndarray, offset: int, size: int) -> np.ndarray:
    """End a stream on a round number within its range, given that a reader goes on with zeros."""
    spare = 0
    while size >> 8 * spare > 255 and spare < _ZERO_WORDS * _WORD_BYTES:
        spare += 1
    data = np.empty(_WORD_BYTES * (len(words) + 2), np.uint8)
    carry = (offset - 1 | (1 << 8 * spare) - 1) + 1
    for word in range(len(words) + 1, -1, -1):
        carry += words[word] if word < len(words) else 0
        for byte in range(_WORD_BYTES - 1, -1, -1):
            data[_WORD_BYTES * word + byte], carry = carry & 255, carry >> 8
    return data[:-spare]


@kernel
def _from_bytes(data: np.ndarray, words: np.ndarray) -> None:
    for word in range(-(-len(data) // _WORD_BYTES)):
        for at in range(_WORD_BYTES * word, _WORD_BYTES * word + _WORD_BYTES):
            words[word] = words[word] << 8 | (data[at] if at < len(data) else 0)
