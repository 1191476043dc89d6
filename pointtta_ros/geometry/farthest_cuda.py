"""The GPU form of `farthest._farthest`: one program a cloud, which stays in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit(do_not_specialize=["count"])
def _farthest(axes, picked, total, count, PADDED: tl.constexpr):  # type: ignore[no-untyped-def]
    row, index = tl.program_id(0).to(tl.int64), tl.arange(0, PADDED)
    cloud, inside = axes + row * 3 * total, tl.minimum(index, total - 1)
    x, y, z = tl.load(cloud + inside), tl.load(cloud + total + inside), tl.load(cloud + 2 * total + inside)
    gaps = tl.where(index < total, 1e30, -1.0)
    at = tl.zeros((), tl.int32)
    for k in range(count):
        tl.store(picked + row * count + k, at)
        dx, dy, dz = x - tl.load(cloud + at), y - tl.load(cloud + total + at), z - tl.load(cloud + 2 * total + at)
        gaps = tl.minimum(gaps, dx * dx + dy * dy + dz * dz)
        at = tl.minimum(tl.argmax(gaps, 0), total - 1)


def farthest_cuda(axes: Tensor, count: int) -> Tensor:
    picked = axes.new_empty((len(axes), count), dtype=torch.long)
    padded = triton.next_power_of_2(axes.shape[2])
    _farthest[(len(axes),)](axes, picked, axes.shape[2], count, padded, num_warps=min(32, max(4, padded // 256)))
    return picked
