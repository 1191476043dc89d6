"""Guidance from topics, as the keywords of `Registrar.track`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import inverse, transformed
from pointtta_ros.io.files import reading
from pointtta_ros.io.images import IMAGE, mask_numbers
from pointtta_ros.io.landmarks import Landmark, read_curve, read_landmarks
from pointtta_ros.io.mesh_repair import Mesh
from pointtta_ros.io.messages import frame_id, matrix
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode
from pointtta_ros.io.structures import Structure, near_organ
from pointtta_ros.registration.guidance.given import MOST_MARK_POINTS, is_covariance
from pointtta_ros.registration.labels import is_organ
from pointtta_ros.streams.images import MASK, Images
from pointtta_ros.streams.inputs import Inputs, Match, SideInput
from pointtta_ros.streams.lookups import Lookups
from pointtta_ros.streams.settings import RegistrationStreamSettings

FROM_FILES, CURVE_MASK = "guidance_from_files", "curve_mask"
MOST_PIXELS = 2000
Keywords = dict[str, Any]


def guidance_inputs(settings: RegistrationStreamSettings) -> dict[str, SideInput]:
    return {
        "initial_pose": SideInput("geometry_msgs/msg/PoseWithCovarianceStamped", Match.ONCE),
        "landmarks": SideInput("geometry_msgs/msg/PoseArray", Match.ONCE),
        "swabs": SideInput(POINT_CLOUD, Match.ONCE),
        CURVE_MASK: SideInput(IMAGE, Match.STAMP, settings.mask_tolerance_s, kept=32),
    }


class ModelMarks:
    """The landmarks and curves that were picked on the mesh. Curves are numbered from 1."""

    def __init__(self, settings: RegistrationStreamSettings, organ: Mesh) -> None:
        own, path = (organ.units, organ.space), settings.model_landmarks
        self.landmarks: list[Landmark] = read_landmarks(path, *own) if path else []
        self.curves = [read_curve(each, *own) for each in settings.model_curves]
        files = dict(zip(settings.model_curves, self.curves, strict=True))
        for name, points in (files | ({path: np.array([at for _, at in self.landmarks])} if path else {})).items():
            with reading(name):
                if points.shape[1] != 3:
                    raise InputError("it holds pixels, and points on the mesh are needed")
                near_organ([Structure(f"point {row}", point[None]) for row, point in enumerate(points, 1)], organ)

    def paired_curves(self, seen: np.ndarray, numbers: np.ndarray, source: str) -> Keywords:
        """A point whose number is 0 may be of any curve."""
        if not self.curves:
            raise InputError("set model_curves to the curves on the mesh")
        if unknown := set(np.unique(numbers).tolist()) - set(range(len(self.curves) + 1)):
            raise InputError(f"it has the number {min(unknown)}, and model_curves has {len(self.curves)} curves")
        models = enumerate([np.concatenate(self.curves), *self.curves])
        return {f"{n or 'any'} in {source}": (model, seen[numbers == n]) for n, model in models if n in numbers}


class GuidanceTopics:
    def __init__(
        self, inputs: Inputs, lookups: Lookups, settings: RegistrationStreamSettings, model: ModelMarks
    ) -> None:
        self._inputs, self._lookups, self._settings, self._model = inputs, lookups, settings, model

    def keywords(self) -> Keywords:
        """A message that cannot be used gets a warning, and the cloud goes on without it."""
        readers: dict[str, Callable[[Any], Keywords]] = {
            "initial_pose": self._pose,
            "landmarks": self._landmarks,
            "swabs": self._swabs,
        }
        readers |= {CURVE_MASK: self._drawn, **({MASK: self._outline} if self._settings.use_silhouette else {})}
        parts = [self._inputs.messages.get(FROM_FILES, {})]
        for name, read in readers.items():
            try:
                parts += [] if (message := self._inputs.messages.get(name)) is None else [read(message)]
            except InputError as error:
                self._lookups.warnings[f"unused {name}"] = f"{name} is not used: {error}"
        curves = {name: pair for part in parts for name, pair in part.get("curves", {}).items()}
        return {name: value for part in parts for name, value in part.items()} | {"curves": curves}

    def _pose(self, message: Any) -> Keywords:
        T_cloud_frame = self._lookups.T_cloud(frame_id(message.header))
        keywords = {"initial_pose": T_cloud_frame @ matrix(message.pose.pose)}
        covariance, turn = np.reshape(message.pose.covariance, (6, 6)), np.kron(np.eye(2), T_cloud_frame[:3, :3])
        if is_covariance(covariance) and self._settings.method != "learned":
            return keywords | {"initial_pose_error": turn @ covariance @ turn.T}
        if covariance.any():
            self._lookups.warnings["covariance"] = "initial_pose is only a hint: its covariance cannot bind all axes"
        return keywords

    def _landmarks(self, message: Any) -> Keywords:
        """NaN stands for one that was not picked."""
        in_model = np.array([point for _, point in self._model.landmarks])
        seen = np.array([(each.position.x, each.position.y, each.position.z) for each in message.poses]).reshape(-1, 3)
        if len(seen) != len(in_model) or not (picked := np.isfinite(seen).all(1)).any():
            raise InputError(f"it needs a pose for each of the {len(in_model)} points of model_landmarks")
        return {
            "landmarks": (in_model[picked], transformed(self._lookups.T_cloud(frame_id(message.header)), seen[picked]))
        }

    def _swabs(self, message: Any) -> Keywords:
        cloud = decode(message, [each.name for each in message.fields if each.name == "label"], MOST_MARK_POINTS)
        numbers, valid = cloud.fields.get("label", np.zeros(len(cloud.points))), np.isfinite(cloud.points).all(1)
        seen = transformed(self._lookups.T_cloud(cloud.frame_id), cloud.points[valid])
        return {"curves": self._model.paired_curves(seen, numbers[valid], "swabs")}

    def _drawn(self, image: Any) -> Keywords:
        numbers = mask_numbers(image)
        slopes, pixels, camera = self._rays(image, numbers > 0)
        return camera | {"curves": self._model.paired_curves(slopes, numbers.ravel()[pixels], CURVE_MASK)}

    def _outline(self, image: Any) -> Keywords:
        inside = ndimage.binary_fill_holes(is_organ(mask_numbers(image), self._settings.organ_label))
        slopes, _, camera = self._rays(image, inside & ~ndimage.binary_erosion(inside, border_value=1))
        return camera | {"silhouette": slopes} if len(slopes) else {}

    def _rays(self, image: Any, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, Keywords]:
        """Some chosen pixels as an ideal camera has them, their rows, and that camera."""
        camera = Images(self._inputs, self._lookups, self._settings).camera_of(image)
        pixels = np.flatnonzero(chosen)
        pixels = pixels[:: len(pixels) // MOST_PIXELS + 1]
        pixels = pixels[np.isfinite(camera.slopes()[pixels, 0])]
        return (
            camera.slopes()[pixels],
            pixels,
            {"intrinsics": np.eye(3), "T_scan_camera": inverse(camera.T_camera_cloud)},
        )
