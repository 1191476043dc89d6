"""Farthest-point sampling."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointtta_ros.geometry.gpu import has_triton
from pointtta_ros.kernels import kernel


def farthest_points(points: Tensor, count: int) -> Tensor:
    """B x count indices into B x N x 3 points, starting at each row's first. Any leading slice is such a sample too."""
    axes = points.detach().float().mT.contiguous()
    if has_triton(axes.device):
        from pointtta_ros.geometry.farthest_cuda import farthest_cuda

        return farthest_cuda(axes, count)
    return torch.from_numpy(_farthest(axes.cpu().numpy(), count)).to(axes.device)


def spread_rows(points: np.ndarray, count: int) -> np.ndarray:
    """The same for one N x 3 array."""
    return _farthest_of(np.array(points.T, np.float32, order="C"), min(count, len(points)))


@kernel(parallel=True)
def _farthest(axes: np.ndarray, count: int) -> np.ndarray:
    picked = np.zeros((len(axes), count), np.int64)
    for row in prange(len(axes)):
        picked[row] = _farthest_of(axes[row], count)
    return picked


@kernel(fastmath=True)
def _farthest_of(axes: np.ndarray, count: int) -> np.ndarray:
    x, y, z = axes[0], axes[1], axes[2]
    picked, gaps = np.zeros(count, np.int64), np.full(len(x), 1e30, np.float32)
    bits = gaps.view(np.int32)  # positive floats sort like their bits, and an integer max compiles to SIMD
    at = 0
    for k in range(1, count):
        u, v, w = x[at], y[at], z[at]
        for i in range(len(x)):
            gaps[i] = min(gaps[i], (x[i] - u) ** 2 + (y[i] - v) ** 2 + (z[i] - w) ** 2)
        widest = bits[0]
        for i in range(len(x)):
            widest = max(widest, bits[i])
        at = 0
        while bits[at] != widest:
            at += 1
        picked[k] = at
    return picked
