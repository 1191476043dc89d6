"""Casting batches of rays from the origin at triangles."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointtta_ros.geometry.gpu import has_triton
from pointtta_ros.kernels import kernel

MISS = 1e9
LANES = 128


def edge_planes(corners: Tensor) -> Tensor:
    """Per triangle, the three planes through the origin and an edge, inside which rays hit, and a volume for depth."""
    a, b, c = corners.unbind(2)
    edges = [torch.cross(p, q - p, dim=2) for p, q in [(a, b), (b, c), (c, a)]]
    volume = (a * torch.cross(b - a, c - a, dim=2)).sum(2, keepdim=True)
    return torch.cat([*edges, volume], 2) * volume.sign()


def cast(rays: Tensor, corners: Tensor) -> Tensor:
    """How far each unit ray (B x N x 3) goes before it meets a triangle (B x M x 3 x 3), or `MISS`."""
    planes = edge_planes(corners)
    if has_triton(rays.device):
        from pointtta_ros.completion.simulation.raycast_cuda import cast_cuda

        return cast_cuda(rays, planes, MISS)
    return torch.from_numpy(_cast(rays.mT.contiguous().cpu().numpy(), planes.cpu().numpy())).to(rays.device)


@kernel(parallel=True, fastmath=True, error_model="numpy")
def _cast(rays: np.ndarray, planes: np.ndarray) -> np.ndarray:
    rows, _, count = rays.shape
    groups = (count + LANES - 1) // LANES
    depth = np.empty((rows, count), np.float32)
    for job in prange(rows * groups):
        row, first = job // groups, job % groups * LANES
        last = min(first + LANES, count)
        x, y, z = rays[row, 0, first:last].copy(), rays[row, 1, first:last].copy(), rays[row, 2, first:last].copy()
        best = np.full(last - first, MISS, np.float32)
        for j in range(planes.shape[1]):
            ux, uy, uz, vx, vy, vz, wx, wy, wz, volume = planes[row, j]
            if volume == 0:
                continue
            for lane in range(len(best)):
                u = x[lane] * ux + y[lane] * uy + z[lane] * uz
                v = x[lane] * vx + y[lane] * vy + z[lane] * vz
                w = x[lane] * wx + y[lane] * wy + z[lane] * wz
                best[lane] = min(best[lane], volume / (u + v + w) if min(u, v, w) > 0 else np.float32(MISS))
        depth[row, first:last] = best
    return depth
