"""Object scans as the rows of one array, so that a batch reaches the device in one copy."""

import math

import numpy as np
from torch import Tensor

from pointtta_ros.completion.model.networks.frames import Scans
from pointtta_ros.completion.objects import INPUT_POINTS, ObjectScan

_SHUFFLE = np.random.default_rng(0).permutation(INPUT_POINTS)


def evenly_picked(scan: ObjectScan) -> np.ndarray:
    """INPUT_POINTS of the points, repeated if too few. The choice ignores their order and the frame's yaw."""
    points = np.ascontiguousarray(scan.points, np.float32)
    x, y, _ = points.mean(0, float) - scan.eye
    length = math.hypot(x, y) + 1e-12
    order = np.argsort(points @ np.array([0.83 * x - 0.37 * y, 0.83 * y + 0.37 * x, 0.41 * length]))
    return points.take(order.take(_SHUFFLE * len(points) // INPUT_POINTS), axis=0)


def packed(scan: ObjectScan) -> np.ndarray:
    box = np.zeros(7) if scan.box is None else scan.box
    facts = [scan.box is not None, scan.support_z_m or 0.0, scan.support_z_m is not None, scan.fused]
    return np.concatenate([evenly_picked(scan).ravel(), scan.eye, box, facts], dtype=np.float32)


def unpacked(rows: Tensor) -> Scans:
    points, eye, box, facts = rows.split([3 * INPUT_POINTS, 3, 7, 4], 1)
    return Scans(points.unflatten(1, (-1, 3)), eye, box, *facts.unbind(1))
