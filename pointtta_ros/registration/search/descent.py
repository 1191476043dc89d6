"""Robust point-to-plane Gauss-Newton on thousands of poses at once, in a distance field.

On the CPU each SIMD lane carries one pose, so the sums and the solves are vectorised alike.
"""

from typing import Any

import numpy as np
import torch
from numba import carray, prange, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from pointtta_ros.kernels import kernel
from pointtta_ros.registration.organ.distance_field import f32, nearest_centre, unpacked
from pointtta_ros.registration.search.descent_constants import GRAZING, RELATIVE_DAMPING, SHIFT_DAMPING, TURN_DAMPING

_LANES = 32


def descend(poses: Tensor, points: Tensor, planes: Tensor, widths: Tensor, sensor: Tensor) -> tuple[Tensor, Tensor]:
    """The poses after one step for each robust width, and the share of points that each held before the last.

    poses: H x 3 x 4, taking centred points to cells; they carry a scale.
    widths: in the points' units, so that shrinking the points gains nothing.
    sensor: the viewpoint among the points (zero if unknown), then the damping of the scale.
    """
    if poses.is_cuda:
        from pointtta_ros.registration.search.descent_cuda import descend_cuda

        return descend_cuda(poses, points, planes, widths, sensor)
    moved, scores = poses.clone(memory_format=torch.contiguous_format), torch.empty(len(poses))
    _descend(moved.numpy(), points.numpy(), planes.numpy(), widths.numpy(), sensor.numpy(), scores.numpy())
    return moved, scores


def _typed_stack_rows(typing_context: Any, rows: Any, kind: Any) -> Any:
    """Rows of lanes on the stack. LLVM knows that they alias nothing, and so vectorises without checks."""
    if not isinstance(rows, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=rows.literal_value * _LANES)

    return types.CPointer(kind.dtype)(rows, kind), generate


_stack_rows: Any = intrinsic(_typed_stack_rows)  # called without the typing context


@kernel(parallel=True)
def _descend(
    poses: np.ndarray,
    points: np.ndarray,
    planes: np.ndarray,
    widths: np.ndarray,
    sensor: np.ndarray,
    scores: np.ndarray,
) -> None:
    for block in prange((len(poses) + _LANES - 1) // _LANES):
        _descend_block(poses, points, planes, widths, sensor, scores, np.int64(block) * _LANES)


@kernel(fastmath=True, error_model="numpy")
def _descend_block(
    poses: np.ndarray,
    points: np.ndarray,
    planes: np.ndarray,
    widths: np.ndarray,
    sensor: np.ndarray,
    scores: np.ndarray,
    first: Any,  # int64: prange counts in uint64, which would turn sums into floats
) -> None:
    T = carray(_stack_rows(12, f32), (3, 4, _LANES))
    A = carray(_stack_rows(56, f32), (7, 8, _LANES))  # the normal equations' upper half, and their right side
    J = carray(_stack_rows(32, f32), (8, 4, _LANES))  # four points' weighted rows, summed into A together
    eye, held = carray(_stack_rows(3, f32), (3, _LANES)), carray(_stack_rows(2, f32), (2, _LANES))
    at, cells = carray(_stack_rows(6, f32), (6, _LANES)), carray(_stack_rows(1, np.int32), _LANES)
    words, (nx, ny, nz) = planes.reshape(-1), planes.shape
    count, one = min(_LANES, len(poses) - first), f32(1)
    for lane in range(_LANES):
        for i in range(12):
            T[i // 4, i % 4, lane] = poses[first + min(lane, count - 1), i // 4, i % 4]
    reach = np.sqrt(sensor[0] ** 2 + sensor[1] ** 2 + sensor[2] ** 2)
    sighted, per_reach = f32(reach > 0), one / max(reach, f32(1e-6))
    for width in widths:
        A[:] = 0
        for h in range(_LANES):
            held[0, h], held[1, h] = 0, one / np.sqrt(T[0, 0, h] ** 2 + T[1, 0, h] ** 2 + T[2, 0, h] ** 2)
            for i in range(3):
                eye[i, h] = T[i, 0, h] * sensor[0] + T[i, 1, h] * sensor[1] + T[i, 2, h] * sensor[2]
        for group in range(len(points) // 4):
            for q in range(4):
                px, py, pz = points[4 * group + q, 0], points[4 * group + q, 1], points[4 * group + q, 2]
                for h in range(_LANES):
                    x = T[0, 0, h] * px + T[0, 1, h] * py + T[0, 2, h] * pz
                    y = T[1, 0, h] * px + T[1, 1, h] * py + T[1, 2, h] * pz
                    z = T[2, 0, h] * px + T[2, 1, h] * py + T[2, 2, h] * pz
                    u, v, w = x + T[0, 3, h], y + T[1, 3, h], z + T[2, 3, h]
                    ci, cj, ck = nearest_centre(u, nx), nearest_centre(v, ny), nearest_centre(w, nz)
                    at[0, h], at[1, h], at[2, h] = x, y, z
                    at[3, h], at[4, h], at[5, h] = u - ci, v - cj, w - ck
                    cells[h] = np.int32((ci * f32(ny) + cj) * f32(nz) + ck)
                for h in range(_LANES):  # a loop of its own: LLVM vectorises none that reads at random
                    cells[h] = words[np.uint32(cells[h])]
                for h in range(_LANES):
                    x, y, z = at[0, h], at[1, h], at[2, h]
                    a, b, c, distance = unpacked(cells[h])
                    r = distance + a * at[3, h] + b * at[4, h] + c * at[5, h]
                    facing = (a * (eye[0, h] - x) + b * (eye[1, h] - y) + c * (eye[2, h] - z)) * held[1, h] * per_reach
                    seen = min(max(one + sighted * facing * f32(1 / GRAZING), f32(0)), one)
                    weight = seen * width * width / (width * width + (r * held[1, h]) ** 2)
                    held[0, h] += weight
                    a, b, c, r = a * weight, b * weight, c * weight, r * weight
                    J[0, q, h], J[1, q, h], J[2, q, h] = y * c - z * b, z * a - x * c, x * b - y * a
                    J[3, q, h], J[4, q, h], J[5, q, h] = a, b, c
                    J[6, q, h], J[7, q, h] = a * x + b * y + c * z - r, -r
            for i in range(7):
                for j in range(i, 8):
                    for h in range(_LANES):
                        A[i, j, h] += (J[i, 0, h] * J[j, 0, h] + J[i, 1, h] * J[j, 1, h]) + (
                            J[i, 2, h] * J[j, 2, h] + J[i, 3, h] * J[j, 3, h]
                        )
        _solve(A, J, sensor[3])
        _apply_steps(T, J)
    for lane in range(count):
        scores[first + lane] = held[0, lane] / len(points)
        for i in range(12):
            poses[first + lane, i // 4, i % 4] = T[i // 4, i % 4, lane]


@kernel(inline="always", fastmath=True)
def _solve(A: np.ndarray, J: np.ndarray, scale_damping: f32) -> None:
    """Gaussian elimination in every lane. The steps land in J[:7, 0]."""
    for i in range(7):
        damping = f32(TURN_DAMPING) if i < 3 else f32(SHIFT_DAMPING) if i < 6 else scale_damping
        for h in range(_LANES):
            A[i, i, h] = A[i, i, h] * f32(RELATIVE_DAMPING) + damping
    for i in range(7):
        for k in range(i + 1, 7):
            for h in range(_LANES):
                J[0, 1, h] = A[i, k, h] / A[i, i, h]
            for j in range(k, 8):
                for h in range(_LANES):
                    J[0, 2, h] = J[0, 1, h] * A[i, j, h]
                for h in range(_LANES):
                    A[k, j, h] -= J[0, 2, h]
    for i in range(6, -1, -1):
        for h in range(_LANES):
            J[0, 1, h] = A[i, 7, h]
        for j in range(i + 1, 7):
            for h in range(_LANES):
                J[0, 1, h] -= A[i, j, h] * J[j, 0, h]
        for h in range(_LANES):
            J[i, 0, h] = J[0, 1, h] / A[i, i, h]


@kernel(inline="always", fastmath=True)
def _apply_steps(T: np.ndarray, J: np.ndarray) -> None:
    for j in range(3):
        for h in range(_LANES):
            a, b, c = J[0, 0, h] * f32(0.5), J[1, 0, h] * f32(0.5), J[2, 0, h] * f32(0.5)
            grow = f32(1) + min(max(J[6, 0, h], f32(-0.1)), f32(0.1))
            T[0, j, h], T[1, j, h], T[2, j, h] = cayley_turned(T[0, j, h], T[1, j, h], T[2, j, h], a, b, c, grow)
            T[j, 3, h] += J[3 + j, 0, h]


@kernel(inline="always", fastmath=True)
def cayley_turned(x: f32, y: f32, z: f32, a: f32, b: f32, c: f32, grow: f32) -> tuple[f32, f32, f32]:
    """(x, y, z) turned by about twice (a, b, c), and scaled. The Cayley map is a rotation without trigonometry."""
    k = f32(2) / (f32(1) + a * a + b * b + c * c)
    u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        grow * (x + k * (u + b * w - c * v)),
        grow * (y + k * (v + c * u - a * w)),
        grow * (z + k * (w + a * v - b * u)),
    )
