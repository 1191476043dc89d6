"""PARE-Net's encoder as published: position-aware, rotation-equivariant convolutions on vector neurons."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pointtta_ros.geometry.neighbours import lengths
from pointtta_ros.registration.learned.matcher.config import MatcherConfig
from pointtta_ros.registration.learned.matcher.vector_neurons import (
    InvariantHead,
    VectorLayer,
    activate,
    mix,
    rows,
    unit_length,
)

KERNELS = 4
WIDTHS = ((32, 64, 64), (128, 128, 128), (256, 256, 256))


class PareConvolution(nn.Module):
    """Blends four linear maps of each neighbour, with weights that depend on where it lies."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.place = VectorLayer(3, 8)
        self.blend = nn.Sequential(mix(8, KERNELS), nn.BatchNorm1d(KERNELS), nn.ReLU(), nn.Linear(KERNELS, KERNELS))
        hidden = KERNELS * (outputs // 2)
        # A map of [f_j - f_0, f_j, p] splits into maps of f_j, f_0 and p; the first two run before the gather.
        self.of_features = mix(inputs, 2 * hidden) if inputs else None
        self.of_place = mix(1 if inputs else 3, hidden)
        self.directions, self.out = mix(outputs // 2, outputs // 2), VectorLayer(outputs // 2, outputs)
        self.shortcut = mix(inputs, outputs) if inputs not in (0, outputs) else nn.Identity()

    def forward(self, features: Tensor | None, links: Tensor, offsets: Tensor) -> Tensor:
        mean = offsets.mean(1, keepdim=True).expand_as(offsets)
        place = torch.stack([offsets, mean, torch.cross(offsets, mean, dim=2)], 3)
        blend = self.blend(lengths(self.place(place).mT).flatten(0, 1)).softmax(1).view(*links.shape, 1, KERNELS, 1)
        mapped = self.of_place(place[..., : self.of_place.in_features])
        if features is not None and self.of_features is not None:
            difference, plain = self.of_features(features).chunk(2, -1)
            mapped = mapped + rows(difference + plain, links) - rows(difference, links[:, :1])
        pooled = unit_length((mapped.unflatten(3, (KERNELS, -1)) * blend.to(mapped.dtype)).sum(3)).mean(1)
        out = self.out(activate(pooled, self.directions(pooled)))
        return out if features is None else out + self.shortcut(rows(features, links[:, 0]))


class PareEncoder(nn.Module):
    def __init__(self, config: MatcherConfig) -> None:
        super().__init__()
        self.voxels = config.voxels
        widths = [0, *(width for level in WIDTHS for width in level)]
        self.blocks = nn.ModuleList(map(PareConvolution, widths[:-1], widths[1:]))
        fine = config.point_width // 3
        self.to_middle, self.to_fine = VectorLayer(256 + 128, 128), VectorLayer(128 + 64, fine)
        self.token_head, self.point_head, self.vector_head = InvariantHead(256), InvariantHead(fine), mix(fine, fine)

    def forward(self, cloud: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Invariant tokens, and invariant and equivariant features of the fine points."""
        features, after = None, {}
        for number, block in enumerate(self.blocks):
            level = number // 3 + 1
            source = level if number % 3 else level - 1
            links = cloud[f"links{level}{source}"]
            offsets = (rows(cloud[f"points{source}"], links) - cloud[f"points{level}"][:, None]) / self.voxels[level]
            features = after[level] = block(features, links, offsets)
        middle = self.to_middle(torch.cat([rows(after[3], cloud["links23"][:, 0]), after[2]], 2))
        fine = self.to_fine(torch.cat([rows(middle, cloud["links12"][:, 0]), after[1]], 2))
        return self.token_head(after[3]), self.point_head(fine), unit_length(self.vector_head(fine))
