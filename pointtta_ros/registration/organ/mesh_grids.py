"""A mesh laid on a grid: which cells are inside it, and the distance field of its surface."""

import numpy as np

from pointtta_ros.kernels import kernel
from pointtta_ros.registration.organ.distance_field import DISTANCE_STEPS, NORMAL_STEPS, DistanceField

_BAND = 1.6  # cells within this distance of the surface are compared with every triangle in reach


class MeshOnGrid:
    """The mesh lies at least `margin` inside the positive octant. Its winding does not matter."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, cell: float, margin: float) -> None:
        self._triangles, self._cell = np.ascontiguousarray(vertices[faces] / cell), cell
        self.inside = _inside(self._triangles, tuple(np.ceil((vertices.max(0) + margin) / cell).astype(int) + 1))

    def field(self) -> DistanceField:
        nearest, squared = np.full(self.inside.shape, -1, np.int32), np.full(self.inside.shape, np.inf, np.float32)
        _nearest_in_band(self._triangles, nearest, squared)
        for x, y, z in [(1, 1, 1), (-1, -1, -1), (1, -1, 1), (-1, 1, 1), (1, 1, -1)]:
            _hand_on(self._triangles, nearest, squared, x, y, z)
        return DistanceField(_packed_planes(self._triangles, nearest, self.inside), self._cell)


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


@kernel(inline="always")
def _corner(triangles: np.ndarray, face: int, corner: int) -> tuple[float, float, float]:
    row = np.uint32(face)
    return triangles[row, corner, 0], triangles[row, corner, 1], triangles[row, corner, 2]


@kernel(fastmath=True, error_model="numpy")
def _from_triangle(triangles: np.ndarray, face: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The vector from a triangle's nearest point to (x, y, z)."""
    A, B, C = _corner(triangles, face, 0), _corner(triangles, face, 1), _corner(triangles, face, 2)
    ux, uy, uz, vx, vy, vz = B[0] - A[0], B[1] - A[1], B[2] - A[2], C[0] - A[0], C[1] - A[1], C[2] - A[2]
    nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    area = nx * nx + ny * ny + nz * nz
    best, least, over_face = (0.0, 0.0, 0.0), 1e30, area > 1e-18
    for a, b in ((A, B), (B, C), (C, A)):
        ex, ey, ez, px, py, pz = b[0] - a[0], b[1] - a[1], b[2] - a[2], x - a[0], y - a[1], z - a[2]
        if area > 1e-18 and nx * (ey * pz - ez * py) + ny * (ez * px - ex * pz) + nz * (ex * py - ey * px) >= 0:
            continue
        over_face = False
        t = min(max((px * ex + py * ey + pz * ez) / (ex * ex + ey * ey + ez * ez + 1e-18), 0.0), 1.0)
        px, py, pz = px - t * ex, py - t * ey, pz - t * ez
        if px * px + py * py + pz * pz < least:
            best, least = (px, py, pz), px * px + py * py + pz * pz
    if over_face:
        height = (nx * (x - A[0]) + ny * (y - A[1]) + nz * (z - A[2])) / area
        return height * nx, height * ny, height * nz
    return best


@kernel(inline="always")
def _span(corners: np.ndarray, axis: int, reach: float) -> tuple[int, int]:
    a, b, c = corners[0, axis], corners[1, axis], corners[2, axis]
    return int(np.ceil(min(a, b, c) - reach)), int(max(a, b, c) + reach) + 1


@kernel()
def _nearest_in_band(triangles: np.ndarray, nearest: np.ndarray, squared: np.ndarray) -> None:
    for face in range(len(triangles)):
        corners = triangles[face]
        for i in range(*_span(corners, 0, _BAND)):
            for j in range(*_span(corners, 1, _BAND)):
                for k in range(*_span(corners, 2, _BAND)):
                    x, y, z = _from_triangle(triangles, face, float(i), float(j), float(k))
                    if x * x + y * y + z * z < squared[i, j, k]:
                        nearest[i, j, k], squared[i, j, k] = face, x * x + y * y + z * z


@kernel()
def _hand_on(triangles: np.ndarray, nearest: np.ndarray, squared: np.ndarray, di: int, dj: int, dk: int) -> None:
    """One sweep across the grid, in which each cell outside the band tries the triangles of the cells before it."""
    nx, ny, nz = nearest.shape
    for a, b, c in np.ndindex(nx, ny, nz):
        i, j, k = a if di > 0 else nx - 1 - a, b if dj > 0 else ny - 1 - b, c if dk > 0 else nz - 1 - c
        if squared[i, j, k] < _BAND**2:
            continue
        tried = nearest[i, j, k]
        for face in (nearest[i - di * (a > 0), j, k], nearest[i, j - dj * (b > 0), k], nearest[i, j, k - dk * (c > 0)]):
            if face >= 0 and face != nearest[i, j, k] and face != tried:
                tried = face
                x, y, z = _from_triangle(triangles, face, float(i), float(j), float(k))
                if x * x + y * y + z * z < squared[i, j, k]:
                    nearest[i, j, k], squared[i, j, k] = face, x * x + y * y + z * z


@kernel()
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


@kernel()
def _packed_planes(triangles: np.ndarray, nearest: np.ndarray, inside: np.ndarray) -> np.ndarray:
    planes = np.empty(nearest.shape, np.int32)
    for i, j, k in np.ndindex(nearest.shape):
        x, y, z = _from_triangle(triangles, int(nearest[i, j, k]), i + 1.7e-5, j + 3.1e-5, k + 2.3e-5)
        distance = (np.sqrt(x * x + y * y + z * z) + 1e-12) * (-1 if inside[i, j, k] else 1)
        steps = NORMAL_STEPS / distance
        normal = (round(x * steps) + 64) | (round(y * steps) + 64) << 7 | (round(z * steps) + 64) << 14
        planes[i, j, k] = normal | min(max(round(distance * DISTANCE_STEPS), -1023), 1023) << 21
    return planes
