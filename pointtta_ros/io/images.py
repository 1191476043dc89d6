"""Depth images, masks and colour images, from Image messages and from files."""

import os
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.colours import packed_rgb
from pointtta_ros.io.files import check_limit, reading

IMAGE, CAMERA_INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_NUMBERS = {"mono8": "u1", "8UC1": "u1", "16SC1": "i2", "32SC1": "i4", **DEPTH_ENCODINGS}
_CHANNELS = {"rgb8": 3, "bgr8": 3, "rgba8": 4, "bgra8": 4, "mono8": 1}
_SATURATED = 65535


def depths_m(image: Any, step_m: float, float_unit_m: float) -> np.ndarray:
    """Height x width float32. Where there is no depth it is not above zero, or not finite."""
    values = _pixels(image, "depth image", DEPTH_ENCODINGS)[..., 0]
    if values.dtype.kind == "f":
        return values * np.float32(float_unit_m)
    return np.where(values == _SATURATED, np.float32(0), values * np.float32(step_m))


def mask_numbers(image: Any) -> np.ndarray:
    """Height x width. In a mask in colour, each colour but black is a number."""
    values = _pixels(image, "mask", dict.fromkeys(_CHANNELS, "u1") | _NUMBERS)
    return values[..., 0] if values.shape[2] == 1 else packed_rgb(*colours(image).transpose(2, 0, 1))


def colours(image: Any) -> np.ndarray:
    """Height x width x 3: red, green and blue."""
    values = _pixels(image, "image", dict.fromkeys(_CHANNELS, "u1"))
    return np.broadcast_to(values[..., 2::-1] if image.encoding[0] == "b" else values[..., :3], (*values.shape[:2], 3))


def _pixels(image: Any, name: str, types: dict[str, str]) -> np.ndarray:
    if image.encoding not in types:
        raise InputError(f"the {name}'s encoding is {image.encoding!r}, not one of {', '.join(types)}")
    dtype = np.dtype(("<", ">")[bool(image.is_bigendian)] + types[image.encoding])
    channels, data = _CHANNELS.get(image.encoding, 1), np.frombuffer(image.data, np.uint8)
    row_bytes = image.width * channels * dtype.itemsize
    step = image.step or row_bytes
    if not (0 < row_bytes <= step and 0 < step * image.height <= len(data)):
        raise InputError(f"the {name} is empty or truncated")
    strides = step, channels * dtype.itemsize, dtype.itemsize
    values = np.ndarray((image.height, image.width, channels), dtype, data, 0, strides)
    return values.astype(dtype.newbyteorder("="), copy=False)


def image_fields(pixels: np.ndarray) -> dict[str, Any]:
    """The fields of an Image, all but its header."""
    encodings = {"u1": "mono8", "u2": "16UC1", "i4": "32SC1", "f4": "32FC1"}
    return {
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": "rgb8" if pixels.ndim == 3 else encodings[pixels.dtype.str[1:]],
        "step": pixels[0].nbytes,
        "data": np.frombuffer(pixels.tobytes(), np.uint8),
    }


def read_image(path: str | os.PathLike, kind: str) -> np.ndarray:
    """The pixels of a `depth` image, a `mask` or a colour `image`. Only the last may be lossy."""
    from PIL import Image

    with reading(path) as file, Image.open(file, formats=None if kind == "image" else ["PNG"]) as picture:
        check_limit(picture.width * picture.height, "points")
        if kind == "depth" and not picture.mode.startswith("I"):
            raise InputError(f"a depth image has one channel of 16 bits, and this one is {picture.mode}")
        if kind == "image":
            return np.asarray(picture.convert("RGB"))
        if len(picture.getbands()) == 1:  # a palette's indices, and not its colours
            return np.asarray(picture).astype(np.uint16)
        pixels = np.asarray(picture.convert("RGBA"))
        return pixels[..., :3] * (pixels[..., 3:] > 0)
