"""Settings that belong to no algorithm."""

from dataclasses import dataclass

from pointtta_ros.settings.base import Settings, setting


@dataclass(frozen=True)
class DeviceSettings(Settings):
    device: str = setting("auto", "Where to compute: auto, cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", str(self.device).strip().lower())  # a torch.device will do
        super().__post_init__()


@dataclass(frozen=True)
class NodeSettings(Settings):
    """Only a live node has these. Commands pass over them, so one file serves both."""

    autostart: bool = setting(True, "Configure and activate without a lifecycle manager.")
    reliability: str = setting(
        "auto",
        "Reliability of the input topics; auto follows their publishers.",
        choices=("auto", "reliable", "best_effort"),
        live=True,
    )
    report_every_frame: bool = setting(False, "Publish diagnostics after each cloud too.", live=True)
    stale_after_s: float = setting(
        3.0, "Report STALE after this long without a cloud.", unit="s", low=0.1, high=3600, live=True
    )


@dataclass(frozen=True)
class CompletingNodeSettings(NodeSettings):
    target_rate_hz: float = setting(
        0.0,
        "Refresh as many objects a frame as this rate allows. 0: the input's rate.",
        unit="Hz",
        low=0,
        high=1000,
        live=True,
    )
    on_demand: bool = setting(
        False, "Complete a cloud only when the complete service is called, in full, and latch the result."
    )
    save_path: str = setting("", "Where the save service writes the continually adapted weights.", live=True)


@dataclass(frozen=True)
class RegisteringNodeSettings(NodeSettings):
    export_dir: str = setting("", "Where `~/export` writes files for 3D Slicer, in a new folder each time.", live=True)
