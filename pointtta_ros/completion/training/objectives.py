"""The losses of each training stage."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.completion.model.inference import framed
from pointtta_ros.completion.model.networks.backbone import Encoding, Prediction
from pointtta_ros.completion.model.networks.feedback import Pose
from pointtta_ros.completion.model.networks.frames import Frames, Scans, viewed
from pointtta_ros.completion.model.networks.network import PAPER_TERMS, Network
from pointtta_ros.completion.model.pointmac import (
    SQUARED_SCALE,
    AuxiliaryNoise,
    SelfSupervision,
    adapted_weights,
    encoder_with,
)
from pointtta_ros.completion.training.losses import TrueSurfaces, coarse_loss, dense_losses

Figures = dict[str, Tensor]

UNADAPTED_SHARE, LOCATED_SHARE = 3 / 16, 5 / 16  # of a batch, both without boxes
FEEDBACK_STEPS = 3
START_WEIGHT = 0.6  # of a completion that feedback then improves
COARSE_WEIGHT, SURFACE_WEIGHT, POSE_WEIGHT = 0.08, 0.001, 0.004


def pose_loss(found: Pose, true: Pose) -> Tensor:
    def gap(a: Tensor, b: Tensor, knee: float) -> Tensor:
        return F.smooth_l1_loss(a, b, reduction="none", beta=knee).sum(1)

    placing = 4 * gap(found.centre, true.centre, 0.003) + 0.4 * gap(found.log_sides, true.log_sides, 0.02)
    return placing + 0.5 * gap(found.four_yaws, true.four_yaws, 0.05) + 0.2 * gap(found.two_yaws, true.two_yaws, 0.1)


def without_some_boxes(scans: Scans, locates: bool) -> tuple[Scans, int, int]:
    """Drops the boxes of the first rows. Also gives where the unadapted rows end, and the located ones after them."""
    count = len(scans.points)
    unadapted = round(count * UNADAPTED_SHARE)
    unboxed = max(unadapted + 1, round(count * (UNADAPTED_SHARE + LOCATED_SHARE * locates)))
    return (
        scans._replace(boxed=scans.boxed * (torch.arange(count, device=scans.eye.device) >= unboxed)),
        unadapted,
        unboxed,
    )


def plain_losses(network: Network, scans: Scans, truth: TrueSurfaces) -> Figures:
    """The CD-L1 of every level, which CRA-PCN weighs alike."""
    scans, frames = framed(network, scans)
    views = viewed(scans, frames)
    prediction = network.backbone(views.points, views.context)
    chamfer, surface = dense_losses(network, prediction, frames, truth)
    coarse_weight = 1.0 if network.config.backbone == "crapcn" else COARSE_WEIGHT
    loss = chamfer + coarse_weight * coarse_loss(prediction, frames, truth) + SURFACE_WEIGHT * surface
    return {"loss": (loss * truth.usable).mean(), "train_cd": 1e3 * (chamfer * truth.usable).mean()}


def feedback_losses(network: Network, scans: Scans, truth: TrueSurfaces, unadapted: int, unboxed: int) -> Figures:
    """Trains completion and the feedback steps together, through the steps."""
    backbone, feedback, count = network.backbone, network.feedback, len(scans.points)
    assert feedback is not None
    scans, frames = framed(network, scans)
    views, loss, figures = viewed(scans, frames), scans.eye.new_zeros(()), {}
    encoding = backbone.encoder(views.points, views.context)
    if unboxed:
        bare, located = slice(unboxed), slice(unadapted, unboxed)
        pose = feedback.locate(encoding.tokens[bare])
        placing = pose_loss(pose, Pose.of(truth.box[bare], frames.rows(bare))) * truth.usable[bare]
        loss, figures["pose"] = POSE_WEIGHT * placing.sum(), placing.mean()
        better = Pose(*(field.detach()[located] for field in pose)).frames(frames.rows(located), scans.eye[located])
        frames = Frames(*_spliced(frames, better, located))
        views = viewed(scans, frames)
        encoding = Encoding(
            *_spliced(encoding, backbone.encoder(views.points[located], views.context[located]), located)
        )

    prediction = backbone.decoder(encoding, views.points)
    chamfer, surface = dense_losses(network, prediction, frames, truth)
    weights = torch.where(torch.arange(count, device=loss.device) < unadapted, 1.0, START_WEIGHT) * truth.usable
    loss = (
        loss
        + (
            (chamfer + COARSE_WEIGHT * coarse_loss(prediction, frames, truth) + SURFACE_WEIGHT * surface) * weights
        ).sum()
    )
    figures["train_cd"], figures["surface"] = 1e3 * (chamfer * truth.usable).mean(), (surface * truth.usable).mean()

    # The steps share their weights, so each later one runs on half as many rows, about where the boxes begin.
    rows = slice(unadapted, count)
    for step in range(1, FEEDBACK_STEPS + 1):
        views, frames, truth, before = views.rows(rows), frames.rows(rows), truth.rows(rows), chamfer[rows].detach()
        prediction, pose = feedback(backbone.decoder, _rows(prediction, rows), views)
        chamfer, surface = dense_losses(network, prediction, frames, truth)
        placing = pose_loss(pose, Pose.of(truth.box, frames))
        loss = loss + ((chamfer + SURFACE_WEIGHT * surface + POSE_WEIGHT / 4 * placing) * truth.usable).sum()
        figures[f"step_{step}_gain"] = 1e3 * ((before - chamfer) * truth.usable).mean()
        unboxed = max(unboxed - rows.start, 0)
        rows = slice(unboxed // 2, unboxed + (len(chamfer) - unboxed + 1) // 2)
    return {"loss": loss / count} | figures


def _spliced(whole: tuple[Tensor, ...], part: tuple[Tensor, ...], rows: slice) -> list[Tensor]:
    return [torch.cat([old[: rows.start], new, old[rows.stop :]]) for old, new in zip(whole, part, strict=True)]


def _rows(prediction: Prediction, rows: slice) -> Prediction:
    assert prediction.tokens is not None
    return Prediction([level[rows] for level in prediction.levels], prediction.features[rows], prediction.tokens[rows])


def pointmac_losses(network: Network, scans: Scans, truth: TrueSurfaces, inner_steps: int, weight: float) -> Figures:
    """The Bi-Aux losses and, if there are inner steps, the completion's loss after them."""
    scans, frames = framed(network, scans)
    views, count = viewed(scans, frames), len(scans.points)
    tasks = SelfSupervision(network, views, AuxiliaryNoise.drawn(count, views.points.shape[1], scans.eye.device))
    losses = tasks.losses(network.backbone.encoder)
    figures = {term: (each * truth.usable).mean() for term, each in zip(PAPER_TERMS, losses, strict=True)}
    loss = weight / SQUARED_SCALE * torch.stack(list(figures.values())).sum()
    if inner_steps:
        encode = encoder_with(network, adapted_weights(network, tasks, count, inner_steps))
        prediction = network.backbone.decoder(encode(views.points, views.context), views.points)
        after = (dense_losses(network, prediction, frames, truth)[0] * truth.usable).mean()
        loss, figures["adapted_cd"] = loss + after, 1e3 * after
    return {"loss": loss} | figures
