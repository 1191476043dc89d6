"""A pose from each match, and a vote among them. Nothing here reads a tensor back or calls a solver."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.geometry.neighbours import take
from pointtta_ros.registration.learned.matcher.matches import match
from pointtta_ros.registration.learned.matcher.network import Descriptors

INLIER_RADIUS = 0.1
SQUARINGS = 12


class Solution(NamedTuple):
    poses: Tensor  # B x H x 3 x 4, model to scan, best first
    inlier_ratios: Tensor  # B x H: the share of matches that each pose explains
    model_points: Tensor  # B x M x 3: the matches
    scan_points: Tensor
    scores: Tensor
    organ_shares: Tensor  # B x N: how likely each fine point of the scan is to lie on the organ


def best_rotation(correlation: Tensor) -> Tensor:
    """The rotation R that maximises the sum of b.(R a), given the sum of a b^T (Horn's quaternion method)."""
    H = correlation / (correlation.square().sum((-2, -1), keepdim=True) + 1e-20).sqrt()
    eye = torch.eye(4, device=H.device)
    trace, skew = H.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None], H - H.mT
    axis = torch.stack([skew[..., 1, 2], skew[..., 2, 0], skew[..., 0, 1]], -1)[..., None]
    lower = torch.cat([axis, H + H.mT - trace * eye[:3, :3]], -1)
    power = torch.cat([torch.cat([trace, axis.mT], -1), lower], -2) + 1.75 * eye
    for step in range(SQUARINGS):  # leaves only the leading eigenvector
        power = power @ power
        if step % 3 == 2:
            power = power / power.abs().amax((-2, -1), keepdim=True)
    column = power.diagonal(dim1=-2, dim2=-1).argmax(-1)[..., None, None]
    w, v = F.normalize(power.take_along_dim(column, -1), dim=-2).split([1, 3], -2)
    turn = torch.linalg.cross(eye[:3, :3].expand_as(H), v.mT.expand_as(H))
    return (2 * w * w - 1) * eye[:3, :3] + 2 * (v * v.mT + w * turn)


class Consensus:
    """Matches laid out so that testing or refitting many poses is one matrix product."""

    def __init__(self, model_points: Tensor, scan_points: Tensor, scores: Tensor) -> None:
        products = (model_points[..., None] * scan_points[:, :, None]).flatten(2)
        self._terms = torch.cat([products, model_points, scan_points, torch.ones_like(scores)[..., None]], 2)
        self._sizes = (model_points.square() + scan_points.square()).sum(2)[:, None]
        self._scores = scores[:, None]

    def squared_errors(self, poses: Tensor) -> Tensor:
        R, t = poses[..., :3], poses[..., 3]
        factors = [-2 * R.mT.flatten(2), 2 * (R * t[..., None]).sum(2), -2 * t, t.square().sum(2, keepdim=True)]
        return torch.baddbmm(self._sizes, torch.cat(factors, 2), self._terms.mT)

    def inlier_ratios(self, poses: Tensor, radius: float) -> Tensor:
        voting = self._scores > 0
        return ((self.squared_errors(poses) < radius**2) & voting).sum(2) / voting.sum(2).clamp(min=1)

    def refit(self, poses: Tensor, radius: float) -> Tensor:
        """Weighted Procrustes on each pose's inliers. A pose with none stays as it is."""
        sums = ((self.squared_errors(poses) < radius**2) * self._scores) @ self._terms
        products, p, q, _ = (sums / sums[..., 15:].clamp(min=1e-12)).split([9, 3, 3, 1], 2)
        # A trace of the old rotation decides what too few inliers leave open.
        R = best_rotation(products.unflatten(2, (3, 3)) - p[..., None] * q[:, :, None] + 1e-5 * poses[..., :3].mT)
        return torch.where(sums[..., 15:, None] > 0, _poses(R, p, q), poses)


def _poses(R: Tensor, model_points: Tensor, scan_points: Tensor) -> Tensor:
    return torch.cat([R, (scan_points - (R * model_points[:, :, None]).sum(3))[..., None]], 3)


def solve(model: Descriptors, scan: Descriptors, published: bool) -> Solution:
    """As published, the pose with most votes is refitted five times. Otherwise the best 64 are, and vote again."""
    proposed, refitted, radii = (2000, 1, [1.0] * 5) if published else (512, 64, [2.0, 1.5, 1.0, 1.0, 1.0])
    matches = match(model, scan)
    p, q = take(model.cloud.points, matches.model_rows), take(scan.cloud.points, matches.scan_rows)
    a, b = (
        take(side.cloud.vectors.flatten(2), rows[:, :proposed]).unflatten(2, (3, -1))
        for side, rows in [(model, matches.model_rows), (scan, matches.scan_rows)]
    )
    consensus = Consensus(p, q, matches.scores)
    poses = _poses(best_rotation(a @ b.mT), p[:, :proposed], q[:, :proposed])
    poses = _leaders(poses, consensus.inlier_ratios(poses, radii[0] * INLIER_RADIUS), refitted)[0]
    for radius in radii:
        poses = consensus.refit(poses, radius * INLIER_RADIUS)
    poses, ratios = _leaders(poses, consensus.inlier_ratios(poses, INLIER_RADIUS), refitted)
    return Solution(poses, ratios, p, q, matches.scores, scan.inlier_logits.sigmoid())


def _leaders(poses: Tensor, votes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    votes, order = votes.topk(min(count, votes.shape[1]), 1)
    return poses.take_along_dim(order[..., None, None], 1), votes
