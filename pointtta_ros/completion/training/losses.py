"""How far a prediction is from the true surface."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointtta_ros.completion.model.networks.backbone import Prediction
from pointtta_ros.completion.model.networks.frames import Frames
from pointtta_ros.completion.model.networks.network import Network
from pointtta_ros.geometry.neighbours import chamfer_l1, distances, lengths, nearest, take

PREDICTED_SAMPLE, TRUE_SAMPLE = 3072, 4096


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
    # Every fifth point from a random start: an even sample with no repeats.
    comb = (
        torch.arange(PREDICTED_SAMPLE, device=points.device) * 5
        + torch.randint(1 << 14, (len(points), 1), device=points.device)
    ) % points.shape[1]
    some = take(points, comb)
    match = nearest(some, truth.points)
    errors = lengths(some - take(truth.points, match))
    chamfer = (errors.mean(1) + distances(truth.points[:, :TRUE_SAMPLE], points).mean(1)) / 2

    cosine = (frames.turned_back(take(normals, comb)) * take(truth.normals, match)).sum(2)
    expected = expected.gather(1, comb) * frames.size[:, 0]
    # The squared term still teaches where a mesh is wound inward.
    surface = (1 - cosine) / 2 + (1 - cosine.square()) / 2 + 0.3 * (errors.detach() / expected + expected.log())
    return chamfer, surface.mean(1)


def coarse_loss(prediction: Prediction, frames: Frames, truth: TrueSurfaces) -> Tensor:
    """Per object, the summed CD-L1 of the levels under the densest."""
    levels = [chamfer_l1(frames.back(level), truth.points[:, : 4 * level.shape[1]]) for level in prediction.levels[:-1]]
    return torch.stack(levels).sum(0)
