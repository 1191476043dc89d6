"""3D Slicer's markups files."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import replacing
from pointtta_ros.io.text import read_text
from pointtta_ros.io.units import DECLARED_METRES_PER, LPS_FROM_RAS

# Slicer takes the format's version from this name.
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
POINTS_PER_SEGMENT = 10


class Markup(NamedTuple):
    kind: str  # in lower case
    names: list[str]
    points: np.ndarray  # the placed control points, in metres and LPS

    def line(self) -> np.ndarray:
        """A curve is a spline through its points."""
        if self.kind not in ("curve", "closedcurve") or len(self.points) < 3:
            return self.points
        knots = np.vstack([self.points, self.points[: self.kind == "closedcurve"]])
        spline = CubicSpline(np.arange(len(knots)), knots, bc_type="natural" if self.kind == "curve" else "periodic")
        return spline(np.linspace(0, len(knots) - 1, POINTS_PER_SEGMENT * (len(knots) - 1) + 1))


def read_markups(path: Path) -> list[Markup]:
    document = json.loads(read_text(path))
    if not isinstance(document, dict) or "markups" not in document:
        raise InputError("it is not a 3D Slicer markups file")
    markups = []
    for markup in document["markups"]:
        units = markup.get("coordinateUnits", "mm")
        units = (units if isinstance(units, str) else units[0]).lower()  # or a coded entry: value, scheme, meaning
        space = markup.get("coordinateSystem", "LPS").lower()
        scale = DECLARED_METRES_PER.get(units)
        if scale is None or space not in ("lps", "ras"):
            raise InputError(f"its coordinates are {space.upper()} in {units}; save them as LPS in mm")
        placed = [p for p in markup.get("controlPoints", []) if p.get("positionStatus", "defined").lower() == "defined"]
        points = np.array([point["position"] for point in placed], np.float64).reshape(len(placed), 3) * scale
        names = [str(point.get("label") or "").strip() for point in placed]
        markups.append(
            Markup(str(markup.get("type")).lower(), names, points * LPS_FROM_RAS if space == "ras" else points)
        )
    return markups


def write_markups(
    path: str | os.PathLike, names: Sequence[str], points_m: np.ndarray, descriptions: Sequence[str] = ()
) -> None:
    """A locked point list, in millimetres and LPS. A point that is NaN is listed, and not placed."""
    points = []
    for row, (name, point) in enumerate(zip(names, points_m, strict=True)):
        place = {"positionStatus": "defined", "position": (1000 * point).tolist()}
        label = {"id": str(row + 1), "label": name, "description": descriptions[row] if descriptions else ""}
        points.append(label | (place if np.isfinite(point).all() else {"positionStatus": "undefined"}))
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "locked": True}
    document = {"@schema": SCHEMA, "markups": [markup | {"controlPoints": points}]}
    with replacing(Path(path)) as partial:
        partial.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
