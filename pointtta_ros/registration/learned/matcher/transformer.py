"""The geometric transformer: attention within each cloud, steered by its shape, and between the two."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.geometry.neighbours import lengths
from pointtta_ros.learning.layers import mlp
from pointtta_ros.registration.learned.matcher.config import MatcherConfig

LAYERS = 6
MODEL, SCAN = 0, 1
HIDDEN_LOGIT = -1e4

# Stands in for the LayerNorm after attention: (layer, side, that norm, its input, which tokens count) -> its output.
Normalise = Callable[[int, int, nn.LayerNorm, Tensor, Tensor], Tensor]


def plain_norm(layer: int, side: int, norm: nn.LayerNorm, x: Tensor, valid: Tensor) -> Tensor:
    return norm(x)


class AngleGeometry(nn.Module):
    """The published code of a token pair: its distance, and its angles to the three nearest tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.distance, self.angle = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, points: Tensor, normals: Tensor, valid: Tensor) -> Tensor:
        offsets = points[:, None] - points[:, :, None]
        distance = lengths(offsets)
        nearest = distance.masked_fill(~valid[:, None], 1e3).topk(min(4, points.shape[1]), 2, largest=False).indices
        arms = offsets.gather(2, nearest[:, :, -3:, None].expand(-1, -1, -1, 3))[:, :, None]
        offsets, arms = torch.broadcast_tensors(offsets[:, :, :, None], arms)
        angle = torch.atan2(lengths(torch.cross(arms, offsets, dim=4)), (arms * offsets).sum(4))
        return self.distance(self._code(distance / 0.1)) + self.angle(self._code(angle / math.radians(15))).amax(3)

    def _code(self, values: Tensor) -> Tensor:
        width = self.angle.in_features
        phase = values[..., None] * (torch.arange(0, width, 2, device=values.device) * -math.log(1e4) / width).exp()
        return torch.cat([phase.sin(), phase.cos()], -1)


class NormalGeometry(nn.Module):
    """A narrow code of a token pair: its distance, and how the two normals lie to it and to each other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.code = mlp(8, width, width)

    def forward(self, points: Tensor, normals: Tensor, valid: Tensor) -> Tensor:
        offsets = points[:, None] - points[:, :, None]
        own, other = torch.broadcast_tensors(normals[:, :, None], normals[:, None])
        distance = lengths(offsets)
        heights = [(each * offsets).sum(3) for each in (own, other, torch.cross(own, other, dim=3))]
        slopes = [height / (distance + 0.05) for height in heights]
        sizes = [2 * distance - 1, (-5 * distance).exp(), (own * other).sum(3), 2 * heights[0], 2 * heights[1]]
        return self.code(2 * torch.stack([*sizes, *slopes], 3))


class AttentionLayer(nn.Module):
    def __init__(self, config: MatcherConfig, geometric: bool) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.query, self.key_value, self.out = (
            nn.Linear(width, width),
            nn.Linear(width, 2 * width),
            nn.Linear(width, width),
        )
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.published = config.published
        if geometric and config.published:
            self.shape_query, self.shape_key = nn.Linear(width, width), nn.Linear(config.geometry_width, width, False)
        elif geometric:
            self.shape_query = nn.Linear(width, self.heads * config.geometry_width)
            self.shape_value = nn.Linear(self.heads * config.geometry_width, width)

    def attend(self, x: Tensor, other: Tensor, valid: Tensor, geometry: Tensor | None) -> Tensor:
        """`geometry` is G x T x T x width; each of its rows serves B / G consecutive clouds."""
        q, k, v = (
            each.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for each in (self.query(x), *self.key_value(other).chunk(2, 2))
        )
        if geometry is None:
            return self.out(F.scaled_dot_product_attention(q, k, v, valid[:, None, None]).transpose(1, 2).flatten(2))
        scale, asked = q.shape[3] ** -0.5, self.shape_query(x).unflatten(2, (self.heads, -1))
        if self.published:  # q'.(W e) as (W^T q').e, which never widens the pairs
            asked = torch.einsum("bthd,hdc->bthc", asked, self.shape_key.weight.unflatten(0, (self.heads, -1)))
        by_shape = torch.einsum("gsihc,gijc->gshij", asked.unflatten(0, (len(geometry), -1)), geometry).flatten(0, 1)
        weights = ((q @ k.mT + by_shape) * scale).masked_fill(~valid[:, None, None], HIDDEN_LOGIT)
        weights = weights.softmax(3, dtype=v.dtype)
        out = self.out((weights @ v).transpose(1, 2).flatten(2))
        if self.published:
            return out
        shape = torch.einsum("gshij,gijc->gsihc", weights.unflatten(0, (len(geometry), -1)), geometry)
        return out + self.shape_value(shape.flatten(0, 1).flatten(2))


class GeometricTransformer(nn.Module):
    def __init__(self, config: MatcherConfig) -> None:
        super().__init__()
        self.geometry = (AngleGeometry if config.published else NormalGeometry)(config.geometry_width)
        self.enter, self.leave = nn.Linear(config.token_width, config.width), nn.Linear(config.width, config.width)
        self.layers = nn.ModuleList(AttentionLayer(config, geometric=number % 2 == 0) for number in range(LAYERS))

    def forward(
        self, tokens: list[Tensor], valid: list[Tensor], geometry: list[Tensor], normalise: Normalise = plain_norm
    ) -> list[Tensor]:
        """Each list holds the model's side, then the scan's."""
        x = [self.enter(each).float() for each in tokens]
        layer: AttentionLayer
        for number, layer in enumerate(self.layers):  # type: ignore[assignment]
            for side in (MODEL, SCAN):
                other, shape = (1 - side, None) if number % 2 else (side, geometry[side])
                mixed = x[side] + layer.attend(x[side], x[other], valid[other], shape)
                mixed = normalise(number, side, layer.attention_norm, mixed, valid[side])
                x[side] = layer.feed_norm(mixed + layer.feed(mixed))
        return x
