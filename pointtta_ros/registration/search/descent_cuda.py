"""The Triton form of `pose_descent`: one warp a pose, which takes all its steps without leaving the registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointtta_ros.registration.organ.distance_field import DISTANCE_STEPS, NORMAL_STEPS
from pointtta_ros.registration.search.descent_constants import GRAZING, RELATIVE_DAMPING, SHIFT_DAMPING, TURN_DAMPING

CONSTANTS = {
    "BLOCK": 32,
    "PER_NORMAL": 1 / NORMAL_STEPS,
    "PER_DISTANCE": 1 / DISTANCE_STEPS,
    "GRAZING": GRAZING,
    "TURN": TURN_DAMPING,
    "SHIFT": SHIFT_DAMPING,
    "RELATIVE": RELATIVE_DAMPING,
}


def descend_cuda(
    poses: Tensor, points: Tensor, planes: Tensor, widths: Tensor, sensor: Tensor
) -> tuple[Tensor, Tensor]:
    moved, scores = poses.clone(memory_format=torch.contiguous_format), poses.new_empty(len(poses))
    sizes = (len(points), len(widths), *planes.shape)
    descend_kernel[(len(poses),)](moved, points, planes, widths, sensor, scores, *sizes, num_warps=1, **CONSTANTS)
    return moved, scores


@triton.jit
def _nearest_centre(position: tl.tensor, size: tl.tensor) -> tl.tensor:
    # Clamped again as an integer, so that not even a NaN reads outside the field.
    return tl.minimum(tl.maximum(tl.minimum(position + 0.5, 1e6).to(tl.int32), 0), size - 1)


@triton.jit
def _entry(values: tl.tensor, index: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where(tl.arange(0, 8) == index, values, 0.0), 0)


@triton.jit
def _turned(
    x: tl.tensor, y: tl.tensor, z: tl.tensor, a: tl.tensor, b: tl.tensor, c: tl.tensor, grow: tl.tensor
) -> tuple:
    k = 2 / (1 + a * a + b * b + c * c)
    u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        grow * (x + k * (u + b * w - c * v)),
        grow * (y + k * (v + c * u - a * w)),
        grow * (z + k * (w + a * v - b * u)),
    )


@triton.jit(do_not_specialize=["count", "steps", "nx", "ny", "nz"])
def descend_kernel(  # type: ignore[no-untyped-def]
    poses, points, planes, widths, sensor, scores, count, steps, nx, ny, nz,
    BLOCK: tl.constexpr, PER_NORMAL: tl.constexpr, PER_DISTANCE: tl.constexpr, GRAZING: tl.constexpr,
    TURN: tl.constexpr, SHIFT: tl.constexpr, RELATIVE: tl.constexpr,
):  # fmt: skip
    T = poses + tl.program_id(0) * 12
    xx, xy, xz, tx = tl.load(T), tl.load(T + 1), tl.load(T + 2), tl.load(T + 3)
    yx, yy, yz, ty = tl.load(T + 4), tl.load(T + 5), tl.load(T + 6), tl.load(T + 7)
    zx, zy, zz, tz = tl.load(T + 8), tl.load(T + 9), tl.load(T + 10), tl.load(T + 11)
    ex, ey, ez = tl.load(sensor), tl.load(sensor + 1), tl.load(sensor + 2)
    reach = tl.sqrt(ex * ex + ey * ey + ez * ez)
    per_reach = tl.where(reach > 0, 1 / tl.maximum(reach, 1e-6), 0.0)
    row, column = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
    damping = tl.where(row < 3, TURN, tl.where(row < 6, SHIFT, tl.load(sensor + 3)))
    held = tl.zeros([BLOCK], tl.float32)
    for step in range(steps):
        width, shrink = tl.load(widths + step), 1 / tl.sqrt(xx * xx + yx * yx + zx * zx)
        vx, vy, vz = xx * ex + xy * ey + xz * ez, yx * ex + yy * ey + yz * ez, zx * ex + zy * ey + zz * ez
        held, products = tl.zeros([BLOCK], tl.float32), tl.zeros([8, 8, BLOCK], tl.float32)
        for first in range(0, count, BLOCK):
            n = first + tl.arange(0, BLOCK)
            point = points + 3 * tl.minimum(n, count - 1)
            px, py, pz = tl.load(point), tl.load(point + 1), tl.load(point + 2)
            x, y, z = xx * px + xy * py + xz * pz, yx * px + yy * py + yz * pz, zx * px + zy * py + zz * pz
            i, j, k = _nearest_centre(x + tx, nx), _nearest_centre(y + ty, ny), _nearest_centre(z + tz, nz)
            word = tl.load(planes + (i * ny + j) * nz + k)
            a = ((word & 127) - 64).to(tl.float32) * PER_NORMAL
            b = (((word >> 7) & 127) - 64).to(tl.float32) * PER_NORMAL
            c = (((word >> 14) & 127) - 64).to(tl.float32) * PER_NORMAL
            r = (word >> 21).to(tl.float32) * PER_DISTANCE + a * (x + tx - i) + b * (y + ty - j) + c * (z + tz - k)
            facing = (a * (vx - x) + b * (vy - y) + c * (vz - z)) * shrink * per_reach
            seen = tl.minimum(tl.maximum(1 + facing / GRAZING, 0.0), 1.0)
            weight = tl.where(n < count, seen * width * width / (width * width + r * r * shrink * shrink), 0.0)
            held += weight
            J = tl.where(row == 0, (y * c - z * b)[None, :], -r[None, :])
            J = tl.where(row == 1, (z * a - x * c)[None, :], J)
            J = tl.where(row == 2, (x * b - y * a)[None, :], J)
            J = tl.where(row == 3, a[None, :], J)
            J = tl.where(row == 4, b[None, :], J)
            J = tl.where(row == 5, c[None, :], J)
            J = tl.where(row == 6, (a * x + b * y + c * z - r)[None, :], J) * weight[None, :]
            products += J[:, None, :] * J[None, :, :]
        A = tl.sum(products, 2)
        A = tl.where(row == column, A * RELATIVE + damping, A)
        for pivot in tl.static_range(7):  # Gauss-Jordan; the last column becomes the step
            line = tl.sum(tl.where(row == pivot, A, 0.0), 0)
            line = line / _entry(line, pivot)
            factors = tl.sum(tl.where(column == pivot, A, 0.0), 1)
            A = tl.where(row == pivot, line[None, :], A - factors[:, None] * line[None, :])
        move = tl.sum(tl.where(column == 7, A, 0.0), 1)
        about_x, about_y, about_z = _entry(move, 0) / 2, _entry(move, 1) / 2, _entry(move, 2) / 2
        grow = 1 + tl.minimum(tl.maximum(_entry(move, 6), -0.1), 0.1)
        xx, yx, zx = _turned(xx, yx, zx, about_x, about_y, about_z, grow)
        xy, yy, zy = _turned(xy, yy, zy, about_x, about_y, about_z, grow)
        xz, yz, zz = _turned(xz, yz, zz, about_x, about_y, about_z, grow)
        tx, ty, tz = tx + _entry(move, 3), ty + _entry(move, 4), tz + _entry(move, 5)
    _store_row(T, xx, xy, xz, tx)
    _store_row(T + 4, yx, yy, yz, ty)
    _store_row(T + 8, zx, zy, zz, tz)
    tl.store(scores + tl.program_id(0), tl.sum(held, 0) / count)


@triton.jit
def _store_row(at: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor, shift: tl.tensor) -> None:
    tl.store(at, x)
    tl.store(at + 1, y)
    tl.store(at + 2, z)
    tl.store(at + 3, shift)
