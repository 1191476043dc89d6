"""Frozen cases: many scans with their truth in one `.npz`, in millimetres."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.registration.corruptions import CORRUPTIONS, SEVERITIES
from pointtta_ros.registration.simulation.cases import simulate_case
from pointtta_ros.registration.simulation.organs import Specimen

PER_CASE = ("mesh", "corruption", "severity", "T_scan_model_mm", "targets_model_mm", "targets_scan_mm")
GUIDANCE = ("T_hint_mm", "landmarks_model_mm", "landmarks_scan_mm")


@dataclass(frozen=True)
class FrozenCase:
    """One case of a file, in metres."""

    index: int
    mesh: str
    corruption: str
    severity: int
    points: np.ndarray
    T_scan_model: np.ndarray
    targets_model: np.ndarray
    targets_scan: np.ndarray
    T_hint: np.ndarray | None = None  # a rough `T_scan_model`
    landmarks: np.ndarray | None = None  # 2 x N x 3: in the model, and in the scan


def write_cases(path: str | Path, organs: Mapping[str, Specimen], kind: str, repeats: int = 6, seed: int = 0) -> None:
    """Simulates `repeats` cases for each corruption and severity. `organs` is keyed by mesh file name."""
    rng = np.random.default_rng(seed)
    plan = list(product(CORRUPTIONS, SEVERITIES, range(repeats)))
    meshes = np.resize(list(organs), len(plan))
    cases = [simulate_case(organs[mesh], kind, rng, *step[:2]) for mesh, step in zip(meshes, plan, strict=True)]
    poses = np.stack([case.T_scan_model for case in cases])
    poses[:, :3, 3] *= 1000
    np.savez(
        path,
        points_mm=np.concatenate([case.points * 1000 for case in cases], dtype=np.float32),
        start=np.cumsum([0] + [len(case.points) for case in cases]),
        T_scan_model_mm=poses,
        targets_model_mm=np.array([case.targets_model * 1000 for case in cases], np.float32),
        targets_scan_mm=np.array([case.targets_scan * 1000 for case in cases], np.float32),
        mesh=meshes,
        corruption=[step[0] for step in plan],
        severity=[step[1] for step in plan],
        visible=[case.visible for case in cases],
        deformation_rms_mm=[case.deformation_rms_m * 1000 for case in cases],
    )


def read_cases(path: str | Path) -> list[FrozenCase]:
    try:
        with np.load(path) as file:
            start, points_mm = file["start"], file["points_mm"]
            columns = [file[name] for name in PER_CASE]
            hints, *pairs = (file.get(name) for name in GUIDANCE)
    except (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a file of registration cases: {error}") from error
    if len(start) < 2 or start[-1] != len(points_mm) or any(len(column) != len(start) - 1 for column in columns):
        raise InputError(f"{path} is empty or damaged: its arrays disagree on the number of cases or points")
    cases = []
    for index, (mesh, corruption, severity, T, before, after) in enumerate(zip(*columns, strict=True)):
        points, before, after = (
            each.astype(float) / 1000 for each in (points_mm[start[index] : start[index + 1]], before, after)
        )
        guidance = () if hints is None else (in_metres(hints[index]), np.stack(pairs)[:, index] / 1000)
        cases.append(
            FrozenCase(index, str(mesh), str(corruption), int(severity), points, in_metres(T), before, after, *guidance)
        )
    return cases


def in_metres(T_mm: np.ndarray) -> np.ndarray:
    return rigid(T_mm[:3, :3], T_mm[:3, 3] / 1000)
