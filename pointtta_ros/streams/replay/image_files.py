"""Image files, in place of a camera's topics."""

from pathlib import Path
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.images import CAMERA_INFO, IMAGE, image_fields, read_image
from pointtta_ros.io.messages import RosbagsBuilder, typestore
from pointtta_ros.streams.replay.settings import SourceSettings


def is_depth_file(file: Path) -> bool:
    return file.suffix.lower() == ".png"


class ImageFiles:
    """The depth image, mask and colour image of each input file. Those in a folder go by the input's stem."""

    def __init__(self, inputs: list[Path], settings: SourceSettings) -> None:
        self._intrinsics = settings.intrinsics
        given = {kind: Path(name).expanduser() for kind in ("mask", "image") if (name := getattr(settings, kind))}
        if (given or is_depth_file(inputs[0])) and not self._intrinsics:
            raise InputError("images need the camera's intrinsics, as in --intrinsics FX FY CX CY")
        self._by_stem: dict[str, dict[str, list[Path]]] = {kind: {} for kind in given}
        for kind, path in given.items():
            if len(inputs) > 1 and not path.is_dir():
                raise InputError(f"for a folder of inputs, {kind} must be a folder too, and {path} is none")
            for stem, file in (
                [(each.stem, each) for each in path.iterdir()] if path.is_dir() else [(inputs[0].stem, path)]
            ):
                if not path.is_dir() or file.suffix.lower() in (".png", ".jpg", ".jpeg"):
                    self._by_stem[kind].setdefault(stem, []).append(file)

    @property
    def files(self) -> list[Path]:
        return [file for by_stem in self._by_stem.values() for files in by_stem.values() for file in files]

    def messages(self, file: Path) -> dict[str, Any]:
        pixels = {"depth": read_image(file, "depth")} if is_depth_file(file) else {}
        for kind, by_stem in self._by_stem.items():
            if len(found := by_stem.get(file.stem, [])) != 1:
                raise InputError(f"the {kind} folder has {len(found)} images named {file.stem}, and must have one")
            pixels[kind] = read_image(found[0], kind)
        if not pixels:
            return {}
        sizes = {kind: f"{each.shape[1]} x {each.shape[0]}" for kind, each in pixels.items()}
        if len(set(sizes.values())) > 1:
            raise InputError("the images differ in size: " + ", ".join(map(" ".join, sizes.items())))
        (fx, fy, cx, cy), (height, width) = self._intrinsics, next(iter(pixels.values())).shape[:2]
        if not (0 < cx < width and 0 < cy < height and 0.5 < fx / (fy or np.inf) < 2):
            raise InputError(f"intrinsics are FX FY CX CY in pixels, and do not suit an image of {width} x {height}")
        build = RosbagsBuilder(typestore())
        info = build(CAMERA_INFO, {"width": width, "height": height, "k": [fx, 0, cx, 0, fy, cy, 0, 0, 1]})
        return {"camera_info": info} | {kind: build(IMAGE, image_fields(each)) for kind, each in pixels.items()}
