"""Patches as the nodes of a graph, described for the graph network. The sensor is at the origin, and z is up."""

import math
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.completion.scene.neighbours import nearest_neighbours, thinnest_axis
from pointtta_ros.completion.scene.patches import NO_SUPPORT_M, Patches, Surfels, link
from pointtta_ros.completion.scene.planes import squashed
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.kernels import kernel

f32: Any = np.float32
_NEAR_RANKS = np.array([0, 1, 2, 3, 4, 5, 6, 9, 13, 19])  # the last few reach across what hides part of an object
_BESIDE = 3  # neighbours as the sensor sees them, which tell what hides what
EDGES = len(_NEAR_RANKS) + _BESIDE
NODE_FEATURES, EDGE_FEATURES = 24, 16
PATCH_VOXELS = 6.0  # about how far apart patches are


class Graph(NamedTuple):
    """A row for each patch."""

    centres: np.ndarray
    pitches_m: np.ndarray  # the unit of its lengths
    neighbours: np.ndarray  # P x EDGES
    nodes: np.ndarray  # P x NODE_FEATURES
    edges: np.ndarray  # P x EDGES x EDGE_FEATURES
    gaps_m: np.ndarray  # P x EDGES: between the nearest surfels; a guess where the patches do not touch


def patch_graph(surfels: Surfels, patches: Patches, range_m: float) -> Graph:
    centres, normals, pitches_m, radii_m, nodes = _nodes(
        *surfels, patches.normals, patches.members, patches.start, range_m
    )
    near = nearest_neighbours(centres, _NEAR_RANKS[-1] + 1)[:, _NEAR_RANKS]
    neighbours = np.concatenate([near, nearest_neighbours(unit(centres), _BESIDE)], 1)
    contacts = _contacts(surfels.centres, patches.normals, patches.neighbours, patches.of_surfel, neighbours)
    return Graph(
        centres, pitches_m, neighbours, nodes, *_edges(centres, normals, pitches_m, radii_m, neighbours, contacts)
    )


@kernel(fastmath=True, error_model="numpy")
def _nodes(
    points: np.ndarray,
    sizes_m: np.ndarray,
    counts: np.ndarray,
    heights_m: np.ndarray,
    point_normals: np.ndarray,
    members: np.ndarray,
    start: np.ndarray,
    range_m: float,
) -> tuple[np.ndarray, ...]:
    count = len(start) - 1
    centres, normals = np.empty((count, 3), f32), np.empty((count, 3), f32)
    pitches_m, radii_m, nodes = np.empty(count, f32), np.empty(count, f32), np.empty((count, NODE_FEATURES), f32)
    for p in range(count):
        first, voxels = members[start[p]], start[p + 1] - start[p]
        sx = sy = sz = xx = xy = xz = yy = yz = zz = mx = my = mz = low = high = f32(0)
        returns = 0
        for i in members[start[p] : start[p + 1]]:
            x, y, z = points[i, 0] - points[first, 0], points[i, 1] - points[first, 1], points[i, 2] - points[first, 2]
            sx, sy, sz, xx, xy, xz = sx + x, sy + y, sz + z, xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz, low, high = yy + y * y, yz + y * z, zz + z * z, min(low, z), max(high, z)
            mx, my, mz = mx + point_normals[i, 0], my + point_normals[i, 1], mz + point_normals[i, 2]
            returns += counts[i]
        share = f32(1 / voxels)
        sx, sy, sz = sx * share, sy * share, sz * share
        xx, xy, xz = xx * share - sx * sx, xy * share - sx * sy, xz * share - sx * sz
        yy, yz, zz = yy * share - sy * sy, yz * share - sy * sz, zz * share - sz * sz
        cx, cy, cz = points[first, 0] + sx, points[first, 1] + sy, points[first, 2] + sz
        nx, ny, nz = thinnest_axis(xx, xy, xz, yy, yz, zz, mx, my, mz)
        thin = max(xx * nx * nx + yy * ny * ny + zz * nz * nz + 2 * (xy * nx * ny + xz * nx * nz + yz * ny * nz), 0)
        total, squares = xx + yy + zz, xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)
        split = math.sqrt(max(2 * (squares - thin * thin) - (total - thin) ** 2, 0))
        bulge = 0.0  # normals that spread apart belong to a convex surface
        for i in members[start[p] : start[p + 1]]:
            bulge += (points[i, 0] - cx) * point_normals[i, 0] + (points[i, 1] - cy) * point_normals[i, 1]
            bulge += (points[i, 2] - cz) * point_normals[i, 2]
        size, level = sizes_m[first], math.sqrt(cx * cx + cy * cy) + 1e-9
        reach, supported = math.sqrt(level * level + cz * cz), heights_m[first] < NO_SUPPORT_M
        height = heights_m[first] + sz if supported else 0.0
        centres[p, 0], centres[p, 1], centres[p, 2], normals[p, 0], normals[p, 1], normals[p, 2] = (
            cx,
            cy,
            cz,
            nx,
            ny,
            nz,
        )
        pitches_m[p], radii_m[p] = PATCH_VOXELS * size, math.sqrt(max(total, 0))
        features = (
            math.log(size) / 1.5 + 2.3,
            math.log(size / reach) * 2 + 9,
            math.log(reach / range_m),
            math.log(voxels) - 2.5,
            math.log(returns * share) - 1,
            radii_m[p] / size - 2.0,
            2 * squashed(3 * math.sqrt(thin) / size) - 1.0,
            math.sqrt(max(total - thin - split, 0) / 2) / size - 1,
            math.sqrt(max(zz, 0)) / size - 1,
            (high - low) / size / 3 - 1.0,
            2 * nz,
            2 * (nx * cx + ny * cy) / level + 1,
            2 * (ny * cx - nx * cy) / level,
            3 * (nx * cx + ny * cy + nz * cz) / reach + 2,
            5 * math.sqrt(mx * mx + my * my + mz * mz) * share - 4.5,
            1.0 * squashed(4 * bulge * share / size),
            2 * cz / reach,
            1.0 - supported,
            1.0 * squashed(height / pitches_m[p]) - 1,
            math.tanh((height + low - sz) / size / 4) * 2 - 1,
            math.tanh(height * 4) * 2 - 1,
            math.tanh(height - 1.7) * 1.5,
            1.0 * squashed(height / 2),
            1.0 * squashed(cz - height),
        )
        for column, feature in enumerate(features):
            nodes[p, column] = feature
    return centres, normals, pitches_m, radii_m, nodes


@kernel(fastmath=True, error_model="numpy")
def _contacts(
    points: np.ndarray, normals: np.ndarray, links: np.ndarray, of_surfel: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """Over the links from each patch to each neighbour: their count, least length, and sums of step and fold."""
    contacts, k = np.zeros((len(neighbours), EDGES, 4), f32), 0
    for i in range(len(points)):
        for j in links[i]:
            a, b = of_surfel[i], of_surfel[j]
            if a == b or a < 0 or b < 0:
                continue
            length, step, fold = link(points, normals, i, j)
            if k == EDGES or neighbours[a, k] != b:
                k = 0
                while k < EDGES and neighbours[a, k] != b:
                    k += 1
            if k < EDGES:
                contacts[a, k, 1] = min(contacts[a, k, 1], length) if contacts[a, k, 0] else length
                contacts[a, k, 0] += 1
                contacts[a, k, 2] += step
                contacts[a, k, 3] += fold
    return contacts


@kernel(fastmath=True, error_model="numpy")
def _edges(
    centres: np.ndarray,
    normals: np.ndarray,
    pitches_m: np.ndarray,
    radii_m: np.ndarray,
    neighbours: np.ndarray,
    contacts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    edges, gaps_m = np.empty((len(centres), EDGES, EDGE_FEATURES), f32), np.empty((len(centres), EDGES), f32)
    for a in range(len(centres)):
        cx, cy, cz, per_pitch = centres[a, 0], centres[a, 1], centres[a, 2], f32(1) / pitches_m[a]
        level, per_voxel = np.sqrt(cx * cx + cy * cy) + f32(1e-9), per_pitch * f32(PATCH_VOXELS)
        reach = np.sqrt(level * level + cz * cz)
        for k in range(EDGES):
            b, first = neighbours[a, k], k
            for earlier in range(k if k >= len(_NEAR_RANKS) else 0):
                first = min(first, earlier if neighbours[a, earlier] == b else k)
            x, y, z = centres[b, 0] - cx, centres[b, 1] - cy, centres[b, 2] - cz
            length = np.sqrt(x * x + y * y + z * z) + f32(1e-9)
            here = normals[a, 0] * x + normals[a, 1] * y + normals[a, 2] * z
            there = normals[b, 0] * x + normals[b, 1] * y + normals[b, 2] * z
            cos = normals[a, 0] * normals[b, 0] + normals[a, 1] * normals[b, 1] + normals[a, 2] * normals[b, 2]
            links = contacts[a, first, 0]
            gap = contacts[a, first, 1] if links else max(length - radii_m[a] - radii_m[b], pitches_m[a] / f32(3))
            gaps_m[a, k], each = gap, f32(1) / max(links, f32(1))
            features = (
                squashed(min(max((x * cx + y * cy) / level * per_pitch, f32(-20)), f32(20))),
                squashed((y * cx - x * cy) / level * per_pitch),
                squashed(z * per_pitch),
                squashed(min(max((x * cx + y * cy + z * cz) / reach * per_pitch, f32(-20)), f32(20))),
                squashed(min(length * per_pitch, f32(20))) - f32(1),
                f32(2) * here / length,
                f32(2) * there / length,
                squashed(min(abs(here) * per_voxel, f32(16))) - f32(1),
                squashed(min(abs(there) * per_voxel, f32(16))) - f32(1),
                f32(2) * np.sqrt(max(f32(1) - cos, f32(0))) - f32(1),
                f32(2) * f32(links > 0) - f32(1),
                np.sqrt(links) / f32(3),
                squashed(min(gap * per_voxel, f32(20))) - f32(1.5),
                f32(2) * squashed(min(contacts[a, first, 2] * each * per_voxel, f32(9))),
                f32(4) * contacts[a, first, 3] * each,
                f32(k >= len(_NEAR_RANKS)),
            )
            for column, feature in enumerate(features):
                edges[a, k, column] = feature
    return edges, gaps_m
