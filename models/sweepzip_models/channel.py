"""Where a walk's symbols go to or come from.

Every `code_*` function serves both directions. It takes the true values when the channel is a
`Writer` and None when it is a `Reader`, and returns the values that the decoder will hold.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sweepzip.errors import FrameError
from sweepzip_models.lane import Lane, LaneReader, LaneWriter


class Channel(ABC):
    plain: Lane
    """The lane for symbols that no network predicts."""

    @abstractmethod
    def number(self, value: int | None) -> int:
        """Code one signed integer of up to 64 bits; small ones take a byte."""

    @abstractmethod
    def blob(self, data: bytes | None) -> bytes:
        """Code bytes as they are."""

    def bounded(self, value: int | None, low: int, high: int, what: str) -> int:
        """Code a number that must lie from `low` to `high`, both inclusive."""
        number = self.number(value)
        if not low <= number <= high:
            raise FrameError(f"the frame gives {what} as {number}, outside {low} to {high}")
        return number


class Writer(Channel):
    def __init__(self) -> None:
        self.plain: LaneWriter = LaneWriter()
        self._side = bytearray()

    def number(self, value: int | None) -> int:
        assert value is not None
        rest = 2 * int(value) if value >= 0 else -2 * int(value) - 1
        while rest >= 128:
            self._side.append(rest & 127 | 128)
            rest >>= 7
        self._side.append(rest)
        return int(value)

    def blob(self, data: bytes | None) -> bytes:
        assert data is not None
        self.number(len(data))
        self._side += data
        return data

    @property
    def size_bytes(self) -> int:
        return len(self._side) + self.plain.size_bytes

    def finish(self) -> tuple[bytes, list[bytes]]:
        """The side bytes and the lanes, as `Reader` takes them."""
        return bytes(self._side), self.plain.finish()


class Reader(Channel):
    def __init__(self, side: bytes, lanes: Sequence[bytes]) -> None:
        self.plain = LaneReader(lanes[:1])
        self._side, self._position = side, 0

    def number(self, value: int | None = None) -> int:
        folded = 0
        for shift in range(0, 70, 7):
            (byte,) = self._take(1)
            folded |= (byte & 127) << shift
            if byte < 128 and folded < 1 << 64:
                return folded >> 1 ^ -(folded & 1)
        raise FrameError("the frame holds a number of more than 64 bits")

    def blob(self, data: bytes | None = None) -> bytes:
        return self._take(self.number())

    def _take(self, count: int) -> bytes:
        start, self._position = self._position, self._position + count
        if not start <= self._position <= len(self._side):
            raise FrameError("the frame's side bytes end too early")
        return self._side[start : self._position]
