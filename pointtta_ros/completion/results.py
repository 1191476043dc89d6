"""What a `Completer` returns. Everything is in the frame of the points that it was given, in metres."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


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
    scan_rows: np.ndarray  # the rows of the input that show this object
    id: int = 0
    box_index: int | None = None  # the row of the given boxes
    completed: bool = True  # False while a track waits for its turn: measured points only, and a rough box
    refreshed: bool = True  # False where an earlier completion was carried along
    views: int = 1  # scans behind the completion
    mesh: ObjectMesh | None = None

    @property
    def score(self) -> float:
        """The mean confidence of the inferred points."""
        return float(self.confidence[self.inferred].mean()) if self.inferred.any() else 0.0


@dataclass(frozen=True)
class SceneSummary:
    """How the last scene went."""

    objects: int = 0
    refreshed: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # clusters left out, by reason
    support: str = "none"  # or "ground", which a table is too
    up: tuple[float, ...] = (0.0, 0.0, 1.0)
    network_s: float = 0.0
    refresh_spent: float = 0.0  # the work behind `network_s`, in the unit of `refresh_objects`
