"""Object scans as the rows of one array, so that a batch reaches the device in one copy."""

import math
from functools import cache

import numpy as np
from torch import Tensor

from pointtta_ros.completion.model.networks.frames import FROM_BOX, FROM_NETWORK, FROM_SCAN, Scans
from pointtta_ros.completion.objects import INPUT_POINTS, ObjectScan


@cache
def _shuffle(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def evenly_picked(scan: ObjectScan, count: int) -> np.ndarray:
    """`count` of the points, repeated if too few. The choice ignores their order and the frame's yaw."""
    points = np.ascontiguousarray(scan.points, np.float32)
    x, y, _ = points.mean(0, float) - scan.eye
    length = math.hypot(x, y) + 1e-12
    order = np.argsort(points @ np.array([0.83 * x - 0.37 * y, 0.83 * y + 0.37 * x, 0.41 * length]))
    return points.take(order.take(_shuffle(count) * len(points) // count), axis=0)


def packed(scan: ObjectScan, count: int = INPUT_POINTS) -> np.ndarray:
    box = np.zeros(7) if scan.box is None else scan.box
    source = FROM_SCAN if scan.box is None else FROM_NETWORK if scan.estimated else FROM_BOX
    facts = [source, scan.support_z_m or 0.0, scan.support_z_m is not None, scan.fused]
    return np.concatenate([evenly_picked(scan, count).ravel(), scan.eye, box, facts], dtype=np.float32)


def unpacked(rows: Tensor) -> Scans:
    eye, box, facts = rows[:, -14:].split([3, 7, 4], 1)
    return Scans(rows[:, :-14].unflatten(1, (-1, 3)), eye, box, *facts.unbind(1))
