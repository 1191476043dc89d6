"""CRA-PCN (Rong et al., AAAI 2024), the backbone of the PointMAC paper, with no compiled extension."""

import torch
from torch import Tensor, nn

from pointtta_ros.completion.model.networks.backbone import Backbone, Encoding, Prediction
from pointtta_ros.completion.model.networks.crapcn_layers import (
    NEIGHBOURS,
    WIDTH,
    CrossResolution,
    Levels,
    PointFeatures,
    Residual,
    VectorAttention,
    gathered,
    joined,
    levels_of,
    nearest_k,
    relu_mlp,
)
from pointtta_ros.geometry.farthest import farthest_points
from pointtta_ros.geometry.neighbours import take
from pointtta_ros.learning.layers import Linear

CODE_WIDTH, TOKEN_WIDTH = 512, 256
START_POINTS = 512


class SetAbstraction(nn.Module):
    def __init__(self, count: int, *widths: int) -> None:
        super().__init__()
        self.count, self.mlp = count, relu_mlp(3 + widths[0], *widths[1:])

    def forward(self, cloud: PointFeatures) -> PointFeatures:
        centres = take(cloud.points, farthest_points(cloud.points, self.count))
        near = nearest_k(centres, cloud.points, NEIGHBOURS[0])
        around = joined(gathered(cloud.points, near) - centres[:, :, None], gathered(cloud.features, near))
        return PointFeatures(centres, self.mlp(around).amax(2))


class Encoder(nn.Module):
    """It is told nothing of the view, as in the paper."""

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.fine_attention = SetAbstraction(512, 3, 64, WIDTH), CrossResolution()
        self.coarse, self.coarse_attention = SetAbstraction(128, WIDTH, WIDTH, TOKEN_WIDTH), CrossResolution()
        self.narrow, self.widen = Linear(TOKEN_WIDTH, WIDTH), Linear(WIDTH, TOKEN_WIDTH)
        self.whole = relu_mlp(3 + TOKEN_WIDTH, CODE_WIDTH, CODE_WIDTH)

    def forward(self, points: Tensor, context: Tensor) -> Encoding:
        fine = self.fine(PointFeatures(points, points))
        centres, tokens = self.coarse(self.fine_attention(fine, levels_of(fine.points)))
        tokens = tokens + self.widen(
            self.coarse_attention(PointFeatures(centres, self.narrow(tokens)), levels_of(centres)).features
        )
        return Encoding(self.whole(joined(centres, tokens)).amax(1), tokens, centres)


class Seeds(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention = VectorAttention(NEIGHBOURS[0], TOKEN_WIDTH, children=2)
        self.first, self.second = Residual(WIDTH + CODE_WIDTH), Residual(WIDTH, 64)
        self.third, self.place = Residual(WIDTH + CODE_WIDTH), relu_mlp(WIDTH, 64, 3)

    def forward(self, parts: PointFeatures, code: Tensor) -> PointFeatures:
        features = self.third(self.second(self.first(self.attention(parts, parts), code)), code)
        return PointFeatures(self.place(features).float(), features)


class UpBlock(nn.Module):
    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.point, self.mix = relu_mlp(3, 64, WIDTH), relu_mlp(2 * WIDTH + CODE_WIDTH, 512, 256, WIDTH)
        self.across, self.within = CrossResolution(), CrossResolution()
        self.narrow, self.split = relu_mlp(WIDTH, 64, 32, normed=True), Linear(32, factor * WIDTH, bias=False)
        self.child, self.offset = Residual(2 * WIDTH), relu_mlp(WIDTH, 64, 3)

    def forward(
        self, points: Tensor, levels: Levels, code: Tensor, before: tuple[PointFeatures, Levels]
    ) -> tuple[Tensor, PointFeatures]:
        """The children, and their parents with features."""
        own = self.point(points)
        parents = PointFeatures(points, self.mix(joined(own, own.amax(1, keepdim=True), code)))
        parents = self.within(self.across(parents, levels, before), levels)
        children = self.split(self.narrow(parents.features)).unflatten(2, (self.factor, WIDTH))
        offsets = self.offset(self.child(children, parents.features[:, :, None]).relu()).float().tanh()
        return (points[:, :, None] + offsets).flatten(1, 2), parents


class Decoder(nn.Module):
    def __init__(self, factors: tuple[int, ...]) -> None:
        super().__init__()
        self.seeds, self.blocks = Seeds(), nn.ModuleList(UpBlock(factor) for factor in factors)

    def forward(self, encoding: Encoding, points: Tensor) -> Prediction:
        code = encoding.code[:, None]
        parents = self.seeds(PointFeatures(encoding.centres, encoding.tokens), code)
        clouds, before = [parents.points], (parents, levels_of(parents.points))
        points = torch.cat([parents.points, points], 1)
        points = take(points, farthest_points(points, START_POINTS))
        for block in self.blocks:
            levels = levels_of(points, 2 if points.shape[1] == START_POINTS else 4)
            points, parents = block(points, levels, code, before)
            clouds, before = [*clouds, points], (parents, levels)
        return Prediction(clouds, parents.features)


class CraPcn(Backbone):
    """`factors` are (1, 4, 8) for PCN's 16,384 points, (1, 4, 4) for ShapeNet's 8,192 and (1, 4) for MVP's 2,048."""

    code_width, feature_width = CODE_WIDTH, WIDTH

    def __init__(self, factors: tuple[int, ...] = (1, 4, 8)) -> None:
        super().__init__()
        self.encoder, self.decoder, self.children_per_feature = Encoder(), Decoder(factors), factors[-1]
