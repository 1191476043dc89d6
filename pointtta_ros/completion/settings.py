"""Everything that a `Completer` can be told."""

import math
from dataclasses import dataclass

from pointtta_ros.completion.model.settings import ModelSettings
from pointtta_ros.errors import InputError
from pointtta_ros.settings import Settings, setting

_BOUNDS = "x_min, y_min, z_min, x_max, y_max, z_max in the base frame, or without one in the cloud's"


@dataclass(frozen=True)
class SceneSettings(Settings):
    min_range_m: float = setting(0.0, "Ignore points nearer to the sensor.", unit="m", low=0, live=True)
    max_range_m: float = setting(0.0, "Ignore points farther away; 0 is no limit.", unit="m", low=0, live=True)
    region: tuple[float, ...] = setting((), f"Use only points within {_BOUNDS}.", unit="m", length=6, live=True)
    body: tuple[float, ...] = setting((), f"Ignore the robot's own points, {_BOUNDS}.", unit="m", length=6, live=True)
    support_tolerance_m: float = setting(
        0.0,
        "Points this near the ground or table belong to it; 0 suits it to the scene.",
        unit="m",
        low=0,
        high=10,
        live=True,
    )
    cluster_gap_m: float = setting(
        0.0,
        "A gap this wide parts two objects, and nothing else does; 0 leaves that to the graph network.",
        unit="m",
        low=0,
        high=10,
        live=True,
    )
    min_points: int = setting(40, "Clusters of fewer points are scraps.", low=4, high=1e6, live=True)
    max_size_m: float = setting(13.0, "Longer clusters are background.", unit="m", low=1e-3, live=True)
    skip_background: bool = setting(True, "Leave out walls, poles, foliage and whatever else is no object.", live=True)
    min_score: float = setting(
        0.2, "A found object with a lower score is not completed, and is unexplained.", low=0, high=1, live=True
    )
    scene_weights: str = setting("", "The networks that find objects, from `pointtta train scene`; empty: shipped.")
    max_objects: int = setting(256, "The most objects of a frame; the nearest are kept.", low=1, high=1024, live=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.max_range_m <= self.min_range_m:
            raise InputError(f"max_range_m ({self.max_range_m:g}) must exceed min_range_m ({self.min_range_m:g})")
        for name, bounds in (("region", self.region), ("body", self.body)):
            if not all(0 < high - low < math.inf for low, high in zip(bounds[:3], bounds[3:], strict=True)):
                raise InputError(f"{name} must be three finite minima, then three larger maxima, not {list(bounds)}")


@dataclass(frozen=True)
class CompletionSettings(SceneSettings, ModelSettings):
    large_for: str = setting(
        "auto",
        "Which objects of a scene get the large network; the rest get the small one. dense: those of 1,024 points, "
        "but outside a stream no road user without a given box. auto is all on a GPU, or if weights, mesh, "
        "adaptation or continual is set, and else dense.",
        choices=("auto", "all", "dense", "none"),
        live=True,
    )
    small_weights: str = setting("", "From `pointtta train completion --backbone small`; empty for the shipped one.")
    max_output_points: int = setting(
        65536, "The most points in all objects of a frame together.", low=1024, high=2**24, live=True
    )
    refresh_objects: float = setting(
        32.0,
        "Tracked objects that the large network completes anew each frame, or 32 times as many by the small one; "
        "the rest are carried along. May be a fraction.",
        low=0,
        high=1024,
        live=True,
    )
    fused_views: int = setting(8, "Scans of a track that are fused; 1 turns fusion off.", low=1, high=32, live=True)
    track_timeout_s: float = setting(
        2.0, "A track ends when its object has not been seen for this long.", unit="s", low=0.01, high=3600, live=True
    )
    mesh: bool = setting(False, "Give each object a closed mesh too.", live=True)
