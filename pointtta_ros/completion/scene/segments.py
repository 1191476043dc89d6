"""One object's share of a scan."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pointtta_ros.completion.boxes import fit_box, yaw_of
from pointtta_ros.completion.inputs import GivenBox
from pointtta_ros.completion.results import CATEGORIES
from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.patches import NO_SUPPORT_M
from pointtta_ros.completion.scene.scoring import ProposalScores
from pointtta_ros.completion.scene.viewpoints import eye_for
from pointtta_ros.geometry.ordering import shuffled_rows
from pointtta_ros.geometry.transforms import inverse

MIN_DISTINCT_POINTS = 4
_KEPT_POINTS = 4096


@dataclass(frozen=True, eq=False)
class Segment:
    """In the level frame."""

    points: np.ndarray  # float32, distinct and shuffled, so that any leading slice is an even thinning
    rows: np.ndarray  # the input row of each
    all_rows: np.ndarray  # with those that a large object has no need of
    eye: np.ndarray
    bounds: np.ndarray  # the given box, or else the box of the points
    box: np.ndarray  # the given box, or else the judge's, which takes in the hidden side
    support_z_m: float | None = None
    box_index: int | None = None
    label: int | None = None
    categories: np.ndarray = field(default_factory=lambda: np.eye(len(CATEGORIES))[0])  # the chance of each
    objectness: float = 1.0
    score: float | None = None  # None if it was not judged
    faint: bool = False  # too doubtful to report, but enough to continue a track

    @cached_property
    def size_m(self) -> float:
        return math.hypot(*self.bounds[3:6].tolist())

    @cached_property
    def range_m(self) -> float:
        return math.dist(self.bounds[:3].tolist(), self.eye.tolist())

    @property
    def box_is_estimate(self) -> bool:
        return self.score is not None and self.box_index is None

    @property
    def is_given(self) -> bool:
        """Whether the caller vouches for it, or it is all that there is."""
        return self.box_index is not None or self.label is not None or self.score is None


def whole_segment(points: np.ndarray, rows: np.ndarray, sensor_known: bool, box: np.ndarray | None = None) -> Segment:
    kept = shuffled_rows(points, _KEPT_POINTS)
    points = points.take(kept, axis=0)
    bounds, eye = fit_box(points) if box is None else box, eye_for(points, sensor_known)
    return Segment(points, rows[kept], rows, eye, bounds, bounds, box_index=None if box is None else 0)


def part_of(
    scan: LevelScan, members: np.ndarray, judged: ProposalScores | None, row: int, **facts: Any
) -> Segment | None:
    """The `members` of a scan's points, with that `row` of the judge's answers. None if they are too few."""
    points, rows = scan.points.take(members, axis=0), scan.rows.take(members)
    kept = shuffled_rows(points, _KEPT_POINTS)
    if len(kept) < MIN_DISTINCT_POINTS:
        return None
    points = points.take(kept, axis=0)
    known: dict[str, Any]
    if judged is None:
        known = dict.fromkeys(("bounds", "box"), fit_box(points))
    else:
        support_z_m = float(judged.support_z_m[row])
        known = {
            "bounds": judged.seen_boxes[row],
            "box": judged.boxes[row],
            "support_z_m": support_z_m if support_z_m < NO_SUPPORT_M else None,
            "categories": judged.categories[row],
            "objectness": float(judged.objectness[row]),
            "score": float(judged.scores[row]),
        }
    return Segment(points, rows.take(kept), rows, np.zeros(3), **known | facts)


def level_box(box: GivenBox, T_scan_level: np.ndarray) -> np.ndarray:
    T_level_box = inverse(T_scan_level) @ box.T_scan_box
    return np.concatenate([T_level_box[:3, 3], box.size, [yaw_of(T_level_box)]])
