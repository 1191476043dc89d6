"""Generated scenes with known truth, seen by a moving sensor at 10 Hz: for the demo, tests and benchmarks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from pointtta_ros.completion.boxes import yaw_of
from pointtta_ros.completion.objects import OUTPUT_POINTS
from pointtta_ros.completion.simulation.parts import block, lathe
from pointtta_ros.completion.simulation.raycast import MISS, cast
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.geometry.sampling import sample_surface, unit
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation

PERIOD_S = 0.1
BACKGROUND = -1
_REACH_M = 90.0
_HALF_VIEW = (0.53, 0.4)  # the depth camera's widest x / z and y / z


@dataclass
class Thing:
    """Triangles that stand on z = 0 of their own frame."""

    corners: np.ndarray
    T_world_thing: np.ndarray = field(default_factory=lambda: np.eye(4))
    speed_m_s: float = 0.0  # along its own x
    kind: str = ""

    def pose(self, time_s: float) -> np.ndarray:
        return self.T_world_thing @ rigid(np.eye(3), (self.speed_m_s * time_s, 0, 0))

    @cached_property
    def surface(self) -> np.ndarray:
        faces = np.arange(3 * len(self.corners)).reshape(-1, 3)
        return sample_surface(self.corners.reshape(-1, 3), faces, OUTPUT_POINTS, np.random.default_rng(0))[0]


@dataclass(frozen=True)
class SceneFrame:
    """One scan and its truth, in the sensor's frame."""

    points: np.ndarray
    labels: np.ndarray  # per point: its object, or BACKGROUND
    stamp_s: float
    T_world_sensor: np.ndarray
    T_base_sensor: np.ndarray
    boxes: np.ndarray  # K x 7; the yaw means little in an optical frame, where `poses` tells all
    poses: np.ndarray  # K x 4 x 4: T_sensor_box
    things: list[Thing]

    @cached_property
    def surfaces(self) -> list[np.ndarray]:
        """Each object's whole surface."""
        lifts = np.outer(self.boxes[:, 5] / 2, (0, 0, 1))
        return [
            transformed(T, each.surface - lift) for T, each, lift in zip(self.poses, self.things, lifts, strict=True)
        ]

    def images(self, points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of a `table_top` of so many points: its depth image in millimetres, its mask, and K."""
        height, width = _image_size(points)
        last = np.array([width, height]) - 1
        focal = last / (2 * np.array(_HALF_VIEW))
        columns, rows = np.rint(self.points[:, :2] / self.points[:, 2:] * focal + last / 2).astype(int).T
        depth_mm, mask = np.zeros((height, width), np.uint16), np.zeros((height, width), np.uint8)
        depth_mm[rows, columns], mask[rows, columns] = np.rint(1000 * self.points[:, 2]), self.labels + 1
        return depth_mm, mask, np.array([[focal[0], 0, last[0] / 2], [0, focal[1], last[1] / 2], [0, 0, 1]])


@dataclass
class GeneratedScene:
    objects: list[Thing]
    background: list[Thing]
    rays: np.ndarray  # unit directions in the sensor's frame
    path: Callable[[float], np.ndarray]  # time to T_world_base
    T_base_sensor: np.ndarray
    noise_m: float

    def frame(self, index: int) -> SceneFrame:
        time_s = index * PERIOD_S
        T_world_sensor = self.path(time_s) @ self.T_base_sensor
        depths, labels = np.full(len(self.rays), MISS, np.float32), np.full(len(self.rays), BACKGROUND)
        things = [*self.objects, *self.background]
        poses = [inverse(T_world_sensor) @ thing.pose(time_s) for thing in things]
        for label, (thing, T_sensor_thing) in enumerate(zip(things, poses, strict=True)):
            rows, found = self._hits(transformed(T_sensor_thing, thing.corners).astype(np.float32))
            nearer = found < depths[rows]
            depths[rows[nearer]], labels[rows[nearer]] = (
                found[nearer],
                label if label < len(self.objects) else BACKGROUND,
            )
        hit = depths < _REACH_M
        depths = depths[hit] + self.noise_m * np.random.default_rng(index).standard_normal(hit.sum(), np.float32)

        sizes = [np.ptp(thing.corners, axis=(0, 1)) for thing in self.objects]
        poses = [T @ rigid(np.eye(3), (0, 0, size[2] / 2)) for T, size in zip(poses, sizes, strict=False)]
        boxes = np.reshape([[*T[:3, 3], *size, yaw_of(T)] for T, size in zip(poses, sizes, strict=True)], (-1, 7))
        points = self.rays[hit] * depths[:, None]
        return SceneFrame(
            points, labels[hit], time_s, T_world_sensor, self.T_base_sensor, boxes, np.array(poses), self.objects
        )

    def _hits(self, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rays that come near these triangles, and how far each goes."""
        low, high = corners.min((0, 1)), corners.max((0, 1))
        centre, radius = (low + high) / 2, np.linalg.norm(high - low) / 2
        clear = centre @ centre - radius**2
        rows = np.flatnonzero(self.rays @ centre > math.sqrt(clear)) if clear > 0 else np.arange(len(self.rays))
        return rows, cast(torch.from_numpy(self.rays[rows])[None], torch.from_numpy(corners)[None])[0].numpy()


def street(
    seed: int = 0, objects: int = 8, points: int = 120_000, slope: float = 0.06, speed_m_s: float = 6.0, moving: int = 1
) -> GeneratedScene:
    """A spinning LiDAR, z up, drives between parked vehicles, walls, poles and bushes, towards a hill.

    The first `moving` vehicles come the other way.
    """
    rng, foot_m = np.random.default_rng(seed), 22.0
    T_world_hill = rigid(_pitch(-math.atan(slope)), (foot_m, 0, 0))

    def placed(x: float, y: float, yaw: float = 0.0) -> np.ndarray:
        on_hill = T_world_hill @ rigid(yaw_rotation(yaw), (x - foot_m, y, 0))
        return on_hill if x > foot_m else rigid(yaw_rotation(yaw), (x, y, 0))

    things = []
    for i in range(objects):
        kind, place = "van" if i % 5 == 4 else "car", i - min(moving, objects)
        x, y = 7.5 * (place // 2) - 8 + rng.uniform(0, 1), (-4.0, 6.0)[place % 2] + rng.uniform(-0.3, 0.3)
        pose = placed(x, y, rng.normal(0, 0.05)) if place >= 0 else placed(19.0 - 8 * i, 2.8, math.pi)
        things.append(Thing(procedural_shape(kind, rng), pose, 5.0 * (place < 0), kind))

    background = [Thing(_sheet(-200, foot_m, 200)), Thing(_sheet(0, 400, 200), T_world_hill)]
    for x in np.arange(-45, 100, 24.0):
        for side in (-1, 1):
            house = block((-10, -4, -3), (10, 4, rng.uniform(6, 10)))
            background.append(Thing(house, placed(x + rng.uniform(-1, 1), 1 + side * rng.uniform(15, 17))))
            background.append(Thing(lathe([(0.08, 0), (0.06, 6)], 8), placed(x + rng.uniform(-9, 9), 1 + side * 7.5)))
            background.append(Thing(_bush(rng), placed(x + rng.uniform(-9, 9), 1 + side * 9.3)))

    beams = int(np.clip(math.sqrt(points / 30), 16, 256))
    elevation, azimuth = np.meshgrid(
        np.radians(np.linspace(-24, 3, beams)),
        np.arange(points // beams) * 2 * np.pi / (points // beams),
        indexing="ij",
    )
    rays = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], 2)
    T_base_sensor = rigid(np.eye(3), (0, 0, 1.75))
    return GeneratedScene(
        things,
        background,
        rays.reshape(-1, 3).astype(np.float32),
        lambda t: placed(speed_m_s * t, 0),
        T_base_sensor,
        0.012,
    )


def table_top(seed: int = 0, objects: int = 5, points: int = 76_800, turn_rad_s: float = 1.0) -> GeneratedScene:
    """A depth camera (optical frame: z ahead, y down) circles a table that stands on a floor."""
    rng, side, pitch_m = np.random.default_rng(seed), math.ceil(math.sqrt(objects)), 0.26
    half_m, top_m = side * pitch_m / 2 + 0.15, 0.75
    things = []
    for i, cell in enumerate(rng.permutation(side**2)[:objects]):
        kind = ("mug", "bottle", "carton", "bowl", "blob")[i % 5]
        corners = procedural_shape(kind, rng)
        extent = np.ptp(corners, axis=(0, 1))
        corners = corners * rng.uniform(0.85, 1) * min(0.17 / math.hypot(*extent[:2]), 0.2 / extent[2])
        x, y = (np.array(divmod(cell, side)) - (side - 1) / 2) * pitch_m + rng.uniform(-0.015, 0.015, 2)
        things.append(Thing(corners, rigid(yaw_rotation(rng.uniform(0, 2 * np.pi)), (x, y, top_m)), kind=kind))
    background = [Thing(_sheet(-20, 20, 20)), Thing(block((-half_m, -half_m, top_m - 0.03), (half_m, half_m, top_m)))]
    for x, y in np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * (half_m - 0.06):
        background.append(Thing(block((x - 0.02, y - 0.02, 0), (x + 0.02, y + 0.02, top_m - 0.03))))

    (height, width), (x, y) = _image_size(points), _HALF_VIEW
    down, right = np.meshgrid(np.linspace(-y, y, height), np.linspace(-x, x, width), indexing="ij")
    rays = unit(np.stack([right, down, np.ones_like(down)], 2).reshape(-1, 3))
    tilt, range_m = math.radians(42 if side < 5 else 60), 2.0 * half_m + 0.1
    R_camera_optical = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    T_base_sensor = rigid(_pitch(tilt) @ R_camera_optical, (0, 0, top_m + range_m * math.sin(tilt)))

    def path(time_s: float) -> np.ndarray:
        return rigid(yaw_rotation(turn_rad_s * time_s)) @ rigid(np.eye(3), (-range_m * math.cos(tilt), 0, 0))

    return GeneratedScene(things, background, rays.astype(np.float32), path, T_base_sensor, 0.0008)


def _image_size(points: int) -> tuple[int, int]:
    height = round(math.sqrt(points * 3 / 4))
    return height, points // height


def _pitch(angle_rad: float) -> np.ndarray:
    c, s = math.cos(angle_rad), math.sin(angle_rad)
    return np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]])


def _sheet(x_from: float, x_to: float, half_width: float) -> np.ndarray:
    a, b, c, d = ((x, y * half_width, 0.0) for x, y in [(x_from, -1), (x_to, -1), (x_to, 1), (x_from, 1)])
    return np.array([[a, b, c], [a, c, d]])


def _bush(rng: np.random.Generator) -> np.ndarray:
    radii = rng.uniform((0.7, 0.7, 0.6), (1.3, 1.0, 0.9))
    leaves = unit(rng.normal(size=(1500, 3))) * rng.random((1500, 1)) ** (1 / 3) * radii + (0, 0, radii[2])
    return leaves[:, None] + rng.normal(0, 0.05, (1500, 3, 3))
