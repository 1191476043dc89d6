"""How far a prediction is from the true surface."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointtta_ros.completion.model.networks.backbone import Prediction
from pointtta_ros.completion.model.networks.frames import Frames
from pointtta_ros.completion.model.networks.network import Network
from pointtta_ros.completion.objects import OUTPUT_POINTS
from pointtta_ros.geometry.neighbours import chamfer_l1, distances, lengths, nearest, take

PREDICTED_SAMPLE = 3072
DISC_RADIUS = 0.015  # about the spacing of a few thousand points on an object one unit across


class TrueSurfaces(NamedTuple):
    """Shuffled surface points of objects that are about one unit across."""

    points: Tensor
    normals: Tensor  # zero where unknown
    box: Tensor
    usable: Tensor  # B: 0 where the scan missed the object

    def rows(self, rows: slice) -> "TrueSurfaces":
        return TrueSurfaces(*(field[rows] for field in self))


def dense_losses(
    network: Network, prediction: Prediction, frames: Frames, truth: TrueSurfaces
) -> tuple[Tensor, Tensor]:
    """Per object: a sampled CD-L1, and the loss of the normals and expected errors."""
    points = frames.back(prediction.points)
    normals, expected = network.surface(prediction)
    # Every seventh point from a random start: an even sample with no repeats.
    count = min(PREDICTED_SAMPLE, points.shape[1] // 3)
    comb = (
        torch.arange(count, device=points.device) * 7 + torch.randint(1 << 14, (len(points), 1), device=points.device)
    ) % points.shape[1]
    some = take(points, comb)
    match = nearest(some, truth.points)
    offsets, true_normals = some - take(truth.points, match), take(truth.normals, match)
    errors = lengths(offsets) if truth.points.shape[1] >= OUTPUT_POINTS else _to_discs(offsets, true_normals)
    chamfer = (errors.mean(1) + distances(truth.points[:, : count * 4 // 3], points).mean(1)) / 2

    cosine = (frames.turned_back(take(normals, comb)) * true_normals).sum(2)
    expected = expected.gather(1, comb) * frames.size[:, 0]
    # The squared term still teaches where a mesh is wound inward.
    surface = (1 - cosine) / 2 + (1 - cosine.square()) / 2 + 0.3 * (errors.detach() / expected + expected.log())
    return chamfer, surface.mean(1)


def _to_discs(offsets: Tensor, normals: Tensor) -> Tensor:
    """The distance to a disc about each true point. Between sparse points a plain one hardly feels the surface."""
    off_plane = (offsets * normals).sum(2, keepdim=True)
    sideways = (lengths(offsets - off_plane * normals) - DISC_RADIUS * normals.norm(dim=2)).relu()
    return (off_plane[..., 0].square() + sideways.square() + 1e-8).sqrt()


def coarse_loss(prediction: Prediction, frames: Frames, truth: TrueSurfaces) -> Tensor:
    """Per object, the summed CD-L1 of the levels under the densest."""
    levels = [chamfer_l1(frames.back(level), truth.points[:, : 4 * level.shape[1]]) for level in prediction.levels[:-1]]
    return torch.stack(levels).sum(0)
