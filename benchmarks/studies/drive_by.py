"""What fusing views gains: a LiDAR drives past one object, and the last completion is scored."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from benchmarks.studies.completion_cases import NOTE, CompletionCase, compared
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation
from pointtta_ros.io.mesh_folders import read_meshes
from pointtta_ros.settings import setting

if TYPE_CHECKING:
    from pointtta_ros.completion.completer import Completer
    from pointtta_ros.completion.simulation.scenes import SceneFrame

_FRAMES_APART = 3


@dataclass(frozen=True)
class DriveBySettings(CompletionSettings):
    every: int = setting(1, "Drive past every nth mesh.", low=1)
    views: int = setting(5, "Scans of each drive.", low=2, high=32)
    step_m: float = setting(4.0, "How far the sensor gets past the object between scans.", unit="m", low=0.1, high=8)
    size_m: float = setting(5.0, "The diagonal to which each mesh is scaled.", unit="m", low=1, high=12)


def evaluate(data: Path, options: DriveBySettings) -> list[Table]:
    return drive_past([mesh.vertices[mesh.faces] for mesh in read_meshes(data)[:: options.every]], options)


def drive_past(shapes: list[np.ndarray], options: DriveBySettings) -> list[Table]:
    """`shapes` are triangle corners, z up, their length along x."""
    from pointtta_ros.completion.completer import Completer

    completer, rng = Completer(**options.as_dict(CompletionSettings)), np.random.default_rng(0)
    errors: dict[str, list[float]] = {}
    for corners in tqdm(shapes, "drives", leave=False, disable=None):
        place = (
            options.step_m * (options.views - 1) * rng.uniform(0.35, 0.65),
            rng.choice((-1, 1)) * rng.uniform(3.5, 7),
            rng.choice((0, np.pi)) + rng.normal(0, 0.1),
        )
        parked, driving = (_drive(corners, place, speed_m_s, options) for speed_m_s in (0.0, 4.0))
        alone = [_error(completer, [frame], odometry=True) for frame in parked]
        found = {
            "one view": float(np.mean(alone)),
            "the last view": alone[-1],
            "with odometry": _error(completer, parked, odometry=True),
            "without odometry": _error(completer, parked, odometry=False),
            "moving object": _error(completer, driving, odometry=True),
            "the truth, sampled anew": _cd_l1(_resampled(parked[-1]), parked[-1]),
        }
        for name, error in found.items():
            errors.setdefault(name, []).append(error)
    scored = np.isfinite(list(errors.values())).all(0)
    single = np.array(errors["one view"])[scored]
    rows = [
        {"case": name, "drives": int(scored.sum()), "missed": int(np.isnan(values).sum())}
        | (compared(np.array(values)[scored], single) if scored.any() else {})
        for name, values in errors.items()
    ]
    note = f"{options.views} scans {options.step_m:g} m apart, no boxes: each alone, the last alone, and all fused."
    return [Table("Drive-by", rows, f"{note} {NOTE.partition(' Gains')[0]}")]


def _drive(
    corners: np.ndarray, place: tuple[float, float, float], speed_m_s: float, options: DriveBySettings
) -> list["SceneFrame"]:
    """The same relative motion whether the object stands or drives."""
    from pointtta_ros.completion.simulation.scenes import PERIOD_S, Thing, street

    low, high = corners.min((0, 1)), corners.max((0, 1))
    corners = (corners - [*(low + high)[:2] / 2, low[2]]) * options.size_m / np.linalg.norm(high - low)
    thing = Thing(corners, rigid(yaw_rotation(place[2]), (*place[:2], 0)), speed_m_s)
    velocity = thing.T_world_thing[:3, 0] * speed_m_s + (options.step_m / (_FRAMES_APART * PERIOD_S), 0, 0)
    road = street(objects=0, slope=0.0)
    road = replace(road, objects=[thing], background=road.background[:2], path=lambda t: rigid(np.eye(3), velocity * t))
    return [road.frame(view * _FRAMES_APART) for view in range(options.views)]


def _error(completer: "Completer", frames: list["SceneFrame"], odometry: bool) -> float:
    """CD-L1 after the last frame; NaN if the object was not found in it."""
    completer.reset()
    for frame in frames:
        found = completer.track(frame.points, frame.stamp_s, frame.T_world_sensor if odometry else None)
    return _cd_l1(max(found, key=lambda each: len(each.scan_rows)).points, frame) if found else np.nan


def _resampled(frame: "SceneFrame") -> np.ndarray:
    """Other random points of the true surface: what a perfect completion would score."""
    thing = frame.things[0]
    faces = np.arange(3 * len(thing.corners)).reshape(-1, 3)
    points = sample_surface(thing.corners.reshape(-1, 3), faces, len(thing.surface), np.random.default_rng(1))[0]
    return transformed(frame.poses[0], points - (0, 0, frame.boxes[0, 5] / 2))


def _cd_l1(points: np.ndarray, frame: "SceneFrame") -> float:
    T_object_sensor = inverse(frame.poses[0])
    T_object_sensor[:3] /= np.linalg.norm(frame.boxes[0, 3:6])
    truth = transformed(T_object_sensor, frame.surfaces[0])
    return CompletionCase(frame.points, frame.boxes[0], truth, T_object_sensor).cd_l1(points)
