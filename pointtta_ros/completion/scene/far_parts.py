"""Joining to an object the parts of it that came apart.

A roof behind a windscreen and the far rim of a cup lie in the shadow of the front, and reach no support of their own.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.completion.scene.background import FLOATING, OBJECT, REASONS, SCRAP

_MAY_BE_A_PART = np.isin(range(len(REASONS)), (OBJECT, SCRAP, FLOATING))


def hosts_of(boxes: np.ndarray, points: np.ndarray, support_z: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    """Each cluster's own number, or that of the nearest object of which it is a far part."""
    hosts, claims = np.arange(len(boxes)), []
    (objects,), (candidates,) = (reasons == OBJECT).nonzero(), _MAY_BE_A_PART[reasons].nonzero()
    places = boxes[:, :2]
    for row, apart_m in zip(objects.tolist(), cdist(places[objects], places[candidates]), strict=True):
        host = _Host(boxes[row].tolist(), float(points[row]), float(support_z[row]))
        for part in candidates[apart_m < host.reach_m].tolist():
            if points[part] < 0.7 * points[row] and host.owns(boxes[part].tolist()):
                claims.append((math.dist(places[row], places[part]), part, row))
    for _, part, row in sorted(claims, reverse=True):
        hosts[part] = row
    while claims and (hosts[hosts] != hosts).any():
        hosts = hosts[hosts]
    return hosts


class _Host:
    def __init__(self, box: list[float], points: float, support_z: float) -> None:
        self.x, self.y, z, self.length, self.width, own_height, self.yaw = box
        self.foot = support_z if support_z < z - own_height / 2 else z - own_height / 2
        self.height = z + own_height / 2 - self.foot
        # Few rays on something the size of a vehicle's end leave its top and side in strips that reach down anywhere.
        self.in_strips = points < 400 and self.height > 0.7 and 1.3 < self.length < 3.2
        self.reach_m = max(1.4 * self.height, 0.6 * self.length, 2.3 * self.in_strips)

    def owns(self, box: list[float]) -> bool:
        x, y, z, length, width, height, yaw = box
        x, y = x - self.x, y - self.y
        apart_m, behind_m = math.hypot(x, y), (x * self.x + y * self.y) / (math.hypot(self.x, self.y) + 1e-9)
        hangs = z - height / 2 > self.foot + 0.3 * self.height or (self.in_strips and behind_m > 0.85 * apart_m)
        if not hangs or z + height / 2 >= self.foot + 1.7 * self.height:
            return False
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        along, across = abs(math.cos(yaw - self.yaw)), abs(math.sin(yaw - self.yaw))
        joint_length = max(self.length, abs(x * cos + y * sin) + (self.length + along * length + across * width) / 2)
        joint_width = max(self.width, abs(y * cos - x * sin) + (self.width + across * length + along * width) / 2)
        within = joint_length < 1.1 * self.length and joint_width < 1.1 * self.width
        widest_m = max(1.15 * self.width, 1.4 * self.height, 2.1 * self.in_strips)
        return (within or behind_m > 0.6 * apart_m) and min(joint_length, joint_width) < widest_m
