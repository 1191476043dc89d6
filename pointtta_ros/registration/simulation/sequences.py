"""Simulated laparoscope sequences: a moving camera, breathing, an instrument, blackouts and leaving the body."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.sampling import unit, voxel_means
from pointtta_ros.geometry.transforms import best_rigid, inverse, rigid, transformed
from pointtta_ros.registration.simulation import Specimen, random_deformation
from pointtta_ros.registration.simulation.clutter import add_fat, add_instrument, add_stereo_error
from pointtta_ros.registration.simulation.lifting import Lift
from pointtta_ros.registration.simulation.views import HALF_VIEW, aim_camera, visible_rows

FRONT = np.array([0.0, -0.85, 0.5])  # where a laparoscope comes from, in LPS
BREATH_S, BREATH_M = 4.0, 0.008
EVENT_PERIOD = 125  # frames; each period ends in a blackout or, every other time, outside the body
BLACKOUT_FRAMES, OUTSIDE_FRAMES = 8, 20


@dataclass(frozen=True)
class SequenceFrame:
    points: np.ndarray  # in the camera's optical frame
    stamp_s: float
    event: str  # "", "blackout" or "outside"
    T_scan_model: np.ndarray  # the best rigid pose
    T_world_scan: np.ndarray  # the camera, in a frame fixed to the patient
    targets_model: np.ndarray
    targets_scan: np.ndarray


def laparoscope_sequence(
    organ: Specimen,
    frames: int,
    seed: int = 0,
    *,
    targets: np.ndarray | None = None,
    rate_hz: float = 25.0,
    half_view: tuple[float, float] = HALF_VIEW,
    bend_m: float = 0.004,
    clutter: bool = True,
    events: bool = True,
    lift: Lift | None = None,
) -> Iterator[SequenceFrame]:
    """The camera wanders over the organ's front, and comes back from each event somewhere else.

    The organ is bent by `bend_m` RMS; breathing shifts it and bends it by half as much again. A `lift`
    happens slowly, and the camera looks at its hinge.
    """
    rng = np.random.default_rng(seed)
    inner = organ.interior(64, rng)
    targets = inner if targets is None else targets
    rest = np.concatenate([targets, organ.points])
    held, breathed = (random_deformation(inner, size_m, rng)(rest) - rest for size_m in (bend_m, bend_m / 2))
    front = unit(FRONT + rng.normal(0, 0.15, 3))
    held[len(targets) :] += _fat(organ, front, rng) * clutter
    rates, phases = rng.uniform(0.3, 1.1, (8, 2)), rng.uniform(0, 2 * np.pi, (8, 2))
    aim = organ.centre + front * np.quantile((organ.points - organ.centre) @ front, 0.85)
    aim = aim + np.cross(front, np.cross(lift.middle - aim, front)) if lift else aim
    for index in range(frames):
        stamp_s, (period, step) = index / rate_hz, divmod(index, EVENT_PERIOD)
        wander = np.sin(rates * (stamp_s + 3.0 * period * events) + phases).mean(1)
        T_scan_world = aim_camera(
            aim + 0.4 * organ.radius_m * np.cross(front, wander[:3]),
            front + 0.35 * wander[3:6],
            organ.radius_m * (1.0 + 0.2 * wander[6]),
            Rotation.from_rotvec(0.5 * wander[7] * front).apply([0.0, 0.0, 1.0]),
        )
        breath = np.sin(2 * np.pi * stamp_s / BREATH_S)
        T_scan_model = T_scan_world @ rigid(np.eye(3), (0.0, 0.0, -breath * BREATH_M * (bend_m > 0)))
        shape, normals = rest + held + breath * breathed, organ.normals
        if lift:
            turned = partial(lift, progress=progress(index, frames))
            shape, normals = turned(shape), organ.deformed(turned).normals
        moved = transformed(T_scan_model, shape)
        surface = moved[len(targets) :]
        points = surface[visible_rows(surface, normals @ T_scan_model[:3, :3].T, half_view)]
        if lift:
            T_scan_model = T_scan_model @ best_rigid(inner, turned(inner))
        event, length = ("outside", OUTSIDE_FRAMES) if period % 2 else ("blackout", BLACKOUT_FRAMES)
        event = event if events and step >= EVENT_PERIOD - length else ""
        if event:
            points = _outside(rng) if event == "outside" else np.zeros((0, 3))
        elif len(points):
            if clutter and index // 15 % 2:
                points = add_instrument(points, np.random.default_rng([seed, index // 15]))
            # A rig's depth bias lasts; its white noise does not.
            points = add_stereo_error(points, np.random.default_rng(seed), 0.01 * clutter, 0.006 * clutter, 0.0)
            points = voxel_means(add_stereo_error(points, rng, 0.0, 0.001 * clutter, 0.003), 0.02 * organ.radius_m)[0]
        yield SequenceFrame(points, stamp_s, event, T_scan_model, inverse(T_scan_world), targets, moved[: len(targets)])


def progress(index: int, frames: int) -> float:
    """Of a slow change, which takes the middle of a sequence."""
    return float(np.interp(index / frames, (0.1, 0.8), (0, 1)))


def _fat(organ: Specimen, front: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How far fat lifts each point of the surface."""
    seen = np.flatnonzero(organ.normals @ front > 0.3)
    eye = organ.centre + 2 * organ.radius_m * front
    # `add_fat` reorders its rows and zeroes the columns of those it covers, so these are found by their absence.
    scan = add_fat(np.c_[organ.points[seen] - eye, seen + 1], 0.08, rng)
    covered = np.setdiff1d(seen, scan[:, 3].astype(int) - 1)
    lift = np.zeros_like(organ.points)
    lift[covered] = scan[scan[:, 3] == 0, :3] + eye - organ.points[covered]
    return lift


def _outside(rng: np.random.Generator) -> np.ndarray:
    """A rumpled drape, or the inside of the trocar."""
    if rng.random() < 0.3:
        turn = rng.uniform(0, 2 * np.pi, 1500)
        return np.c_[0.006 * np.cos(turn), 0.006 * np.sin(turn), rng.uniform(0.01, 0.1, 1500)]
    image = rng.uniform(-1, 1, (2000, 2)) * HALF_VIEW
    folds = np.sin(image @ rng.normal(0, 4, (2, 4)) + rng.uniform(0, 2 * np.pi, 4)).sum(1)
    depth = rng.uniform(0.08, 0.25) * (1 + image @ rng.normal(0, 0.25, 2) + rng.uniform(0, 0.04) * folds)
    return np.c_[image, np.ones(len(image))] * (depth * (1 + rng.normal(0, 0.003, len(image))))[:, None]
