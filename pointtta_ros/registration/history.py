"""What a stream's earlier searches say against the latest, which no single frame can know."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from pointtta_ros.registration.elastic import LEAST_NOISE
from pointtta_ros.registration.gate import looseness_of
from pointtta_ros.registration.posterior import Posterior
from pointtta_ros.registration.scan import Scan

LOOSENESS_MEMORY_S, SHAPE_MEMORY_S = 60.0, 1.0
ERROR_PER_LOOSENESS, LOOSENESS_LEEWAY = 30.0, 0.5  # the second is of the scan's own noise
LEAP = 8.0  # a part that a search puts this far from where it lately was did not get there by moving


class _Search(NamedTuple):
    stamp_s: float
    looseness_share: float  # of the scan's own noise
    displacements: np.ndarray
    hinged: bool


class History:
    def __init__(self) -> None:
        self._searches: deque[_Search] = deque()

    def doubt(self, stamp_s: float, scan: Scan, found: Posterior, last: Posterior | None) -> np.ndarray:
        """Takes in an accepted search, and gives a variance at each probe. `last` is the frame before, if accepted.

        An organ that lately fitted the sensor more tightly is now bent to something else as well, such as a sheet
        that slides over it. A lobe that leaps may have been fitted to such a thing.
        """
        looseness, hinged = looseness_of(scan, found.estimate), bool(found.estimate.hinge)
        own_noise = math.sqrt(max(found.estimate.noise**2 - looseness**2, LEAST_NOISE**2))
        if last:
            self._searches.append(_Search(stamp_s, math.inf, last.probe_displacements, bool(last.estimate.hinge)))
        self._searches.append(_Search(stamp_s, looseness / own_noise, found.probe_displacements, hinged))
        while self._searches[0].stamp_s < stamp_s - LOOSENESS_MEMORY_S:
            self._searches.popleft()
        usual = (min(each.looseness_share for each in self._searches) + LOOSENESS_LEEWAY) * own_noise
        leaps = [
            np.linalg.norm(each.displacements - found.probe_displacements, axis=1)
            for each in self._searches
            if each.hinged != hinged and each.stamp_s > stamp_s - SHAPE_MEMORY_S
        ]
        squares = max((each**2 for each in leaps if each.max() > LEAP), key=np.sum, default=np.zeros(len(found.doubt)))
        # The rigid pose takes up about half of a leap, and spreads it over the organ.
        return (ERROR_PER_LOOSENESS * max(looseness - usual, 0)) ** 2 + squares + squares.mean()
