"""What a `Completer` returns. Everything is in the frame of the points that it was given, in metres."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.boxes import inside_box
from pointtta_ros.completion.collision import CollisionShape
from pointtta_ros.completion.objects import HALF_CONFIDENCE_ERROR
from pointtta_ros.completion.uncertainty import UNKNOWN_SPEED_M_S, box_covariance, padding_m
from pointtta_ros.geometry.nearby import by_axis, moved, nearest_rows
from pointtta_ros.geometry.transforms import inverse

CATEGORIES = ("object", "vehicle", "person", "cycle")
_BOX_MARGIN = 0.02  # of its diagonal, for the sensor's noise
_OUTLINE_POINTS, _LENDING_POINTS = 2048, 512


class ObjectMesh(NamedTuple):
    """Closed, and wound outward."""

    vertices: np.ndarray
    faces: np.ndarray


@dataclass(frozen=True, eq=False)
class CompletedObject:
    points: np.ndarray  # N x 3: measured points, unchanged, then inferred ones
    normals: np.ndarray  # unit length, outward
    inferred: np.ndarray  # per point: False where the sensor measured it
    confidence: np.ndarray  # per point, 0 to 1; 1 where measured
    box: np.ndarray  # x, y, z, length, width, height, yaw
    T_scan_object: np.ndarray  # the box's pose, which unlike its yaw also holds where z is not up
    scan_rows: np.ndarray  # the rows of the input that show this object; none while it is hidden
    scan_points: np.ndarray  # those rows
    measured_rows: np.ndarray  # the input row of each measured one of `points`
    id: int = 0
    box_index: int | None = None  # the row of the given boxes
    completed: bool = True  # every object has a shape from its first frame
    refreshed: bool = True  # False where an earlier completion was carried along
    views: int = 1  # scans behind the completion
    mesh: ObjectMesh | None = None
    label: int | None = None  # its number in the given labels
    category: str = CATEGORIES[0]
    score: float = 0.0  # the chance that it is one real object, completed about right
    # Along the scan's axes: against the odometry's frame if one was given, and else against the sensor.
    velocity_m_s: np.ndarray = field(default_factory=lambda: np.zeros(3))
    velocity_sigma_m_s: float = UNKNOWN_SPEED_M_S

    @cached_property
    def in_box(self) -> np.ndarray:
        """For each of `scan_points`. The object does not stand for the others."""
        half_size = self.box[3:6] / 2 + _BOX_MARGIN * math.hypot(*self.box[3:6])
        return inside_box(self.scan_points, inverse(self.T_scan_object), half_size)

    @cached_property
    def covariance(self) -> np.ndarray:
        """6 x 6: of the box's centre, and of its turns about the scan's axes."""
        seen = moved(inverse(self.T_scan_object), self.points[: len(self.measured_rows)])
        score = self.score if self.box_index is None else None
        return box_covariance(self.box[3:6], self.T_scan_object[:3, :3], seen, score)

    @cached_property
    def collision_shape(self) -> CollisionShape:
        """Holds what was measured and inferred, and the doubt about both."""
        inferred, seen = slice(len(self.measured_rows), len(self.measured_rows) + _OUTLINE_POINTS), self.in_box
        error_shares = np.append(HALF_CONFIDENCE_ERROR * (1 / self.confidence[inferred] - 1), np.zeros(seen.sum()))
        points = np.concatenate([self.points[inferred], self.scan_points.compress(seen, axis=0)])
        return CollisionShape.around(self.T_scan_object, points, padding_m(error_shares, math.hypot(*self.box[3:6])))

    def carried(self, values: np.ndarray) -> np.ndarray:
        """A value for each of `points`, from one for each input row, such as its colour.

        An inferred point takes a nearby measured one's. A hidden object's are zero.
        """
        own = np.asarray(values).take(self.measured_rows, axis=0)
        if not len(own):
            return np.zeros((len(self.points), *own.shape[1:]), own.dtype)
        points = moved(inverse(self.T_scan_object), self.points)
        nearest = nearest_rows(points[len(own) :], by_axis(points[: min(len(own), _LENDING_POINTS)]))[0]
        return np.concatenate([own, own.take(nearest, axis=0)])


@dataclass(frozen=True)
class SceneSummary:
    """How the last scene went."""

    objects: int = 0
    refreshed: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # proposals left out, by reason
    support: str = "none"  # or "ground", which a table is too
    up: tuple[float, ...] = (0.0, 0.0, 1.0)
    network_s: float = 0.0
    refresh_spent: float = 0.0  # the work behind `network_s`, in the unit of `refresh_objects`
    warning: str = ""  # why the scan could not be read in full
    # The input rows that stand above the ground and that no completed object covers.
    unexplained_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32), compare=False, repr=False)
    tables: list[CollisionShape] = field(default_factory=list, compare=False, repr=False)  # what things stand on
