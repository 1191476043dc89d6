"""Distances from points to a deformed surface, and their derivatives: the rows of an elastic fit."""

from typing import Any

import numpy as np

from pointtta_ros.kernels import kernel
from pointtta_ros.registration.elastic.hinge_kernels import HINGE_COLUMNS, hinge_row, unhinged
from pointtta_ros.registration.organ.distance_field import f32, plane_at
from pointtta_ros.registration.search.descent import cayley_turned

POSE_COLUMNS = 7  # turn, shift, log scale
BIAS_DEGREES = (0, 1, 1, 2, 2, 2, 3, 3, 3, 3)
MOST_STRETCH = 4.0


@kernel(inline="always", fastmath=True)
def relief_stretch(depth: Any, log_relief: Any) -> Any:
    """The factor on a range when inverse depth is shifted. `depth` is 1 where nothing moves."""
    return f32(1) / np.maximum(f32(1) + (f32(1) - np.exp(log_relief)) * (depth - f32(1)), f32(1 / MOST_STRETCH))


@kernel(fastmath=True, error_model="numpy")
def surface_rows(
    planes: np.ndarray,
    cell: f32,
    modes: np.ndarray,
    mode_cell: f32,
    T: np.ndarray,
    points: np.ndarray,
    lens: np.ndarray,
    bias: np.ndarray,
    hinge: np.ndarray,
    weights: np.ndarray,
    feet: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's signed distance, in the points' units, and cosine toward the sensor. `rows` gets the derivatives.

    A point's range grows by the share that `bias` gives it, and `T` takes it into the field. The surface moves by
    `modes @ weights`, read at `feet`: where on the undeformed surface each point lies, updated in place.
    modes: X x Y x Z x 3 x K, on a grid.
    lens: the viewpoint, then two rows that take a unit ray to image coordinates of unit spread.
    bias: none, or the `BIAS_DEGREES` polynomials' weights, perhaps followed by `relief_stretch`'s log_relief.
    hinge: none, or one that turns the surface after the modes have moved it.
    """
    T, bias, weights = T.astype(f32), bias.astype(f32), weights.astype(f32)
    count, first_hinge = len(weights), POSE_COLUMNS + len(bias)
    first, by_hinge = first_hinge + HINGE_COLUMNS * (len(hinge) > 0), np.empty(HINGE_COLUMNS, f32)
    distances, cosines = np.empty(len(points), f32), np.ones(len(points), f32)
    shrink = f32(1) / np.sqrt(T[0, 0] ** 2 + T[1, 0] ** 2 + T[2, 0] ** 2)
    flat, stride, basis, back = modes.reshape(-1), modes.shape[4], np.empty(3 * count, f32), T.T
    for n in range(len(points)):
        px, py, pz = points[n, 0], points[n, 1], points[n, 2]
        dx, dy, dz, stretch = px - lens[0, 0], py - lens[0, 1], pz - lens[0, 2], f32(0)
        if len(bias):
            terms = _polynomials(lens, dx, dy, dz)
            for k in range(len(terms)):
                stretch += terms[k] * bias[k]
            if len(bias) > len(terms):
                shifted = relief_stretch(-dz / lens[0, 2], bias[len(terms)])
                dx, dy, dz = dx * shifted, dy * shifted, dz * shifted
                px, py, pz = dx + lens[0, 0], dy + lens[0, 1], dz + lens[0, 2]
        x, y, z = _turned(T, px + stretch * dx, py + stretch * dy, pz + stretch * dz)
        u, v, w = x + T[0, 3], y + T[1, 3], z + T[2, 3]
        if len(hinge):
            u, v, w = unhinged(hinge, planes, cell, (u, v, w))
        bent = u, v, w
        if count:
            at, share = _simplex(modes.shape, feet[n, 0] / mode_cell, feet[n, 1] / mode_cell, feet[n, 2] / mode_cell)
            u -= _blend(flat, at, share, 0, stride, weights, basis)
            v -= _blend(flat, at, share, 1, stride, weights, basis)
            w -= _blend(flat, at, share, 2, stride, weights, basis)
        a, b, c, r = plane_at(planes, cell, u, v, w)
        feet[n, 0], feet[n, 1], feet[n, 2] = u - r * a, v - r * b, w - r * c
        rest, gain = (a, b, c), shrink
        if len(hinge):
            (a, b, c), growth = hinge_row(hinge, (bent[0] - r * a, bent[1] - r * b, bent[2] - r * c), rest, by_hinge)
            gain *= growth
            for k in range(HINGE_COLUMNS):
                rows[n, first_hinge + k] = -shrink * by_hinge[k]
        a, b, c, r = a * shrink, b * shrink, c * shrink, r * gain
        distances[n] = r
        # Derivatives are taken at the foot. At the noisy point they would favour whatever shrinks the noise.
        rows[n, 0], rows[n, 1], rows[n, 2] = y * c - z * b, z * a - x * c, x * b - y * a
        rows[n, 3], rows[n, 4], rows[n, 5], rows[n, 6] = a, b, c, a * x + b * y + c * z - r
        if len(bias):
            nx, ny, nz = _turned(back, a, b, c)
            dx, dy, dz = dx - r * nx, dy - r * ny, dz - r * nz
            along = nx * dx + ny * dy + nz * dz
            cosines[n] = -along / np.sqrt(dx * dx + dy * dy + dz * dz + f32(1e-9))
            terms = _polynomials(lens, dx, dy, dz)
            for k in range(len(terms)):
                rows[n, POSE_COLUMNS + k] = along * terms[k]
            if len(bias) > len(terms):
                rows[n, POSE_COLUMNS + len(terms)] = along * (-dz / lens[0, 2] - f32(1))
        a, b, c = rest[0] * gain, rest[1] * gain, rest[2] * gain
        one, two, start = np.uint64(count), np.uint64(2 * count), np.uint64(first)
        for m in range(one):
            rows[n, start + m] = -(a * basis[m] + b * basis[one + m] + c * basis[two + m])
    return distances, cosines


@kernel()
def move_pose(T: np.ndarray, step: np.ndarray) -> None:
    """Takes a step in the pose's columns, in place."""
    a, b, c = step[0] / 2, step[1] / 2, step[2] / 2
    grow = np.exp(min(max(step[6], -0.2), 0.2))
    for j in range(3):
        T[0, j], T[1, j], T[2, j] = cayley_turned(T[0, j], T[1, j], T[2, j], a, b, c, grow)
        T[j, 3] += step[3 + j]


@kernel(inline="always", fastmath=True)
def _polynomials(lens: np.ndarray, x: f32, y: f32, z: f32) -> tuple:
    length, edge = np.sqrt(x * x + y * y + z * z + f32(1e-9)), f32(2.5)
    u = min(max((lens[1, 0] * x + lens[1, 1] * y + lens[1, 2] * z) / length, -edge), edge)
    v = min(max((lens[2, 0] * x + lens[2, 1] * y + lens[2, 2] * z) / length, -edge), edge)
    uu, vv = u * u - f32(1), v * v - f32(1)
    return f32(1), u, v, uu, u * v, vv, u * uu - u, v * uu, u * vv, v * vv - v


@kernel(inline="always", fastmath=True)
def _turned(T: np.ndarray, x: f32, y: f32, z: f32) -> tuple[f32, f32, f32]:
    return (
        T[0, 0] * x + T[0, 1] * y + T[0, 2] * z,
        T[1, 0] * x + T[1, 1] * y + T[1, 2] * z,
        T[2, 0] * x + T[2, 1] * y + T[2, 2] * z,
    )


@kernel(fastmath=True)
def _simplex(shape: tuple, x: f32, y: f32, z: f32) -> tuple[tuple, tuple]:
    """The four grid nodes around a point and their weights: half the reads of trilinear interpolation."""
    x, y = min(max(x, f32(0)), f32(shape[0] - 1.001)), min(max(y, f32(0)), f32(shape[1] - 1.001))
    z = min(max(z, f32(0)), f32(shape[2] - 1.001))
    node = (int(x) * shape[1] + int(y)) * shape[2] + int(z)
    a, b, c = (x - np.floor(x), shape[1] * shape[2]), (y - np.floor(y), shape[2]), (z - np.floor(z), 1)
    if a[0] < b[0]:
        a, b = b, a
    if b[0] < c[0]:
        b, c = c, b
    if a[0] < b[0]:
        a, b = b, a
    nodes = (node, node + a[1], node + a[1] + b[1], node + a[1] + b[1] + c[1])
    return nodes, (f32(1) - a[0], a[0] - b[0], b[0] - c[0], c[0])


@kernel(inline="always", fastmath=True)
def _blend(
    flat: np.ndarray, at: tuple, share: tuple, axis: int, stride: int, weights: np.ndarray, basis: np.ndarray
) -> f32:
    """Interpolates one axis of every mode into `basis`, and returns their weighted sum."""
    # Unsigned indices spare the checks for negative ones, which would stop vectorisation.
    a, b = np.uint64((3 * at[0] + axis) * stride), np.uint64((3 * at[1] + axis) * stride)
    c, d = np.uint64((3 * at[2] + axis) * stride), np.uint64((3 * at[3] + axis) * stride)
    total, start = f32(0), np.uint64(axis * len(weights))
    for m in range(np.uint64(len(weights))):
        value = share[0] * flat[a + m] + share[1] * flat[b + m] + share[2] * flat[c + m] + share[3] * flat[d + m]
        basis[start + m] = value
        total += value * weights[m]
    return total
