"""Point-TTA: a few gradient steps teach a copy of the encoder to redraw both clouds from their tokens."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from pointtta_ros.geometry.neighbours import chamfer_l2, take
from pointtta_ros.registration.learned.adaptation.base import Adaptation, Pair, State
from pointtta_ros.registration.learned.matcher.network import REDRAWN_POINTS, Encoded, Matcher
from pointtta_ros.registration.learned.matcher.poses import Solution
from pointtta_ros.registration.learned.matcher.transformer import HIDDEN_LOGIT

STEPS = 5
RATE = 1.6e-4

Weights = dict[str, Tensor]


def redrawing_loss(matcher: Matcher, clouds: Encoded, head: Weights | None = None) -> Tensor:
    """Per cloud, the Chamfer distance from what the auxiliary head draws to an even sample of the cloud."""
    pooled = clouds.tokens.masked_fill(~clouds.token_valid[..., None], HIDDEN_LOGIT).amax(1)
    drawn = torch.func.functional_call(matcher.redraw, head or {}, (pooled,)).float().unflatten(1, (-1, 3))
    sample = torch.arange(REDRAWN_POINTS, device=drawn.device) * clouds.valid.sum(1, keepdim=True) // REDRAWN_POINTS
    return chamfer_l2(drawn, take(clouds.points, sample))


def adapted(matcher: Matcher, packs: Sequence[Mapping[str, Tensor]]) -> Weights:
    """The encoder's weights after plain SGD on the clouds in `packs`. The matcher itself is left as it is."""
    encoder, head = (
        {name: weight.detach().clone().requires_grad_() for name, weight in part.named_parameters()}
        for part in (matcher.encoder, matcher.redraw)
    )
    weights = [*encoder.values(), *head.values()]
    for _ in range(STEPS):
        with torch.enable_grad():
            loss = torch.cat([redrawing_loss(matcher, matcher.encode(pack, encoder), head) for pack in packs]).mean()
        slopes = torch.autograd.grad(loss, weights, materialize_grads=True)
        with torch.no_grad():
            torch._foreach_add_(weights, slopes, alpha=-RATE)
    return {name: weight.detach() for name, weight in encoder.items()}


class PointTta(Adaptation):
    def __call__(self, pair: Pair, state: State) -> tuple[Solution, State]:
        encoder = adapted(pair.matcher, [pair.model.packed, pair.scan.packed])
        scan, model = (pair.matcher.encode(side.packed, encoder) for side in (pair.scan, pair.model))
        return pair.solve(scan, model), state
