"""The large planes in a sample of a scan, and how each is described to the layout network."""

import math
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.neighbours import thinnest_axis
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.kernels import kernel

f32: Any = np.float32
PLANES, DESCRIBED_POINTS = 6, 160
POINT_FEATURES, PLANE_FEATURES = 8, 20
_FREE_PLANES = 3  # the others lie about level, so that a sliver of floor is found among walls
_LEVEL_COS = math.cos(math.radians(35))
_THICKNESS_SHARE, _THICKEST_M = 0.009, 0.15  # of a point's range, and at most
_FEWEST_INLIERS = 12
_DRAWS = np.random.default_rng(0).random((3, 160))  # fixed, so that a scan always gives the same planes
_FEWEST_DRAWS, _CLEAN_DRAWS = 24, 6.0  # the search ends once so many are likely to have lain on the best plane


class Planes(NamedTuple):
    """Up to PLANES, in the order in which they were found. Each faces the origin."""

    normals: np.ndarray
    offsets_m: np.ndarray  # the origin's height above each
    of_sample: np.ndarray  # each sample point's plane, or -1


def ray_spread(points: np.ndarray) -> tuple[float, float]:
    """Of the directions to the points: the length of their mean, and the share within 66 degrees of z."""
    rays, count = unit(points), max(len(points), 1)
    return math.hypot(*np.ones(len(rays), rays.dtype) @ rays) / count, np.count_nonzero(rays[:, 2] > 0.4) / count


def usual_up(sample: np.ndarray) -> np.ndarray:
    """z, or -y if the points lie ahead along z, as in a camera's optical frame."""
    return np.array([0.0, -1.0, 0.0] if ray_spread(sample)[1] > 0.95 else [0.0, 0.0, 1.0])


def find_planes(scan: LevelScan, likely_up: np.ndarray) -> Planes:
    # A far origin says nothing of the noise.
    reach_m = np.minimum(
        np.sqrt(np.square(scan.sample).sum(1)), f32(min(10 * scan.spread_m, _THICKEST_M / _THICKNESS_SHARE))
    )
    return Planes(*_sequential_ransac(scan.sample, f32(_THICKNESS_SHARE) * reach_m, likely_up))


@kernel(fastmath=True)
def _sequential_ransac(points: np.ndarray, tolerances_m: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, ...]:
    normals, offsets, of_sample = np.zeros((PLANES, 3)), np.zeros(PLANES), np.full(len(points), -1, np.int32)
    rest, rows, found = np.empty((4, len(points)), f32), np.empty(len(points), np.int64), 0
    taken = np.zeros(len(points), np.bool_)
    for attempt in range(PLANES):
        count = 0
        for i in range(len(points)):
            rest[0, count], rest[1, count], rest[2, count] = points[i, 0], points[i, 1], points[i, 2]
            rest[3, count], rows[count] = tolerances_m[i], i
            count += not taken[i]
        if count < _FEWEST_INLIERS:
            break
        x, y, z, offset = _most_voted(rest, count, up, 0.0 if attempt < _FREE_PLANES else _LEVEL_COS)
        inliers = 0
        for _ in range(3):
            x, y, z, offset, inliers = _refitted(rest, count, x, y, z, offset)
        if inliers < _FEWEST_INLIERS:
            continue
        for k in range(count):
            apart = abs(rest[0, k] * x + rest[1, k] * y + rest[2, k] * z + offset) / rest[3, k]
            taken[rows[k]], of_sample[rows[k]] = apart < 2, found if apart < 1 else -1
        sign = math.copysign(1, offset)
        normals[found, 0], normals[found, 1], normals[found, 2] = sign * x, sign * y, sign * z
        offsets[found], found = sign * offset, found + 1
    return normals[:found], offsets[:found], of_sample


@kernel(fastmath=True, error_model="numpy")
def _most_voted(rest: np.ndarray, count: int, up: np.ndarray, least_cos: float) -> tuple[float, float, float, float]:
    xs, ys, zs, tolerances = rest[0], rest[1], rest[2], rest[3]
    best, most = (0.0, 0.0, 1.0, 0.0), -count
    for draw in range(_DRAWS.shape[1]):
        if draw >= _FEWEST_DRAWS and draw * (most / count) ** 3 > _CLEAN_DRAWS:
            break
        a, b, c = int(_DRAWS[0, draw] * count), int(_DRAWS[1, draw] * count), int(_DRAWS[2, draw] * count)
        ux, uy, uz = xs[b] - xs[a], ys[b] - ys[a], zs[b] - zs[a]
        vx, vy, vz = xs[c] - xs[a], ys[c] - ys[a], zs[c] - zs[a]
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = f32(math.sqrt(float(x) ** 2 + float(y) ** 2 + float(z) ** 2))
        if length > 1e-30 and abs(x * up[0] + y * up[1] + z * up[2]) >= least_cos * length:
            x, y, z = x / length, y / length, z / length
        else:  # a draw that is no use becomes a level plane through one point
            x, y, z = f32(up[0]), f32(up[1]), f32(up[2])
        offset, votes = -(x * xs[a] + y * ys[a] + z * zs[a]), f32(0)
        # A slice through walls has as many points beside it as on it. A LiDAR's level beam is no plane either.
        most_tolerance = f32(abs(offset) / 2 if least_cos else 1e9)
        for i in range(count):
            apart = abs(x * xs[i] + y * ys[i] + z * zs[i] + offset)
            vote = f32(1) if apart < tolerances[i] else f32(-0.4) if apart < f32(3) * tolerances[i] else f32(0)
            votes += vote if tolerances[i] < most_tolerance else f32(0)
        if votes > most:
            best, most = (np.float64(x), np.float64(y), np.float64(z), np.float64(offset)), int(votes)
    return best


@kernel(fastmath=True, error_model="numpy")
def _refitted(
    rest: np.ndarray, count: int, x: float, y: float, z: float, offset: float
) -> tuple[float, float, float, float, int]:
    """Least squares over the inliers, each weighted by its precision and by how well it fits."""
    inliers = 0
    total = sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for i in range(count):
        a, b, c = 1.0 * rest[0, i], 1.0 * rest[1, i], 1.0 * rest[2, i]  # in float64
        fit = max(1 - ((a * x + b * y + c * z + offset) / rest[3, i]) ** 2, 0.0)
        w, inliers = fit * fit / rest[3, i], inliers + (fit > 0)
        total, sx, sy, sz, xx, xy = total + w, sx + w * a, sy + w * b, sz + w * c, xx + w * a * a, xy + w * a * b
        xz, yy, yz, zz = xz + w * a * c, yy + w * b * b, yz + w * b * c, zz + w * c * c
    if inliers < _FEWEST_INLIERS:
        return x, y, z, offset, 0
    a, b, c = sx / total, sy / total, sz / total
    x, y, z = thinnest_axis(xx - sx * a, xy - sx * b, xz - sx * c, yy - sy * b, yz - sy * c, zz - sz * c, x, y, z)
    return x, y, z, -(x * a + y * b + z * c), inliers


def described(scan: LevelScan, planes: Planes) -> tuple[np.ndarray, np.ndarray]:
    """For each plane, and first for one across the line of sight: the sample as it lies to it, and facts about it."""
    centre = scan.sample.mean(0, float)
    distance_m = math.hypot(*centre)
    across = -centre / distance_m if distance_m else np.array([0.0, 0.0, 1.0])
    normals, offsets = np.concatenate([across[None], planes.normals]), np.append(distance_m, planes.offsets_m)
    lopsided, ahead = ray_spread(scan.sample)
    sizes = math.log(scan.spread_m), math.log(min(scan.range_m / scan.spread_m, 50)), math.log(len(scan.points)) / 3 - 3
    shared = np.array([*sizes, lopsided, ahead, scan.sensor_known])
    return _described(scan.sample, planes.of_sample + 1, normals, offsets, usual_up(scan.sample), scan.spread_m, shared)


@kernel(fastmath=True, error_model="numpy", inline="always")
def squashed(value: float) -> float:
    """A signed root: even near zero, and tame far from it."""
    return f32(value) / np.sqrt(f32(1) + abs(f32(value)))


@kernel(fastmath=True, error_model="numpy")
def _described(
    points: np.ndarray,
    owners: np.ndarray,
    normals: np.ndarray,
    offsets: np.ndarray,
    up: np.ndarray,
    spread_m: float,
    shared: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    each = np.empty((len(normals), DESCRIBED_POINTS, POINT_FEATURES), f32)
    whole, misfits = np.zeros((len(normals), PLANE_FEATURES), f32), np.empty(len(points))
    for p in range(len(normals)):
        nx, ny, nz, offset = normals[p, 0], normals[p, 1], normals[p, 2], offsets[p]
        ux, uy, uz = (0.0, nz, -ny) if abs(nx) < 0.7 else (-nz, 0.0, nx)
        shrink = 1 / math.sqrt(ux * ux + uy * uy + uz * uz)
        ux, uy, uz = ux * shrink, uy * shrink, uz * shrink
        vx, vy, vz = ny * uz - nz * uy, nz * ux - nx * uz, nx * uy - ny * ux
        count = under = 0
        su = sv = uu = uv = vv = 0.0
        for i in range(len(points)):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            height = x * nx + y * ny + z * nz + offset
            under += height < -0.05 * spread_m
            if p == 0 or owners[i] == p:
                u, v = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz
                su, sv, uu, uv, vv = su + u, sv + v, uu + u * u, uv + u * v, vv + v * v
                misfits[count], count = abs(height), count + 1
        su, sv = su / count, sv / count
        uu, uv, vv = uu / count - su * su, uv / count - su * sv, vv / count - sv * sv
        turn, half = 0.5 * math.atan2(2 * uv, uu - vv), math.hypot((uu - vv) / 2, uv)
        cos, sin = math.cos(turn), math.sin(turn)
        long = math.sqrt(max((uu + vv) / 2 + half, 0.0)) + 0.01 * spread_m
        wide = math.sqrt(max((uu + vv) / 2 - half, 0.0)) + 0.01 * spread_m
        foot = math.hypot(su, sv) + 0.05 * spread_m
        for k in range(DESCRIBED_POINTS):
            i = k % len(points)
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            u, v = x * ux + y * uy + z * uz - su, x * vx + y * vy + z * vz - sv
            height, reach = x * nx + y * ny + z * nz + offset, math.sqrt(x * x + y * y + z * z) + 1e-9
            row = each[p, k]
            row[0], row[1] = squashed(height / spread_m * 3), height / (abs(height) + 0.03 * spread_m)
            row[2], row[3] = squashed(abs(cos * u + sin * v) / long), squashed(abs(cos * v - sin * u) / wide)
            row[4], row[5] = squashed((u * su + v * sv) / foot / spread_m), (height - offset) / reach
            row[6], row[7] = squashed(min(reach / spread_m, 50)), (owners[i] == p) - 0.5 * (owners[i] == 0)
        facts = (
            1.0 * (p == 0),
            2 * math.sqrt(count / len(points)),
            2 * math.sqrt(under / len(points)),
            math.log(np.sort(misfits[:count])[int(0.68 * count)] / spread_m + 1e-4) / 2 + 2,
            math.log(long / spread_m),
            math.log(wide / spread_m),
            math.log(min(offset / spread_m, 50) + 0.02),
            math.log(min(offset, 20) + 0.02),
            math.log(min(foot / spread_m, 50)),
            nx * up[0] + ny * up[1] + nz * up[2],
            nz,
            abs(nz),
            abs(ny),
            p / PLANES,
        )
        for column, fact in enumerate(facts):
            whole[p, column] = fact
        for column in range(len(shared)):
            whole[p, len(facts) + column] = shared[column]
    return each, whole
