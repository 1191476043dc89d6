"""Layers whose features are 3D vectors that turn with the cloud. Features are ... x 3 x channels."""

import torch
from torch import Tensor, nn


def mix(inputs: int, outputs: int) -> nn.Linear:
    """A linear map over channels. A bias would not turn with the cloud."""
    return nn.Linear(inputs, outputs, bias=False)


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-2, keepdim=True)


def unit_length(vectors: Tensor) -> Tensor:
    return vectors * (dot(vectors, vectors) + 1e-8).rsqrt()


def activate(vectors: Tensor, directions: Tensor) -> Tensor:
    """A leaky ReLU: removes most of the part that points against the learned direction."""
    return vectors - 0.8 * dot(vectors, directions).clamp(max=0) / (dot(directions, directions) + 1e-6) * directions


def rows(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, with a backward pass that needs no sort."""
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)


class VectorLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.values, self.directions = mix(inputs, outputs), mix(inputs, outputs)

    def forward(self, vectors: Tensor) -> Tensor:
        return activate(unit_length(self.values(vectors)), self.directions(vectors))


class InvariantHead(nn.Module):
    """Each vector's three coordinates in a learned frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.values = mix(width, width)
        self.axes = nn.Sequential(
            VectorLayer(width, width // 2), VectorLayer(width // 2, width // 4), mix(width // 4, 2)
        )

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = self.values(vectors)
        first, second = self.axes(vectors).float().chunk(2, -1)
        first = unit_length(first)
        second = unit_length(second - dot(second, first) * first)
        frame = torch.cat([first, second, torch.cross(first, second, dim=-2)], -1)
        return (frame.mT @ vectors).flatten(-2)
