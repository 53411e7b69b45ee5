"""The bound on what all calls together have read and not yet coded."""

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sweepzip_server.call import Call


class Buffers:
    """A request's size is known only once it is read, so the limit is kept in two steps.

    From half of it on, a call reads only when it holds nothing. Beyond it, the call that holds
    most gives way. So callers that send much and never read cannot hold up the others.
    """

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._held: Counter[Call] = Counter()
        self.total_bytes = 0

    def has_room(self, call: "Call") -> bool:
        return not self._held[call] or self.total_bytes < self._limit_bytes // 2

    def hold(self, call: "Call", size: int) -> "Call | None":
        """Count a request. Returns the call that must give way, if any."""
        self._held[call] += size
        self.total_bytes += size
        if self.total_bytes <= self._limit_bytes or self._held[call] == self.total_bytes:
            return None
        return self._held.most_common(1)[0][0]

    def release(self, call: "Call", size: int) -> None:
        if call in self._held:
            self._held[call] -= size
            self.total_bytes -= size

    def forget(self, call: "Call") -> None:
        self.total_bytes -= self._held.pop(call, 0)
