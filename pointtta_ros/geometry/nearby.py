"""Nearest points within a radius, and moves, for the small clouds of single objects. All float32."""

import math

import numpy as np
from numba import njit

_MAX_CELLS = 40  # along each axis


@njit(cache=True, nogil=True)
def point_grid(points: np.ndarray, radius_m: float) -> tuple:
    """The points sorted into cells, for `search_grid` at this radius or less."""
    low, shape = np.empty(3), np.empty(3, np.int64)
    extent, cell_m = np.empty(3), radius_m
    for axis in range(3):
        least = most = points[0, axis]
        for i in range(len(points)):
            least, most = min(least, points[i, axis]), max(most, points[i, axis])
        low[axis], extent[axis] = least, most - least
        cell_m = max(cell_m, extent[axis] / _MAX_CELLS)
    for axis in range(3):
        shape[axis] = int(extent[axis] / cell_m) + 1
    cells, start = np.empty(len(points), np.int32), np.zeros(shape[0] * shape[1] * shape[2] + 2, np.int32)
    for i in range(len(points)):
        cell = 0
        for axis in range(3):
            cell = cell * shape[axis] + min(int((points[i, axis] - low[axis]) / cell_m), shape[axis] - 1)
        cells[i] = cell
        start[cell + 2] += 1
    for cell in range(2, len(start)):
        start[cell] += start[cell - 1]
    held, rows = np.empty((len(points), 3), np.float32), np.empty(len(points), np.int32)
    for i in range(len(points)):
        slot = start[cells[i] + 1]
        start[cells[i] + 1] += 1
        held[slot, 0], held[slot, 1], held[slot, 2], rows[slot] = points[i, 0], points[i, 1], points[i, 2], i
    return held, rows, start, low, shape, 1 / cell_m


@njit(cache=True, nogil=True, fastmath=True)
def search_grid(grid: tuple, queries: np.ndarray, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
    held, rows, start, low, shape, per_metre = grid
    found, distances = np.full(len(queries), -1, np.int32), np.empty(len(queries), np.float32)
    for q in range(len(queries)):
        x, y, z = queries[q, 0], queries[q, 1], queries[q, 2]
        i, j = math.floor((x - low[0]) * per_metre), math.floor((y - low[1]) * per_metre)
        k = math.floor((z - low[2]) * per_metre)
        bottom, top = max(k - 1, 0), min(k + 2, shape[2])
        least, best = np.float32(radius_m * radius_m), -1
        if bottom < top:
            for a in range(max(i - 1, 0), min(i + 2, shape[0])):
                for b in range(max(j - 1, 0), min(j + 2, shape[1])):
                    column = (a * shape[1] + b) * shape[2]
                    for slot in range(start[column + bottom], start[column + top]):
                        squared = (held[slot, 0] - x) ** 2 + (held[slot, 1] - y) ** 2 + (held[slot, 2] - z) ** 2
                        if squared < least:
                            least, best = squared, slot
        distances[q] = math.sqrt(least)
        if best >= 0:
            found[q] = rows[best]
    return found, distances


@njit(cache=True, nogil=True)
def nearest_within(queries: np.ndarray, points: np.ndarray, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Each query's nearest row of `points` and its distance; -1 and `radius_m` where none is that near."""
    return search_grid(point_grid(points, radius_m), queries, radius_m)


@njit(cache=True, nogil=True, fastmath=True)
def move_into(result: np.ndarray, T_target_source: np.ndarray, rows: np.ndarray, w: float) -> np.ndarray:
    """Fills `result` with transformed points (`w` = 1) or directions (`w` = 0), without numpy's temporaries."""
    T = T_target_source
    a, b, c, d, e, f, g, h, k = T[0, 0], T[0, 1], T[0, 2], T[1, 0], T[1, 1], T[1, 2], T[2, 0], T[2, 1], T[2, 2]
    tx, ty, tz = w * T[0, 3], w * T[1, 3], w * T[2, 3]
    for i in range(len(result)):
        x, y, z = rows[i, 0], rows[i, 1], rows[i, 2]
        result[i, 0] = a * x + b * y + c * z + tx
        result[i, 1] = d * x + e * y + f * z + ty
        result[i, 2] = g * x + h * y + k * z + tz
    return result


@njit(cache=True, nogil=True)
def moved(T_target_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    return move_into(np.empty((len(points), 3), np.float32), T_target_source, points, 1.0)


@njit(cache=True, nogil=True, fastmath=True)
def borrowed_normals(
    points: np.ndarray, eye: np.ndarray, surface: np.ndarray, normals: np.ndarray, radius_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's normal from the surface, or else towards the eye, and whether the point is no stray.

    A stray is near neither the surface nor two other points; a part that the surface lacks is many points together.
    """
    found, _ = nearest_within(points, surface, radius_m)
    result, kept = np.empty((len(points), 3), np.float32), np.ones(len(points), np.bool_)
    apart, count = np.empty(len(points), np.int64), 0
    for i, j in enumerate(found):
        if j >= 0:
            result[i, 0], result[i, 1], result[i, 2] = normals[j, 0], normals[j, 1], normals[j, 2]
        else:
            x, y, z = eye[0] - points[i, 0], eye[1] - points[i, 1], eye[2] - points[i, 2]
            length = math.sqrt(x * x + y * y + z * z) + 1e-20
            result[i, 0], result[i, 1], result[i, 2] = x / length, y / length, z / length
            apart[count] = i
            count += 1
    for i in apart[:count]:
        company = -1
        for j in apart[:count]:
            x, y, z = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
            company += x * x + y * y + z * z < radius_m * radius_m
            if company == 2:
                break
        kept[i] = company == 2
    return result, kept
