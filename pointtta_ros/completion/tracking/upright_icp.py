"""Aligning two small float32 clouds by a turn about z and a shift. Both should be near the origin."""

import math

import numpy as np

from pointtta_ros.geometry.nearby import by_axis, move_into, nearest_rows
from pointtta_ros.kernels import kernel

_STEPS = 12


@kernel(fastmath=True)
def probe_normals(points: np.ndarray, count: int, radius_m: float) -> np.ndarray:
    """Normals at the leading `count` points. Each is as long as its surroundings are flat: 0 on a lone LiDAR ring."""
    xyz = by_axis(points)
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    normals, reach = np.zeros((min(count, len(points)), 3), np.float32), np.float32(radius_m * radius_m)
    for p in range(len(normals)):
        n = sx = sy = sz = xx = xy = xz = yy = yz = zz = np.float32(0)
        for i in range(len(xs)):
            x, y, z = xs[i] - xs[p], ys[i] - ys[p], zs[i] - zs[p]
            near = np.float32(x * x + y * y + z * z < reach)
            x, y, z = x * near, y * near, z * near
            n, sx, sy, sz = n + near, sx + x, sy + y, sz + z
            xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        if n < 4:
            continue
        unit = 1.0 / (xx + yy + zz - (sx * sx + sy * sy + sz * sz) / n + 1e-30)
        a, b, c = (xx - sx * sx / n) * unit, (xy - sx * sy / n) * unit, (xz - sx * sz / n) * unit
        d, e, f = (yy - sy * sy / n) * unit, (yz - sy * sz / n) * unit, (zz - sz * sz / n) * unit
        # The adjugate of a flat patch's covariance is nearly the outer product of its normal.
        A, B, C, D, E, F = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
        u, v, w = (A, B, C) if max(D, F) <= A else (B, D, E) if D >= F else (C, E, F)
        u, v, w = A * u + B * v + C * w, B * u + D * v + E * w, C * u + E * v + F * w
        thickness = (a * A + b * B + c * C) / (A + D + F + 1e-12)
        length = (
            min(10 * float(A + D + F), 1.0) / (1 + (thickness / 0.06) ** 2) / math.sqrt(u * u + v * v + w * w + 1e-30)
        )
        normals[p, 0], normals[p, 1], normals[p, 2] = u * length, v * length, w * length
    return normals


@kernel(fastmath=True)
def misfit(
    source: np.ndarray, normals: np.ndarray, T_target_source: np.ndarray, target: np.ndarray, radius_m: float
) -> float:
    """From 0, if the target has points on the source's surface everywhere, to 1, if they are well off it or absent."""
    placed = move_into(np.empty_like(source), T_target_source, source, 1.0)
    turned = move_into(np.empty_like(source), T_target_source, normals, 0.0)
    found, distances = nearest_rows(placed, by_axis(target))
    total = 0.0
    for i, j in enumerate(found):
        off = flatness = 0.0
        for axis in range(3):
            off += (placed[i, axis] - target[j, axis]) * turned[i, axis]
            flatness += turned[i, axis] ** 2
        across = 3 * abs(off) + (1 - math.sqrt(flatness)) * distances[i]
        total += 1.0 if distances[i] > radius_m else min(across / radius_m, 1.0)
    return total / len(source)


@kernel(fastmath=True)
def aligned(
    source: np.ndarray, normals: np.ndarray, T_target_source: np.ndarray, target: np.ndarray, radius_m: float
) -> np.ndarray:
    """A better T_target_source, by robust point-to-plane steps that look ever less far.

    A weak point-to-point term holds what the planes leave free.
    """
    xyz, T = by_axis(target), T_target_source.copy()
    placed, turned, system = np.empty_like(source), np.empty_like(source), np.empty((4, 5))
    reach_m = radius_m
    for _ in range(_STEPS):
        move_into(placed, T, source, 1.0)
        move_into(turned, T, normals, 0.0)
        found, distances = nearest_rows(placed, xyz)
        system[:] = 0.0
        for i, j in enumerate(found):
            if distances[i] > radius_m:
                continue
            x, y = placed[i, 0], placed[i, 1]
            dx, dy, dz = target[j, 0] - x, target[j, 1] - y, target[j, 2] - placed[i, 2]
            nx, ny, nz = turned[i, 0], turned[i, 1], turned[i, 2]
            off = nx * dx + ny * dy + nz * dz
            weight = 1 / (1 + (distances[i] / reach_m) ** 4)  # a far match is of a part that only one cloud has
            _add(
                system,
                (1.0 * nx, 1.0 * ny, 1.0 * nz, 1.0 * (x * ny - y * nx), 1.0 * off),
                weight / (1 + (2 * off / reach_m) ** 2),
            )
            _add(system, (1.0, 0.0, 0.0, -1.0 * y, 1.0 * dx), 0.005 * weight)
            _add(system, (0.0, 1.0, 0.0, 1.0 * x, 1.0 * dy), 0.005 * weight)
        for a in range(4):
            system[a, a] += 0.05 * (100 * radius_m**2 if a == 3 else 20.0 if a == 2 else 1.0)
        for a in range(4):  # Gauss-Jordan; the system is positive definite
            for other in range(4):
                factor = system[other, a] / system[a, a] if other != a else 0.0
                for b in range(5):
                    system[other, b] -= factor * system[a, b]

        yaw = system[3, 4] / system[3, 3]
        c, s, motion_m = math.cos(yaw), math.sin(yaw), 8 * radius_m * abs(yaw)
        for b in range(4):
            T[0, b], T[1, b] = c * T[0, b] - s * T[1, b], s * T[0, b] + c * T[1, b]
        for a in range(3):
            T[a, 3] += system[a, 4] / system[a, a]
            motion_m += abs(system[a, 4] / system[a, a])
        if motion_m < 0.03 * radius_m and reach_m < 0.5 * radius_m:
            break
        reach_m = max(0.35 * radius_m, min(reach_m, 0.3 * radius_m + 2 * motion_m))
    return T


@kernel(fastmath=True, inline="always")
def _add(system: np.ndarray, row: tuple, weight: float) -> None:
    for a in range(4):
        for b in range(5):
            system[a, b] += weight * row[a] * row[b]
