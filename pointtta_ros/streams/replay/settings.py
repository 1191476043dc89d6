"""Settings of replaying files and bags."""

from dataclasses import dataclass

from pointtta_ros.errors import InputError
from pointtta_ros.settings import setting
from pointtta_ros.streams.settings import CompletionStreamSettings, RegistrationStreamSettings, StreamSettings


@dataclass(frozen=True)
class SourceSettings(StreamSettings):
    topic: str = setting("", "The bag's cloud or depth topic. Unset: the only one.")
    columns: tuple[str, ...] = setting((), "The names of a table's, an array's or a .bin's columns, as in id x y z.")
    camera_info_topic: str = setting("", "The bag's calibration. Unset: the one beside the depth, or /camera_info.")
    mask_topic: str = setting("", "The bag's masks. Unset: /mask, if it is there.")
    image_topic: str = setting("", "The bag's colour images. Unset: /image, if it is there.")
    image_info_topic: str = setting("", "The calibration of both, if not the depth's. Unset: /image_info.")
    intrinsics: tuple[float, ...] = setting((), "FX FY CX CY of image files.", unit="pixels", length=4, low=0, high=1e6)
    mask: str = setting("", "A PNG with a segmenter's labels, 0 for none; for a folder, a folder of them.")
    image: str = setting("", "A colour image of the same size; for a folder, a folder of them.")
    first_frame: int = setting(0, "Clouds to pass over at the start.", low=0)
    frames: int = setting(0, "The most clouds to process; 0 is all.", low=0)
    every: int = setting(1, "Process one cloud in this many.", low=1)
    sequence: bool = setting(False, "A folder's files are one recording, so track from each to the next.")
    file_rate_hz: float = setting(10.0, "The rate at which a folder's files were taken.", unit="Hz", low=1e-3, high=1e3)


@dataclass(frozen=True)
class CompletionReplaySettings(SourceSettings, CompletionStreamSettings):
    detections_topic: str = setting("", "The bag's boxes to complete. Unset: /detections, if it is there.")


@dataclass(frozen=True)
class RegistrationReplaySettings(SourceSettings, RegistrationStreamSettings):
    initial_pose_topic: str = setting("", "The bag's pose hints. Unset: /initial_pose, if it is there.")
    landmarks_topic: str = setting("", "The bag's picked landmarks. Unset: /landmarks, if it is there.")
    swabs_topic: str = setting("", "The bag's swabbed curves. Unset: /swabs, if it is there.")
    curve_mask_topic: str = setting("", "The bag's drawn curves. Unset: /curve_mask, if it is there.")
    initial_pose: str = setting("", "A file with a rough T_scan_model: 4 x 4 in cloud_units, or an ITK transform.")
    initial_pose_error: tuple[float, ...] = setting(
        (), "The metres and radians by which that pose may be off; then it binds.", length=2, low=1e-6, high=10
    )
    scan_landmarks: str = setting("", "A file with the model_landmarks as picked in the scan.")
    scan_curves: tuple[str, ...] = setting(
        (), "A file for each of model_curves, or one for all: swabs, or pixels as u, v."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        needs = {
            "initial_pose_error": "initial_pose",
            "scan_landmarks": "model_landmarks",
            "scan_curves": "model_curves",
        }
        for name, needed in needs.items():
            if getattr(self, name) and not getattr(self, needed):
                raise InputError(f"{name} needs {needed} too")
        if len(self.scan_curves) not in (0, 1, len(self.model_curves)):
            raise InputError(
                f"scan_curves has {len(self.scan_curves)} files, and model_curves {len(self.model_curves)}"
            )

    @property
    def guidance_files(self) -> list[str]:
        """Those that go with one cloud."""
        return [each for each in (self.initial_pose, self.scan_landmarks, *self.scan_curves) if each]
