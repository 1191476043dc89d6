"""A colour for each point, packed as PCL and RViz have it: 0x00RRGGBB."""

from collections.abc import Mapping

import numpy as np

RGB = "rgb"
CHANNEL_NAMES = ("red", "green", "blue")
PACKED_NAMES = (RGB, "rgba")


def packed_rgb(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    return red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue.astype(np.uint32)


def channels(rgb: np.ndarray) -> dict[str, np.ndarray]:
    """Of packed colours, also where they pose as float32."""
    shifts = zip(CHANNEL_NAMES, (16, 8, 0), strict=True)
    return {name: (rgb.view(np.uint32) >> shift).astype(np.uint8) for name, shift in shifts}


def colour_field(fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The field `rgb`, if these hold a colour in any usual form."""
    if (packed := next((fields[name] for name in PACKED_NAMES if name in fields), None)) is not None:
        if packed.dtype == np.float64:  # from text, which has the number, or the float32 with its bits
            packed = np.nan_to_num(packed)
            packed = packed.astype(np.int64) if (packed == packed.round()).all() else packed.astype(np.float32)
        bits = packed.view(np.uint32) if packed.dtype == np.float32 else packed.astype(np.uint32)
        return {RGB: bits & np.uint32(0xFFFFFF)}
    if not all(name in fields for name in CHANNEL_NAMES):
        return {}
    values = np.nan_to_num(np.array([fields[name] for name in CHANNEL_NAMES])).clip(0)
    most = values.max(initial=0)
    scale = 255 if values.dtype.kind == "f" and most <= 1 else 1 / 257 if most > 255 else 1
    return {RGB: packed_rgb(*(values * float(scale)).round().clip(max=255))}
