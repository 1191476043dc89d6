"""The GPU form of `raycast._cast`."""

import triton
import triton.language as tl
from torch import Tensor

from pointtta_ros.geometry.raycast import MISS

RAYS_PER_PROGRAM = 1024


@triton.jit
def _cast(rays, planes, depth, count, triangles, MISS: tl.constexpr, RAYS: tl.constexpr):  # type: ignore[no-untyped-def]
    row, index = tl.program_id(1).to(tl.int64), tl.program_id(0) * RAYS + tl.arange(0, RAYS)
    ray = rays + (row * count + tl.minimum(index, count - 1)) * 3
    x, y, z = tl.load(ray), tl.load(ray + 1), tl.load(ray + 2)
    nearness = tl.zeros((RAYS,), tl.float32)  # one over the depth: a division a triangle, not a ray
    for j in range(triangles):
        p = planes + (row * triangles + j) * 10
        volume = tl.load(p + 9)
        if volume > 0:
            u = x * tl.load(p) + y * tl.load(p + 1) + z * tl.load(p + 2)
            v = x * tl.load(p + 3) + y * tl.load(p + 4) + z * tl.load(p + 5)
            w = x * tl.load(p + 6) + y * tl.load(p + 7) + z * tl.load(p + 8)
            inside = tl.minimum(tl.minimum(u, v), w) > 0
            nearness = tl.where(inside, tl.maximum(nearness, (u + v + w) * (1 / volume)), nearness)
    tl.store(depth + row * count + index, tl.where(nearness > 0, 1 / tl.maximum(nearness, 1e-9), MISS), index < count)


def cast_cuda(rays: Tensor, planes: Tensor) -> Tensor:
    rows, count = rays.shape[:2]
    depth = rays.new_empty((rows, count))
    grid = (triton.cdiv(count, RAYS_PER_PROGRAM), rows)
    _cast[grid](rays.contiguous(), planes.contiguous(), depth, count, planes.shape[1], MISS, RAYS_PER_PROGRAM)
    return depth
