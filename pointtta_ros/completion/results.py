"""What a `Completer` returns. Everything is in the frame of the points that it was given, in metres."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

CATEGORIES = ("object", "vehicle", "person", "cycle")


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
    id: int = 0
    box_index: int | None = None  # the row of the given boxes
    completed: bool = True  # every object has a shape from its first frame
    refreshed: bool = True  # False where an earlier completion was carried along
    views: int = 1  # scans behind the completion
    mesh: ObjectMesh | None = None
    label: int | None = None  # its number in the given labels
    category: str = CATEGORIES[0]
    score: float = 0.0  # the chance that it is one real object, completed about right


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
