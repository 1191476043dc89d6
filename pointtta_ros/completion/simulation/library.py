"""The shapes that training draws from: given meshes, mixtures of their parts, and procedural ones."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import area_vectors, outward
from pointtta_ros.completion.simulation.shapes import KINDS, VEHICLES, procedural_shape
from pointtta_ros.io.mesh_folders import NamedMesh

MAX_FACES = 3072
CAR_EXTENT = np.array([4.6, 1.9, 1.6])
CAR_WEIGHT = 1.5  # each given vehicle also comes in a car's proportions, as few open models have them
MIXED_WEIGHT = 0.15


@dataclass(frozen=True)
class Entry:
    corners: np.ndarray  # centred, with a unit diagonal
    weight: float
    vehicle: bool
    warp: float  # how freely its proportions may change, from 0 to 1


def _entry(corners: np.ndarray, weight: float, vehicle: bool, warp: float) -> Entry:
    if len(corners) > MAX_FACES:
        corners = corners[np.linalg.norm(area_vectors(corners), axis=1).argsort()[-MAX_FACES:]]
    low, high = corners.min((0, 1)), corners.max((0, 1))
    return Entry(((corners - (low + high) / 2) / np.linalg.norm(high - low)).astype(np.float32), weight, vehicle, warp)


def _stretched(corners: np.ndarray, extent: np.ndarray) -> np.ndarray:
    return corners * extent / (np.ptp(corners, axis=(0, 1)) + 1e-6)


def below(corners: np.ndarray, axis: int, level: float) -> np.ndarray:
    """The part of a surface under a plane, its triangles cut there."""
    under = corners[..., axis] < level
    count = under.sum(1)
    pieces = [corners[count == 3]]
    for inside in (1, 2):
        lone = (under[count == inside] == (inside == 1)).argmax(1)
        order = (lone[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[count == inside], order[..., None], 1).transpose(1, 0, 2)
        ab, ac = (a + (end - a) * ((level - a[:, axis]) / (end - a)[:, axis])[:, None] for end in (b, c))
        pieces += [np.stack(each, 1) for each in ([(a, ab, ac)] if inside == 1 else [(ab, b, c), (ab, c, ac)])]
    return np.concatenate(pieces)


def mixed(lower: np.ndarray, upper: np.ndarray, rng: Generator) -> np.ndarray:
    """The bottom of one centred shape under the top of another."""
    extent = np.ptp(lower, axis=(0, 1))
    level = extent[2] * rng.uniform(-0.3, 0.3)
    return np.concatenate([below(lower, 2, level), -below(-_stretched(upper, extent), 2, -level)])


def given_entries(meshes: list[NamedMesh], rng: Generator, mix: bool) -> list[Entry]:
    entries, families = [], dict[str, list[Entry]]()
    for mesh in meshes:
        vehicle = mesh.category == "vehicle"
        entries.append(_entry(outward(mesh.vertices[mesh.faces]), 1.0, vehicle, 0.3 if vehicle else 1.0))
        families.setdefault(mesh.category, []).append(entries[-1])
        if vehicle:
            entries.append(_entry(_stretched(entries[-1].corners, CAR_EXTENT), CAR_WEIGHT, True, 0.3))
    for family in families.values() if mix else []:
        for lower in family:
            corners = mixed(lower.corners, family[rng.integers(len(family))].corners, rng)
            if 0 < len(corners) <= MAX_FACES * 1.1:
                entries.append(_entry(corners, MIXED_WEIGHT, lower.vehicle, lower.warp))
    return entries


def procedural_entries(count: int, total_weight: float, rng: Generator) -> list[Entry]:
    odds = np.array([often for _, often in KINDS.values()])
    return [
        _entry(procedural_shape(kind, rng), total_weight / count, kind in VEHICLES, 0.1 if kind in VEHICLES else 0.4)
        for kind in rng.choice(list(KINDS), count, p=odds / odds.sum())
    ]
