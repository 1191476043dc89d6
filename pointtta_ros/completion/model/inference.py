"""From a batch of scans to completed surfaces, on the device. Nothing here reads a tensor back."""

import torch
from torch import Tensor

from pointtta_ros.completion.model.networks import evidence
from pointtta_ros.completion.model.networks.backbone import Prediction
from pointtta_ros.completion.model.networks.frames import Frames, Scans, Views, first_frames, viewed
from pointtta_ros.completion.model.networks.network import Network
from pointtta_ros.completion.model.pointmac import AuxiliaryNoise, SelfSupervision, adapted_weights, encoder_with
from pointtta_ros.completion.objects import HALF_CONFIDENCE_ERROR

MISFIT_SLACK = 0.003

Outcome = tuple[Frames, Prediction, Tensor]  # the last says, per object, whether adaptation stayed sound


def framed(network: Network, scans: Scans) -> tuple[Scans, Frames]:
    """The scans' first frames, with their points in the encoder's order."""
    frames = first_frames(scans)
    return scans._replace(points=frames.back(network.backbone.arranged(frames.into(scans.points)))), frames


def plain(network: Network, scans: Scans) -> Outcome:
    scans, frames = framed(network, scans)
    views = viewed(scans, frames)
    return frames, network.backbone(views.points, views.context), torch.ones_like(scans.boxed, dtype=torch.bool)


def with_feedback(network: Network, scans: Scans, steps: int, locate: bool = True) -> Outcome:
    """`locate` may be False if every scan has a box."""
    assert network.feedback is not None
    scans, frames = framed(network, scans)
    views = viewed(scans, frames)
    if locate:
        pose = network.feedback.locate(network.backbone.encoder(views.points, views.context).tokens)
        frames = frames.where(scans.boxed > 0, pose.frames(frames, scans.eye))
        views = viewed(scans, frames)
    start = prediction = network.backbone(views.points, views.context)
    for _ in range(steps):
        prediction = network.feedback(network.backbone.decoder, prediction, views)[0]
    return frames, prediction, _sound(start, prediction, views)


def with_gradients(network: Network, scans: Scans, steps: int, chance: AuxiliaryNoise) -> Outcome:
    scans, frames = framed(network, scans)
    views = viewed(scans, frames)
    weights = adapted_weights(network, SelfSupervision(network, views, chance), len(views.points), steps)
    prediction = network.backbone.decoder(encoder_with(network, weights)(views.points, views.context), views.points)
    return frames, prediction, _sound(network.backbone(views.points, views.context), prediction, views)


def _sound(start: Prediction, end: Prediction, views: Views) -> Tensor:
    """False where adaptation left the scan behind, blew the shape up, or went non-finite."""
    fits = evidence.misfit(end.points, views) < 1.5 * evidence.misfit(start.points, views) + MISFIT_SLACK
    return fits & (end.points.abs().amax((1, 2)) < 2 * start.points.abs().amax((1, 2)))


def surfaces(network: Network, frames: Frames, prediction: Prediction) -> Tensor:
    """B x N x 8 in the scans' frame: position, normal, expected error, confidence."""
    normals, error = network.surface(prediction)
    error = error[..., None]
    columns = [frames.back(prediction.points), frames.turned_back(normals), error * frames.size]
    table = torch.cat([*columns, HALF_CONFIDENCE_ERROR / (HALF_CONFIDENCE_ERROR + error)], 2)
    # One child of every parent, then the next; the odd stride mixes the seen and hidden parents.
    parents = prediction.features.shape[1]
    place = torch.arange(network.backbone.output_points, device=table.device) % table.shape[1]
    return table[:, place * 633 % parents * (table.shape[1] // parents) + place // parents]
