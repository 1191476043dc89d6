"""A tracked object's size, which does not change as it is seen from nearer, farther or half hidden."""

import math
from dataclasses import dataclass, field

import numpy as np

from pointtta_ros.completion.boxes import box_around
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.geometry.transforms import yaw_rotation

_MEMORY = 0.9  # of the earlier estimates' weight, at each new one


@dataclass
class SteadySize:
    """A running mean of estimates, each weighted by how well the object was seen."""

    size_m: np.ndarray = field(default_factory=lambda: np.zeros(3))
    weight: float = 0.0
    yaw_rad: float = 0.0  # of the side that `size_m` has first, in the track's frame

    def steadied(self, segment: Segment, track_yaw_rad: float) -> np.ndarray:
        """Takes in the segment's box, and gives it back at the mean size."""
        box, score = segment.box, segment.score or 0.0
        turn = box[6] - track_yaw_rad - self.yaw_rad
        before = self.size_m[[1, 0, 2]] if abs(math.sin(turn)) > abs(math.cos(turn)) else self.size_m
        weight = math.sqrt(len(segment.points)) * (score**2 + 0.01)
        self.weight, self.yaw_rad = _MEMORY * self.weight + weight, self.yaw_rad + turn
        self.size_m = before + weight / self.weight * (box[3:6] - before)
        seen, R = _box_of_most(segment.points[:256], box[6]), yaw_rotation(box[6])
        # Points beyond the mean size prove it too small, as far as they are likely to be of this object alone.
        size_m = self.size_m + score * (np.minimum(seen[3:6], box[3:6]) - self.size_m).clip(0)
        # Each axis gives or takes at the face that lies farther from the points.
        sides = np.clip((box[:3] - seen[:3]) @ R / (np.abs(box[3:6] - seen[3:6]) / 2 + 0.02 * box[3:6] + 1e-9), -1, 1)
        return np.array([*box[:3] + R @ (sides * (size_m - box[3:6]) / 2), *size_m, box[6]])


def grown_to(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    seen, R = _box_of_most(points, box[6]), yaw_rotation(box[6])
    shift = (seen[:3] - box[:3]) @ R
    low, high = np.minimum(-box[3:6] / 2, shift - seen[3:6] / 2), np.maximum(box[3:6] / 2, shift + seen[3:6] / 2)
    return np.array([*box[:3] + R @ (low + high) / 2, *high - low, box[6]])


def _box_of_most(points: np.ndarray, yaw_rad: float) -> np.ndarray:
    return box_around(points, yaw_rad, len(points) // 100)
