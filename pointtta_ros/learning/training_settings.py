"""Settings that every kind of training shares."""

from dataclasses import dataclass

from pointtta_ros.settings import DeviceSettings, setting


@dataclass(frozen=True)
class TrainingSettings(DeviceSettings):
    output: str = setting("", "The checkpoint to write. Curves and the state to resume from go beside it.")
    minutes: float = setting(60.0, "The time budget. The learning rate falls to zero over it.", unit="min", low=0.001)
    max_steps: int = setting(0, "A budget in steps, whichever ends first; 0 for none.", low=0)
    batch: int = setting(16, "Examples a step, in each process.", low=1, high=4096)
    rate: float = setting(8e-4, "The peak learning rate.", low=1e-8, high=1.0)
    seed: int = setting(0, "Seeds the weights and the simulation.", low=0)
    validations: int = setting(10, "How many times to validate and save along the way.", low=1)
    resume: bool = setting(False, "Go on from the state saved beside the output.")
    overwrite: bool = setting(False, "Replace an existing output.")
