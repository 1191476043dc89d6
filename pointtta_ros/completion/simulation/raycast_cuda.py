"""The GPU form of `raycast._cast`."""

import triton
import triton.language as tl
from torch import Tensor

RAYS_PER_PROGRAM, TRIANGLES_PER_PROGRAM = 2048, 256


@triton.jit
def _cast(rays, planes, out, count, triangles, RAYS: tl.constexpr, SPAN: tl.constexpr):  # type: ignore[no-untyped-def]
    row, index = tl.program_id(2).to(tl.int64), tl.program_id(0) * RAYS + tl.arange(0, RAYS)
    ray, first = rays + (row * count + tl.minimum(index, count - 1)) * 3, tl.program_id(1) * SPAN
    x, y, z = tl.load(ray), tl.load(ray + 1), tl.load(ray + 2)
    nearness = tl.zeros((RAYS,), tl.float32)  # one over the depth: a division a triangle, not a ray
    for j in range(first, tl.minimum(first + SPAN, triangles)):
        p = planes + (row * triangles + j) * 10
        volume = tl.load(p + 9)
        if volume > 0:
            u = x * tl.load(p) + y * tl.load(p + 1) + z * tl.load(p + 2)
            v = x * tl.load(p + 3) + y * tl.load(p + 4) + z * tl.load(p + 5)
            w = x * tl.load(p + 6) + y * tl.load(p + 7) + z * tl.load(p + 8)
            inside = tl.minimum(tl.minimum(u, v), w) > 0
            nearness = tl.where(inside, tl.maximum(nearness, (u + v + w) * (1 / volume)), nearness)
    tl.atomic_max(out + row * count + index, nearness, (index < count) & (nearness > 0), sem="relaxed")


def cast_cuda(rays: Tensor, planes: Tensor, miss: float) -> Tensor:
    (rows, count), triangles = rays.shape[:2], planes.shape[1]
    nearness = rays.new_zeros((rows, count))
    grid = (triton.cdiv(count, RAYS_PER_PROGRAM), triton.cdiv(triangles, TRIANGLES_PER_PROGRAM), rows)
    sizes = (RAYS_PER_PROGRAM, TRIANGLES_PER_PROGRAM)
    _cast[grid](rays.contiguous(), planes.contiguous(), nearness, count, triangles, *sizes)
    return nearness.reciprocal().clamp(max=miss)
