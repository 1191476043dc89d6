"""Settings of `python -m benchmarks speed`."""

from dataclasses import dataclass

from pointtta_ros.errors import InputError
from pointtta_ros.settings import DeviceSettings, setting

SUITES = ("completion", "registration", "training", "commands", "nodes")


@dataclass(frozen=True)
class BenchSettings(DeviceSettings):
    suites: tuple[str, ...] = setting((), f"Which of {', '.join(SUITES)} to run; all if none is named.")
    only: tuple[str, ...] = setting((), "Run the rows whose feature or input holds one of these texts.")
    headline: bool = setting(False, "Run only the few rows that matter most.")
    peers: bool = setting(True, "Time the peers too: CRA-PCN, and Open3D where it is installed.")
    seconds: float = setting(1.5, "How long to repeat each row.", unit="s", low=0.0, high=3600.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := [name for name in self.suites if name not in SUITES]:
            raise InputError(f"there is no suite {unknown[0]!r}, only {', '.join(SUITES)}")
