"""Simulated scans as the scene networks see them, with the right answers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pointtta_ros.completion.results import CATEGORIES
from pointtta_ros.completion.scene.foreground import Foreground
from pointtta_ros.completion.scene.graph import Graph
from pointtta_ros.completion.scene.layout import levelled, snapped
from pointtta_ros.completion.scene.levelling import LevelScan, level_scan
from pointtta_ros.completion.scene.networks import LayoutNetwork
from pointtta_ros.completion.scene.patches import Surfels
from pointtta_ros.completion.scene.planes import PLANES, Planes, described, find_planes, usual_up
from pointtta_ros.completion.scene.viewpoints import sensor_above
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.scans import LabelledScan
from pointtta_ros.completion.simulation.worlds.world import GROUND, TABLE, log_uniform, pick
from pointtta_ros.geometry.ordering import shuffled_rows
from pointtta_ros.geometry.sampling import sample_surface, unit
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation

_SETTINGS = SceneSettings()
_LAYOUT_POINTS = 6000  # are enough to draw the sample from
_ORIGIN = np.zeros(3)


class LayoutExample(NamedTuple):
    points: np.ndarray
    facts: np.ndarray
    supports: np.ndarray  # for each plane 1, 0, or -1 if it is not asked
    kind: int


class GraphExample(NamedTuple):
    graph: Graph
    surfels: Surfels  # in the order of their patches
    start: np.ndarray
    bodies: np.ndarray  # of each patch, the one with most of its points
    points: np.ndarray  # of each patch: all of them, and those of its body
    classes: np.ndarray  # of each body: 0 for no object, else 1 + its category
    body_points: np.ndarray
    boxes: np.ndarray  # of each body, in the level frame


def _true_supports(scan: LevelScan, planes: Planes, on_support: np.ndarray, up: np.ndarray) -> np.ndarray:
    sampled = on_support[scan.rows[shuffled_rows(scan.points, len(scan.sample))]]
    shares = np.array([sampled[planes.of_sample == k].mean() for k in range(len(planes.normals))])
    return (shares > 0.5) & (planes.normals @ up > 0.97)


def _tumbled(rng: Generator) -> np.ndarray:
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def layout_examples(rng: Generator, seen: LabelledScan, catalogue: Catalogue) -> list[LayoutExample]:
    """The scan in its own frame and in others, less its support or its objects, and one of its objects alone."""
    rows = rng.integers(len(seen.points), size=_LAYOUT_POINTS)
    points, R_world = seen.points[rows], seen.T_world_sensor[:3, :3]
    on_support, size = np.isin(seen.kinds, (GROUND, TABLE))[seen.bodies[rows]], len(seen.points)
    R_level = yaw_rotation(rng.uniform(0, 7)) @ R_world

    def example(kind: int, T: np.ndarray, kept: np.ndarray, centred: bool = False) -> LayoutExample:
        moved, up = transformed(T, points[kept]), T[:3, :3] @ R_world[2]
        return _layout_example(rng, kind, moved, round(size * kept.mean()), centred, on_support[kept], up)

    everything, upside_down = np.ones(len(rows), bool), np.diag([1.0, -1, -1])
    turn = (_tumbled(rng), upside_down, R_level, np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]))[rng.integers(4)]
    examples = [example(LayoutNetwork.SCENE, np.eye(4), everything)]
    part = (everything, on_support, ~on_support)[pick(rng, {0: 6, 1: 1, 2: 1})]
    if part.sum() > 100:
        examples.append(
            example(LayoutNetwork.SCENE, rigid(turn if part.all() or rng.random() < 0.3 else np.eye(3)), part)
        )

    foot, way = np.array([0, 0, seen.T_world_sensor[2, 3]]), pick(rng, {"base": 3, "map": 4, "centred": 2})
    shift = (
        rng.normal(size=3) * (1, 1, rng.choice([0, 0.1, 1]).item()) * (log_uniform(rng, 3, 60) if way == "map" else 0.2)
    )
    T = rigid(_tumbled(rng) if way != "base" and rng.random() < 0.35 else np.eye(3)) @ rigid(
        R_level, foot + shift * (1, 1, way == "map")
    )
    examples.append(example(LayoutNetwork.DISPLACED, T, everything, way == "centred"))
    return [*examples, _one_object(rng, seen, catalogue, R_level)]


def _one_object(rng: Generator, seen: LabelledScan, catalogue: Catalogue, R_level: np.ndarray) -> LayoutExample:
    counts = np.bincount(seen.bodies, minlength=len(seen.kinds)) * np.isin(seen.kinds, CATEGORIES)
    odds = np.sqrt(counts * (counts >= 40))
    if odds.any() and rng.random() < 0.8:
        points = seen.points[seen.bodies == rng.choice(len(odds), p=odds / odds.sum())]
        points = points @ R_level.T if rng.random() < 0.5 else points
    else:  # reconstructed from many views
        corners = catalogue.furniture(rng) if rng.random() < 0.7 else catalogue.household(rng, 0.3)
        faces = np.arange(3 * len(corners)).reshape(-1, 3)
        points, normals = sample_surface(corners.reshape(-1, 3), faces, round(log_uniform(rng, 300, 6000)), rng)
        facing = normals @ unit(rng.normal((0, 0, 1), 1))
        points = points[facing >= np.quantile(facing, rng.uniform(0, 0.6))]
        points += rng.normal(0, rng.uniform(0, 0.006) * np.ptp(points, axis=0).max(), points.shape)
        points = points @ (_tumbled(rng) if rng.random() < 0.2 else yaw_rotation(rng.uniform(0, 7)))
    way = pick(rng, {"seen": 5, "centred": 2, "normalised": 1.5, "unknown": 1.5})
    if way in ("centred", "normalised"):
        points = points - (points.min(0) + points.max(0)) / 2
        points = points / np.ptp(points, axis=0).max() if way == "normalised" else points
    kept = points[:: 1 + len(points) // _LAYOUT_POINTS]
    return _layout_example(
        rng, LayoutNetwork.ONE_OBJECT, kept, len(points), way == "unknown", np.zeros(len(kept), bool), _ORIGIN
    )


def _layout_example(
    rng: Generator, kind: int, points: np.ndarray, size: int, centred: bool, on_support: np.ndarray, up: np.ndarray
) -> LayoutExample:
    scan = level_scan(np.ascontiguousarray(points, np.float32), _SETTINGS, None if centred else _ORIGIN, None)
    planes = find_planes(scan, up if up.any() and rng.random() < 0.3 else usual_up(scan.sample))
    each, facts = described(replace(scan, points=np.empty((size, 0))), planes)
    supports = np.full(PLANES, -1, np.int8)
    if kind == LayoutNetwork.SCENE:
        supports[: len(planes.normals)] = _true_supports(scan, planes, on_support, up)
    padded = np.r_[: len(each), np.zeros(1 + PLANES - len(each), int)]  # a maximum does not notice copies
    return LayoutExample(each[padded].astype(np.float16), facts[padded].astype(np.float16), supports, kind)


def graph_example(rng: Generator, seen: LabelledScan) -> GraphExample | None:
    """Levelled by the true supports, but for the mistakes that the layout makes. None if nothing stands on them."""
    up, scan = seen.T_world_sensor[2, :3], level_scan(seen.points, _SETTINGS, _ORIGIN, None)
    on_support = np.isin(seen.kinds, (GROUND, TABLE))[seen.bodies]
    if rng.random() < 0.05:
        scan = level_scan(seen.points, _SETTINGS, sensor_above(scan, up, -np.quantile(scan.sample @ up, 0.3)), None)
    planes, usual = find_planes(scan, up), usual_up(scan.sample)
    chosen = np.flatnonzero(_true_supports(scan, planes, on_support, up) & (rng.random(len(planes.normals)) > 0.08))
    if rng.random() < 0.7:
        up = snapped(planes.normals[chosen[0]], usual) if len(chosen) else usual if usual @ up > 0.6 else up
    layout = levelled(scan, planes, chosen.tolist(), up)
    foreground = Foreground.on(layout, 0.0)
    count, kinds = len(foreground.graph.centres), len(seen.kinds)
    if count < 2:
        return None

    of_point, bodies = foreground.of_points(np.arange(count)), seen.bodies[scan.rows].astype(np.int64)
    table = np.bincount((of_point + 1) * kinds + bodies, minlength=(count + 1) * kinds).reshape(-1, kinds)
    T_level_world = inverse(seen.T_world_sensor @ layout.scan.T_scan_level)
    headings = np.c_[np.cos(seen.boxes[:, 6]), np.sin(seen.boxes[:, 6])] @ T_level_world[:2, :2].T
    boxes = np.c_[transformed(T_level_world, seen.boxes[:, :3]), seen.boxes[:, 3:6], np.arctan2(*headings.T[::-1])]
    surfels = Surfels(*(each[foreground.patches.members] for each in foreground.surfels))
    return GraphExample(
        foreground.graph._replace(edges=foreground.graph.edges.astype(np.float16), gaps_m=np.empty(0)),
        surfels._replace(
            sizes_m=surfels.sizes_m.astype(np.float16), counts=surfels.counts.clip(max=9999).astype(np.int16)
        ),
        foreground.patches.start,
        table[1:].argmax(1),
        np.c_[table[1:].sum(1), table[1:].max(1)],
        np.array([CATEGORIES.index(kind) + 1 if kind in CATEGORIES else 0 for kind in seen.kinds]),
        table[1:].sum(0),
        boxes,
    )
