"""The fast backbone: patches made by median splits, and plain attention. Every shape is static."""

import torch
from torch import Tensor, nn

from pointtta_ros.completion.model.networks.backbone import CONTEXT_WIDTH, Backbone, Encoding, Prediction
from pointtta_ros.completion.model.networks.median_split import median_split
from pointtta_ros.learning.layers import Fourier, LayerNorm, Linear, blocks, mlp

WIDTH = 256
FEATURE_WIDTH = 128
PATCH_POINTS = 16
QUERIES = 256
LEAVES = 16
SEEN_BRANCHES, HIDDEN_BRANCHES = 2, 3


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fourier, self.point = Fourier(), mlp(3, 64, 128)
        self.patch, self.context = mlp(128 + Fourier.WIDTH, WIDTH, WIDTH), mlp(CONTEXT_WIDTH, WIDTH, WIDTH)
        self.blocks = blocks(WIDTH, 3)

    def forward(self, points: Tensor, context: Tensor) -> Encoding:
        patches = points.unflatten(1, (-1, PATCH_POINTS))
        centres = patches.mean(2)
        local = self.point((patches - centres[:, :, None]) * 20).amax(2)
        tokens = self.patch(torch.cat([local, self.fourier(centres)], 2)).float() + self.context(context * 2)[:, None]
        tokens = self.blocks(tokens)
        return Encoding(tokens.mean(1), tokens, centres)


class Decoder(nn.Module):
    """Each patch grows 32 points around itself, and each of 256 learned queries 48 around a seed that it places."""

    def __init__(self) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(1, QUERIES, WIDTH) * 0.5)
        self.coarse, self.fine = blocks(WIDTH, 3), blocks(WIDTH, 4)
        self.seed = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3))
        self.fourier, self.place = Fourier(), mlp(Fourier.WIDTH, WIDTH, WIDTH)
        self.seen = nn.Sequential(LayerNorm(WIDTH), mlp(WIDTH, 384, SEEN_BRANCHES * FEATURE_WIDTH))
        self.hidden = nn.Sequential(LayerNorm(WIDTH), mlp(WIDTH, 384, HIDDEN_BRANCHES * FEATURE_WIDTH))
        self.child, self.leaf = Linear(FEATURE_WIDTH, 3), mlp(FEATURE_WIDTH, 256, LEAVES * 3)

    def forward(self, encoding: Encoding, points: Tensor) -> Prediction:
        tokens = self.coarse(torch.cat([encoding.tokens, self.queries + encoding.code[:, None]], 1))
        with torch.autocast(tokens.device.type, enabled=False):  # half precision would blur positions
            seeds = torch.cat([encoding.centres, self.seed(tokens[:, -QUERIES:].float()) * 0.2], 1)
        return self.grow(self.fine(tokens + self.place(self.fourier(seeds.detach()))), seeds)

    def grow(self, tokens: Tensor, seeds: Tensor, nudge: Tensor | None = None) -> Prediction:
        """Tokens into branches and branches into points. `nudge` is added to the branches' features."""
        parts = [self.seen(tokens[:, :-QUERIES]), self.hidden(tokens[:, -QUERIES:])]
        features = torch.cat([part.view(len(tokens), -1, FEATURE_WIDTH) for part in parts], 1)
        features = features if nudge is None else features + nudge
        roots = [(seeds[:, :-QUERIES], SEEN_BRANCHES), (seeds[:, -QUERIES:], HIDDEN_BRANCHES)]
        branches = torch.cat([root[:, :, None].expand(-1, -1, count, -1).flatten(1, 2) for root, count in roots], 1)
        branches = branches + self.child(features).float() * 0.03
        leaves = branches[:, :, None] + self.leaf(features).float().unflatten(2, (LEAVES, 3)) * 0.02
        return Prediction([seeds, branches, leaves.flatten(1, 2)], features, tokens)


class PatchTransformer(Backbone):
    code_width, feature_width, children_per_feature = WIDTH, FEATURE_WIDTH, LEAVES
    decoder: Decoder

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(), Decoder()

    def arranged(self, points: Tensor) -> Tensor:
        return median_split(points, PATCH_POINTS)
