"""The shapes that training draws from: given meshes, remixes of them, and procedural ones."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import area_vectors, outward
from pointtta_ros.completion.simulation.remixes import Original, bounds, fitted, remixed, spliced
from pointtta_ros.completion.simulation.shapes import KINDS, VEHICLES, procedural_shape
from pointtta_ros.io.mesh_folders import NamedMesh
from pointtta_ros.io.mesh_repair import connected_parts

MAX_FACES = 3072
CAR_EXTENT = np.array([4.6, 1.9, 1.6])
CAR_WEIGHT = 1.5  # each given vehicle also comes in a car's proportions, as few open models have them
REMIXED_WEIGHT = 1.2  # of all remixes together, for each given mesh


@dataclass(frozen=True)
class LibraryShape:
    corners: np.ndarray  # centred, with a unit diagonal
    weight: float
    vehicle: bool
    warp: float  # how freely its proportions may change, from 0 to 1


def _entry(corners: np.ndarray, weight: float, vehicle: bool, warp: float) -> LibraryShape:
    if len(corners) > MAX_FACES:
        corners = corners[np.linalg.norm(area_vectors(corners), axis=1).argsort()[-MAX_FACES:]]
    middle, sides = bounds(corners)
    return LibraryShape(((corners - middle) / np.linalg.norm(sides)).astype(np.float32), weight, vehicle, warp)


def given_entries(meshes: list[NamedMesh], remixes: int, rng: Generator) -> list[LibraryShape]:
    entries, shapes, families = [], [], dict[str, list[Original]]()
    for mesh in meshes:
        vehicle = mesh.category == "vehicle"
        entries.append(_entry(outward(mesh.vertices[mesh.faces]), 1.0, vehicle, 0.3 if vehicle else 1.0))
        shapes.append(Original.of(entries[-1].corners, connected_parts(mesh.faces)[mesh.faces[:, 0]]))
        families.setdefault(mesh.category, []).append(shapes[-1])
        if vehicle:
            entries.append(_entry(fitted(entries[-1].corners, 0.0, CAR_EXTENT), CAR_WEIGHT, True, 0.3))
    for row in np.resize(rng.permutation(len(meshes)), remixes if meshes else 0):
        shape, family, vehicle = shapes[row], families[meshes[row].category], meshes[row].category == "vehicle"
        if vehicle:
            corners = spliced(shape.corners, family[rng.integers(len(family))].corners, rng)
        else:
            corners = remixed(shape, family, shapes, rng)
        if 0 < len(corners) <= 1.5 * MAX_FACES:  # the smallest of those go, and leave no hole that shows
            weight = REMIXED_WEIGHT * len(meshes) / remixes
            entries.append(_entry(corners, weight, vehicle, 0.3 if vehicle else 1.0))
    return entries


def procedural_entries(count: int, total_weight: float, rng: Generator) -> list[LibraryShape]:
    odds = np.array([often for _, often in KINDS.values()])
    return [
        _entry(procedural_shape(kind, rng), total_weight / count, kind in VEHICLES, 0.1 if kind in VEHICLES else 0.4)
        for kind in rng.choice(list(KINDS), count, p=odds / odds.sum())
    ]
