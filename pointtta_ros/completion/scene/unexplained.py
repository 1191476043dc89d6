"""The obstacles that no completed object stands for."""

import numpy as np

from pointtta_ros.completion.results import CompletedObject
from pointtta_ros.completion.scene.reading import Scene
from pointtta_ros.geometry.nearby import far_from, moved
from pointtta_ros.geometry.transforms import inverse

COVER_M = 0.05  # a costmap's usual cell


def unexplained_rows(count: int, scene: Scene, objects: list[CompletedObject]) -> np.ndarray:
    """Of `count` rows those that are not ground, less each object's own that lie in its box and near its points."""
    left, published = np.zeros((2, count), bool)
    left[scene.scan.rows.compress(scene.obstacles)] = True
    for each in objects:
        published[each.measured_rows] = True
        T_object_scan, rows = inverse(each.T_scan_object), each.scan_rows.compress(each.in_box)
        left[rows], doubted = False, each.in_box & ~published.take(each.scan_rows)
        if doubted.any():
            own = moved(T_object_scan, each.scan_points.compress(doubted, axis=0))
            left[each.scan_rows.compress(doubted)] = far_from(own, moved(T_object_scan, each.points), COVER_M)
    return np.flatnonzero(left)
