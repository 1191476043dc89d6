"""Settings of scoring files and bags."""

from dataclasses import dataclass

from pointtta_ros.registration.corruptions import CORRUPTIONS
from pointtta_ros.settings import setting
from pointtta_ros.streams.replay.settings import CompletionReplaySettings, RegistrationReplaySettings, SourceSettings


@dataclass(frozen=True)
class ScoringSettings(SourceSettings):
    truth_frame: str = setting("", "A TF frame that is the true pose of the mesh, or the true centre of an object.")
    truth_topic: str = setting("", "A topic with the true surfaces (a cloud), boxes (detections or markers) or pose.")
    truth_cloud: str = setting("", "A file with the true surfaces, in the input's frame and units.")
    corruption: str = setting("none", "Spoil each cloud in this way first.", choices=("none", *CORRUPTIONS))
    severity: int = setting(3, "How badly to spoil it.", low=1, high=5)


@dataclass(frozen=True)
class CompletionScoringSettings(ScoringSettings, CompletionReplaySettings):
    boxes: str = setting("", "A CSV file of true boxes. Unset, and with no other truth: boxes.csv in the input folder.")
    classes: tuple[str, ...] = setting((), "Score only the true boxes of these classes.")
    min_truth_points: int = setting(100, "Score only the true boxes with this many measured points.", low=0)
    hit_distance_m: float = setting(0.5, "A box centre this near the true one is a hit.", unit="m", low=0)


@dataclass(frozen=True)
class RegistrationScoringSettings(ScoringSettings, RegistrationReplaySettings):
    landmarks: str = setting("", "A CSV file of landmarks in the mesh (model_x, ...) and in the scan (scan_x, ...).")
    gross_error_m: float = setting(0.02, "An accepted frame with a larger error counts as wrong.", unit="m", low=0)
