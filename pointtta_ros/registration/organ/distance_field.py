"""A signed distance field whose cells each hold the plane of the nearest surface point, in 32 bits.

One read gives a point's distance and its gradient, and a whole organ fits in a CPU's cache.
Bits 0-20 are the outward normal (7 an axis) and bits 21-31 the distance at the cell's centre.
"""

from typing import NamedTuple

import numpy as np

from pointtta_ros.kernels import kernel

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

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signed distances and outward normals."""
        found = _planes_at(self.planes, f32(self.cell), np.ascontiguousarray(points, f32))
        return found[:, 3], found[:, :3]

    def depth_crossed(self, viewpoint: np.ndarray, points: np.ndarray, short_by: float) -> np.ndarray:
        """How deep under the surface each ray goes on its way from the viewpoint to `short_by` before its point."""
        points = np.ascontiguousarray(points, f32)
        return _depth_crossed(self.planes, f32(self.cell), viewpoint.astype(f32), points, f32(short_by))


@kernel(inline="always", fastmath=True)
def unpacked(word: np.int32) -> tuple[f32, f32, f32, f32]:
    """A cell's normal and its centre's distance in cells."""
    per_step = f32(1 / NORMAL_STEPS)
    return (
        f32(np.int32((word & 127) - 64)) * per_step,
        f32(np.int32(((word >> 7) & 127) - 64)) * per_step,
        f32(np.int32(((word >> 14) & 127) - 64)) * per_step,
        f32(np.int32(word >> 21)) * f32(1 / DISTANCE_STEPS),
    )


@kernel(inline="always", fastmath=True)
def nearest_centre(position: f32, size: int) -> f32:
    return np.rint(min(max(position, f32(0)), f32(size - 1)))


@kernel(inline="always", fastmath=True)
def plane_at(planes: np.ndarray, cell: f32, x: f32, y: f32, z: f32) -> tuple[f32, f32, f32, f32]:
    """The outward normal and signed distance at a point. Past the grid, its edge's planes carry on."""
    x, y, z = x / cell, y / cell, z / cell
    i, j, k = nearest_centre(x, planes.shape[0]), nearest_centre(y, planes.shape[1]), nearest_centre(z, planes.shape[2])
    nx, ny, nz, distance = unpacked(planes[np.uint32(i), np.uint32(j), np.uint32(k)])
    return nx, ny, nz, cell * (distance + nx * (x - i) + ny * (y - j) + nz * (z - k))


@kernel()
def _planes_at(planes: np.ndarray, cell: f32, points: np.ndarray) -> np.ndarray:
    found = np.empty((len(points), 4), f32)
    for n in range(len(points)):
        found[n, 0], found[n, 1], found[n, 2], found[n, 3] = plane_at(
            planes, cell, points[n, 0], points[n, 1], points[n, 2]
        )
    return found


@kernel(fastmath=True, error_model="numpy")
def _depth_crossed(planes: np.ndarray, cell: f32, eye: np.ndarray, points: np.ndarray, short_by: f32) -> np.ndarray:
    depths, lengths = np.zeros(len(points), f32), np.empty(len(points), f32)
    for n in range(len(points)):
        dx, dy, dz = points[n, 0] - eye[0], points[n, 1] - eye[1], points[n, 2] - eye[2]
        lengths[n] = np.sqrt(dx * dx + dy * dy + dz * dz) + f32(1e-6)
    along = lengths - short_by
    for _ in range(24):  # all rays take each step together, so that none waits for its own last read
        for n in range(len(points)):
            if along[n] >= 0:
                t = along[n] / lengths[n]
                x, y, z = points[n, 0] - eye[0], points[n, 1] - eye[1], points[n, 2] - eye[2]
                distance = plane_at(planes, cell, eye[0] + t * x, eye[1] + t * y, eye[2] + t * z)[3]
                depths[n] = max(depths[n], -distance)
                along[n] -= max(abs(distance), f32(3) * cell)
    return depths
