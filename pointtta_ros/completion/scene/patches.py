"""Small pieces of surface that end where it folds or jumps, so that hardly any spans two objects."""

from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.completion.scene.neighbours import nearest_neighbours, normals_of
from pointtta_ros.geometry.ordering import grouped
from pointtta_ros.kernels import kernel

f32: Any = np.float32
_NEIGHBOURS = 7
_COST_STEPS = 64  # to a unit of cost
_MOST_COST = 4.0
_CONCAVE_WEIGHT, _BEND_WEIGHT, _STEP_WEIGHT, _GAP_WEIGHT = 1.5, 1.5, 0.5, 0.5
_MOST_VOXELS, _MOST_DIAGONAL_VOXELS = 44, 12.0
_SCRAP_COST = 4.5  # up to which a lone voxel joins a neighbour; larger pieces need less, in proportion
_FEWEST_POINTS = 3
NO_SUPPORT_M = 1e9  # in place of a height: kernels with fast maths cannot test for NaN


class Surfels(NamedTuple):
    """The voxels that stand clear of the support."""

    centres: np.ndarray
    sizes_m: np.ndarray
    counts: np.ndarray
    heights_m: np.ndarray  # above the support; NO_SUPPORT_M where there is none


class Patches(NamedTuple):
    normals: np.ndarray  # of each surfel, as are the next two
    neighbours: np.ndarray
    of_surfel: np.ndarray  # -1 for a stray
    members: np.ndarray  # patch `p` is `members[start[p] : start[p + 1]]`
    start: np.ndarray


def cut_into_patches(surfels: Surfels) -> Patches:
    neighbours = nearest_neighbours(surfels.centres, _NEIGHBOURS)
    normals = normals_of(surfels.centres, neighbours)
    order, start = grouped(
        _link_costs(surfels.centres, normals, surfels.sizes_m, neighbours), int(_MOST_COST * _COST_STEPS)
    )
    of_surfel, count = _grown(surfels.centres, surfels.sizes_m, surfels.counts, neighbours, order, start)
    return Patches(normals, neighbours, of_surfel, *grouped(of_surfel, count))


@kernel(fastmath=True, error_model="numpy", inline="always")
def link(centres: np.ndarray, normals: np.ndarray, i: int, j: int | np.uint32) -> tuple[float, float, float]:
    """Between two surfels: the distance, the step out of their planes, and the fold, which is positive inward."""
    x, y, z = centres[j, 0] - centres[i, 0], centres[j, 1] - centres[i, 1], centres[j, 2] - centres[i, 2]
    here = normals[i, 0] * x + normals[i, 1] * y + normals[i, 2] * z
    there = normals[j, 0] * x + normals[j, 1] * y + normals[j, 2] * z
    length = np.sqrt(x * x + y * y + z * z) + f32(1e-12)
    return length, max(abs(here), abs(there)), (here - there) / length


@kernel(fastmath=True, error_model="numpy")
def _link_costs(centres: np.ndarray, normals: np.ndarray, sizes_m: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """In steps; -1 for a link that is too dear."""
    costs = np.empty(len(centres) * _NEIGHBOURS, np.int32)
    for i in range(len(centres)):
        per_size = f32(1) / sizes_m[i]
        for k in range(_NEIGHBOURS):
            j = np.uint32(neighbours[i, k])
            length, step, fold = link(centres, normals, i, j)
            cos = normals[i, 0] * normals[j, 0] + normals[i, 1] * normals[j, 1] + normals[i, 2] * normals[j, 2]
            cost = f32(_BEND_WEIGHT) * np.sqrt(max(f32(1) - cos, f32(0))) + f32(_CONCAVE_WEIGHT) * max(fold, f32(0))
            cost += (
                f32(_STEP_WEIGHT) * step + f32(_GAP_WEIGHT) * max(length - f32(1.5) * sizes_m[i], f32(0))
            ) * per_size
            costs[i * _NEIGHBOURS + k] = np.int32(cost * f32(_COST_STEPS)) if cost < _MOST_COST else -1
    return costs


@kernel(inline="always")
def root(parents: np.ndarray, i: np.uint32) -> np.uint32:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@kernel(fastmath=True)
def _grown(
    centres: np.ndarray,
    sizes_m: np.ndarray,
    counts: np.ndarray,
    neighbours: np.ndarray,
    order: np.ndarray,
    start: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Kruskal's algorithm, cheapest link first, under a cap on size."""
    parents, voxels, points = np.arange(len(centres)).astype(np.uint32), np.ones(len(centres), np.int32), counts.copy()
    low, high, ends = centres.copy(), centres.copy(), neighbours.reshape(-1)
    for step in range(len(start) - 1):
        most_joining = _SCRAP_COST * _COST_STEPS / (step + 1)
        for edge in order[start[step] : start[step + 1]]:
            a, b = root(parents, np.uint32(edge // _NEIGHBOURS)), root(parents, np.uint32(ends[edge]))
            lesser = min(voxels[a], voxels[b])
            if a == b or lesser > most_joining or (lesser > 3 and voxels[a] + voxels[b] > _MOST_VOXELS):
                continue
            diagonal = f32(0)
            for axis in range(3):
                diagonal += (max(high[a, axis], high[b, axis]) - min(low[a, axis], low[b, axis])) ** 2
            if diagonal < (_MOST_DIAGONAL_VOXELS * (1.0 if lesser > 3 else 1.3) * sizes_m[a]) ** 2:
                a, b = (a, b) if voxels[a] >= voxels[b] else (b, a)
                parents[b], voxels[a], points[a] = a, voxels[a] + voxels[b], points[a] + points[b]
                for axis in range(3):
                    low[a, axis], high[a, axis] = min(low[a, axis], low[b, axis]), max(high[a, axis], high[b, axis])
    numbers, count = np.full(len(centres), -1, np.int32), 0
    for i in range(len(centres)):
        if parents[i] == i and points[i] >= _FEWEST_POINTS:
            numbers[i], count = count, count + 1
    for i in range(len(centres)):
        numbers[i] = numbers[root(parents, np.uint32(i))]
    return numbers, count
