"""Muon for the hidden matrices and AdamW for the rest, with no host reads, so that a step can be a CUDA graph."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointtta_ros.learning.precision import has_bfloat16


def orthogonalised(matrices: Tensor) -> Tensor:
    """Pushes every singular value towards one, by Newton-Schulz steps (Jordan et al., Muon)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices.mT if tall else matrices) / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).float()


class Optimiser:
    """`paces` multiplies the learning rate of the weights whose names start with its keys."""

    def __init__(self, model: nn.Module, matrices: Sequence[Tensor], paces: dict[str, float]) -> None:
        self._weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        device = next(iter(self._weights.values())).device
        self._rate = torch.zeros((), device=device)
        self._stacks: dict[tuple[float, torch.Size], list[Tensor]] = defaultdict(list)
        others: dict[float, list[Tensor]] = defaultdict(list)
        for name, weight in self._weights.items():
            pace = next((pace for prefix, pace in paces.items() if name.startswith(prefix)), 1.0)
            is_matrix = any(weight is matrix for matrix in matrices)
            (self._stacks[pace, weight.shape] if is_matrix else others[pace]).append(weight)
        self._momenta = [torch.zeros(len(stack), *shape, device=device) for (_, shape), stack in self._stacks.items()]
        groups = [
            {"params": some, "pace": pace, "lr": self._rate.clone(), "weight_decay": decay}
            for pace, weights in others.items()
            for decay in (0.0, 0.05)
            if (some := [weight for weight in weights if (weight.ndim > 1) == (decay > 0)])
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True, capturable=device.type == "cuda")
        self.step()  # at rate zero, this only creates Adam's state, for `state` to load into

    def set_rate(self, rate: float) -> None:
        self._rate.fill_(rate)
        for group in self._adam.param_groups:
            group["lr"].fill_(rate * group["pace"])

    @torch.no_grad()
    def step(self) -> None:
        for weight in self._weights.values():
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        slopes = [weight.grad for weight in self._weights.values() if weight.grad is not None]
        # One bad batch must not end a long run: its gradient becomes zero.
        flat = torch.cat([slope.flatten() for slope in slopes])
        flat.div_(flat.norm().clamp(min=1.0)).nan_to_num_(0.0, 0.0, 0.0)
        parts = flat.split([slope.numel() for slope in slopes])
        torch._foreach_copy_(slopes, [part.view(slope.shape) for part, slope in zip(parts, slopes, strict=True)])
        self._adam.step()
        for ((pace, shape), stack), momentum in zip(self._stacks.items(), self._momenta, strict=True):
            slope = torch.stack([weight.grad for weight in stack if weight.grad is not None])
            direction = orthogonalised(slope.lerp(momentum.lerp_(slope, 0.05), 0.95))
            change = direction * (0.2 * max(shape) ** 0.5) + 0.1 * torch.stack(stack)
            torch._foreach_sub_(stack, list((change * (self._rate * pace)).contiguous()))

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs."""
        state = {f"momentum.{number}": momentum for number, momentum in enumerate(self._momenta)}
        for name, weight in self._weights.items():
            state |= {f"{name}.{key}": value for key, value in self._adam.state.get(weight, {}).items()}
        return state
