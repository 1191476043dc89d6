"""Which sensor a stream follows, when a topic carries clouds in several frames."""

import itertools
from collections import deque

from pointtta_ros.errors import InputError

RECENT_CLOUDS = 10
MOST_CHANGES = 2  # among those: to another sensor and back


class SensorChoice:
    """A new frame is a new sensor. Where frames keep taking turns, one is followed and the others are refused."""

    def __init__(self) -> None:
        self._followed: str | None = None
        self._recent: deque[str] = deque(maxlen=RECENT_CLOUDS)

    def refuses(self, frame_id: str) -> bool:
        changes = sum(before != after for before, after in itertools.pairwise([*self._recent, frame_id]))
        return frame_id != self._followed and self._followed in self._recent and changes > MOST_CHANGES

    def follow(self, frame_id: str) -> str | None:
        """Returns the frame that was followed until now, if it was another."""
        refused, before = self.refuses(frame_id), self._followed
        self._recent.append(frame_id)
        if refused:
            raise InputError(
                f"the topic has clouds of {before!r} and of {frame_id!r}, and only the first is followed; "
                "merge them into one cloud, or give each sensor its own topic and node"
            )
        self._followed = frame_id
        return None if before == frame_id else before
