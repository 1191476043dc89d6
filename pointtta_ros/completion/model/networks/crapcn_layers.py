"""CRA-PCN's attention over neighbourhoods, within one resolution and across three. Features are B x N x C."""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.geometry.farthest import farthest_points
from pointtta_ros.geometry.neighbours import take
from pointtta_ros.learning.layers import Linear

WIDTH, ATTENTION_WIDTH = 128, 64
NEIGHBOURS = (16, 12, 8)  # at each resolution, finest first
_INTERPOLATION_SOFTNESS = 1e-6  # added to squared distances


class BatchNorm(nn.BatchNorm1d):
    """Over the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.reshape(-1, x.shape[-1])).view(x.shape)


def relu_mlp(*widths: int, normed: bool = False) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [Linear(inputs, outputs), *([BatchNorm(outputs)] if normed else []), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, Linear(widths[-2], widths[-1]))


class Residual(nn.Module):
    def __init__(self, inputs: int, hidden: int = WIDTH) -> None:
        super().__init__()
        self.mlp, self.shortcut = relu_mlp(inputs, hidden, WIDTH), Linear(inputs, WIDTH)

    def forward(self, *parts: Tensor) -> Tensor:
        x = joined(*parts)
        return self.mlp(x) + self.shortcut(x)


def joined(first: Tensor, *others: Tensor) -> Tensor:
    """Features side by side; those of a whole cloud (B x 1 x C) go to each point."""
    return torch.cat([first, *(each.expand(*first.shape[:-1], -1) for each in others)], -1)


def nearest_k(queries: Tensor, points: Tensor, count: int) -> Tensor:
    with torch.autocast(queries.device.type, enabled=False):
        queries, points = queries.detach().float(), points.detach().float()
        ranking = torch.baddbmm(points.square().sum(2)[:, None], queries, points.mT, alpha=-2)
    return ranking.topk(count, largest=False, sorted=False).indices


def gathered(values: Tensor, index: Tensor) -> Tensor:
    """B x N x K x C."""
    rows = index + values.shape[1] * torch.arange(len(values), device=values.device)[:, None, None]
    return F.embedding(rows, values.flatten(0, 1))


class PointFeatures(NamedTuple):
    points: Tensor
    features: Tensor

    def at(self, index: Tensor | None) -> "PointFeatures":
        return self if index is None else PointFeatures(take(self.points, index), take(self.features, index))


Levels = tuple[Tensor | None, ...]  # the rows of each resolution, finest first; None for all


def levels_of(points: Tensor, thinning: int = 2) -> Levels:
    order = farthest_points(points, points.shape[1] // thinning)
    return None, order, order[:, : order.shape[1] // 2]


class VectorAttention(nn.Module):
    """Each channel weighs the neighbours on its own. With `children` it upsamples, and takes no softmax."""

    def __init__(self, neighbours: int, inputs: int = WIDTH, children: int = 1) -> None:
        super().__init__()
        self.neighbours, self.children_each = neighbours, children
        self.query, self.key, self.value = (Linear(inputs, ATTENTION_WIDTH) for _ in range(3))
        self.position = relu_mlp(3, ATTENTION_WIDTH, ATTENTION_WIDTH, normed=True)
        self.weigh = relu_mlp(ATTENTION_WIDTH, 4 * ATTENTION_WIDTH, children * ATTENTION_WIDTH, normed=True)
        self.out = Linear(ATTENTION_WIDTH, WIDTH)
        if children > 1:
            self.weigh[-1] = Linear(4 * ATTENTION_WIDTH, children * ATTENTION_WIDTH, bias=False)
            self.shared_bias, self.shortcut = nn.Parameter(torch.zeros(ATTENTION_WIDTH)), Linear(inputs, WIDTH)

    def forward(self, query: PointFeatures, support: PointFeatures) -> Tensor:
        near = nearest_k(query.points, support.points, self.neighbours)
        position = self.position(query.points[:, :, None] - gathered(support.points, near))
        weights = self.weigh(
            self.query(query.features)[:, :, None] - gathered(self.key(support.features), near) + position
        )
        values = gathered(self.value(support.features), near) + position
        if self.children_each == 1:
            return query.features + self.out((weights.softmax(2) * values).sum(2))
        weights = weights.unflatten(3, (self.children_each, -1)) + self.shared_bias
        return (self.out((weights * values[:, :, :, None]).sum(2)) + self.shortcut(query.features)[:, :, None]).flatten(
            1, 2
        )


def interpolated(source: PointFeatures, points: Tensor) -> Tensor:
    near = nearest_k(points, source.points, 3)
    squared = (points[:, :, None] - gathered(source.points, near)).square().sum(3, keepdim=True)
    weights = F.normalize(1 / (squared + _INTERPOLATION_SOFTNESS), p=1, dim=2)
    return (gathered(source.features, near) * weights.to(source.features.dtype)).sum(2)


class CrossResolution(nn.Module):
    """Attention at the coarsest resolution, then at each finer one with the coarser result mixed in."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.ModuleList(VectorAttention(count) for count in NEIGHBOURS)
        self.into_query = nn.ModuleList(Residual(2 * WIDTH) for _ in NEIGHBOURS[1:])
        self.into_support = nn.ModuleList(Residual(2 * WIDTH) for _ in NEIGHBOURS[1:])

    def forward(
        self, query: PointFeatures, levels: Levels, other: tuple[PointFeatures, Levels] | None = None
    ) -> PointFeatures:
        support, support_levels = other or (query, levels)
        result = None
        for level in reversed(range(len(NEIGHBOURS))):
            asking, asked = query.at(levels[level]), support.at(support_levels[level])
            if result is not None:
                for_query = interpolated(result, asking.points)
                for_support = for_query if other is None else interpolated(result, asked.points)
                asking = PointFeatures(asking.points, self.into_query[level](asking.features, for_query))
                asked = PointFeatures(asked.points, self.into_support[level](asked.features, for_support))
            result = PointFeatures(asking.points, self.attention[level](asking, asked))
        assert result is not None
        return result
