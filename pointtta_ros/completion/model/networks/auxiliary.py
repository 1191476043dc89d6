"""PointMAC's Bi-Aux units: two self-supervised tasks that share the encoder and the Token Synergy Integrator."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.learning.layers import LayerNorm, Linear, attend, mlp

TOKENS = 64
WIDTH = 128
FOLDED_SIDE = 32
UPSAMPLING = 4
LOCAL_POINTS = 16


def synergy_integrator(code_width: int) -> nn.Module:
    """A code into group tokens. LayerNorm stands in for the paper's batch norm, which fails on one object."""
    layers = [Linear(code_width, 2 * WIDTH), LayerNorm(2 * WIDTH), nn.ReLU(), Linear(2 * WIDTH, TOKENS * WIDTH)]
    return nn.Sequential(*layers, nn.Unflatten(1, (TOKENS, WIDTH)))


class MaskedReconstruction(nn.Module):
    """Dual-masked attention over region and group tokens, then a FoldingNet that draws the whole scan."""

    grid: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.region, self.shared_qkv, self.norm = mlp(3, WIDTH, WIDTH), Linear(WIDTH, WIDTH), LayerNorm(WIDTH)
        self.first_fold, self.second_fold = mlp(WIDTH + 2, WIDTH, 3), mlp(WIDTH + 3, WIDTH, 3)
        side = torch.linspace(-2, 2, FOLDED_SIDE)
        self.register_buffer("grid", torch.cartesian_prod(side, side), persistent=False)

    def forward(self, groups: Tensor, centres: Tensor, allowed: Tensor) -> Tensor:
        tokens = self.shared_qkv(torch.cat([groups.float(), self.region(centres * 4).float()], 1))
        count = tokens.shape[1]
        allowed = allowed[:, None, :count, :count] | torch.eye(count, dtype=torch.bool, device=tokens.device)
        code = self.norm(attend(tokens, tokens, tokens, allowed).amax(1, keepdim=True)).expand(-1, len(self.grid), -1)
        sheet = self.first_fold(torch.cat([code, self.grid.expand(len(code), -1, -1)], 2)).float()
        return (sheet + self.second_fold(torch.cat([code, sheet * 4], 2)).float()) * 0.25


class Denoising(nn.Module):
    """Dis-PU's refiner: local and global attention, then bounded offsets for four copies of each noisy point."""

    def __init__(self) -> None:
        super().__init__()
        self.point, self.local_qkv = mlp(6, 64, 64), Linear(64, 3 * 64)
        self.query, self.memory = Linear(64, 64), Linear(WIDTH, 2 * 64)
        self.offsets = mlp(64, 64, UPSAMPLING * 3)

    def forward(self, groups: Tensor, points: Tensor) -> Tensor:
        """Runs of LOCAL_POINTS points are neighbours."""
        patches = points.reshape(-1, LOCAL_POINTS, 3)
        x = self.point(torch.cat([(patches - patches.mean(1, keepdim=True)) * 50, patches * 4], 2))
        x = (x + attend(*self.local_qkv(x).chunk(3, 2))).view(len(points), -1, 64)
        x = x + attend(self.query(x), *self.memory(groups).chunk(2, 2))
        moves = self.offsets(F.gelu(x)).float().tanh().unflatten(2, (UPSAMPLING, 3)) * 0.02
        return (points[:, :, None] + moves).flatten(1, 2)


class BiAux(nn.Module):
    def __init__(self, code_width: int, integrator: bool) -> None:
        super().__init__()
        self.reconstruction, self.denoising = MaskedReconstruction(), Denoising()
        # Without the integrator, each task reads the code through a linear map of its own.
        own = [nn.Sequential(Linear(code_width, WIDTH), nn.Unflatten(1, (1, WIDTH))) for _ in range(2)]
        self.readers = nn.ModuleList([synergy_integrator(code_width)] if integrator else own)

    def reconstruct(self, code: Tensor, centres: Tensor, allowed: Tensor) -> Tensor:
        return self.reconstruction(self.readers[0](code), centres, allowed)

    def denoise(self, code: Tensor, noisy: Tensor) -> Tensor:
        return self.denoising(self.readers[-1](code), noisy)
