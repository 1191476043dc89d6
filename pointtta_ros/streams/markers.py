"""The fields of RViz markers."""

import colorsys
from typing import Any

import numpy as np

from pointtta_ros.io.messages import IndexedPoints, Outgoing, pose, xyz

Colour = tuple[float, float, float]

ARROW, CUBE, SPHERE, TEXT, TRIANGLES = 0, 1, 2, 9, 11
DELETE_ALL = 3
LIFETIME_S = 2  # a result that is not renewed leaves the screen


def colour_of(index: int) -> Colour:
    """Neighbouring indices get far-apart hues."""
    return colorsys.hsv_to_rgb((0.15 + 0.618 * index) % 1, 0.7, 1.0)


class Markers:
    """One MarkerArray, which replaces the one before."""

    def __init__(self, header: dict[str, Any], lasting: bool = False) -> None:
        self._header, self._lifetime = header, {"sec": 0 if lasting else LIFETIME_S}
        self._markers: list[dict[str, Any]] = [{"header": header, "action": DELETE_ALL}]

    def solid(self, kind: int, key: tuple[str, int], T: np.ndarray, size: Any, colour: Colour, alpha: float) -> None:
        self._add(kind, key, (*colour, alpha), pose=pose(T), scale=xyz(size))

    def text(self, key: tuple[str, int], position: np.ndarray, height_m: float, text: str) -> None:
        scale = xyz((height_m / 2, 0, height_m))  # x is the width of a space
        self._add(TEXT, key, (1.0, 1.0, 1.0, 1.0), pose={"position": xyz(position)}, scale=scale, text=text)

    def arrow(self, key: tuple[str, int], start: np.ndarray, way: np.ndarray, width_m: float, colour: Colour) -> None:
        self._add(
            ARROW, key, (*colour, 1.0), scale=xyz((width_m, 2 * width_m, 0)), points=[xyz(start), xyz(start + way)]
        )

    def mesh(self, key: tuple[str, int], vertices: np.ndarray, faces: np.ndarray, colour: Colour, alpha: float) -> None:
        self._add(TRIANGLES, key, (*colour, alpha), scale=xyz((1, 1, 1)), points=IndexedPoints(vertices, faces))

    def outgoing(self) -> Outgoing:
        return Outgoing("markers", "visualization_msgs/msg/MarkerArray", {"markers": self._markers})

    def _add(self, kind: int, key: tuple[str, int], rgba: tuple[float, ...], **fields: Any) -> None:
        shared = {"header": self._header, "ns": key[0], "id": key[1], "type": kind, "lifetime": self._lifetime}
        self._markers.append(shared | {"color": dict(zip("rgba", rgba, strict=True))} | fields)
