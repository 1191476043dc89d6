"""A random world through a random sensor, with each point's body."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pointtta_ros.completion.simulation.parts import block
from pointtta_ros.completion.simulation.worlds.cameras import camera_scan
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.interiors import room, work_surface
from pointtta_ros.completion.simulation.worlds.lidars import lidar_scan
from pointtta_ros.completion.simulation.worlds.roadside import slab
from pointtta_ros.completion.simulation.worlds.streets import street
from pointtta_ros.completion.simulation.worlds.world import BACKGROUND, GROUND, TABLE, World, log_uniform, pick
from pointtta_ros.geometry.transforms import rigid, transformed, yaw_rotation

SETTINGS = {"street": 4.0, "work surface": 4.0, "room": 2.0}
_R_CAMERA_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_FEWEST_POINTS = 500


@dataclass(frozen=True)
class LabelledScan:
    points: np.ndarray  # in the sensor's frame
    bodies: np.ndarray  # of each point
    kinds: np.ndarray  # of each body
    boxes: np.ndarray  # of each body, in the world
    T_world_sensor: np.ndarray


def random_scan(rng: Generator, catalogue: Catalogue, setting: str = "") -> LabelledScan:
    setting = setting or pick(rng, SETTINGS)
    while True:
        make = {"street": _in_a_street, "work surface": _over_a_surface, "room": _in_a_room}
        world, T_world_sensor, (points, bodies) = make[setting](rng, catalogue)
        kept = _thinned(rng, points)
        if len(kept) >= _FEWEST_POINTS:
            # Strays become one last body.
            kinds = np.array([*(each.kind for each in world.bodies), BACKGROUND])
            boxes = np.array([*(each.box for each in world.bodies), np.ones(7)])
            if setting == "work surface" and rng.random() < 0.15:  # from a close-up camera to one high over pallets
                scale = log_uniform(rng, 0.08, 3)
                for lengths in (points, boxes[:, :6], T_world_sensor[:3, 3]):
                    lengths *= scale
            return LabelledScan(
                points[kept].astype(np.float32), bodies[kept] % len(kinds), kinds, boxes, T_world_sensor
            )


_Scanned = tuple[World, np.ndarray, tuple[np.ndarray, np.ndarray]]


def _mount(yaw: float, pitch: float, roll: float) -> np.ndarray:
    return Rotation.from_euler("ZYX", (yaw, pitch, roll)).as_matrix()


def _by_lidar(world: World, height_m: float) -> _Scanned:
    rng = world.rng
    tilt = pick(rng, {0.012: 6, 0.05: 2, 0.2: 1})
    T = rigid(_mount(rng.uniform(0, 2 * math.pi), rng.normal(0, tilt), rng.normal(0, tilt / 2)), (0, 0, height_m))
    points, bodies = lidar_scan(world, T)
    if rng.random() < 0.12:  # cropped to a camera's view
        ahead = points[:, 0] > np.abs(points[:, 1]) * rng.uniform(0, 1.3)
        points, bodies = points[ahead], bodies[ahead]
    return world, T, (points, bodies)


def _by_camera(world: World, height_m: float, most_pitch: float) -> _Scanned:
    rng = world.rng
    R = _mount(rng.uniform(0, 2 * math.pi), rng.uniform(-0.1, most_pitch), rng.normal(0, 0.04)) @ _R_CAMERA_OPTICAL
    T = rigid(R, (0, 0, height_m))
    return world, T, camera_scan(world, T, rng.uniform(0.5, 1))


def _in_a_street(rng: Generator, catalogue: Catalogue) -> _Scanned:
    world, u = street(rng, catalogue), rng.uniform
    height_m = pick(rng, {u(1.6, 2.3): 7, u(0.4, 1.6): 2, u(2.3, 5): 1})
    if rng.random() < 0.5 and height_m < 2.6:  # the robot sees some of itself
        size = height_m * u(0.8, 1.1)
        body = block((-size, -0.48 * size, 0.2), (1.2 * size, 0.48 * size, 0.55 * height_m), 0.5)
        roof = block((-0.7 * size, -0.35 * size, 0.2), (0.4 * size, 0.35 * size, height_m - u(0.2, 0.45)), 0.5)
        mast = slab((-0.5, -0.03, 0.2), (-0.45, 0.03, height_m + u(-0.3, 0.3)))
        world.add(np.concatenate([body, roof, mast]))
    return _by_lidar(world, height_m) if rng.random() < 0.94 else _by_camera(world, height_m, 0.3)


def _in_a_room(rng: Generator, catalogue: Catalogue) -> _Scanned:
    world = room(rng, catalogue)
    if rng.random() < 0.68:
        return _by_camera(world, rng.uniform(0.3, 1.9), 0.5)
    height_m = rng.uniform(0.25, 1.9)
    if rng.random() < 0.4:  # a mount or a desk right beside it
        world.add(slab((-0.8, -0.4, 0), (-rng.uniform(0.2, 0.5), 0.4, height_m + rng.uniform(-0.2, 0.3))))
    return _by_lidar(world, height_m)


def _over_a_surface(rng: Generator, catalogue: Catalogue) -> _Scanned:
    (world, middle, spread_m), u = work_surface(rng, catalogue), rng.uniform
    pitch, half_view = pick(rng, {u(0.35, 1): 5, u(0.1, 1.57): 3}), pick(rng, {u(0.5, 0.7): 3, u(0.28, 1): 2})
    range_m = float(np.clip(spread_m / half_view * log_uniform(rng, 1, 3.2), 0.4, 2.1))
    roll = rng.normal(0, 0.06) if rng.random() < 0.85 - 0.5 * (pitch > 1.2) else u(-math.pi, math.pi)
    R = _mount(rng.normal(0, 0.4), pitch, 0) @ _R_CAMERA_OPTICAL @ yaw_rotation(roll)
    T = rigid(R, middle + rng.normal(0, 0.25 * spread_m, 3) * (1, 1, 0) - range_m * R[:, 2])
    points, bodies = camera_scan(world, T, half_view)
    if rng.random() < 0.08:  # merged with a second view
        T_other = rigid(yaw_rotation(u(-1.2, 1.2))) @ T
        more, their_bodies = camera_scan(world, T_other, half_view)
        more = (transformed(T_other, more) - T[:3, 3]) @ R + rng.normal(0, 0.001, 3)
        points, bodies = np.concatenate([points, more]), np.concatenate([bodies, their_bodies])
    if rng.random() < 0.3:  # cropped to the work space
        offsets = transformed(T, points) - middle
        kept = (np.abs(offsets[:, :2]).max(1) < spread_m * u(1.2, 3)) & (offsets[:, 2] > -0.2)
        is_support = np.array([each.kind in (GROUND, TABLE) for each in world.bodies])
        kept &= ~is_support[bodies] | (rng.random() < 0.93)  # some take the table away too
        points, bodies = points[kept], bodies[kept]
    return world, T, (points, bodies)


def _thinned(rng: Generator, points: np.ndarray) -> np.ndarray:
    """The rows that are left by the filters which people put before a node."""
    way = pick(rng, {"none": 85, "random": 7, "voxels": 8})
    if way == "none" or len(points) < _FEWEST_POINTS:
        return np.arange(len(points))
    if way == "random":
        return np.flatnonzero(rng.random(len(points)) < log_uniform(rng, 0.08, 0.6))
    cells = np.floor(points / (np.median(np.linalg.norm(points, axis=1)) * rng.uniform(0.003, 0.014))).astype(np.int64)
    return np.unique(cells @ (1 << 40, 1 << 20, 1), return_index=True)[1]
