"""Settings of replaying files and bags, and of scoring them."""

from dataclasses import dataclass

from pointtta_ros.registration.corruptions import CORRUPTIONS
from pointtta_ros.settings import Settings, setting
from pointtta_ros.streams.settings import CompletionStreamSettings, RegistrationStreamSettings


@dataclass(frozen=True)
class SourceSettings(Settings):
    topic: str = setting("", "The bag's cloud topic. Unset: the only one.")
    columns: tuple[str, ...] = setting((), "The names of a table's, an array's or a .bin's columns, as in id x y z.")
    first_frame: int = setting(0, "Clouds to pass over at the start.", low=0)
    frames: int = setting(0, "The most clouds to process; 0 is all.", low=0)
    every: int = setting(1, "Process one cloud in this many.", low=1)
    sequence: bool = setting(False, "A folder's files are one recording, so track from each to the next.")
    file_rate_hz: float = setting(10.0, "The rate at which a folder's files were taken.", unit="Hz", low=1e-3, high=1e3)


@dataclass(frozen=True)
class CompletionReplaySettings(CompletionStreamSettings, SourceSettings):
    detections_topic: str = setting("", "The bag's boxes to complete. Unset: /detections, if it is there.")


@dataclass(frozen=True)
class RegistrationReplaySettings(RegistrationStreamSettings, SourceSettings):
    initial_pose_topic: str = setting("", "The bag's pose hints. Unset: /initial_pose, if it is there.")
    image_topic: str = setting("", "The bag's images to draw on. Unset: /image, if it is there.")
    camera_info_topic: str = setting("", "Their calibration. Unset: /camera_info, if it is there.")


@dataclass(frozen=True)
class ScoringSettings(Settings):
    truth_frame: str = setting("", "A TF frame that is the true pose of the mesh, or the true centre of an object.")
    truth_topic: str = setting("", "A topic with the true surfaces (a cloud), boxes (detections or markers) or pose.")
    truth_cloud: str = setting("", "A file with the true surfaces, in the input's frame and units.")
    corruption: str = setting("none", "Spoil each cloud in this way first.", choices=("none", *CORRUPTIONS))
    severity: int = setting(3, "How badly to spoil it.", low=1, high=5)


@dataclass(frozen=True)
class CompletionScoringSettings(CompletionReplaySettings, ScoringSettings):
    boxes: str = setting("", "A CSV file of true boxes. Unset, and with no other truth: boxes.csv in the input folder.")
    classes: tuple[str, ...] = setting((), "Score only the true boxes of these classes.")
    min_truth_points: int = setting(100, "Score only the true boxes with this many measured points.", low=0)
    hit_distance_m: float = setting(0.5, "A box centre this near the true one is a hit.", unit="m", low=0)


@dataclass(frozen=True)
class RegistrationScoringSettings(RegistrationReplaySettings, ScoringSettings):
    landmarks: str = setting("", "A CSV file of landmarks in the mesh (model_x, ...) and in the scan (scan_x, ...).")
    gross_error_m: float = setting(0.02, "An accepted frame with a larger error counts as wrong.", unit="m", low=0)
