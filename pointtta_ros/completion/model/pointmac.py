"""PointMAC's adaptation: K gradient steps on each object's own copy of the encoder, with the decoder frozen."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.func import functional_call

from pointtta_ros.completion.model.networks.auxiliary import LOCAL_POINTS, TOKENS
from pointtta_ros.completion.model.networks.backbone import Encoding
from pointtta_ros.completion.model.networks.frames import Views
from pointtta_ros.completion.model.networks.median_split import median_split
from pointtta_ros.completion.model.networks.network import Network
from pointtta_ros.geometry.farthest import farthest_points
from pointtta_ros.geometry.neighbours import chamfer_l2, lengths, take
from pointtta_ros.learning.layers import per_object_weights

MASKED_REGIONS = 6
ATTENTION_KEPT = 0.7
MAX_TERM_SLOPE = 1.0  # each term's gradient is clipped to this length
SQUARED_SCALE = 30.0  # brings squared distances to the size of the completion's loss

Weights = dict[str, Tensor]
Encode = Callable[[Tensor, Tensor], Encoding]


class AuxiliaryNoise(NamedTuple):
    """The random numbers of one adaptation, kept for all its steps."""

    noise: Tensor
    regions: Tensor
    allowed: Tensor

    @staticmethod
    def drawn(
        count: int, points: int, device: torch.device, generator: torch.Generator | None = None
    ) -> "AuxiliaryNoise":
        def uniform(*shape: int) -> Tensor:
            return torch.rand(count, *shape, device=device, generator=generator)

        gauss = torch.randn(count, points, 3, device=device, generator=generator)
        noise = (gauss * (0.001 + 0.004 * uniform(points, 1))).clamp(-0.02, 0.02)
        regions = (uniform(MASKED_REGIONS) * (points - 1)).long()
        return AuxiliaryNoise(noise, regions, uniform(2 * TOKENS, 2 * TOKENS) < ATTENTION_KEPT)


class SelfSupervision:
    """One draw of the self-supervised tasks on a batch of views."""

    def __init__(self, network: Network, views: Views, chance: AuxiliaryNoise) -> None:
        self._network, self._views, points = network, views, views.points
        gaps = lengths(points[:, :, None] - take(points, chance.regions.expand(len(points), -1))[:, None]).amin(2)
        kept = take(points, gaps.argsort(dim=1, stable=True).chunk(2, 1)[1])
        self._kept, self._centres = network.backbone.arranged(kept), take(kept, farthest_points(kept, TOKENS))
        self._noisy, self._allowed = median_split(points + chance.noise, LOCAL_POINTS), chance.allowed

    def losses(self, encode: Encode) -> list[Tensor]:
        """One loss an object for each of `PAPER_TERMS`."""
        views, bi_aux = self._views, self._network.bi_aux
        assert bi_aux is not None
        rebuilt = bi_aux.reconstruct(encode(self._kept, views.context).code, self._centres, self._allowed)
        denoised = bi_aux.denoise(encode(self._noisy, views.context).code, self._noisy)
        return [chamfer_l2(each, views.points) * SQUARED_SCALE for each in (rebuilt, denoised)]


def encoder_with(network: Network, weights: Weights) -> Encode:
    return lambda points, context: functional_call(network.backbone.encoder, weights, (points, context))


def adapted_weights(network: Network, tasks: SelfSupervision, count: int, steps: int) -> Weights:
    """Each object's encoder after `steps` of SGD.

    Slopes enter as constants, so a loss on the result gives first-order MAML's gradient to the encoder, and tells
    the calibration how well each term's steps served that loss.
    """
    assert network.calibration is not None
    views = per_object_weights(network.backbone.encoder, count)
    sizes, rates = [view[0].numel() for view in views.values()], network.calibration()

    def named(flat: Tensor) -> Weights:
        parts = zip(views.items(), flat.split(sizes, 1), strict=True)
        return {name: part.view(view.shape) for (name, view), part in parts}

    flat = torch.cat([view.flatten(1) for view in views.values()], 1)
    for _ in range(steps):
        with torch.enable_grad():
            own = flat.detach().requires_grad_()
            losses = tasks.losses(encoder_with(network, named(own)))
            slopes = [torch.autograd.grad(loss.sum(), own, retain_graph=True)[0] for loss in losses]
        for rate, slope in zip(rates, slopes, strict=True):
            flat = flat - rate * (slope / (slope.norm(dim=1, keepdim=True) / MAX_TERM_SLOPE).clamp(min=1))
    return named(flat)
