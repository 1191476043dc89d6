"""A lobe that is lifted or folded over: the finite rotation that linear modes cannot make."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.registration.elastic.hinge_kernels import HINGE_COLUMNS, all_unhinged, hinged
from pointtta_ros.registration.organ.distance_field import DistanceField, f32

HALF_WIDTH = 25.0  # of the band in which the organ bends, before it is fitted
# The prior's deviations: the turn in radians, the pivot, the slope, and the offset in half widths.
DEVIATIONS = np.repeat([0.5, 12.0, 0.3 / HALF_WIDTH, 0.5], [3, 3, 3, 1])
MOST_TURN_RAD = 1.7
LEAST_BAND_VOLUME_RATIO = 0.02


@dataclass(frozen=True, eq=False)
class Hinge:
    """In the organ's frame. It acts after the modes."""

    cut: np.ndarray  # the middle of the section where the organ bends, and its normal into the lobe
    changes: np.ndarray = field(default_factory=lambda: np.zeros(HINGE_COLUMNS))  # from no turn about that section

    @cached_property
    def numbers(self) -> np.ndarray:
        """As `geometry.hinges` takes them."""
        middle, normal = self.cut[:3], self.cut[3:]
        numbers = np.concatenate([np.zeros(3), middle, normal / HALF_WIDTH, [0.0], middle])
        numbers[:HINGE_COLUMNS] += self.changes
        return numbers.astype(np.float32)

    def turned(self, share: float) -> np.ndarray:
        """The rigid motion of what takes that share of the turn."""
        R, pivot = Rotation.from_rotvec(share * self.changes[:3]).as_matrix(), self.numbers[3:6]
        return rigid(R, pivot - R @ pivot)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return hinged(self.numbers, np.ascontiguousarray(points, float))

    def undone(self, surface: DistanceField, points: np.ndarray) -> np.ndarray:
        """Where float32 points near the turned surface were before."""
        return all_unhinged(self.numbers, surface.planes, f32(surface.cell), points)

    def unfolded(self, interior: np.ndarray) -> "Hinge":
        """With the band widened, if it must be, until none of these points is turned inside out."""
        (turn, pivot, slope, offset, middle), share = np.split(self.numbers, [3, 6, 9, 10]), 1.0
        levels, sweeps = (interior - middle) @ slope + offset, (interior - pivot) @ np.cross(slope, turn)
        while (1 + 0.75 * share * sweeps * (1 - (share * levels) ** 2).clip(0)).min() < LEAST_BAND_VOLUME_RATIO:
            share *= 0.93
        widening = np.concatenate([np.zeros(6), slope, offset]) * (share - 1)
        return self if share == 1 else Hinge(self.cut, self.changes + widening)
