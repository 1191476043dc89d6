"""Settings of the learned matcher and of its training."""

from dataclasses import dataclass

from pointtta_ros.learning.training_settings import TrainingSettings
from pointtta_ros.settings import Settings, setting

ADAPTATIONS = ("none", "ln", "pea", "purge_gate", "point_tta")


@dataclass(frozen=True)
class LearnedSettings(Settings):
    adaptation: str = setting(
        "auto",
        "How the matcher adapts to a scan. auto is pea, which measures best.",
        choices=("auto", *ADAPTATIONS),
    )
    continual: bool = setting(False, "Carry the statistics of ln and pea from one accepted frame to the next.")
    weights: str = setting("", "A matcher checkpoint from `pointtta train registration`; empty for the shipped one.")


@dataclass(frozen=True)
class MatcherTrainingSettings(TrainingSettings):
    meshes: str = setting("", "A folder or pack of organ meshes, in any units; empty for procedural organs alone.")
    validation: str = setting("", "Meshes to validate on; empty holds back a tenth of `meshes`.")
    mesh: str = setting("", "One patient's organ: fine-tune on it alone, from the shipped weights or `start`.")
    start: str = setting("", "A checkpoint to start from; empty for random weights.")
    size: str = setting("fast", "The network, when starting from random weights.", choices=("fast", "paper"))
    noise: bool = setting(True, "Train on corrupted and cluttered scans too. The paper does not.")
    procedural: float = setting(0.2, "The share of organs that are procedural.", low=0, high=1)
    meta: bool = setting(False, "Point-TTA's second stage: learn to register well after its adaptation steps.")
    workers: int = setting(-1, "Processes that simulate scans; -1 uses the spare cores.", low=-1, high=256)
