"""Nearest neighbours and Chamfer distances between batches of clouds (B x N x 3, float32, about unit size)."""

import numpy as np
import torch
from numba import prange
from scipy.spatial import cKDTree
from torch import Tensor

from pointtta_ros.geometry.gpu import has_triton
from pointtta_ros.kernels import kernel

LANES = 128
TREE_PAYS_FROM_PAIRS = 1 << 25


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[b, index[b, n]]`."""
    return values.gather(1, index[..., None].expand(-1, -1, values.shape[-1]))


def nearest(queries: Tensor, points: Tensor) -> Tensor:
    """For each query, the index of the nearest point of the same batch row."""
    queries, points = queries.detach().float().contiguous(), points.detach().float().contiguous()
    if has_triton(queries.device):
        from pointtta_ros.geometry.neighbours_cuda import nearest_cuda

        return nearest_cuda(queries, points)
    return _nearest_on_host(queries.cpu(), points.cpu()).to(queries.device)


def _nearest_on_host(queries: Tensor, points: Tensor) -> Tensor:
    if queries.shape[1] * points.shape[1] < TREE_PAYS_FROM_PAIRS:
        return torch.from_numpy(_compare_all(queries.numpy(), points.numpy()))
    rows = zip(queries.nan_to_num().numpy(), points.nan_to_num().numpy(), strict=True)
    return torch.from_numpy(np.stack([cKDTree(row, balanced_tree=False).query(asked)[1] for asked, row in rows]))


def offsets(queries: Tensor, points: Tensor) -> Tensor:
    """From each query to its nearest point."""
    return take(points, nearest(queries, points)) - queries


def lengths(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1)


def distances(queries: Tensor, points: Tensor) -> Tensor:
    return lengths(offsets(queries, points))


def chamfer_l1(a: Tensor, b: Tensor) -> Tensor:
    """Per row, the mean of the two mean nearest distances."""
    return (distances(a, b).mean(1) + distances(b, a).mean(1)) / 2


def chamfer_l2(a: Tensor, b: Tensor) -> Tensor:
    """Per row, the sum of the two mean squared nearest distances."""
    return offsets(a, b).square().sum(2).mean(1) + offsets(b, a).square().sum(2).mean(1)


@kernel(parallel=True, fastmath=True)
def _compare_all(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    rows, count = queries.shape[:2]
    groups = (count + LANES - 1) // LANES
    found = np.empty((rows, count), np.int64)
    for job in prange(rows * groups):
        row, first = job // groups, job % groups * LANES
        used = min(LANES, count - first)
        x, y, z = np.zeros(LANES, np.float32), np.zeros(LANES, np.float32), np.zeros(LANES, np.float32)
        best, at = np.full(LANES, 1e30, np.float32), np.zeros(LANES, np.int32)
        for lane in range(used):
            x[lane], y[lane], z[lane] = queries[row, first + lane]
        for j in range(points.shape[1]):
            u, v, w = points[row, j, 0], points[row, j, 1], points[row, j, 2]
            for lane in range(LANES):  # branch-free across queries, so it compiles to SIMD
                squared = (x[lane] - u) ** 2 + (y[lane] - v) ** 2 + (z[lane] - w) ** 2
                at[lane] = np.int32(j) if squared < best[lane] else at[lane]
                best[lane] = min(squared, best[lane])
        for lane in range(used):
            found[row, first + lane] = at[lane]
    return found
