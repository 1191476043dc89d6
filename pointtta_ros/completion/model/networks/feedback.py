"""Adaptation of an object's pose, scale and latent tokens, by an update rule that was learned through its steps.

Each step measures the self-supervised residuals of the current completion (fit to the scan, crossed rays, the
support, the scan's mirror images) and turns them into a change of the tokens. No backward pass runs.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.completion.model.networks import evidence
from pointtta_ros.completion.model.networks.backbone import Prediction
from pointtta_ros.completion.model.networks.frames import FROM_NETWORK, Frames, Views, box_frames, yawed
from pointtta_ros.completion.model.networks.patch_transformer import (
    FEATURE_WIDTH,
    HIDDEN_BRANCHES,
    LEAVES,
    QUERIES,
    SEEN_BRANCHES,
    WIDTH,
    Decoder,
)
from pointtta_ros.geometry.neighbours import lengths, offsets
from pointtta_ros.learning.layers import Fourier, LayerNorm, Linear, blocks, mlp, silent

PROBES = 2  # leaves of each branch at which residuals are measured
RESIDUAL_WIDTH = PROBES * (4 * 4 + 2 + 3) + 3 * 5 + 2
HALF_RESPONSE = 0.015  # offsets are squashed, so that small ones are resolved and large ones stay bounded


class Pose(NamedTuple):
    """An object's box within a frame, written so that turning the box by half or a quarter changes nothing."""

    centre: Tensor
    log_sides: Tensor  # long, short, height
    four_yaws: Tensor  # cosine and sine
    two_yaws: Tensor  # cosine and sine for the long side, shrinking to zero for a square

    @staticmethod
    def of(box: Tensor, frames: Frames) -> "Pose":
        own = box_frames(box, box[:, :3], FROM_NETWORK)
        along = frames.turned_into(own.axes[:, :1])[:, 0]
        yaw, sides = torch.atan2(along[:, 1:2], along[:, :1]), own.extent / frames.size[:, 0]
        oblong = (3 * (1 - sides[:, 1:2] / sides[:, :1])).clamp(max=1)
        four, two = (torch.cat([(turns * yaw).cos(), (turns * yaw).sin()], 1) for turns in (4, 2))
        return Pose(frames.into(box[:, None, :3])[:, 0], sides.clamp(min=0.02).log(), four, two * oblong)

    @property
    def nearest_yaw(self) -> Tensor:
        """Of the side nearest to the frame's x axis."""
        return torch.atan2(self.four_yaws[:, 1], self.four_yaws[:, 0]) / 4

    def frames(self, within: Frames, eye: Tensor) -> Frames:
        yaw = self.nearest_yaw
        across = self.two_yaws[:, 0] * (2 * yaw).cos() + self.two_yaws[:, 1] * (2 * yaw).sin() < 0
        yaw = yaw + across * (torch.pi / 2)
        along = within.turned_back(torch.stack([yaw.cos(), yaw.sin(), 0 * yaw], 1)[:, None])[:, 0]
        centre, sides = within.back(self.centre[:, None])[:, 0], self.log_sides.clamp(-4, 2).exp() * within.size[:, 0]
        box = torch.cat([centre, sides, torch.atan2(along[:, 1:2], along[:, :1])], 1)
        return box_frames(box, eye, FROM_NETWORK)


class PoseHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.token = nn.Sequential(LayerNorm(WIDTH), Linear(WIDTH, WIDTH), nn.GELU())
        self.pooled = silent(mlp(2 * WIDTH, WIDTH, 10))

    def forward(self, tokens: Tensor) -> Pose:
        tokens = self.token(tokens)
        raw = self.pooled(torch.cat([tokens.mean(1), tokens.amax(1)], 1)).float()
        # Untrained, it answers with the frame itself.
        return Pose(
            raw[:, :3] * 0.1,
            raw[:, 3:6] * 0.5 - 0.55,
            raw[:, 6:8] + F.pad(torch.ones_like(raw[:, :1]), (0, 1)),
            raw[:, 8:],
        )


def _squashed(offset: Tensor) -> Tensor:
    length = lengths(offset)[..., None]
    return torch.cat([offset * 2, length - HALF_RESPONSE], -1) / (length + HALF_RESPONSE)


@torch.no_grad()
def residuals(prediction: Prediction, views: Views, pose: Pose) -> Tensor:
    """B x branches x RESIDUAL_WIDTH."""
    count, branches = len(views.points), prediction.levels[1]
    probes = prediction.points[:, :: LEAVES // PROBES]
    # The scan and its images in the box's two upright planes, searched as one batch.
    yaw, centred = pose.nearest_yaw, views.points - pose.centre[:, None]
    normals = yawed(torch.eye(3, device=yaw.device)[:2].expand(count, 2, 3), yaw)[:, :, None]
    mirrored = views.points[:, None] - 2 * (centred[:, None] * normals).sum(3, keepdim=True) * normals
    copies = torch.cat([views.points[:, None], mirrored], 1).flatten(0, 1)
    probes_thrice, branches_thrice = (each[:, None].expand(-1, 3, -1, -1).flatten(0, 1) for each in (probes, branches))
    toward, pulls = _squashed(offsets(probes_thrice, copies)), evidence.pulls(branches_thrice, copies[:, ::2])
    pulls = torch.cat([_squashed(pulls[..., :3]), pulls[..., 3:]], 2)
    toward, pulls = (each.unflatten(0, (count, 3)).transpose(1, 2).flatten(2) for each in (toward, pulls))

    sideways, beyond = evidence.ray_gaps(probes, views)
    spread = (probes.unflatten(1, (-1, PROBES)) - branches[:, :, None]).flatten(1, 2) * 50
    beyond, heights = beyond[..., None], evidence.heights(branches, views)[..., None]
    per_probe = torch.cat([toward, _squashed(sideways), (beyond * 50).tanh(), (beyond * 4).tanh(), spread], 2)
    return torch.cat([per_probe.view(count, branches.shape[1], -1), pulls, (heights * 30).tanh(), heights], 2)


class Feedback(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_blocks, self.first_pose, self.pose = blocks(WIDTH, 1), PoseHead(), PoseHead()
        self.fourier, self.sense = Fourier(), mlp(RESIDUAL_WIDTH + Fourier.WIDTH, FEATURE_WIDTH, FEATURE_WIDTH)
        self.seen = silent(Linear(SEEN_BRANCHES * FEATURE_WIDTH, WIDTH))
        self.hidden = silent(Linear(HIDDEN_BRANCHES * FEATURE_WIDTH, WIDTH))
        self.blocks = blocks(WIDTH, 3)
        for name, layer in self.blocks.named_modules():
            if name.endswith((".out", ".mlp")):
                silent(layer)
        self.move = silent(nn.Sequential(LayerNorm(WIDTH), Linear(WIDTH, 3)))
        self.mix, self.nudge = Linear(FEATURE_WIDTH, FEATURE_WIDTH), silent(Linear(FEATURE_WIDTH, FEATURE_WIDTH))

    def locate(self, encoder_tokens: Tensor) -> Pose:
        """The box of an object that came without one."""
        return self.first_pose(self.first_blocks(encoder_tokens))

    def forward(self, decoder: Decoder, prediction: Prediction, views: Views) -> tuple[Prediction, Pose]:
        """One step."""
        assert prediction.tokens is not None
        seeds, branches, _ = prediction.levels
        pose = self.pose(prediction.tokens)
        sensed = self.sense(torch.cat([residuals(prediction, views, pose), self.fourier(branches.detach())], 2))
        seen, hidden = sensed[:, : -QUERIES * HIDDEN_BRANCHES], sensed[:, -QUERIES * HIDDEN_BRANCHES :]
        seen, hidden = seen.unflatten(1, (-1, SEEN_BRANCHES)).flatten(2), hidden.unflatten(1, (QUERIES, -1)).flatten(2)
        tokens = self.blocks(prediction.tokens + torch.cat([self.seen(seen), self.hidden(hidden)], 1))
        nudge = self.nudge(F.gelu(sensed + self.mix(prediction.features)))
        return decoder.grow(tokens, seeds + self.move(tokens).float() * 0.02, nudge), pose
