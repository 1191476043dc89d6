"""A position-aware, rotation-equivariant encoder that pools neighbours before it maps them.

The published convolution maps and normalises every neighbour, which takes most of PARE-Net's time and memory.
This one gathers a narrow message, and carries invariant numbers beside its vectors.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointtta_ros.geometry.neighbours import lengths
from pointtta_ros.learning.layers import mlp
from pointtta_ros.registration.learned.matcher.config import MatcherConfig
from pointtta_ros.registration.learned.matcher.vector_neurons import dot, mix, rows, unit_length

KERNELS = 5
EDGE_WIDTH = 16
WIDTHS = {1: (64, 16), 2: (128, 32), 3: (192, 48)}  # level: (numbers, vectors)
POSE_VECTORS = 8


class Features(NamedTuple):
    numbers: Tensor  # N x width
    vectors: Tensor  # N x 3 x channels


class Edges(NamedTuple):
    links: Tensor  # N x K
    invariants: Tensor  # N x K x EDGE_WIDTH
    directions: Tensor  # N x K x 3 x 3: three vectors along the last axis
    normals: Tensor  # N x 3 x 1


def describe_edges(links: Tensor, offsets: Tensor, normals: Tensor, others: Tensor) -> Edges:
    """`offsets` are in voxels; `others` are the neighbours' normals."""
    distance = lengths(offsets)
    offsets = offsets / (1 + distance[..., None] / 4)  # a stray's far neighbours must not dominate
    own, mean = normals[:, None].expand_as(offsets), offsets.mean(1, keepdim=True).expand_as(offsets)
    along, sideways, bend = unit_length(offsets[..., None])[..., 0], torch.cross(own, offsets, dim=2), others - own
    left = [own, others, own, bend, bend, own, bend, mean, mean, mean, own, others]
    right = [offsets, offsets, along, 2 * along, sideways, others, 4 * bend, along, own, sideways, own, others]
    products = (2 * (torch.stack(left, 2) * torch.stack(right, 2)).sum(3)).tanh()
    spread = distance.mean(1, keepdim=True).expand_as(distance)
    sizes = [distance.log1p() - 1, (-distance.square() / 2).exp(), spread.log1p() - 1, lengths(mean)]
    invariants = 2 * torch.cat([products, torch.stack(sizes, 2)], 2)
    return Edges(links, invariants, torch.stack([offsets, others, sideways], 3), normals[..., None])


def _steady(vectors: Tensor) -> Tensor:
    return nn.functional.rms_norm(vectors.float().flatten(1), (vectors[0].numel(),), eps=1e-4).view_as(vectors)


class Convolution(nn.Module):
    """Pools `source` features onto `own` points, then lets each point's numbers and vectors inform each other."""

    def __init__(self, source: tuple[int, int], own: tuple[int, int]) -> None:
        super().__init__()
        width, channels = self.widths = own
        sent, sent_vectors = self.sent = (width // 2, channels // 2)
        self.kernels = mlp(EDGE_WIDTH, 32, KERNELS + 3)
        self.send_numbers = nn.Sequential(nn.LayerNorm(source[0]), nn.Linear(source[0], sent))
        self.send_vectors = mix(source[1], sent_vectors)
        self.take_numbers = nn.Linear(KERNELS * sent + sent_vectors, width)
        self.take_vectors = mix(KERNELS * sent_vectors + sent, channels)
        self.pairs, self.norm = mix(channels, 4 * channels), nn.LayerNorm(width)
        self.update = mlp(width + 2 * channels, 2 * width, width + 2 * channels)

    def forward(self, source: Features, own: Features, edges: Edges) -> Features:
        sent = torch.cat([self.send_numbers(source.numbers), self.send_vectors(_steady(source.vectors)).flatten(1)], 1)
        plain, directed = self.kernels(edges.invariants).split([KERNELS, 3], 2)
        directed = (edges.directions * directed[:, :, None]).sum(3).to(plain.dtype)
        pooled = torch.cat([plain, directed], 2).mT @ rows(sent / 4, edges.links)
        numbers, vectors = pooled.split([self.sent[0], 3 * self.sent[1]], 2)
        numbers, gradients = numbers.split([KERNELS, 3], 1)
        vectors, slopes = vectors.unflatten(2, (3, -1)).split([KERNELS, 3], 1)
        divergence = slopes.diagonal(dim1=1, dim2=2).sum(2).to(numbers.dtype)
        numbers = own.numbers + self.take_numbers(torch.cat([numbers.flatten(1), divergence], 1))
        vectors = own.vectors + self.take_vectors(torch.cat([vectors.transpose(1, 2).flatten(2), gradients], 2))

        a, b, turned, upright = self.pairs(_steady(vectors)).float().chunk(4, 2)
        b = b + torch.cross(edges.normals.expand_as(turned), turned, dim=1)
        seen = torch.cat([self.norm(numbers), dot(a, b)[:, 0], dot(upright, edges.normals)[:, 0]], 1)
        change, gate, lift = self.update(seen).split([*self.widths, self.widths[1]], 1)
        return Features(numbers + change, vectors + b * gate[:, None] + edges.normals * lift[:, None])


class Resize(nn.Module):
    """Features of the nearest point of another level, at this level's widths."""

    def __init__(self, source: tuple[int, int], own: tuple[int, int]) -> None:
        super().__init__()
        self.numbers, self.vectors = nn.Linear(source[0], own[0]), mix(source[1], own[1])

    def forward(self, source: Features, nearest: Tensor) -> Features:
        numbers, vectors = self.numbers(source.numbers), self.vectors(source.vectors)
        return Features(rows(numbers.float(), nearest), rows(vectors.float(), nearest))


class FastEncoder(nn.Module):
    def __init__(self, config: MatcherConfig) -> None:
        super().__init__()
        self.voxels = config.voxels
        self.start = nn.Sequential(nn.Linear(EDGE_WIDTH, WIDTHS[1][0]), nn.GELU())
        self.start_vectors = mix(3, WIDTHS[1][1])
        # (level, source) of each convolution: down to the tokens, then back up.
        self.plan = [(1, 1), (1, 1), (2, 1), (2, 2), (2, 2), (3, 2), (3, 3), (2, 2), (1, 1)]
        self.blocks = nn.ModuleList(Convolution(WIDTHS[source], WIDTHS[level]) for level, source in self.plan)
        self.resize = nn.ModuleDict(
            {f"{a}{b}": Resize(WIDTHS[b], WIDTHS[a]) for a, b in [(2, 1), (3, 2), (2, 3), (1, 2)]}
        )
        self.token_head = nn.Sequential(nn.LayerNorm(WIDTHS[3][0]), nn.Linear(WIDTHS[3][0], config.token_width))
        self.point_head = nn.Sequential(nn.LayerNorm(WIDTHS[1][0]), nn.Linear(WIDTHS[1][0], config.point_width))
        self.vector_head = mix(WIDTHS[1][1], POSE_VECTORS - 1)

    def forward(self, cloud: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Invariant tokens, and invariant and equivariant features of the fine points."""
        normals, edges = level_normals(cloud), {}
        for level, source in dict.fromkeys(self.plan):
            links = cloud[f"links{level}{source}"]
            offsets = (rows(cloud[f"points{source}"], links) - cloud[f"points{level}"][:, None]) / self.voxels[source]
            edges[level, source] = describe_edges(links, offsets, normals[level], rows(normals[source], links))
        numbers, vectors = (
            self.start(edges[1, 1].invariants).mean(1),
            self.start_vectors(edges[1, 1].directions.mean(1)),
        )
        at, previous = {1: Features(4 * numbers.float(), vectors.float())}, 1
        for (level, source), block in zip(self.plan, self.blocks, strict=True):
            if level != previous:
                step = f"{level}{previous}"
                moved = self.resize[step](at[previous], cloud[f"links{step}"][:, 0])
                at[level] = Features(*map(torch.add, moved, at[level])) if level in at else moved
            at[level], previous = block(at[source], at[level], edges[level, source]), level
        # The normal and vectors across it, so that one match fixes a rotation.
        normal, vectors = unit_length(normals[1][..., None]), self.vector_head(at[1].vectors).float()
        vectors = torch.cat([normal, unit_length(vectors - dot(vectors, normal) * normal)], 2)
        return self.token_head(at[3].numbers), self.point_head(at[1].numbers), vectors


def level_normals(cloud: Mapping[str, Tensor]) -> dict[int, Tensor]:
    middle = rows(cloud["normals"], cloud["links21"][:, :3]).mean(1)
    return {1: cloud["normals"], 2: middle, 3: rows(middle, cloud["links32"][:, :3]).mean(1)}
