"""Drawing views to an image file, with no screen and no GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from pointtta_ros.geometry.sampling import unit
from pointtta_ros.io.files import replacing
from pointtta_ros.streams.views import BACKGROUND, Layer, View

PANEL_INCHES = (6.0, 4.0)
DISTANCE_RADII = 3.0
LIGHT = np.array([-0.35, 0.6, -0.72])  # right, up, away


@dataclass(frozen=True)
class Panel:
    view: View
    turn_deg: float = 0.0  # about the view's up, from the sensor's side
    tilt_deg: float = 28.0


def save_picture(path: Path, panels: Sequence[Panel], columns: int = 2, dpi: int = 130) -> None:
    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), dpi, facecolor=BACKGROUND)
    figure.subplots_adjust(0, 0, 1, 1, 0.01, 0.01)
    for index, panel in enumerate(panels, 1):
        _draw(figure.add_subplot(rows, columns, index), panel)
    with replacing(path) as partial:
        figure.savefig(partial)


def both_sides(view: View) -> list[Panel]:
    """From beside the sensor, and from where the hidden side shows."""
    behind = View("the far side", view.layers, view.focus, view.eye, view.up)
    return [Panel(view, 20.0), Panel(behind, 150.0)]


def _draw(axes: Axes, panel: Panel) -> None:
    view, turn, tilt = panel.view, np.radians(panel.turn_deg), np.radians(panel.tilt_deg)
    away = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), -np.sin(tilt)]) @ view.axes()
    right = unit(np.cross(away, view.up))
    R_camera_cloud = np.array([right, np.cross(right, away), away])

    def project(points: np.ndarray) -> np.ndarray:
        """Columns: right and up on the screen, and depth."""
        x, y, z = R_camera_cloud @ (points - view.centre).T / view.radius_m
        depth = np.where(z + DISTANCE_RADII > 0.2, z + DISTANCE_RADII, np.nan)
        return np.column_stack([x / depth, y / depth, depth])

    layers = [layer for layer in view.layers if len(layer.vertices)]
    triangles, dots = [], []
    for layer in layers:
        screen = project(layer.vertices)
        if layer.cells is None:
            normals = None if layer.normals is None else layer.normals @ R_camera_cloud.T
            area = 1.4 * (layer.size * DISTANCE_RADII / screen[:, 2:]) ** 2
            dots.append(np.hstack([screen, area, _shaded(layer, normals, len(screen))]))
        elif layer.cells.shape[1] == 3:
            a, b, c = layer.vertices[layer.cells].transpose(1, 0, 2)
            colours = _shaded(layer, unit(np.cross(b - a, c - a)) @ R_camera_cloud.T, len(a))
            triangles.append(np.hstack([screen[layer.cells].reshape(-1, 9), colours]))
        else:
            lines = list(screen[layer.cells][..., :2])
            axes.add_collection(LineCollection(lines, colors=[layer.colour], linewidths=0.5, alpha=0.7, zorder=3))
    if triangles:
        rows = _far_first(np.vstack(triangles), [2, 5, 8])
        corners = list(rows[:, :9].reshape(-1, 3, 3)[..., :2])
        axes.add_collection(PolyCollection(corners, facecolors=rows[:, 9:], linewidths=0, antialiaseds=False))
    if dots:
        rows = _far_first(np.vstack(dots), [2])
        axes.scatter(rows[:, 0], rows[:, 1], rows[:, 3], rows[:, 4:], linewidths=0, zorder=2)

    focus = project(view.focus)[:, :2]
    middle = (focus.min(axis=0) + focus.max(axis=0)) / 2
    half = np.array(PANEL_INCHES) * max((np.ptp(focus, axis=0) / PANEL_INCHES).max(), 1e-3) * 0.6
    axes.set(xlim=middle[0] + half[0] * np.array([-1, 1]), ylim=middle[1] + half[1] * np.array([-0.95, 1.05]))
    axes.set_axis_off()
    backing = {"facecolor": BACKGROUND, "edgecolor": "none", "alpha": 0.8}
    title = view.title.replace("$", r"\$")
    axes.text(0.03, 0.96, title, color="white", size=12, va="top", transform=axes.transAxes, bbox=backing, zorder=4)


def _shaded(layer: Layer, normals: np.ndarray | None, count: int) -> np.ndarray:
    brightness = np.ones(count) if normals is None else 0.72 + 0.38 * normals @ LIGHT
    return np.column_stack([(brightness[:, None] * layer.colour).clip(0, 1), np.full(count, layer.opacity)])


def _far_first(rows: np.ndarray, depth_columns: list[int]) -> np.ndarray:
    rows = rows[np.isfinite(rows).all(axis=1)]
    return rows[np.argsort(-rows[:, depth_columns].mean(axis=1))]
