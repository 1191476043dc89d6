"""One simulated scan of an organ, with its truth."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.sampling import unit, voxel_means
from pointtta_ros.geometry.transforms import best_rigid, rigid, transformed
from pointtta_ros.registration.corruptions import corrupt
from pointtta_ros.registration.simulation.clutter import add_fat, add_instrument, add_leak, add_stereo_error
from pointtta_ros.registration.simulation.deformation import random_deformation
from pointtta_ros.registration.simulation.lifting import Lift
from pointtta_ros.registration.simulation.organs import Specimen
from pointtta_ros.registration.simulation.views import aim_camera, visible_rows

DEFORMATION_RMS_M = {
    "crop": (0.0, 0.012),
    "view": (0.0, 0.0),
    "theatre": (0.002, 0.008),
    "large": (0.010, 0.020),
    "lobe": (0.0, 0.004),
}
LEAST_VISIBLE = {"crop": 0.2, "view": 0.08, "theatre": 0.15, "large": 0.1, "lobe": 0.15}
KINDS = tuple(LEAST_VISIBLE)
LEAST_ON_LOBE = 0.25  # of a view of one
TARGET_COUNT = 64
CAMERA_TRIES = 30


@dataclass(frozen=True)
class SimulatedCase:
    points: np.ndarray
    viewpoint: tuple[float, float, float] | None
    T_scan_model: np.ndarray  # the best rigid pose
    targets_model: np.ndarray
    targets_scan: np.ndarray
    organ_share: np.ndarray  # of each point: 1 on the organ, 0 on clutter
    rest: np.ndarray  # where each point on the organ lies in the model frame
    visible: float
    deformation_rms_m: float


def simulate_case(
    organ: Specimen,
    kind: str,
    rng: int | np.random.Generator = 0,
    corruption: str = "",
    severity: int = 1,
    targets: np.ndarray | None = None,
) -> SimulatedCase:
    """A scan of one kind.

    - `crop`: the organ deformed by 0-12 mm RMS, 20-100% of it cut by a plane, in any pose, with no viewpoint.
    - `view`: the rigid organ as a laparoscope at the origin sees it.
    - `theatre`: a view of the deformed organ, with fat, a leaking mask, an instrument and stereo error.
    - `large`: a view of the organ deformed by 10-20 mm RMS, with an instrument and stereo error.
    - `lobe`: the same of a lobe that is turned by 20-60 degrees. The first half of the default targets are in it.

    `targets` are model-frame points to follow; by default they are drawn inside the organ.
    """
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    rng = np.random.default_rng(rng)
    lift, targets = _lift_and_targets(organ, kind, targets, rng)
    rms_m = rng.uniform(*DEFORMATION_RMS_M[kind])
    bent = random_deformation(targets, rms_m, rng) if rms_m else np.asarray

    def deformed(points: np.ndarray) -> np.ndarray:
        return lift(bent(points)) if lift else bent(points)

    seen = organ.deformed(deformed) if kind in ("large", "lobe") else organ
    wanted = lift.shares(organ.points) > 0.5 if lift else np.ones(len(organ.points), bool)
    T_scan_model, rows = _cut(organ, rng) if kind == "crop" else _look(seen, LEAST_VISIBLE[kind], wanted, rng)
    rest = organ.points[rows]
    scan = np.c_[transformed(T_scan_model, deformed(rest)), rest, np.ones(len(rows))]
    if kind == "theatre":
        scan = add_leak(add_fat(scan, rng.uniform(0.05, 0.2), rng), rng.uniform(0.03, 0.2), rng)
    if kind not in ("crop", "view"):
        scan = add_stereo_error(add_instrument(scan, rng), rng)
    voxel_m = organ.radius_m * (0.04 if kind == "crop" else rng.uniform(0.02, 0.03))
    scan = corrupt(scan, corruption, severity, rng, voxel_m) if corruption else voxel_means(scan, voxel_m)[0]
    return SimulatedCase(
        points=scan[:, :3],
        viewpoint=None if kind == "crop" else (0.0, 0.0, 0.0),
        T_scan_model=T_scan_model @ best_rigid(targets, deformed(targets)) if lift else T_scan_model,
        targets_model=targets,
        targets_scan=transformed(T_scan_model, deformed(targets)),
        organ_share=scan[:, 6],
        rest=scan[:, 3:6] / scan[:, 6:].clip(1e-9),
        visible=len(rows) / len(organ.points),
        deformation_rms_m=rms_m,
    )


def _lift_and_targets(
    organ: Specimen, kind: str, targets: np.ndarray | None, rng: np.random.Generator
) -> tuple[Lift | None, np.ndarray]:
    if kind != "lobe":
        return None, organ.interior(TARGET_COUNT, rng) if targets is None else targets
    lift, half = Lift.random(inner := organ.interior(500, rng), rng), TARGET_COUNT // 2
    in_lobe = lift.shares(inner) > 0.5
    return lift, np.concatenate([inner[in_lobe][:half], inner[~in_lobe][:half]]) if targets is None else targets


def _cut(organ: Specimen, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    height = organ.points @ rng.normal(size=3)
    rows = np.flatnonzero(height <= np.quantile(height, rng.uniform(LEAST_VISIBLE["crop"], 1)))
    R = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return rigid(R, rng.uniform(-0.1, 0.1, 3) - R @ organ.centre), rows


def _look(
    organ: Specimen, least_visible: float, wanted: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A random camera that sees enough of the organ and of its `wanted` points, or else the one that saw most."""
    tried = []
    for _ in range(CAMERA_TRIES):
        aim = rng.integers(len(organ.points))
        toward_camera = organ.normals[aim] + unit(organ.points[aim] - organ.centre) + rng.normal(0, 0.4, 3)
        distance_m = organ.radius_m * rng.uniform(0.5, 1.35)
        T = aim_camera(organ.points[aim], toward_camera, distance_m, rng.normal(size=3))
        half_view = (rng.uniform(0.6, 0.8), rng.uniform(0.38, 0.5))
        tried.append((T, visible_rows(transformed(T, organ.points), organ.normals @ T[:3, :3].T, half_view)))
        if len(rows := tried[-1][1]) >= least_visible * len(organ.points) and wanted[rows].mean() >= LEAST_ON_LOBE:
            return tried[-1]
    return max(tried, key=lambda view: wanted[view[1]].sum())
