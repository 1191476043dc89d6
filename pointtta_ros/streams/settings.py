"""Each job's settings, with those that tie it to topics, frames and time."""

import re
from dataclasses import dataclass

from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.errors import InputError
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.settings import Settings, setting
from pointtta_ros.settings.groups import CompletingNodeSettings, RegisteringNodeSettings


@dataclass(frozen=True)
class StreamSettings(Settings):
    cloud_units: str = setting("m", "The unit of the cloud's coordinates.", choices=tuple(METRES_PER), live=True)
    max_cloud_points: int = setting(5_000_000, "Larger clouds are skipped.", low=1, high=10_000_000, live=True)
    label_field: str = setting(
        "", "The cloud's field with a segmenter's labels: a number for each object, or organ_label.", live=True
    )
    depth_step_m: float = setting(
        0.001, "One step of a 16-bit depth image. A float one is in cloud_units.", unit="m", low=1e-6, high=1, live=True
    )
    image_rectified: bool = setting(True, "Images are rectified. If not, their distortion is allowed for.", live=True)
    use_mask: str = setting(
        "auto",
        "auto: while masks are published, skip clouds that have none. always: skip them in any case.",
        choices=("auto", "always", "never"),
        live=True,
    )
    mask_tolerance_s: float = setting(
        0.015, "How far the stamps of a cloud and its mask may differ.", unit="s", low=0, high=60, live=True
    )
    sensor_frame: str = setting("", "The sensor's TF frame, if clouds come in another one.", live=True)
    viewpoint: tuple[float, ...] = setting(
        (),
        "Where the sensor stands in the cloud's frame, if TF does not say. Unset: at the origin.",
        unit="m",
        length=3,
        low=-1e9,
        high=1e9,
        live=True,
    )
    fixed_frame: str = setting(
        "auto", "A frame that does not move. auto: odom if TF has it. Empty: work without odometry.", live=True
    )
    wait_s: float = setting(
        0.3, "How long a cloud waits for the TF, mask and detections of its stamp.", unit="s", low=0, high=5, live=True
    )


@dataclass(frozen=True)
class CompletionStreamSettings(StreamSettings, CompletionSettings):
    object: bool = setting(False, "Each cloud is one object, cut out already, and no scene.", live=True)
    base_frame: str = setting(
        "auto", "The robot's frame, z up. auto: base_link if TF has it. Empty: use none.", live=True
    )
    up_axis: str = setting(
        "auto",
        "The cloud's axis that points up; minus_y in an optical frame. auto: from TF, else from the ground or table.",
        choices=("auto", "x", "y", "z", "minus_x", "minus_y", "minus_z"),
        live=True,
    )
    use_detections: str = setting(
        "auto",
        "auto: complete the detected boxes, and find objects in clouds that have none. always: skip such clouds.",
        choices=("auto", "always", "never"),
        live=True,
    )
    detection_tolerance_s: float = setting(
        0.02, "How far the stamps of a cloud and its detections may differ.", unit="s", low=0, high=60, live=True
    )
    publish_tf: bool = setting(False, "Publish a TF frame for each object.", live=True)
    child_frame: str = setting(
        "object", "TF frames and collision objects are named this, then _ and the id.", live=True
    )

    def __post_init__(self) -> None:
        if self.up_axis is True:  # ROS reads an unquoted y as yes
            object.__setattr__(self, "up_axis", "y")
        super().__post_init__()
        _check_child_frame(self.child_frame)
        if self.label_field and (self.object or self.use_detections == "always"):
            raise InputError(f"label_field cannot be used with {'object' if self.object else 'use_detections: always'}")


@dataclass(frozen=True)
class RegistrationStreamSettings(StreamSettings, RegistrationSettings):
    mesh: str = setting("", "The organ: a mesh or a mask.")
    structures: tuple[str, ...] = setting(
        (), "Tumours, vessels and landmarks in the mesh's frame: meshes, masks or Slicer markups."
    )
    attached: tuple[str, ...] = setting((), "Names of structures that lie beside the organ, and yet move with it.")
    model_landmarks: str = setting("", "Landmarks on the mesh, as markups or a table, for picked ones to pair with.")
    model_curves: tuple[str, ...] = setting((), "Curves on the mesh, such as ridge and ligament; a file for each.")
    use_silhouette: bool = setting(False, "The mask's outline is the organ's, where nothing covers it.", live=True)
    use_viewpoint: bool = setting(True, "Turn off for clouds merged from many views, or from CT.", live=True)
    publish_tf: bool = setting(True, "Publish TF frames for the organ and its structures.", live=True)
    child_frame: str = setting("liver", "The organ's TF frame. Structures get this, then _ and their name.", live=True)
    parent_frame: str = setting("", "The frame of all outputs. Empty: the cloud's.", live=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_child_frame(self.child_frame)


@dataclass(frozen=True)
class CompletionNodeSettings(CompletingNodeSettings, CompletionStreamSettings):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.on_demand and self.large_for == "auto":
            object.__setattr__(self, "large_for", "all")


@dataclass(frozen=True)
class RegistrationNodeSettings(RegisteringNodeSettings, RegistrationStreamSettings):
    pass


def _check_child_frame(name: str) -> None:
    if not re.fullmatch(r"[^/\s]\S*", name):
        raise InputError(f"child_frame must be a TF frame name, with no space and no leading slash, not {name!r}")
