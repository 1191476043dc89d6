"""Bodies with known boxes and materials, and where rays that are cast among them return."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import Vector, area_vectors
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import yaw_rotation

GROUND, TABLE, BACKGROUND = "ground", "table", "background"  # the kinds of body that are no objects
STRAY = -1  # in place of a body, for a return that lies on none
_MOST_LAYERS = 4


class Material(NamedTuple):
    clear: float = 0.0  # the share of rays that pass through, as through glass, leaves or wire
    depth_m: float = 0.0  # how far into it a return lies on average
    dark: float = 0.0  # the share of returns that are lost


SOLID = Material()


@dataclass
class Body:
    corners: np.ndarray
    kind: str  # one of the above, or an object's category
    materials: np.ndarray  # a `Material` for each triangle
    box: np.ndarray


class Returns(NamedTuple):
    ranges_m: np.ndarray  # infinite where nothing was hit
    bodies: np.ndarray
    facing: np.ndarray  # the cosine of the angle of incidence
    dark: np.ndarray


@dataclass
class World:
    """z is up."""

    rng: Generator
    bodies: list[Body] = field(default_factory=list)
    _footprints: list[tuple[float, ...]] = field(default_factory=list)

    def add(
        self,
        corners: np.ndarray,
        kind: str = BACKGROUND,
        at: Vector = (0, 0, 0),
        yaw_rad: float = 0.0,
        material: Material | np.ndarray = SOLID,
    ) -> Body:
        low, high = bounds_of(corners)
        R = yaw_rotation(yaw_rad)
        placed = (corners.reshape(-1, 3) @ R.T + at).astype(np.float32).reshape(-1, 3, 3)
        box = np.array([*R @ (low + high) / 2 + at, *(high - low), yaw_rad])
        self.bodies.append(
            Body(placed, kind, np.broadcast_to(np.asarray(material, np.float32), (len(corners), 3)), box)
        )
        return self.bodies[-1]

    def claim(self, x: float, y: float, length: float, width: float, yaw_rad: float = 0.0) -> bool:
        """Takes a rectangle of floor, if it is free."""
        c, s = math.cos(yaw_rad), math.sin(yaw_rad)
        new = (x, y, length / 2, width / 2, c, s)
        if any(_overlaps(new, old) and _overlaps(old, new) for old in self._footprints):
            return False
        self._footprints.append(new)
        return True

    def cast(self, origin: np.ndarray, rays: np.ndarray) -> Returns:
        """Call it once all bodies are in."""
        scene, owners, materials, normals = self._prepared
        ranges, faces = np.zeros(len(rays), np.float32), np.zeros(len(rays), np.int64)
        going = np.arange(len(rays))
        for _ in range(_MOST_LAYERS):
            starts = origin + rays[going] * (ranges[going, None] + 1e-3)
            found = scene.cast_rays(np.concatenate([starts, rays[going]], 1, dtype=np.float32))
            ranges[going] += found["t_hit"].numpy() + 1e-3
            hit = np.isfinite(ranges[going])
            going = going[hit]
            faces[going] = found["primitive_ids"].numpy()[hit]
            going = going[self.rng.random(len(going)) < materials[faces[going], 0]]
            if not len(going):
                break
        ranges += materials[faces, 1] * self.rng.standard_exponential(len(rays), np.float32).clip(max=3)
        ranges[going] = np.inf
        return Returns(ranges, owners[faces], np.abs(np.einsum("ij,ij->i", normals[faces], rays)), materials[faces, 2])

    @cached_property
    def _prepared(self) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        import open3d

        corners = np.concatenate([body.corners for body in self.bodies])
        scene = open3d.t.geometry.RaycastingScene()
        scene.add_triangles(corners.reshape(-1, 3), np.arange(3 * len(corners), dtype=np.uint32).reshape(-1, 3))
        owners = np.repeat(np.arange(len(self.bodies)), [len(body.corners) for body in self.bodies])
        return scene, owners, np.concatenate([body.materials for body in self.bodies]), unit(area_vectors(corners))


def bounds_of(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    by_axis = np.ascontiguousarray(corners.reshape(-1, 3).T)
    return by_axis.min(1), by_axis.max(1)


def size_of(corners: np.ndarray) -> np.ndarray:
    low, high = bounds_of(corners)
    return high - low


def standing(corners: np.ndarray) -> np.ndarray:
    """Centred over the origin, on z = 0."""
    low, high = bounds_of(corners)
    return corners - [*(low + high)[:2] / 2, low[2]]


def height_field(xs: np.ndarray, ys: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Triangles through the heights `z[i, j]` at `xs[i]`, `ys[j]`."""
    grid = np.stack([*np.meshgrid(xs, ys, indexing="ij"), z], 2)
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    return np.concatenate([np.stack([a, b, c], 2), np.stack([a, c, d], 2)]).reshape(-1, 3, 3)


def waves(rng: Generator, places: np.ndarray, wavelength: float) -> np.ndarray:
    """A smooth random field of unit variance over the last axis of `places`."""
    numbers = rng.normal(size=(places.shape[-1], 6)) * 2 * np.pi / wavelength
    return np.sin(places @ numbers + rng.uniform(0, 2 * np.pi, 6)).sum(-1) / math.sqrt(3)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def pick(rng: Generator, odds: dict[Any, float]) -> Any:
    limits = np.cumsum(list(odds.values()))
    return list(odds)[int(np.searchsorted(limits, rng.random() * limits[-1]))]


def _overlaps(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    """Whether no side of rectangle `a` parts it from `b`."""
    dx, dy, cos, sin = b[0] - a[0], b[1] - a[1], abs(a[4] * b[4] + a[5] * b[5]), abs(a[4] * b[5] - a[5] * b[4])
    return (
        abs(dx * a[4] + dy * a[5]) < a[2] + b[2] * cos + b[3] * sin
        and abs(dy * a[4] - dx * a[5]) < a[3] + b[2] * sin + b[3] * cos
    )
