"""Objects at their real sizes, from the training meshes and from procedural shapes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import area_vectors, block, lathe
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.completion.simulation.worlds import people
from pointtta_ros.completion.simulation.worlds.world import Material, log_uniform, pick, size_of, standing
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.io.mesh_folders import NamedMesh

_FURNITURE_M = {  # the range of each category's diagonal
    "chair": (1.0, 1.5),
    "table": (1.1, 2.3),
    "cabinet": (1.0, 2.6),
    "sofa": (1.6, 2.6),
    "bed": (2.3, 2.9),
    "lamp": (0.8, 1.9),
    "appliance": (0.7, 2.0),
    "bathroom": (0.8, 1.6),
    "bench": (1.3, 2.2),
    "plant": (0.6, 1.6),
    "container": (0.4, 1.3),
    "other": (0.4, 1.5),
}


class Catalogue:
    """Without meshes of a category, procedural shapes stand in. Every shape stands on z = 0, centred."""

    def __init__(self, meshes: Sequence[NamedMesh] = ()) -> None:
        self._shapes: dict[str, list[np.ndarray]] = defaultdict(list)
        for mesh in meshes:
            corners = standing(mesh.vertices[mesh.faces])
            self._shapes[mesh.category].append((corners / np.linalg.norm(size_of(corners))).astype(np.float32))

    def _mesh(self, rng: Generator, category: str) -> np.ndarray:
        """With a unit diagonal."""
        if shapes := self._shapes.get(category):
            return shapes[rng.integers(len(shapes))]
        corners = procedural_shape(
            category if category in ("chair", "table", "cabinet", "sofa", "bed", "lamp") else "gadget", rng
        )
        return corners / np.linalg.norm(size_of(corners))

    def vehicle(self, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Triangles and their materials: paint, glass, and seats to be seen through it."""
        u, kind = rng.uniform, pick(rng, {"car": 80, "van": 10, "pickup": 3, "truck": 5, "bus": 2})
        corners = procedural_shape(kind, rng)
        if kind == "car":
            small = u()  # some countries' cars are much smaller than others'
            corners = corners * (1 - 0.14 * small * u(0.5, 1.2), 1 - 0.12 * small, u(0.96, 1.04))
            if "vehicle" in self._shapes and rng.random() < 0.15:
                mesh = self._mesh(rng, "vehicle")
                corners = mesh * size_of(corners) * (1, 0.95, 1) / size_of(mesh)
        length, width, height = size_of(corners)
        middles, normals = corners.mean(1), unit(area_vectors(corners))
        sill, lintel = (0.62, 0.94) if height < 2 else (0.5, 0.8)
        glass = (middles[:, 2] > sill * height) & (middles[:, 2] < lintel * height) & (np.abs(normals[:, 2]) < 0.94)
        glass &= np.sin(middles[:, 0] * u(4, 7) + u(0, 6)) < 0.9  # pillars
        if kind == "truck" or (kind == "van" and rng.random() < 0.6):
            glass &= middles[:, 0] < 1.6 - length / 2
        paint = Material(dark=pick(rng, {0.0: 5, u(0, 0.4): 3, u(0.4, 0.9): 2}))
        pane = Material(clear=u(0.1, 1) ** 0.5, dark=u(0, 0.9)) if rng.random() < 0.8 else paint
        rows = np.arange(-0.03 * length, 0.3 * length, 0.95) if kind != "truck" else np.empty(0)
        seats = [
            block((x, y * 0.07 * width, 0.3 * height), (x + 0.2, y * 0.33 * width, u(0.7, 0.88) * height))
            for x in rows
            for y in (-1, 1)
        ]
        shell = np.where(glass[:, None], pane, paint)
        inside = np.broadcast_to(Material(dark=u(0.1, 0.8)), (sum(map(len, seats)), 3))
        return np.concatenate([corners, *seats]), np.concatenate([shell, inside])

    def person(self, rng: Generator) -> np.ndarray:
        if "person" in self._shapes and rng.random() < 0.2:
            corners = self._mesh(rng, "person")
            size = size_of(corners)
            return corners * rng.uniform(0.9, 1.1) * (1.85 if size.max() > 0.84 else 1.55)
        return standing(people.sitter(rng) if rng.random() < 0.08 else people.walker(rng))

    def cycle(self, rng: Generator, ridden: bool) -> np.ndarray:
        if "cycle" in self._shapes and not ridden and rng.random() < 0.3:
            return self._mesh(rng, "cycle") * rng.uniform(1.9, 2.4)
        return standing(people.cycle(rng, ridden))

    def furniture(self, rng: Generator, category: str = "") -> np.ndarray:
        category = category or pick(rng, dict.fromkeys(_FURNITURE_M, 1) | {"chair": 4, "cabinet": 3, "table": 2})
        if category in ("chair", "table", "cabinet", "sofa") and rng.random() < 0.5:
            return procedural_shape("shelf" if category == "cabinet" and rng.random() < 0.3 else category, rng)
        return self._mesh(rng, category) * rng.uniform(*_FURNITURE_M[category])

    def freight(self, rng: Generator) -> np.ndarray:
        """What stands about in yards and on pavements: crates, bins, drums, cones, barriers and benches."""
        u, kind = rng.uniform, pick(rng, {"crate": 4, "bin": 2, "drum": 1, "cone": 1, "barrier": 1, "furniture": 3})
        if kind == "furniture":
            return self.furniture(rng, pick(rng, {"bench": 2, "chair": 2, "table": 1, "container": 1, "other": 2}))
        if kind == "crate":
            return standing(block((0, 0, 0), u(0.4, 1.6, 3), rng.choice([0, 0.1]).item()))
        if kind == "barrier":
            return lathe([(1, 0), (0.9, 0.15), (0.4, 0.35), (0.3, u(0.7, 1.1))], 16, 12) * (0.3, u(0.7, 1.1), 1)
        radius, height = u(0.22, 0.38), u(0.6, 1.2)
        foot, top = {"bin": (0.8, 1), "drum": (1, 1), "cone": (0.6, 0.1)}[kind]
        return lathe([(radius * foot, 0), (radius * top, height)], 16, 6 if kind == "bin" else 2)

    def household(self, rng: Generator, plain: float) -> np.ndarray:
        """Something to pick up. `plain` is the share of boxes, cans and cups."""
        u = rng.uniform
        if rng.random() < plain:
            kind = pick(rng, {"box": 5, "book": 1.5, "can": 3, "cup": 1, "bowl": 1.5, "mug": 1, "bottle": 1})
        else:
            kind = pick(rng, {"mesh": 12, "bottle": 2, "mug": 1, "bowl": 1, "blob": 1, "gadget": 1, "carton": 1})
        if kind in ("box", "book"):
            size = (
                u((0.06, 0.035, 0.03), (0.28, 0.18, 0.1)) if kind == "box" else u((0.15, 0.1, 0.012), (0.3, 0.22, 0.04))
            )
            return standing(block((0, 0, 0), size, rng.choice([0, u(0.05, 0.3)]).item()))
        if kind in ("can", "cup"):
            radius, height = log_uniform(rng, 0.022, 0.07), log_uniform(rng, 0.04, 0.25)
            profile = [(radius * (1 if kind == "can" else u(0.6, 0.9)), 0), (radius, 0.9 * height)]
            lip = radius * rng.choice([1, u(1, 1.12)])
            return lathe([*profile, (lip, 0.91 * height), (lip, height)], 24)
        if kind != "mesh":
            corners = procedural_shape(kind, rng)
            return corners * min(1, u(0.2, 0.38) / np.linalg.norm(size_of(corners)))
        odds = {"container": 5, "food": 3, "other": 3, "tool": 1, "electronics": 1, "appliance": 0.7, "animal": 0.3}
        return self._mesh(rng, pick(rng, odds)) * log_uniform(rng, 0.1, 0.38) * u(0.85, 1.15, 3)
