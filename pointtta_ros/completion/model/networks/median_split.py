"""Grouping points into patches of equal count, with no neighbour search."""

import torch
from torch import Tensor


def median_split(points: Tensor, patch_points: int) -> Tensor:
    """Reorders B x N x 3 points, halving each cell along its longest side, so that runs of them are patches."""
    cells = points[:, None].mT
    while cells.shape[3] > patch_points:
        low, high = torch.aminmax(cells, dim=3, keepdim=True)
        keys = cells.gather(2, (high - low).argmax(2, keepdim=True).expand(-1, -1, 1, cells.shape[3]))
        cells = cells.gather(3, keys.argsort(dim=3, stable=True).expand(-1, -1, 3, -1))
        cells = cells.unflatten(3, (2, -1)).transpose(2, 3).flatten(1, 2)
    return cells.mT.flatten(1, 2)
