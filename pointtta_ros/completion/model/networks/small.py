"""The small backbone: the fast one's design with few tokens, so that every object of a frame can have it."""

import torch
from torch import Tensor, nn

from pointtta_ros.completion.model.networks.backbone import CONTEXT_WIDTH, Backbone, Encoding, Prediction
from pointtta_ros.completion.model.networks.median_split import median_split
from pointtta_ros.learning.layers import Fourier, LayerNorm, Linear, blocks, mlp

WIDTH = 128
PATCH_POINTS = 8
QUERIES = 32
LEAVES = 32


class SmallEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fourier, self.point = Fourier(), mlp(3, 32, 48)
        self.patch, self.context = mlp(48 + Fourier.WIDTH, WIDTH, WIDTH), mlp(CONTEXT_WIDTH, WIDTH, WIDTH)
        self.blocks = blocks(WIDTH, 2)

    def forward(self, points: Tensor, context: Tensor) -> Encoding:
        patches = points.unflatten(1, (-1, PATCH_POINTS))
        centres = patches.mean(2)
        local = self.point((patches - centres[:, :, None]) * 12).amax(2)
        tokens = self.patch(torch.cat([local, self.fourier(centres)], 2)).float() + self.context(context * 2)[:, None]
        tokens = self.blocks(tokens)
        return Encoding(tokens.mean(1), tokens, centres)


class SmallDecoder(nn.Module):
    """Each patch, and each learned query, places a seed and grows 32 points around it."""

    def __init__(self) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(1, QUERIES, WIDTH) * 0.5)
        self.coarse, self.fine = blocks(WIDTH, 2), blocks(WIDTH, 2)
        self.seed = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3))
        self.fourier, self.place = Fourier(), Linear(Fourier.WIDTH, WIDTH)
        self.norm, self.leaf = LayerNorm(WIDTH), mlp(WIDTH, 256, LEAVES * 3)

    def forward(self, encoding: Encoding, points: Tensor) -> Prediction:
        tokens = self.coarse(torch.cat([encoding.tokens, self.queries + encoding.code[:, None]], 1))
        with torch.autocast(tokens.device.type, enabled=False):  # half precision would blur positions
            seeds = nn.functional.pad(encoding.centres, (0, 0, 0, QUERIES)) + self.seed(tokens.float()) * 0.2
        features = self.norm(self.fine(tokens + self.place(self.fourier(seeds.detach()))))
        leaves = seeds[:, :, None] + self.leaf(features).float().unflatten(2, (LEAVES, 3)) * 0.06
        return Prediction([seeds, leaves.flatten(1, 2)], features)


class SmallTransformer(Backbone):
    input_points, output_points = 256, 2048
    code_width, feature_width, children_per_feature = WIDTH, WIDTH, LEAVES

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = SmallEncoder(), SmallDecoder()

    def arranged(self, points: Tensor) -> Tensor:
        return median_split(points, PATCH_POINTS)
