"""The three small networks that read a scene. They run on the CPU, beside the kernels that feed them."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.completion.results import CATEGORIES
from pointtta_ros.completion.scene import evidence, graph, planes
from pointtta_ros.completion.scene.graph import EDGES
from pointtta_ros.errors import InputError
from pointtta_ros.learning.checkpoints import SHIPPED, load_checkpoint, save_checkpoint

KIND = "scene"
_WIDTH, _EDGE_WIDTH, _LAYERS = 64, 32, 4


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(True))]
    return nn.Sequential(*layers[:-1])


class LayoutNetwork(nn.Module):
    """Which planes things stand on, and whether the cloud is a scene seen from its origin at all."""

    SCENE, DISPLACED, ONE_OBJECT = range(3)

    def __init__(self) -> None:
        super().__init__()
        self.points = _mlp(planes.POINT_FEATURES, 32, 32)
        self.plane = _mlp(64 + planes.PLANE_FEATURES, 128, 64)
        self.head = _mlp(128, 128, 4)

    def forward(self, points: Tensor, facts: Tensor) -> tuple[Tensor, Tensor]:
        """For B clouds, the logits of each plane after the first being a support, and those of the three kinds."""
        each = self.points(points).relu()
        own = self.plane(torch.cat([each.mean(2), each.amax(2), facts], 2))
        logits = self.head(torch.cat([own, own.amax(1, keepdim=True).expand_as(own)], 2))
        return logits[:, 1:, 0], logits[:, 0, 1:]


class PatchPredictions(NamedTuple):
    """A row for each patch."""

    features: Tensor
    classes: Tensor  # logits: background, then the categories
    votes: Tensor  # the way to the middle of its object, in pitches: away from the sensor, to its left, and up
    affinities: Tensor  # logits of each neighbour being the same body


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.ends = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 2 * _EDGE_WIDTH)
        self.edge = nn.Parameter(torch.randn(graph.EDGE_FEATURES, _EDGE_WIDTH) / graph.EDGE_FEATURES**0.5)

    def forward(self, nodes: Tensor, edges: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised nodes, and a message along each edge."""
        normalised = self.norm(nodes)
        own, other = self.ends(normalised).chunk(2, 1)
        messages = other.contiguous().index_select(0, neighbours).addmm_(edges, self.edge)
        return normalised, messages.view(len(nodes), EDGES, _EDGE_WIDTH).add_(own[:, None]).relu_()


class GraphNetwork(nn.Module):
    """Which patches belong to objects, and which neighbours belong together."""

    def __init__(self) -> None:
        super().__init__()
        self.start = _mlp(graph.NODE_FEATURES, _WIDTH, _WIDTH)
        self.layers = nn.ModuleList(_Layer() for _ in range(_LAYERS + 1))
        self.updates = nn.ModuleList(_mlp(_WIDTH + _EDGE_WIDTH, _WIDTH, _WIDTH) for _ in range(_LAYERS))
        self.head = _mlp(_WIDTH, _WIDTH, 1 + len(CATEGORIES) + 3)
        self.affinity = _mlp(_EDGE_WIDTH + 2, _EDGE_WIDTH, 1)

    def forward(
        self, nodes: Tensor, edges: Tensor, neighbours: Tensor, centres: Tensor, pitches_m: Tensor
    ) -> PatchPredictions:
        nodes, edges, ends = self.start(nodes), edges.flatten(0, 1), neighbours.flatten()
        for layer, update in zip(self.layers, self.updates, strict=False):
            normalised, messages = layer(nodes, edges, ends)
            nodes = nodes + update(torch.cat([normalised, messages.mean(1)], 1))
        features, messages = self.layers[-1](nodes, edges, ends)
        classes, votes = self.head(features).split([1 + len(CATEGORIES), 3], 1)
        # Patches of one object vote for the same place.
        cos, sin = F.normalize(centres[:, :2], dim=1).unbind(1)
        away, left, up = (votes.detach() * pitches_m[:, None]).unbind(1)
        shifts = torch.stack([cos * away - sin * left, sin * away + cos * left, up], 1)
        both = torch.stack([centres + shifts, shifts], 1)
        apart = (both.index_select(0, ends).view(len(both), EDGES, 2, 3) - both[:, None]).square().sum(3)
        apart = (apart / pitches_m[:, None, None].square() + 0.01).log() / 2
        return PatchPredictions(features, classes, votes, self.affinity(torch.cat([messages, apart], 2))[..., 0])


class JudgeOutput(NamedTuple):
    """A row for each proposal."""

    whole: Tensor  # the logit of its being one object, all of it and no more
    placed: Tensor  # the logit of its box being about right, if it is
    categories: Tensor  # logits
    offsets: Tensor  # as in `evidence.box_offsets`


class Judge(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.points = _mlp(evidence.POINT_FEATURES, 32, 64)
        self.head = _mlp(64 + 2 * _WIDTH + evidence.FACTS, 192, 128, 2 + len(CATEGORIES) + 7)

    def forward(self, points: Tensor, facts: Tensor, features: Tensor, patches: Tensor, start: Tensor) -> JudgeOutput:
        """The patches' `features` bring the surroundings, from which the graph network has heard."""
        pooled = [F.embedding_bag(patches, features, start[:-1], mode=mode) for mode in ("mean", "max")]
        answers = self.head(torch.cat([self.points(points).amax(1), *pooled, facts], 1))
        return JudgeOutput(answers[:, 0], answers[:, 1], answers[:, 2:-7], answers[:, -7:])


class SceneNetworks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layout, self.graph, self.judge = LayoutNetwork(), GraphNetwork(), Judge()

    @classmethod
    def load(cls, path: str | Path = "") -> "SceneNetworks":
        """The shipped weights, unless a path is given."""
        networks, path = cls(), Path(path).expanduser() if path else SHIPPED / "scene.safetensors"
        try:
            networks.load_state_dict(load_checkpoint(path, KIND).tensors)
        except RuntimeError as error:
            raise InputError(f"{path} does not fit the scene networks: {error}") from error
        return networks.eval().requires_grad_(False)

    def save(self, path: str | Path) -> None:
        save_checkpoint(path, KIND, {}, self.state_dict())
