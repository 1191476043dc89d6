"""Setting things down on a surface: apart, touching, stacked or piled."""

import math

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pointtta_ros.completion.simulation.parts import Vector
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.world import Material, World, pick, size_of, standing
from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.geometry.transforms import yaw_rotation

_CELLS = 160  # along the height map's side
ARRANGEMENTS = {  # the odds of each way to set an object down
    "apart": {"free": 1.0},
    "crowded": {"free": 1, "beside": 3, "stacked": 0.5},
    "stacked": {"free": 1, "beside": 1.5, "stacked": 3, "dropped": 1},
    "heaped": {"beside": 1, "stacked": 0.7, "dropped": 3},
    "piled": {"tumbled": 1.0},
}


class HeightMap:
    """A height map of what lies on a level rectangle. It stands in for physics: things sink until they touch."""

    def __init__(self, world: World, centre: Vector, half_m: Vector, yaw_rad: float = 0.0) -> None:
        self.world, self.rng, self.half_m = world, world.rng, np.asarray(half_m, float)
        self._centre, self._yaw_rad = np.asarray(centre, float), yaw_rad
        self._cell_m = 2 * (self.half_m.max() + 0.3) / _CELLS
        self._heights = np.zeros((_CELLS, _CELLS))
        self._placed: list[tuple[np.ndarray, float]] = []

    def fill(self, catalogue: Catalogue, count: int, arrangement: str, scale: float = 1.0) -> None:
        rng, plain = self.rng, self.rng.uniform(0.1, 1)
        alike = (
            [catalogue.household(rng, plain) for _ in range(rng.integers(1, 3))]
            if rng.random() < (0.5 if arrangement == "piled" else 0.15)
            else []
        )
        for _ in range(count):
            corners = alike[rng.integers(len(alike))] if alike else catalogue.household(rng, plain)
            self.set_down(scale * corners, pick(rng, ARRANGEMENTS[arrangement]) if self._placed else "free")

    def set_down(self, corners: np.ndarray, way: str) -> None:
        rng = self.rng
        corners = standing(corners @ _attitude(rng, way, size_of(corners)).T)
        faces = np.arange(3 * len(corners)).reshape(-1, 3)
        points = sample_surface(corners.reshape(-1, 3), faces, 1500, rng)[0]
        near, yaw = self._placed[rng.integers(len(self._placed))] if self._placed else (np.zeros(2), 0.0)
        yaw += math.pi / 2 * rng.integers(4) + (rng.normal(0, 0.05) if rng.random() < 0.4 else rng.uniform(0, 2))
        points = points @ yaw_rotation(yaw).T
        room = (self.half_m - 0.4 * np.ptp(points[:, :2], axis=0)).clip(0)
        if way == "beside":  # outwards from a neighbour, until it is clear
            heading = rng.uniform(0, 2 * math.pi)
            places = near + np.outer(np.arange(0, 60) * self._cell_m, (math.cos(heading), math.sin(heading)))
        elif way in ("stacked", "dropped"):
            places = near + rng.normal(0, 0.015 if way == "stacked" else 0.07, (1 if way == "stacked" else 3, 2))
        else:
            places = rng.uniform(-room, room, (25, 2))
        places = places.clip(-room, room)
        rests = (self._heights[self._cells(points[:400, :2] + places[:, None])] - points[:400, 2]).max(1).clip(0)
        best = int(np.argmin(rests))
        if rests[best] > (0.004 if way in ("free", "beside") else 0.35):
            return
        cells = self._cells(points[:, :2] + places[best])
        tops = np.zeros_like(self._heights)
        np.maximum.at(tops, cells, points[:, 2] + rests[best])
        self._heights = np.maximum(self._heights, ndimage.grey_closing(tops, 3))
        self._placed.append((places[best], yaw))
        at = self._centre + yaw_rotation(self._yaw_rad) @ (*places[best], rests[best])
        dark = pick(rng, {0.0: 6, rng.uniform(0, 0.5): 1})
        self.world.add(corners, "object", at, yaw + self._yaw_rad, Material(dark=dark))

    def _cells(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = (places / self._cell_m + _CELLS / 2).astype(int).clip(0, _CELLS - 1)
        return cells[..., 0], cells[..., 1]


def _attitude(rng: Generator, way: str, size: np.ndarray) -> np.ndarray:
    if way == "tumbled":
        return Rotation.from_quat(rng.normal(size=4)).as_matrix()
    on_its_side = rng.random() < (0.55 if size[2] < 0.6 * size[:2].max() and size[2] > 0.03 else 0.25)
    turn = Rotation.from_euler(rng.choice(["x", "y"]), math.pi / 2 * on_its_side + math.pi * (rng.random() < 0.1))
    lean = rng.normal(0, 0.35, 3) * (way == "dropped" or (way == "beside" and rng.random() < 0.12))
    return (Rotation.from_rotvec(lean) * turn).as_matrix()
