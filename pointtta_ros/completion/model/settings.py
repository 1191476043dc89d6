"""Settings of the completion network and its adaptation."""

from dataclasses import dataclass

from pointtta_ros.settings import DeviceSettings, setting


@dataclass(frozen=True)
class ModelSettings(DeviceSettings):
    weights: str = setting("", "A checkpoint from `pointtta train completion`; empty for the shipped one.")
    steps: int = setting(3, "Adaptation steps for each object; 0 turns adaptation off.", low=0, high=10, live=True)
    adaptation: str = setting(
        "auto",
        "feedback adapts pose, scale and tokens; pointmac takes the paper's gradient steps on the encoder; "
        "auto is feedback if the backbone has it, but adapts only the extent of a found thing that is no road user.",
        choices=("auto", "feedback", "pointmac"),
    )
    continual: bool = setting(False, "Keep learning from the later views of tracked objects.")
