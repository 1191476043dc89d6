"""PARE-Net's three losses, the inlier head's, and two dense ones that the fast size adds to learn sooner."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.geometry.neighbours import lengths, nearest, take
from pointtta_ros.registration.learned.matcher.matches import best_pairs, compare_patches, in_patches
from pointtta_ros.registration.learned.matcher.network import Descriptors, Encoded, squared_distances
from pointtta_ros.registration.learned.matcher.transformer import HIDDEN_LOGIT

MATCH_RADIUS, FAR_RADIUS = 0.05, 0.2
NEAR_MARGIN, FAR_MARGIN, CIRCLE_SCALE = 0.1, 1.4, 24.0
LEAST_OVERLAP = 0.1
PATCH_PAIRS, SAMPLED_POINTS = 128, 256
TOKEN_SHARPNESS = 12.0


class Correspondences(NamedTuple):
    rest: Tensor  # B x N x 3: where each fine point of the scan lies in the model
    organ_shares: Tensor  # B x N
    R_scan_model: Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def losses(model: Descriptors, scan: Descriptors, truth: Correspondences, dense: bool) -> dict[str, Tensor]:
    on_organ = scan.cloud.valid & (truth.organ_shares > 0.5)
    partners = nearest(truth.rest, _hidden(model.cloud.points, model.cloud.valid))
    model_owners, scan_owners = _owners(model.cloud), _owners(scan.cloud)
    overlap = _overlap(model.cloud, scan.cloud, model_owners, scan_owners, partners, on_organ)
    cosines = model.tokens @ scan.tokens.mT
    drawn, sample = (torch.rand_like(truth.organ_shares) * on_organ).topk(min(SAMPLED_POINTS, on_organ.shape[1]), 1)
    drawn = drawn > 0
    gaps = squared_distances(take(truth.rest, sample), _hidden(model.cloud.points, model.cloud.valid))
    inlier = F.binary_cross_entropy_with_logits(scan.inlier_logits, truth.organ_shares, reduction="none")
    figures = {
        "circle": _circle(cosines, overlap, model.cloud.token_valid[:, :, None] & scan.cloud.token_valid[:, None]),
        "points": _points(model, scan, truth, overlap, on_organ),
        "vectors": _vectors(model.cloud, scan.cloud, truth, sample, drawn, gaps, repel=not dense),
        "inliers": masked_mean(inlier, scan.cloud.valid),
    }
    if dense:
        logits = (TOKEN_SHARPNESS * cosines).masked_fill(~model.cloud.token_valid[:, :, None], HIDDEN_LOGIT)
        surprise = -(F.normalize(overlap, p=1, dim=1) * logits.log_softmax(1)).sum(1)
        figures["all_tokens"] = masked_mean(surprise, overlap.amax(1) > LEAST_OVERLAP)
        logits = take(scan.descriptors.float(), sample) @ model.descriptors.float().mT
        logits = logits.masked_fill(~model.cloud.valid[:, None], HIDDEN_LOGIT)
        surprise = -((gaps / (-0.5 * MATCH_RADIUS**2)).softmax(2) * logits.log_softmax(2)).sum(2)
        figures["all_points"] = masked_mean(surprise, drawn)
    return figures


def _hidden(points: Tensor, valid: Tensor) -> Tensor:
    """Padding, moved out of every search's reach."""
    return torch.where(valid[..., None], points, 50.0)


def _owners(cloud: Encoded) -> Tensor:
    return nearest(cloud.points, _hidden(cloud.token_points, cloud.token_valid))


def _overlap(
    model: Encoded, scan: Encoded, model_owners: Tensor, scan_owners: Tensor, partners: Tensor, on_organ: Tensor
) -> Tensor:
    """B x model tokens x scan tokens: the mean share of the two patches that they have in common."""
    sizes = [(each.patches >= 0).sum(2).clamp(min=1) for each in (model, scan)]
    shared = model.points.new_zeros(len(partners), sizes[0].shape[1], sizes[1].shape[1])
    cell = model_owners.gather(1, partners) * shared.shape[2] + scan_owners
    shared.flatten(1).scatter_add_(1, cell, on_organ.float())
    return (shared * (1 / sizes[0][:, :, None] + 1 / sizes[1][:, None]) / 2).clamp(max=1)


def _circle(cosines: Tensor, overlap: Tensor, valid: Tensor) -> Tensor:
    distance = (2 - 2 * cosines).clamp(min=1e-6).sqrt()
    positive, negative = overlap > LEAST_OVERLAP, (overlap == 0) & valid
    too_far, too_near = distance - NEAR_MARGIN, FAR_MARGIN - distance
    pull = (CIRCLE_SCALE * overlap.sqrt() * too_far.detach().relu() * too_far).masked_fill(~positive, HIDDEN_LOGIT)
    push = (CIRCLE_SCALE * too_near.detach().relu() * too_near).masked_fill(~negative, HIDDEN_LOGIT)
    by_axis = [
        masked_mean(F.softplus(pull.logsumexp(axis) + push.logsumexp(axis)), positive.any(axis) & negative.any(axis))
        for axis in (1, 2)
    ]
    return (by_axis[0] + by_axis[1]) / (2 * CIRCLE_SCALE)


def _points(model: Descriptors, scan: Descriptors, truth: Correspondences, overlap: Tensor, on_organ: Tensor) -> Tensor:
    drawn, model_tokens, scan_tokens = best_pairs(torch.rand_like(overlap) * (overlap > LEAST_OVERLAP), PATCH_PAIRS)
    pairs = compare_patches(model, scan, model_tokens, scan_tokens)
    valid = pairs.valid & (drawn > 0)[:, :, None, None]
    here = in_patches(model.cloud.points, pairs.model_rows).flatten(0, 1)
    there = in_patches(_hidden(truth.rest, on_organ), pairs.scan_rows).flatten(0, 1)
    matched = valid & (squared_distances(here, there).view_as(valid) < MATCH_RADIUS**2)
    loss = -masked_mean(pairs.log_scores, matched)
    for side, rows, axis in [(model, pairs.model_rows, 3), (scan, pairs.scan_rows, 2)]:
        unsalient = F.logsigmoid(-in_patches(side.saliency_logits[..., None], rows)[..., 0])
        loss = loss - 0.5 * masked_mean(unsalient, valid.any(axis) & ~matched.any(axis))
    return loss


def _vectors(
    model: Encoded, scan: Encoded, truth: Correspondences, sample: Tensor, drawn: Tensor, gaps: Tensor, repel: bool
) -> Tensor:
    seen = take(scan.vectors.flatten(2), sample).unflatten(2, (3, -1))
    seen = torch.einsum("bij,bnic->bnjc", truth.R_scan_model, seen)

    def difference(model_rows: Tensor) -> Tensor:
        return lengths((take(model.vectors.flatten(2), model_rows).view_as(seen) - seen).mT)

    partners = gaps.argmin(2)
    loss = masked_mean((difference(partners) - NEAR_MARGIN).relu().mean(2), drawn)
    if not repel:
        return loss
    strangers = partners.roll(1, 1)
    far = drawn & (gaps.gather(2, strangers[..., None])[..., 0] > FAR_RADIUS**2)
    return loss + masked_mean((FAR_MARGIN - difference(strangers)).relu().mean(2), far)
