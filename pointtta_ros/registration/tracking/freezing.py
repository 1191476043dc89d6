"""Noticing a camera that sends the same cloud again under new stamps."""

import numpy as np

from pointtta_ros.geometry.measures import mean_moves
from pointtta_ros.registration.verdicts import Cause, Refusal

MOST_MOVE_M = 0.002  # less is the jitter of a tracker on a camera at rest


class FreezeWatch:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._points = np.empty((0, 3))
        self._T_world_first: np.ndarray | None = None  # where the camera was when that cloud was new
        self._frozen = self.repeated = False

    def check(self, points: np.ndarray, T_world_scan: np.ndarray | None, scale: float) -> Refusal | None:
        """Refuses a repeated cloud once the camera has moved, and until a new one comes."""
        self.repeated = np.array_equal(points[:8], self._points[:8]) and np.array_equal(points, self._points)
        if not self.repeated:
            self._points, self._T_world_first, self._frozen = points.copy(), None, False
        if self._T_world_first is None:
            self._T_world_first = T_world_scan
        elif T_world_scan is not None:
            some = points[:: len(points) // 32 + 1].astype(float) / scale
            self._frozen |= mean_moves((T_world_scan - self._T_world_first)[None], some)[0] > MOST_MOVE_M
        if self._frozen:
            return Refusal(Cause.FROZEN, "the input is frozen: the same cloud keeps coming while the camera moves")
        return None
