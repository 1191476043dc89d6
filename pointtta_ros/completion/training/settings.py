"""Settings of `pointtta train completion` and `pointtta train scene`."""

from dataclasses import dataclass

from pointtta_ros.learning.training_settings import TrainingSettings
from pointtta_ros.settings import setting


@dataclass(frozen=True)
class CompletionTrainingSettings(TrainingSettings):
    data: str = setting("", "A folder of meshes with z up, a mesh pack, or a public set; empty for procedural shapes.")
    dataset: str = setting("meshes", "What `data` is.", choices=("meshes", "pcn", "shapenet55", "shapenet34", "mvp"))
    procedural: int = setting(
        2000, "How many procedural shapes to add, and as many remixes of the meshes.", low=0, high=50_000
    )
    procedural_share: float = setting(0.45, "The share of scans made of procedural shapes.", low=0.01, high=0.99)
    start: str = setting("shipped", "The weights to start from: shipped, scratch, or a checkpoint.")
    backbone: str = setting(
        "fast", "The backbone; crapcn needs a start of its own kind.", choices=("fast", "small", "crapcn")
    )
    stage: str = setting(
        "primary",
        "primary trains completion and feedback; joint adds PointMAC's Bi-Aux losses; meta is its first-order MAML.",
        choices=("primary", "joint", "meta"),
    )
    integrator: bool = setting(True, "The Bi-Aux units share the Token Synergy Integrator.")
    calibration: bool = setting(True, "Meta-training learns the weight of each self-supervised term.")
    inner_steps: int = setting(3, "Meta-training's gradient steps for each object.", low=1, high=10)
    auxiliary_weight: float = setting(1.0, "The weight of the Bi-Aux losses.", low=0.0, high=1.0)
    backbone_pace: float = setting(1.0, "Multiplies the learning rate of completion, against Bi-Aux.", low=0, high=1)
    compile: bool = setting(False, "Use torch.compile (torch 2.6 or later): a slower start and faster steps.")


@dataclass(frozen=True)
class SceneTrainingSettings(TrainingSettings):
    data: str = setting("", "Meshes with z up, in folders by category or in a pack; empty for procedural shapes.")
    scans: int = setting(
        6000, "How many of the latest simulated scans to learn from; each takes 0.5 MB.", low=1, high=200_000
    )
    start: str = setting("shipped", "The weights to start from: shipped, scratch, or a checkpoint.")
    batch: int = setting(8, "Scans a step, in each process.", low=1, high=256)
    rate: float = setting(3e-3, "The peak learning rate.", low=1e-8, high=1.0)
    device: str = setting("cpu", "These networks run on the CPU.", choices=("cpu", "auto"))
