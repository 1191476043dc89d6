"""Building blocks of procedural shapes. A surface is M x 3 x 3 triangle corners, wound outward."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Vector = Sequence[float] | np.ndarray


def skin(rings: np.ndarray) -> np.ndarray:
    """The closed surface through R x S x 3 rings, capped at both ends."""
    rings = np.concatenate([rings[:1] * 0 + rings[0].mean(0), rings, rings[:1] * 0 + rings[-1].mean(0)])
    a, d = rings[:-1], rings[1:]
    b, c = np.roll(a, -1, 1), np.roll(d, -1, 1)
    return outward(np.concatenate([np.stack([a, b, c], 2)[1:], np.stack([a, c, d], 2)[:-1]]).reshape(-1, 3, 3))


def area_vectors(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def outward(corners: np.ndarray) -> np.ndarray:
    volume = (area_vectors(corners) * (corners[:, 0] - corners.mean((0, 1)))).sum()
    return corners if volume >= 0 else corners[:, ::-1]


def outline(sides: int, squareness: float = 2.0) -> np.ndarray:
    """A unit superellipse: a circle at 2, nearly a square at 10."""
    angle = np.arange(sides) * 2 * np.pi / sides
    circle = np.stack([np.cos(angle), np.sin(angle)], 1)
    return circle / ((np.abs(circle) ** squareness).sum(1, keepdims=True) ** (1 / squareness))


def lathe(profile: Sequence[tuple[float, float]] | np.ndarray, sides: int = 24, squareness: float = 2.0) -> np.ndarray:
    """(radius, height) pairs spun about z."""
    radius, height = np.asarray(profile, float).T[:, :, None, None]
    return skin(np.concatenate([outline(sides, squareness) * radius, height.repeat(sides, 1)], 2))


def tube(path: Sequence[Vector] | np.ndarray, radius: float | np.ndarray, sides: int = 8) -> np.ndarray:
    centres = np.asarray(path, float)
    along = np.gradient(centres, axis=0)
    along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-12
    across = np.cross(along, np.eye(3)[np.abs(along).max(0).argmin()])
    across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-12
    angle = (np.arange(sides)[:, None] + 0.5) * 2 * np.pi / sides
    spokes = across[:, None] * np.cos(angle) + np.cross(along, across)[:, None] * np.sin(angle)
    return skin(centres[:, None] + spokes * np.reshape(radius, (-1, 1, 1)))


_SQUARE = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]], float)


def block(low: Vector, high: Vector, rounding: float = 0.0) -> np.ndarray:
    """A box whose edges are rounded by `rounding`, from 0 to 1, of its thinnest half side."""
    centre, half = np.add(low, high) / 2, np.abs(np.subtract(high, low)) / 2
    if not rounding:
        return centre + half * skin(np.array([np.c_[_SQUARE, np.full(8, z)] for z in (-1, 0, 1)]))
    radius = rounding * half.min()
    turn = (np.arange(4)[:, None] + np.linspace(0, 1, 4)).ravel() * np.pi / 2
    tilt = (np.arange(2)[:, None] + np.linspace(0, 1, 4) - 1).ravel()[:, None] * np.pi / 2
    ball = np.stack(np.broadcast_arrays(np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)), 2)
    corner = np.concatenate(np.broadcast_arrays(_SQUARE[1::2].repeat(4, 0)[None], np.ones((8, 1, 1))), 2)[..., :3]
    corner[:4, :, 2] = -1
    return skin(centre + corner * (half - radius) + ball * radius)


def mirrored(corners: np.ndarray, axis: int) -> np.ndarray:
    return (corners * np.where(np.arange(3) == axis, -1, 1))[:, ::-1]


@dataclass
class Assembly:
    """Parts put together. Faces buried in a solid are left out, as no sensor or ray could reach them."""

    parts: list[np.ndarray] = field(default_factory=list)
    solids: list[np.ndarray] = field(default_factory=list)

    def add(self, corners: np.ndarray, mirrors: str = "", solid: float = 0.0) -> None:
        """Also adds its images across the axes in `mirrors`. `solid` is the share of its bounds that it fills."""
        copies = [corners]
        for axis in mirrors:
            copies += [mirrored(each, "xyz".index(axis)) for each in copies]
        self.parts += copies
        for each in copies if solid else []:
            low, high = each.min((0, 1)), each.max((0, 1))
            self.solids.append((low + high) / 2 + np.outer([-1, 1], (high - low) / 2 * solid))

    def box(self, low: Vector, high: Vector, mirrors: str = "", rounding: float = 0.0) -> None:
        self.add(block(low, high, rounding), mirrors, 1 - 0.15 * rounding)

    def surface(self) -> np.ndarray:
        corners = np.concatenate(self.parts)
        normals = area_vectors(corners)
        areas = np.linalg.norm(normals, axis=1, keepdims=True)
        lifted = 0.99 * corners + 0.01 * corners.mean(1, keepdims=True) + (normals / (areas + 1e-15))[:, None] * 1e-5
        least, most, kept = lifted.min(1), lifted.max(1), areas[:, 0] > 1e-12
        for low, high in self.solids:
            kept &= ~((least > low) & (most < high)).all(1)
        return corners[kept]
