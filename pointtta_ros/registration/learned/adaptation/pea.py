"""PEA: the scan's tokens are whitened by their own covariance and recoloured by the training set's."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pointtta_ros.registration.learned.adaptation.base import Adaptation, Moments, Pair, State
from pointtta_ros.registration.learned.matcher.poses import Solution

MOMENTUM = 0.05
FLOOR = 1e-6
NEWTON_STEPS = 34


def inverse_root(covariance: Tensor) -> Tensor:
    """The symmetric inverse square root, by Newton-Schulz steps, which a CUDA graph can hold."""
    eye = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
    covariance = covariance + FLOOR * eye
    size = covariance.square().sum().sqrt()
    root, inverse = covariance / size, eye
    for _ in range(NEWTON_STEPS):
        step = torch.addmm(eye, inverse, root, beta=1.5, alpha=-0.5)
        root, inverse = root @ step, step @ inverse
    return inverse / size.sqrt()


class EmbeddingAlignment(Adaptation):
    def __init__(self, source: Mapping[str, Tensor]) -> None:
        super().__init__(source)
        self._mean, self._root = source["pea_mean"].double(), source["pea_root"].double()
        self._covariance = self._root @ self._root

    def start(self) -> State:
        return Moments(torch.zeros_like(self._mean), torch.zeros_like(self._root), self._mean.new_zeros(()))

    def __call__(self, pair: Pair, state: State) -> tuple[Solution, State]:
        scan = pair.scan.encoded
        tokens, after = self.align(scan.tokens[0], scan.token_valid[0], Moments(*state))
        return pair.solve(scan._replace(tokens=tokens[None])), after

    def align(self, tokens: Tensor, valid: Tensor, before: Moments) -> tuple[Tensor, Moments]:
        count, kept = valid.sum(), tokens.double() * valid[:, None]
        target = before.updated(kept.sum(0) / count, kept.mT @ kept / count, count, MOMENTUM)
        # One scan has fewer tokens than channels, so the source's covariance counts as one token a channel.
        inlier_chances = target.seen / (target.seen + len(self._mean))
        covariance = torch.lerp(self._covariance, target.second - torch.outer(target.mean, target.mean), inlier_chances)
        return ((tokens - target.mean) @ inverse_root(covariance) @ self._root + self._mean).float(), target
