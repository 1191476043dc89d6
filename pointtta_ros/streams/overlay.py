"""The organ's outline and its structures, drawn on the camera's image."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pointtta_ros.errors import InputError
from pointtta_ros.io.messages import frame_id, header, stamp_ns
from pointtta_ros.streams.anatomy import Part
from pointtta_ros.streams.camera import Camera
from pointtta_ros.streams.markers import colour_of
from pointtta_ros.streams.registration_frame import RegistrationFrame

OUTLINE_RGB, REFUSED_RGB = (0, 255, 160), (200, 0, 0)
_RAW_MODES = {"rgb8": "RGB", "bgr8": "BGR", "rgba8": "RGBX", "bgra8": "BGRX", "mono8": "L"}


def draw_overlay(image: Any, camera: Camera, frame: RegistrationFrame) -> dict[str, Any]:
    """The fields of an rgb8 Image. A refused frame shows the reason and no anatomy."""
    picture = _picture(image)
    draw, stroke = ImageDraw.Draw(picture), max(1, picture.height // 300)
    font = ImageFont.load_default(max(10, picture.height // 36))
    if frame.fit.accepted:
        _draw_part(picture, camera, frame, frame.anatomy.organ, OUTLINE_RGB, stroke, fill=0)
        for target in frame.held_targets:
            rgb = tuple(round(255 * channel) for channel in colour_of(target.number))
            _draw_part(picture, camera, frame, target.part, rgb, stroke, fill=90)
            u, v = camera.project(target.position[None] / frame.fit.scale)[0]
            if 0 <= u < picture.width and 0 <= v < picture.height:
                draw.ellipse([u - 3 * stroke, v - 3 * stroke, u + 3 * stroke, v + 3 * stroke], rgb, "black")
                label = f"{target.part.name} ±{2000 * target.expected_error_m:.0f} mm"
                draw.text((u + 5 * stroke, v), label, "white", font, stroke_width=1, stroke_fill="black")
    lost = ", ".join(each.part.name for each in frame.lost_targets) if frame.fit.accepted else ""
    if lost or not frame.fit.accepted:
        banner = f"LOST: {lost}" if lost else f"NOT REGISTERED: {frame.fit.reason}"
        draw.rectangle([0, 0, picture.width, picture.height // 18], REFUSED_RGB)
        draw.text((4 * stroke, 2 * stroke), banner, "white", font)
    return {
        "header": header(frame_id(image.header), stamp_ns(image.header)),
        "height": picture.height,
        "width": picture.width,
        "encoding": "rgb8",
        "step": 3 * picture.width,
        "data": np.frombuffer(picture.tobytes(), np.uint8),
    }


def _picture(message: Any) -> Image.Image:
    raw_mode = _RAW_MODES.get(message.encoding)
    if raw_mode is None:
        raise InputError(f"the image's encoding is {message.encoding!r}, not one of {', '.join(_RAW_MODES)}")
    size, mode = (message.width, message.height), "L" if raw_mode == "L" else "RGB"
    if not 0 < message.width * message.height <= len(message.data):
        raise InputError("the image is empty or truncated")
    try:
        return Image.frombytes(mode, size, message.data.tobytes(), "raw", raw_mode, message.step).convert("RGB")
    except ValueError as error:
        raise InputError(f"the image is truncated: {error}") from error


def _draw_part(
    picture: Image.Image, camera: Camera, frame: RegistrationFrame, part: Part, rgb: tuple, stroke: int, fill: int
) -> None:
    vertices, faces = part.coarse
    triangles = camera.project(frame.in_metres(vertices))[faces]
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
