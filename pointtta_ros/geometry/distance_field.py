"""A signed distance field whose cells each hold the plane of the nearest surface point, in 32 bits.

One read gives a point's distance and its gradient, and a whole organ fits in a CPU's cache.
Bits 0-20 are the outward normal (7 an axis) and bits 21-31 the distance at the cell's centre.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

NORMAL_STEPS = 63.0
DISTANCE_STEPS = 32.0  # a cell, so distances saturate at 32 cells

f32 = np.float32


class DistanceField(NamedTuple):
    """Cell (i, j, k) is centred at (i, j, k) * `cell`."""

    planes: np.ndarray  # X x Y x Z, int32
    cell: float

    def coarser(self, stride: int) -> "DistanceField":
        planes = self.planes[::stride, ::stride, ::stride]
        distances = np.round((planes >> 21) / stride).astype(np.int32)
        return DistanceField((planes & 0x1FFFFF) | (distances << 21), self.cell * stride)

    def at_centres(self) -> np.ndarray:
        """The signed distance of every cell's centre: negative inside."""
        return (self.planes >> 21).astype(f32) * f32(self.cell / DISTANCE_STEPS)

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signed distances and outward normals."""
        found = _planes_at(self.planes, f32(self.cell), np.ascontiguousarray(points, f32))
        return found[:, 3], found[:, :3]

    def depth_crossed(self, viewpoint: np.ndarray, points: np.ndarray, short_by: float) -> np.ndarray:
        """How deep under the surface each ray goes on its way from the viewpoint to `short_by` before its point."""
        points = np.ascontiguousarray(points, f32)
        return _depth_crossed(self.planes, f32(self.cell), viewpoint.astype(f32), points, f32(short_by))


def build_field(vertices: np.ndarray, faces: np.ndarray, cell: float, margin: float) -> DistanceField:
    """The field of a mesh that lies at least `margin` inside the positive octant. Winding does not matter."""
    triangles = np.ascontiguousarray(vertices[faces] / cell)
    shape = tuple(np.ceil((vertices.max(0) + margin) / cell).astype(int) + 1)
    nearest, squared = np.full(shape, -1, np.int32), np.full(shape, np.inf, f32)
    _nearest_in_band(triangles, nearest, squared)
    for x, y, z in [(1, 1, 1), (-1, -1, -1), (1, -1, 1), (-1, 1, 1), (1, 1, -1)]:
        _hand_on(triangles, nearest, squared, x, y, z)
    return DistanceField(_packed_planes(triangles, nearest, _inside(triangles, shape)), cell)


def _inside(triangles: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Crossing parity from both ends of three axes. A hole spoils one vote of a line, and is outvoted."""
    votes = np.zeros(shape, np.uint8)
    for axis in range(3):
        order = np.roll(np.arange(3), -axis)
        crossings = np.zeros(np.array(shape)[order], np.uint8)
        _count_crossings(np.ascontiguousarray(triangles[:, :, order]), crossings)
        before = np.cumsum(crossings, axis=2, dtype=np.uint8)
        votes += ((before & 1) + ((before[:, :, -1:] - before) & 1)).transpose(np.argsort(order))
    return votes > 3


@njit(inline="always", fastmath=True)
def unpacked(word: np.int32) -> tuple[f32, f32, f32, f32]:
    """A cell's normal and its centre's distance in cells."""
    per_step = f32(1 / NORMAL_STEPS)
    return (
        f32(np.int32((word & 127) - 64)) * per_step,
        f32(np.int32(((word >> 7) & 127) - 64)) * per_step,
        f32(np.int32(((word >> 14) & 127) - 64)) * per_step,
        f32(np.int32(word >> 21)) * f32(1 / DISTANCE_STEPS),
    )


@njit(inline="always", fastmath=True)
def nearest_centre(position: f32, size: int) -> f32:
    return np.rint(min(max(position, f32(0)), f32(size - 1)))


@njit(fastmath=True, cache=True)
def plane_at(planes: np.ndarray, cell: f32, x: f32, y: f32, z: f32) -> tuple[f32, f32, f32, f32]:
    """The outward normal and signed distance at a point. Past the grid, its edge's planes carry on."""
    x, y, z = x / cell, y / cell, z / cell
    i, j, k = nearest_centre(x, planes.shape[0]), nearest_centre(y, planes.shape[1]), nearest_centre(z, planes.shape[2])
    nx, ny, nz, distance = unpacked(planes[np.uint32(i), np.uint32(j), np.uint32(k)])
    return nx, ny, nz, cell * (distance + nx * (x - i) + ny * (y - j) + nz * (z - k))


@njit(cache=True)
def _planes_at(planes: np.ndarray, cell: f32, points: np.ndarray) -> np.ndarray:
    found = np.empty((len(points), 4), f32)
    for n in range(len(points)):
        found[n, 0], found[n, 1], found[n, 2], found[n, 3] = plane_at(
            planes, cell, points[n, 0], points[n, 1], points[n, 2]
        )
    return found


@njit(fastmath=True, cache=True)
def _depth_crossed(planes: np.ndarray, cell: f32, eye: np.ndarray, points: np.ndarray, short_by: f32) -> np.ndarray:
    depths = np.zeros(len(points), f32)
    for n in range(len(points)):
        dx, dy, dz = points[n, 0] - eye[0], points[n, 1] - eye[1], points[n, 2] - eye[2]
        length = np.sqrt(dx * dx + dy * dy + dz * dz) + f32(1e-6)
        along = length - short_by
        for _ in range(24):
            if along < 0:
                break
            t = along / length
            distance = plane_at(planes, cell, eye[0] + t * dx, eye[1] + t * dy, eye[2] + t * dz)[3]
            depths[n] = max(depths[n], -distance)
            along -= max(abs(distance), 3 * cell)
    return depths


_BAND = 1.6  # cells within this distance of the surface are compared with every triangle in reach


@njit(fastmath=True, cache=True)
def _from_triangle(corners: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The vector from a triangle's nearest point to (x, y, z)."""
    ux, uy, uz = corners[1, 0] - corners[0, 0], corners[1, 1] - corners[0, 1], corners[1, 2] - corners[0, 2]
    vx, vy, vz = corners[2, 0] - corners[0, 0], corners[2, 1] - corners[0, 1], corners[2, 2] - corners[0, 2]
    nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    area = nx * nx + ny * ny + nz * nz
    best, least, over_face = (0.0, 0.0, 0.0), 1e30, area > 1e-18
    for a in range(3):
        b = (a + 1) % 3
        ex, ey, ez = corners[b, 0] - corners[a, 0], corners[b, 1] - corners[a, 1], corners[b, 2] - corners[a, 2]
        px, py, pz = x - corners[a, 0], y - corners[a, 1], z - corners[a, 2]
        if area > 1e-18 and nx * (ey * pz - ez * py) + ny * (ez * px - ex * pz) + nz * (ex * py - ey * px) >= 0:
            continue
        over_face = False
        t = min(max((px * ex + py * ey + pz * ez) / (ex * ex + ey * ey + ez * ez + 1e-18), 0.0), 1.0)
        px, py, pz = px - t * ex, py - t * ey, pz - t * ez
        if px * px + py * py + pz * pz < least:
            best, least = (px, py, pz), px * px + py * py + pz * pz
    if over_face:
        height = (nx * (x - corners[0, 0]) + ny * (y - corners[0, 1]) + nz * (z - corners[0, 2])) / area
        return height * nx, height * ny, height * nz
    return best


@njit(inline="always")
def _span(corners: np.ndarray, axis: int, reach: float) -> tuple[int, int]:
    a, b, c = corners[0, axis], corners[1, axis], corners[2, axis]
    return int(np.ceil(min(a, b, c) - reach)), int(max(a, b, c) + reach) + 1


@njit(cache=True)
def _nearest_in_band(triangles: np.ndarray, nearest: np.ndarray, squared: np.ndarray) -> None:
    for face in range(len(triangles)):
        corners = triangles[face]
        for i in range(*_span(corners, 0, _BAND)):
            for j in range(*_span(corners, 1, _BAND)):
                for k in range(*_span(corners, 2, _BAND)):
                    x, y, z = _from_triangle(corners, float(i), float(j), float(k))
                    if x * x + y * y + z * z < squared[i, j, k]:
                        nearest[i, j, k], squared[i, j, k] = face, x * x + y * y + z * z


@njit(cache=True)
def _hand_on(triangles: np.ndarray, nearest: np.ndarray, squared: np.ndarray, di: int, dj: int, dk: int) -> None:
    """One sweep across the grid, in which each cell outside the band tries the triangles of the cells before it."""
    nx, ny, nz = nearest.shape
    for a, b, c in np.ndindex(nx, ny, nz):
        i, j, k = a if di > 0 else nx - 1 - a, b if dj > 0 else ny - 1 - b, c if dk > 0 else nz - 1 - c
        if squared[i, j, k] < _BAND**2:
            continue
        for face in (nearest[i - di * (a > 0), j, k], nearest[i, j - dj * (b > 0), k], nearest[i, j, k - dk * (c > 0)]):
            if face >= 0 and face != nearest[i, j, k]:
                x, y, z = _from_triangle(triangles[face], float(i), float(j), float(k))
                if x * x + y * y + z * z < squared[i, j, k]:
                    nearest[i, j, k], squared[i, j, k] = face, x * x + y * y + z * z


@njit(cache=True)
def _count_crossings(triangles: np.ndarray, crossings: np.ndarray) -> None:
    """Adds one to the first cell past each place where a line along z meets a triangle."""
    for corners in triangles:
        ux, uy, uz = corners[1, 0] - corners[0, 0], corners[1, 1] - corners[0, 1], corners[1, 2] - corners[0, 2]
        vx, vy, vz = corners[2, 0] - corners[0, 0], corners[2, 1] - corners[0, 1], corners[2, 2] - corners[0, 2]
        area = ux * vy - uy * vx
        if area == 0:
            continue
        for i in range(*_span(corners, 0, 1e-4)):
            for j in range(*_span(corners, 1, 1e-4)):
                # Nudged, so that no line runs exactly through the edges of a mesh made on a grid.
                x, y = i + 1.7e-5 - corners[0, 0], j + 3.1e-5 - corners[0, 1]
                u, v = (x * vy - y * vx) / area, (ux * y - uy * x) / area
                if u >= 0 and v >= 0 and u + v <= 1:
                    crossings[i, j, int(corners[0, 2] + u * uz + v * vz) + 1] += 1


@njit(cache=True)
def _packed_planes(triangles: np.ndarray, nearest: np.ndarray, inside: np.ndarray) -> np.ndarray:
    planes = np.empty(nearest.shape, np.int32)
    for i, j, k in np.ndindex(nearest.shape):
        x, y, z = _from_triangle(triangles[nearest[i, j, k]], i + 1.7e-5, j + 3.1e-5, k + 2.3e-5)
        distance = (np.sqrt(x * x + y * y + z * z) + 1e-12) * (-1 if inside[i, j, k] else 1)
        steps = NORMAL_STEPS / distance
        normal = (round(x * steps) + 64) | (round(y * steps) + 64) << 7 | (round(z * steps) + 64) << 14
        planes[i, j, k] = normal | min(max(round(distance * DISTANCE_STEPS), -1023), 1023) << 21
    return planes
