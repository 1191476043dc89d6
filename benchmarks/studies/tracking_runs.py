"""Tracking on simulated laparoscope sequences, slow hazards, and sweeps of views too small to register alone."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from tqdm import tqdm

from benchmarks.studies.hazards import HAZARDS, hazard_sequence
from benchmarks.studies.registration_cases import GROSS_MM, misleading, rough_pose
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.io.meshes import MESH_SUFFIXES
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.simulation import Specimen
from pointtta_ros.registration.simulation.sequences import SequenceFrame, laparoscope_sequence
from pointtta_ros.settings import setting

if TYPE_CHECKING:
    from pointtta_ros.registration.registrar import Registrar

SWEEP_FRAMES, SWEEP_HALF_VIEW = 100, (0.2, 0.15)
NOTE = (
    "Errors are the targets' mean distance from the truth, over accepted frames. jitter_mm is the median change of "
    "the rigid error between frames; recovery_frames the longest wait for a pose after a blackout or leaving the body; "
    "false_poses counts poses accepted during those."
)
HAZARD_FRAMES = 150
HAZARD_NOTE = (
    "Each hazard builds up over about four seconds; frozen has odometry. A target is published if its frame is "
    "accepted and its expected error is within max_error_m. The errors are of those, and gross is over 20 mm."
)


@dataclass(frozen=True)
class OrganSettings(RegistrationSettings):
    organs: int = setting(6, "How many of a folder's meshes to use, evenly spread over their names.", low=1)
    seed: int = setting(0, "Seed of the simulation.", low=0)


@dataclass(frozen=True)
class TrackingSettings(OrganSettings):
    frames: int = setting(1000, "Frames in each organ's sequence, at 25 Hz.", low=1)


def registrars(data: Path, options: OrganSettings) -> Iterator[tuple[str, "Registrar", Specimen]]:
    """For one mesh file, or some of a folder's."""
    from pointtta_ros.registration.registrar import Registrar

    paths = (
        sorted(each for each in data.iterdir() if each.name.lower().endswith(MESH_SUFFIXES))
        if data.is_dir()
        else [data]
    )
    if not paths:
        raise InputError(f"{data} holds no mesh")
    for path in tqdm(paths[:: max(1, len(paths) // options.organs)][: options.organs], leave=False, disable=None):
        registrar = Registrar(path, **options.as_dict(RegistrationSettings))
        yield path.name, registrar, Specimen.from_mesh(registrar.organ.vertices, registrar.organ.faces)


def evaluate(data: Path, options: TrackingSettings) -> list[Table]:
    sequences, sweeps, hazards = [], [], defaultdict[str, list[TargetErrors]](list)
    for seed, (name, registrar, organ) in enumerate(registrars(data, options), options.seed):
        registrar.warm_up()
        sequences.append({"organ": name} | followed(registrar, laparoscope_sequence(organ, options.frames, seed)))
        count = min(SWEEP_FRAMES, options.frames)
        frames = list(laparoscope_sequence(organ, count, seed, half_view=SWEEP_HALF_VIEW, clutter=False, events=False))
        row = {
            "organ": name,
            "alone_share": np.mean([registrar.register(each.points).accepted for each in frames[::5]]),
        }
        for label in ("swept", "odometry", "guided"):
            run = followed(registrar, frames, label == "odometry", label == "guided")
            row |= {f"{label}_share": run["accepted_share"], f"{label}_worst_mm": run["worst_mm"]}
        sweeps.append(row)
        for hazard in HAZARDS:
            slowly = hazard_sequence(organ, hazard, min(HAZARD_FRAMES, options.frames), seed)
            hazards[hazard] += target_errors(registrar, slowly, odometry=hazard == "frozen")
    return [
        Table("Sequences", sequences, NOTE),
        Table("Sweeps", sweeps, "The share of small views given a pose. guided has a rough one in its first frame."),
        Table("Hazards", [{"hazard": name} | _hazard_row(frames) for name, frames in hazards.items()], HAZARD_NOTE),
    ]


class TargetErrors(NamedTuple):
    """Of one frame."""

    errors_m: np.ndarray  # of the published targets, as is the next
    expected_m: np.ndarray
    published_share: float
    took_s: float


def target_errors(registrar: "Registrar", frames: Iterable[SequenceFrame], odometry: bool) -> list[TargetErrors]:
    registrar.reset()
    rows = []
    for frame in frames:
        began, targets = time.perf_counter(), frame.targets_model
        fit = registrar.track(frame.points, frame.stamp_s, T_world_scan=frame.T_world_scan if odometry else None)
        result = registrar.deform(frame.points, fit) if fit.accepted else fit
        took_s, expected_m = time.perf_counter() - began, result.uncertainty_m(targets)
        errors_m = np.linalg.norm(result.apply(targets) - frame.targets_scan, axis=1)
        published = fit.accepted & (expected_m <= registrar.settings.max_error_m)
        rows.append(TargetErrors(errors_m[published], expected_m[published], published.mean(), took_s))
    return rows


def _hazard_row(frames: list[TargetErrors]) -> dict[str, float]:
    errors, expected, shares, took_s = zip(*frames, strict=True)
    errors_mm, expected_mm = (1000 * np.concatenate(each) for each in (errors, expected))
    count = max(len(errors_mm), 1)
    return {
        "published_share": float(np.mean(shares)),
        "tre_mm": errors_mm.sum() / count,
        "worst_mm": errors_mm.max(initial=0),
        "gross_share": (errors_mm > GROSS_MM).sum() / count,
        "misleading_share": misleading(errors_mm, expected_mm).sum() / count,
        "time_ms": 1000 * np.median(took_s),
    }


def followed(
    registrar: "Registrar", frames: Iterable[SequenceFrame], odometry: bool = False, guided: bool = False
) -> dict[str, Any]:
    """Tracks a sequence from a fresh start, and sums up how it went."""
    registrar.reset()
    rows, jitters, last_misses = [], [], None
    in_view = false_poses = waited = longest_wait = 0
    for index, frame in enumerate(frames):
        given = (
            rough_pose(rigid(np.eye(3), (0.006, 0.006, -0.005)) @ frame.T_scan_model) if guided and not index else {}
        )
        began = time.perf_counter()
        fit = registrar.track(
            frame.points, frame.stamp_s, T_world_scan=frame.T_world_scan if odometry else None, **given
        )
        tracked = time.perf_counter()
        if frame.event:
            false_poses, waited, last_misses = false_poses + fit.accepted, 1, None
            continue
        in_view += 1
        if not fit.accepted:
            longest_wait, waited, last_misses = max(longest_wait, waited), waited + bool(waited), None
            continue
        bent = registrar.deform(frame.points, fit)
        times_s = (tracked - began, time.perf_counter() - tracked)
        misses, bent_misses = (each.apply(frame.targets_model) - frame.targets_scan for each in (fit, bent))
        rows.append((_mean_length(misses), _mean_length(bent_misses), bent.expected_error_m, *times_s))
        if last_misses is not None:
            jitters.append(_mean_length(misses - last_misses))
        waited, last_misses = 0, misses
    unbent, elastic, expected, track, deform = 1000 * np.array(rows or [(np.nan,) * 5]).T
    return {
        "accepted_share": len(rows) / max(in_view, 1),
        "tre_mm": unbent.mean(),
        "worst_mm": unbent.max(),
        "elastic_tre_mm": elastic.mean(),
        "elastic_expected_mm": expected.mean(),
        "jitter_mm": 1000 * np.median(jitters or [np.nan]),
        "recovery_frames": longest_wait,
        "false_poses": false_poses,
        "track_ms": np.median(track),
        "deform_ms": np.median(deform),
    }


def _mean_length(vectors: np.ndarray) -> float:
    return float(np.linalg.norm(vectors, axis=1).mean())
