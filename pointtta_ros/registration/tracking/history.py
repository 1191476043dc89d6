"""What a stream's earlier searches say against the latest, which no single frame can know."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.elastic.solver import LEAST_NOISE
from pointtta_ros.registration.gate import looseness_of
from pointtta_ros.registration.scan import Scan

LOOSENESS_MEMORY_S, SHAPE_MEMORY_S = 60.0, 1.0
ERROR_PER_LOOSENESS, LOOSENESS_LEEWAY = 30.0, 0.5  # the second is of the scan's own noise
LEAP = 8.0  # a part that a search puts this far from where it lately was did not get there by moving


class _PastSearch(NamedTuple):
    stamp_s: float
    looseness_share: float  # of the scan's own noise
    displacements: np.ndarray
    hinged: bool
    excess_variance: np.ndarray


class History:
    def __init__(self) -> None:
        self._searches: deque[_PastSearch] = deque()

    def excess_variance(self, stamp_s: float, scan: Scan, found: Posterior, last: Posterior | None) -> np.ndarray:
        """Takes in a search, and gives its whole doubt at each probe. `last` is the frame before, if accepted.

        An organ that lately fitted the sensor more tightly is now bent to something else as well, such as a sheet
        that slides over it. A lobe that leaps may have been fitted to such a thing. Doubt lasts a while, since
        one search that happens to find less is no acquittal.
        """
        looseness, hinged = looseness_of(scan, found.estimate), bool(found.estimate.hinge)
        own_noise = math.sqrt(max(found.estimate.noise**2 - looseness**2, LEAST_NOISE**2))
        none = np.zeros(len(found.excess_variance))
        if last:
            self._searches.append(
                _PastSearch(stamp_s, math.inf, last.probe_displacements, bool(last.estimate.hinge), none)
            )
        self._searches.append(_PastSearch(stamp_s, looseness / own_noise, found.probe_displacements, hinged, none))
        while self._searches[0].stamp_s < stamp_s - LOOSENESS_MEMORY_S:
            self._searches.popleft()
        usual = (min(each.looseness_share for each in self._searches) + LOOSENESS_LEEWAY) * own_noise
        recent = [each for each in self._searches if each.stamp_s > stamp_s - SHAPE_MEMORY_S]
        leaps = [
            np.linalg.norm(each.displacements - found.probe_displacements, axis=1)
            for each in recent
            if each.hinged != hinged
        ]
        squares = max((each**2 for each in leaps if each.max() > LEAP), key=np.sum, default=none)
        # The rigid pose takes up about half of a leap, and spreads it over the organ.
        excess_variance = (
            found.excess_variance + (ERROR_PER_LOOSENESS * max(looseness - usual, 0)) ** 2 + squares + squares.mean()
        )
        self._searches[-1] = self._searches[-1]._replace(excess_variance=excess_variance)
        return np.max([excess_variance, *(each.excess_variance for each in recent)], axis=0)
