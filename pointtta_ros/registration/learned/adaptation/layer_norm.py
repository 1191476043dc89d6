"""LN calibration: the norms after attention give each cloud the moments that its side had in training."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.registration.learned.adaptation.base import Adaptation, Moments, Pair, State
from pointtta_ros.registration.learned.matcher.poses import Solution

MOMENTUM = 0.01


class LayerNormCalibration(Adaptation):
    """Statistics and state are layers x 2 sides x channels."""

    def start(self) -> State:
        zeros = torch.zeros_like(self.source["ln_mean"])
        return Moments(zeros, zeros, zeros[..., 0])

    def __call__(self, pair: Pair, state: State) -> tuple[Solution, State]:
        after: dict[tuple[int, int], Moments] = {}

        def normalise(layer: int, side: int, norm: nn.LayerNorm, x: Tensor, valid: Tensor) -> Tensor:
            before = Moments(*(each[layer, side] for each in state))
            calibrated, after[layer, side] = self.calibrate(layer, side, norm, x, valid, before)
            return calibrated

        solution = pair.solve(normalise=normalise)
        parts = zip(*(after[place] for place in sorted(after)), strict=True)
        return solution, tuple(torch.stack(part).unflatten(0, (-1, 2)) for part in parts)

    def calibrate(
        self, layer: int, side: int, norm: nn.LayerNorm, x: Tensor, valid: Tensor, before: Moments
    ) -> tuple[Tensor, Moments]:
        h = F.layer_norm(x, norm.normalized_shape, eps=norm.eps)
        count, kept = valid.sum(), h * valid[..., None]
        target = before.updated(kept.sum((0, 1)) / count, kept.square().sum((0, 1)) / count, count, MOMENTUM)
        variance = (target.second - target.mean.square()).clamp(min=0)
        gain = norm.weight.sign() * (self.source["ln_variance"][layer, side] / (variance + 1e-6)).sqrt()
        return gain * (h - target.mean) + self.source["ln_mean"][layer, side], target
