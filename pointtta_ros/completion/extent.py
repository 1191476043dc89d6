"""Adapting an object's extent to the rays of the whole scan.

An estimated box errs on the small side, since what is hidden leaves no trace. A larger one is tried, and judged by
evidence that the network never saw: the rays that passed the object.
"""

from dataclasses import replace

import numpy as np

from pointtta_ros.completion.model.object_model import ObjectModel
from pointtta_ros.completion.objects import ObjectScan, Shape
from pointtta_ros.completion.tracking.sightlines import visibility

GROWTH = 1.08
_PROBES = 2048
_MARGIN = 0.02  # of the box's diagonal, for the sensor's noise
_STRAY_PROBES = 4


def with_adapted_extents(model: ObjectModel, scans: list[ObjectScan], depths: np.ndarray | None) -> list[Shape]:
    """`depths` is the scan's depth map; without one there is no evidence, and nothing grows."""
    if not scans:
        return []
    if depths is None:
        return model.complete(scans, 0)
    grown = [replace(scan, box=scan.box * np.array([1, 1, 1, GROWTH, GROWTH, GROWTH, 1])) for scan in scans]
    shapes = model.complete(scans + grown, 0)
    return [
        larger if _seen_through(larger, scan, depths) <= _seen_through(start, scan, depths) + _STRAY_PROBES else start
        for scan, start, larger in zip(scans, shapes, shapes[len(scans) :], strict=False)
    ]


def _seen_through(shape: Shape, scan: ObjectScan, depths: np.ndarray) -> int:
    assert scan.box is not None
    margin_m = _MARGIN * float(np.linalg.norm(scan.box[3:6]))
    return int(visibility(np.ascontiguousarray(shape.points[:_PROBES]), np.eye(4), depths, margin_m)[0].sum())
