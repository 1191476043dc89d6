"""The organ's outline and its structures, drawn on the camera's image."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.io.images import colours, image_fields
from pointtta_ros.io.messages import frame_id, header, stamp_ns
from pointtta_ros.streams.camera import Camera

OUTLINE_RGB, REFUSED_RGB = (0, 255, 160), (200, 0, 0)
DASHES, FARTHEST_PIXEL = 24, 30_000


class Outline(NamedTuple):
    """A mesh in the cloud's frame. One with a colour is filled, and has its label at `centre`."""

    vertices: np.ndarray
    faces: np.ndarray
    colour: tuple[float, float, float] | None = None
    label: str = ""
    centre: np.ndarray | None = None
    uncertainty_m: float = 0.0  # the radius of a ring about the centre


@dataclass(frozen=True)
class Overlay:
    image: Any
    camera: Camera

    def __post_init__(self) -> None:
        colours(self.image)  # an error now is a warning, and while publishing would be a failed frame

    def drawn(self, outlines: list[Outline], banner: str) -> dict[str, Any]:
        """The fields of an rgb8 Image."""
        image, picture = self.image, Image.fromarray(np.ascontiguousarray(colours(self.image)))
        draw, stroke = ImageDraw.Draw(picture), max(1, image.height // 300)
        font = ImageFont.load_default(max(10, image.height // 36))
        for each in outlines:
            rgb = tuple(round(255 * channel) for channel in each.colour) if each.colour else OUTLINE_RGB
            _draw_triangles(
                picture, self.camera.project(each.vertices)[each.faces], rgb, stroke, 90 * bool(each.colour)
            )
            if each.centre is not None:
                ring = self.camera.project(self._ring(each.centre, each.uncertainty_m)).reshape(-1, 2, 2)
                for dash in ring[(np.abs(ring) < FARTHEST_PIXEL).all((1, 2))]:
                    draw.line(dash.ravel().tolist(), rgb, stroke)
            u, v = (-1, -1) if each.centre is None else self.camera.project(each.centre[None])[0]
            if 0 <= u < image.width and 0 <= v < image.height:
                draw.ellipse([u - 3 * stroke, v - 3 * stroke, u + 3 * stroke, v + 3 * stroke], rgb, "black")
                draw.text((u + 5 * stroke, v), each.label, "white", font, stroke_width=1, stroke_fill="black")
        if banner:
            draw.rectangle([0, 0, image.width, image.height // 18], REFUSED_RGB)
            draw.text((4 * stroke, 2 * stroke), banner, "white", font)
        return {"header": header(frame_id(image.header), stamp_ns(image.header)), **image_fields(np.asarray(picture))}

    def _ring(self, centre: np.ndarray, radius_m: float) -> np.ndarray:
        """The ends of the dashes of a circle that faces the camera."""
        across = np.linalg.svd((centre - inverse(self.camera.T_camera_cloud)[:3, 3])[None])[2][1:]
        turns = np.linspace(0, 2 * np.pi, 2 * DASHES, endpoint=False)
        return centre + radius_m * np.column_stack([np.cos(turns), np.sin(turns)]) @ across


def _draw_triangles(picture: Image.Image, triangles: np.ndarray, rgb: tuple, stroke: int, fill: int) -> None:
    in_view = (triangles.max(axis=1) >= 0).all(axis=1) & (triangles.min(axis=1) < picture.size).all(axis=1)
    if not in_view.any():
        return
    # Work in the part's own rectangle of the image.
    low = np.maximum(triangles[in_view].min(axis=(0, 1)) - stroke - 1, 0).astype(int)
    high = np.minimum(triangles[in_view].max(axis=(0, 1)) + stroke + 2, picture.size).astype(int)
    silhouette = Image.new("L", tuple((high - low).tolist()))
    draw = ImageDraw.Draw(silhouette)
    for corners in np.round(triangles[in_view] - low).reshape(-1, 6).tolist():
        draw.polygon(corners, fill=1)
    inside, s = np.pad(np.asarray(silhouette), stroke, mode="edge"), stroke
    edge = (inside[2 * s :, s:-s] ^ inside[: -2 * s, s:-s]) | (inside[s:-s, 2 * s :] ^ inside[s:-s, : -2 * s])
    opacity = np.maximum(edge * np.uint8(255), inside[s:-s, s:-s] * np.uint8(fill))
    picture.paste(rgb, tuple(low.tolist()), Image.fromarray(opacity))
