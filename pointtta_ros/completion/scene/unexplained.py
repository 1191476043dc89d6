"""The obstacles that no completed object stands for."""

import math

import numpy as np

from pointtta_ros.completion.boxes import inside_box
from pointtta_ros.completion.results import CompletedObject
from pointtta_ros.completion.scene.reading import Scene
from pointtta_ros.geometry.transforms import inverse

_BOX_MARGIN = 0.02  # of its diagonal, for the sensor's noise


def unexplained_rows(cloud: np.ndarray, scene: Scene, objects: list[CompletedObject]) -> np.ndarray:
    """The rows that are not ground, less each completed object's own, as far as they lie within its box."""
    left = np.zeros(len(cloud), bool)
    left[scene.scan.rows.compress(scene.obstacles)] = True
    for each in objects:
        half_size = each.box[3:6] / 2 + _BOX_MARGIN * math.hypot(*each.box[3:6])
        inside = inside_box(cloud.take(each.scan_rows, axis=0), inverse(each.T_scan_object), half_size)
        left[each.scan_rows.compress(inside)] = False
    return np.flatnonzero(left)
