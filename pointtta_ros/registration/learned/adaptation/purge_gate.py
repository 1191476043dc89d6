"""Purge-Gate: the scan's strangest tokens are left out, as many as give the highest inlier ratio."""

import torch
from torch import Tensor

from pointtta_ros.registration.learned.adaptation.base import Adaptation, Pair, State
from pointtta_ros.registration.learned.matcher.poses import Solution

PURGED_PERCENT = (0, 10, 50)


def standardised(tokens: Tensor) -> Tensor:
    return (tokens - tokens.mean(-1, keepdim=True)) / (tokens.std(-1, keepdim=True) + 1e-6)


class PurgeGate(Adaptation):
    def __call__(self, pair: Pair, state: State) -> tuple[Solution, State]:
        scan = pair.scan.encoded
        kept = self.survivors(scan.tokens[0], scan.token_valid[0])
        runs = pair.solve(scan.repeated(len(kept))._replace(token_valid=kept))
        best = runs.inlier_ratios[:, 0].argmax(0, keepdim=True)  # a tie goes to the first, which purges least
        return Solution(*(each.index_select(0, best) for each in runs)), state

    def survivors(self, tokens: Tensor, valid: Tensor) -> Tensor:
        """For each purging ratio, the tokens that stay."""
        divergence = ((standardised(tokens) - self.source["purge_mean"]) / self.source["purge_deviation"]).norm(dim=1)
        rank = divergence.masked_fill(~valid, -1).argsort(descending=True).argsort()
        return torch.stack([valid & (rank >= valid.sum() * percent // 100) for percent in PURGED_PERCENT])
