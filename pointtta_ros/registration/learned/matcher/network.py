"""The whole matcher: encoder, transformer and heads."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.learning.layers import mlp
from pointtta_ros.registration.learned.matcher.config import MatcherConfig
from pointtta_ros.registration.learned.matcher.fast_encoder import FastEncoder, level_normals
from pointtta_ros.registration.learned.matcher.pare_encoder import PareEncoder
from pointtta_ros.registration.learned.matcher.pyramid import TOKENS
from pointtta_ros.registration.learned.matcher.transformer import (
    HIDDEN_LOGIT,
    GeometricTransformer,
    Normalise,
    plain_norm,
)
from pointtta_ros.registration.learned.matcher.vector_neurons import rows

REDRAWN_POINTS = 512


class Encoded(NamedTuple):
    """Clouds after the encoder, each padded to N fine points and T tokens."""

    points: Tensor  # B x N x 3
    valid: Tensor
    features: Tensor
    vectors: Tensor  # B x N x 3 x channels
    token_points: Tensor  # B x T x 3
    token_normals: Tensor
    token_valid: Tensor
    tokens: Tensor
    patches: Tensor  # B x T x patch size; negative pads

    def split(self, count: int) -> tuple["Encoded", "Encoded"]:
        """The first `count` clouds, and the others."""
        first, rest = zip(*(each.split([count, len(each) - count]) for each in self), strict=True)
        return Encoded(*first), Encoded(*rest)

    def repeated(self, times: int) -> "Encoded":
        return Encoded(*(each[:, None].expand(-1, times, *each.shape[1:]).flatten(0, 1) for each in self))


class Descriptors(NamedTuple):
    """One side of a pair after the transformer."""

    cloud: Encoded
    tokens: Tensor  # of unit length
    descriptors: Tensor  # B x N x width; a match's logit is the dot product
    saliency_logits: Tensor
    inlier_logits: Tensor


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Between all pairs of two batches of points, always in full precision."""
    with torch.autocast(a.device.type, enabled=False):
        return torch.baddbmm(a.square().sum(2)[:, :, None] + b.square().sum(2)[:, None], a, b.mT, alpha=-2).clamp(min=0)


class Matcher(nn.Module):
    def __init__(self, config: MatcherConfig) -> None:
        super().__init__()
        self.config, width = config, config.point_width
        self.encoder = (PareEncoder if config.published else FastEncoder)(config)
        self.transformer = GeometricTransformer(config)
        self.context = nn.Linear(config.width, width)
        self.point_head = nn.Linear(width, width) if config.published else mlp(2 * width, 2 * width, width)
        self.saliency, self.inlier = nn.Linear(width, 1), mlp(2 * width, 32, 1)
        self.redraw = nn.Sequential(  # Point-TTA's auxiliary head
            nn.Linear(config.token_width, 256),
            nn.LeakyReLU(),
            nn.Linear(256, 256),
            nn.LeakyReLU(),
            nn.Linear(256, 3 * REDRAWN_POINTS),
        )

    def encode(self, packed: Mapping[str, Tensor], weights: dict[str, Tensor] | None = None) -> Encoded:
        """`weights` stand in for the encoder's own."""
        tokens, features, vectors = torch.func.functional_call(self.encoder, weights or {}, (packed,))
        fine, coarse = packed["fine_rows"], packed["token_rows"]
        fine_rows, token_rows = fine % len(features), coarse % len(tokens)
        return Encoded(
            points=rows(packed["points1"], fine_rows),
            valid=fine >= 0,
            features=rows(features, fine_rows),
            vectors=rows(vectors.float(), fine_rows),
            token_points=rows(packed["points3"], token_rows),
            token_normals=rows(level_normals(packed)[TOKENS], token_rows),
            token_valid=coarse >= 0,
            tokens=rows(tokens.float(), token_rows),
            patches=packed["patches"].long(),
        )

    def geometry(self, cloud: Encoded) -> Tensor:
        return self.transformer.geometry(cloud.token_points, cloud.token_normals, cloud.token_valid)

    def describe(
        self, model: Encoded, scan: Encoded, geometry: list[Tensor], normalise: Normalise = plain_norm
    ) -> tuple[Descriptors, Descriptors]:
        """Each model serves as many consecutive scans as there are scans to a model."""
        model = model.repeated(len(scan.points) // len(model.points))
        mixed = self.transformer(
            [model.tokens, scan.tokens], [model.token_valid, scan.token_valid], geometry, normalise
        )
        return self._heads(model, mixed[0]), self._heads(scan, mixed[1])

    def forward(self, packed: Mapping[str, Tensor], models: int) -> tuple[Descriptors, Descriptors]:
        """For a pack of `models` organs followed by their scans."""
        model, scan = self.encode(packed).split(models)
        return self.describe(model, scan, [self.geometry(model), self.geometry(scan)])

    def _heads(self, cloud: Encoded, mixed: Tensor) -> Descriptors:
        closeness = squared_distances(cloud.points, cloud.token_points) / -((0.7 * self.config.voxels[TOKENS]) ** 2)
        shares = closeness.masked_fill(~cloud.token_valid[:, None], HIDDEN_LOGIT).softmax(2)
        informed = torch.cat([cloud.features, shares @ self.context(mixed)], 2)
        descriptors = self.point_head(cloud.features if self.config.published else informed)
        return Descriptors(
            cloud,
            F.normalize(self.transformer.leave(mixed).float(), dim=2),
            descriptors * self.config.point_width**-0.25,
            self.saliency(cloud.features)[..., 0].float(),
            self.inlier(informed)[..., 0].float(),
        )
