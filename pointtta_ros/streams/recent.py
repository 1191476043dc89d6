"""Matching other topics to clouds by stamp."""

from collections import deque
from typing import Any

from pointtta_ros.io.messages import stamp_ns


class Recent:
    """The last few messages of a topic. One thread may add while another reads."""

    def __init__(self, count: int) -> None:
        self._messages: deque[Any] = deque(maxlen=count)

    def add(self, message: Any) -> None:
        self._messages.append(message)

    def nearest(self, time_ns: int, within_s: float) -> Any:
        """The message stamped nearest that time, or None. Of equals the latest wins; a zero stamp fits any time."""

        def apart_ns(message: Any) -> int:
            return abs((stamp_ns(message.header) or time_ns) - time_ns) if time_ns else 0

        best = min(reversed(self._messages.copy()), key=apart_ns, default=None)
        return best if best is not None and apart_ns(best) <= within_s * 1e9 else None

    def clear(self, after_ns: int) -> None:
        kept = [each for each in self._messages.copy() if stamp_ns(each.header) <= after_ns]
        self._messages = deque(kept, self._messages.maxlen)
