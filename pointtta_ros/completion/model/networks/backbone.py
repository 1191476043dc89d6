"""What every completion network offers: an encoder that adapts, and a decoder."""

from typing import NamedTuple

from torch import Tensor, nn

from pointtta_ros.completion.objects import INPUT_POINTS, OUTPUT_POINTS

CONTEXT_WIDTH = 12


class Encoding(NamedTuple):
    code: Tensor  # B x code_width: the whole scan
    tokens: Tensor  # B x T x C: its parts
    centres: Tensor  # B x T x 3


class Prediction(NamedTuple):
    levels: list[Tensor]  # clouds from coarse to dense
    features: Tensor  # B x P x feature_width; each is the parent of `children` consecutive dense points
    tokens: Tensor | None = None  # the decoder's state, if feedback can update it

    @property
    def points(self) -> Tensor:
        return self.levels[-1]


class Backbone(nn.Module):
    """Clouds are B x N x 3 and about one unit across.

    `encoder(points, context) -> Encoding` takes `input_points`, or half as many of a masked scan, and
    B x CONTEXT_WIDTH facts about the view. Built from `learning.layers.Linear` and `LayerNorm`, it runs with one set
    of weights per object.
    `decoder(encoding, points) -> Prediction`.
    """

    encoder: nn.Module
    decoder: nn.Module
    input_points, output_points = INPUT_POINTS, OUTPUT_POINTS
    code_width: int
    feature_width: int
    children_per_feature: int

    def arranged(self, points: Tensor) -> Tensor:
        """The same points in the order that the encoder wants. Moving them rigidly keeps the order good."""
        return points

    def forward(self, points: Tensor, context: Tensor) -> Prediction:
        return self.decoder(self.encoder(points, context), points)
