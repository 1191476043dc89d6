"""Coarse-to-fine matching: tokens first, then the fine points of the best token pairs."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.geometry.neighbours import take
from pointtta_ros.registration.learned.matcher.network import Descriptors
from pointtta_ros.registration.learned.matcher.transformer import HIDDEN_LOGIT

TOKEN_PAIRS = 256
MATCHES = 2048
MATCHES_A_POINT = 3
LEAST_SCORE = 0.005


class PatchPairs(NamedTuple):
    model_rows: Tensor  # B x pairs x patch size
    scan_rows: Tensor
    valid: Tensor  # B x pairs x model slot x scan slot
    log_scores: Tensor


class Matches(NamedTuple):
    """B x M each, best first. Padding has score zero."""

    model_rows: Tensor
    scan_rows: Tensor
    scores: Tensor


def best_pairs(scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The highest entries of B x rows x columns: their values, rows and columns."""
    values, flat = scores.flatten(1).topk(min(count, scores[0].numel()), 1)
    return values, flat // scores.shape[2], flat % scores.shape[2]


def in_patches(values: Tensor, patch_rows: Tensor) -> Tensor:
    return take(values, patch_rows.flatten(1)).unflatten(1, patch_rows.shape[1:])


def compare_patches(model: Descriptors, scan: Descriptors, model_tokens: Tensor, scan_tokens: Tensor) -> PatchPairs:
    """Dual-softmax scores within each pair of patches, weighted by both points' saliency."""
    rows, filled, descriptors, saliency = [], [], [], []
    for side, tokens in [(model, model_tokens), (scan, scan_tokens)]:
        slots = take(side.cloud.patches, tokens)
        rows.append(slots % side.descriptors.shape[1])
        filled.append(slots >= 0)
        descriptors.append(in_patches(side.descriptors.float(), rows[-1]))
        saliency.append(F.logsigmoid(in_patches(side.saliency_logits[..., None], rows[-1])))
    valid = filled[0][..., None] & filled[1][:, :, None]
    logits = (descriptors[0] @ descriptors[1].mT).masked_fill(~valid, HIDDEN_LOGIT)
    return PatchPairs(
        rows[0], rows[1], valid, logits.log_softmax(2) + logits.log_softmax(3) + saliency[0] + saliency[1].mT
    )


def match(model: Descriptors, scan: Descriptors) -> Matches:
    valid = model.cloud.token_valid[:, :, None] & scan.cloud.token_valid[:, None]
    logits = (2 * model.tokens @ scan.tokens.mT).masked_fill(~valid, HIDDEN_LOGIT)  # -|a - b|^2, but for a constant
    token_scores, model_tokens, scan_tokens = best_pairs(logits.softmax(1) * logits.softmax(2) * valid, TOKEN_PAIRS)
    pairs = compare_patches(model, scan, model_tokens, scan_tokens)
    scores, slots = (pairs.log_scores.exp() * pairs.valid).topk(MATCHES_A_POINT, 3)
    scores = scores * (scores > LEAST_SCORE) * (token_scores > 0)[:, :, None, None]
    scan_rows = pairs.scan_rows.gather(2, slots.flatten(2)).flatten(1)
    scores, points, ranks = best_pairs(scores.flatten(1, 2), MATCHES)
    model_rows = pairs.model_rows.flatten(1).gather(1, points)
    return Matches(model_rows, scan_rows.gather(1, points * MATCHES_A_POINT + ranks), scores)
