"""How many objects a live node refreshes each frame. The clock decides the count, never the work within a frame."""

FIRST_REFRESH = 2.0  # until the network's cost is known
LONGEST_PERIOD_S = 2.0  # a slow or single input is still answered in about this time
BUSY_SHARE = 0.85  # of the period; the rest absorbs jitter
LEAST_NETWORK_SHARE = 0.2  # of the other work, so that a machine that cannot keep up still completes objects
LEAST_REFRESH = 0.1  # so that one slow frame cannot stop the network from being timed again
_MEMORY = 0.8


class Pacer:
    def __init__(self) -> None:
        self._other_s: float | None = None
        self._network_s = self._spent = 0.0

    def record(self, frame_s: float, network_s: float, refresh_spent: float) -> None:
        other_s = max(frame_s - network_s, 0.0)
        self._other_s = other_s if self._other_s is None else _MEMORY * self._other_s + (1 - _MEMORY) * other_s
        if refresh_spent > 0:
            self._network_s = _MEMORY * self._network_s + network_s
            self._spent = _MEMORY * self._spent + refresh_spent

    def refresh(self, period_s: float, most: float) -> float:
        if self._other_s is None or self._network_s <= 0:
            return min(FIRST_REFRESH, most)
        spare_s = BUSY_SHARE * min(period_s, LONGEST_PERIOD_S) - self._other_s
        affordable = max(spare_s, LEAST_NETWORK_SHARE * self._other_s) * self._spent / self._network_s
        return min(max(affordable, LEAST_REFRESH), most)
