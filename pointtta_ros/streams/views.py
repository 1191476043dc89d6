"""What to show of a frame, for pictures and for the report."""

from dataclasses import dataclass, field
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np

from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.streams.markers import colour_of

if TYPE_CHECKING:
    from pointtta_ros.streams.completion_frame import CompletionFrame
    from pointtta_ros.streams.registration_frame import RegistrationFrame

SCAN, MEASURED, BOX, TRUTH = (0.42, 0.47, 0.55), (0.96, 0.97, 1.0), (0.62, 0.68, 0.76), (0.3, 0.9, 0.5)
UNEXPLAINED = (0.72, 0.52, 0.3)
ORGAN, REFUSED, SURFACE = (0.85, 0.42, 0.36), (0.5, 0.5, 0.55), (0.62, 0.86, 1.0)
STRUCTURES = ((1.0, 0.84, 0.2), (0.35, 0.55, 1.0), (0.4, 0.9, 0.6), (0.85, 0.5, 1.0))
BACKGROUND = "#10141c"
MAX_LAYER_POINTS = 40_000

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1])


@dataclass(frozen=True)
class Layer:
    """Points; or with `cells` of two columns, lines; or of three, triangles."""

    name: str
    vertices: np.ndarray
    colour: np.ndarray | tuple[float, float, float]  # of all, or of each point
    cells: np.ndarray | None = None
    normals: np.ndarray | None = None
    size: float = 1.0  # of a point, against the usual one
    opacity: float = 1.0


@dataclass(frozen=True)
class View:
    title: str
    layers: list[Layer]
    focus: np.ndarray  # points that must be in sight
    eye: np.ndarray  # the sensor, or where one might have stood
    up: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))

    @property
    def centre(self) -> np.ndarray:
        return (self.focus.min(axis=0) + self.focus.max(axis=0)) / 2

    @property
    def radius_m(self) -> float:
        return float(np.linalg.norm(self.focus - self.centre, axis=1).max()) or 1.0

    def axes(self) -> np.ndarray:
        """Rows: away from the sensor, left and up."""
        ahead = self.centre - self.eye
        left = np.cross(self.up, ahead)
        if np.linalg.norm(left) <= 1e-6 * np.linalg.norm(ahead):
            left = np.cross(self.up, np.eye(3)[np.abs(self.up).argmin()])
        left /= np.linalg.norm(left)
        return np.array([np.cross(left, self.up), left, self.up])


def thinning(count: int, limit: int = MAX_LAYER_POINTS) -> np.ndarray:
    """Rows at random, because a stride would show as a pattern on an organised cloud."""
    return np.arange(count) if count <= limit else np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def box_layer(name: str, poses: list[np.ndarray], sizes: list[np.ndarray], colour: tuple[float, float, float]) -> Layer:
    corners = np.reshape([transformed(T, _CORNERS * size) for T, size in zip(poses, sizes, strict=True)], (-1, 3))
    return Layer(name, corners, colour, (_EDGES + 8 * np.arange(len(poses))[:, None, None]).reshape(-1, 2))


def completion_view(title: str, frame: "CompletionFrame") -> View:
    scan, objects = frame.cloud.points, frame.objects
    eye = np.zeros(3) if frame.viewpoint is None else frame.viewpoint
    if not objects:
        return View(title, [Layer("scan", scan[thinning(len(scan))], SCAN)], scan[thinning(len(scan), 500)], eye)
    points, columns = frame.columns()
    inferred = np.flatnonzero(columns["inferred"])
    inferred = inferred[thinning(len(inferred))]
    colours = np.repeat([colour_of(each.id)[:3] for each in objects], [len(each.points) for each in objects], axis=0)
    normals = np.column_stack([columns[f"normal_{axis}"] for axis in "xyz"])
    boxes = box_layer("boxes", [each.T_scan_object for each in objects], [each.box[3:6] for each in objects], BOX)
    measured_rows = np.concatenate([each.scan_rows for each in objects])
    low, high = boxes.vertices.min(axis=0), boxes.vertices.max(axis=0)
    around = (np.abs(scan - (low + high) / 2) < 0.8 * (high - low).max()).all(axis=1)
    unexplained = frame.unexplained[around[frame.summary.unexplained_rows]]
    around[measured_rows] = around[frame.summary.unexplained_rows] = False
    layers = [
        Layer("scan", scan[around][thinning(int(around.sum()))], SCAN, size=0.7),
        Layer("unexplained", unexplained[thinning(len(unexplained))], UNEXPLAINED, size=0.7),
        Layer("inferred", points[inferred], colours[inferred], normals=normals[inferred], size=1.3),
        Layer("measured", scan[measured_rows[thinning(len(measured_rows))]], MEASURED),
        boxes,
    ]
    return View(title, layers, boxes.vertices, eye, objects[0].T_scan_object[:3, 2])


def registration_view(title: str, frame: "RegistrationFrame") -> View:
    scan, accepted = frame.cloud.points, frame.fit.accepted
    vertices, faces = frame.anatomy.organ.coarse
    name, colour = ("organ", ORGAN) if accepted else ("best guess, refused", REFUSED)
    layers = [Layer(name, frame.apply(vertices), colour, faces, opacity=0.4)]
    for target in frame.held_targets if accepted else ():
        part = target.part
        vertices, faces = part.coarse
        colour = STRUCTURES[(target.number - 1) % len(STRUCTURES)]
        layers.append(Layer(part.name, frame.apply(vertices), colour, faces if len(faces) else None, size=6))
    layers.append(Layer("scan", scan[thinning(len(scan), 12_000)], SURFACE))
    focus = layers[0].vertices if accepted else layers[-1].vertices
    centre, superior = layers[0].vertices.mean(axis=0), frame.fit.T_rigid[:3, 2]
    return View(title, layers, focus, 2 * scan.mean(axis=0) - centre, superior)  # from the side that was scanned
