"""Layers that both networks are made of. `Linear` and `LayerNorm` also take one set of weights per object."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEAD_WIDTH = 32


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if self.weight.ndim == 2:
            return super().forward(x if self.weight.dtype == torch.float32 else x.to(self.weight.dtype))
        y = x.reshape(len(x), -1, x.shape[-1]) @ self.weight.mT
        return (y if self.bias is None else y + self.bias[:, None].to(y.dtype)).view(*x.shape[:-1], -1)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        if self.weight.ndim == 1:
            return super().forward(x.to(self.weight.dtype))
        shape = (len(x), *[1] * (x.ndim - 2), -1)
        return F.layer_norm(x, self.normalized_shape, eps=self.eps) * self.weight.view(shape) + self.bias.view(shape)


def per_object_weights(module: nn.Module, count: int) -> dict[str, Tensor]:
    """Views that repeat the layers' weights for `count` objects, for `torch.func.functional_call`."""
    return {
        name: weight.expand(count, *weight.shape)
        for prefix, layer in module.named_modules()
        if isinstance(layer, Linear | LayerNorm)
        for name, weight in layer.named_parameters(prefix)
    }


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, hidden), nn.GELU(), Linear(hidden, outputs))


def silent(layer: nn.Module) -> nn.Module:
    """Zeroes the last linear map, so that a new branch starts by changing nothing."""
    for weight in [each for each in layer.modules() if isinstance(each, nn.Linear)][-1].parameters():
        nn.init.zeros_(weight)
    return layer


def attend(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None = None) -> Tensor:
    """Multi-head attention over B x N x width tensors."""
    q, k, v = (each.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for each in (q, k, v))
    if q.is_cuda or allowed is not None:
        return F.scaled_dot_product_attention(q, k, v, allowed).transpose(1, 2).flatten(2)
    # On a CPU, at these sizes, the fused kernel is slower, and its backward pass several times so.
    return (((q * HEAD_WIDTH**-0.5) @ k.mT).softmax(3) @ v).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """A pre-norm transformer block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = LayerNorm(width), LayerNorm(width)
        self.qkv, self.out, self.mlp = Linear(width, 3 * width), Linear(width, width), mlp(width, 3 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.norm1.weight.dtype)
        x = x + self.out(attend(*self.qkv(self.norm1(x)).chunk(3, 2)))
        return x + self.mlp(self.norm2(x))


def blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*[Block(width) for _ in range(count)])


def compile_blocks(module: nn.Module) -> None:
    """Compiles the blocks alone: they share one program, so it takes seconds where a whole network takes minutes."""
    for block in module.modules():
        if isinstance(block, Block):
            block.compile(dynamic=True)


class Fourier(nn.Module):
    """Positions of about unit size as 39 sines, cosines and coordinates."""

    WIDTH = 39
    frequencies: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frequencies", math.pi * torch.arange(6.0).exp2(), persistent=False)

    def forward(self, points: Tensor) -> Tensor:
        angle = (points[..., None] * self.frequencies).flatten(-2)
        return torch.cat([points * 2, angle.sin(), angle.cos()], -1)
