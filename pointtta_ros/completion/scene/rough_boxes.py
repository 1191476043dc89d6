"""A first box for an object that the network has not reached yet."""

import numpy as np

from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.geometry.boxes import box_around
from pointtta_ros.geometry.transforms import yaw_rotation

_CAR_M = np.array([3.9, 1.65])  # a small car: the box grows to this, never shrinks


def rough_box(segment: Segment) -> np.ndarray:
    """The box of the points, down to the support. One the size of a car's end or side grows away from the sensor."""
    box = segment.bounds.copy()
    if segment.box_index is not None or segment.support_z_m is None:
        return box
    top = box[2] + box[5] / 2
    box[2], box[5] = (top + segment.support_z_m) / 2, max(top - segment.support_z_m, box[5])
    length, width, height = box[3:6]
    sight = (box[:3] - segment.eye) @ yaw_rotation(box[6])
    seen_end_on = length < 2.2 and (abs(sight[1]) > 0.5 * abs(sight[0]) or width < 1.0)
    if not (1.1 < height < 3.2 and 1.2 < length < 7 and (width > 0.75 or not seen_end_on or _is_solid(segment))):
        return box
    growth = np.maximum((_CAR_M[::-1] if seen_end_on else _CAR_M) - box[3:5], 0)
    # Where the sensor is abreast of the object it sees both ends.
    away = np.where(np.abs(sight[:2]) > box[3:5] / 2, np.sign(sight[:2]), 0)
    box[:3] += yaw_rotation(box[6])[:, :2] @ (away * growth / 2)
    box[3:5] += growth
    return box


def _is_solid(segment: Segment) -> bool:
    """A car's end is nearly as wide high up as low down; a cyclist is not."""
    upper = segment.points[segment.points[:, 2] > segment.bounds[2] + 0.15 * segment.bounds[5]]
    return len(upper) < 4 or box_around(upper, segment.bounds[6], 0)[3] > 0.6 * segment.bounds[3]
