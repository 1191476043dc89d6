"""Half precision, where the hardware has it."""

from functools import cache
from typing import TypeVar

import torch
from llvmlite.binding import get_host_cpu_features
from torch import nn

from pointtta_ros.learning.layers import LayerNorm, Linear

Module = TypeVar("Module", bound=nn.Module)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(get_host_cpu_features().get("avx512bf16", False))


def mixed_precision(device: torch.device) -> torch.autocast:
    """For passes that need gradients. Its cache would not survive a CUDA graph."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device), cache_enabled=False)


def in_half_precision(module: Module) -> Module:
    """Converts layers in place, which spares inference the casts of autocast.

    A GPU's float16 is fine enough for the norms and the sums between blocks too. A CPU's bfloat16 is not.
    """
    device = next(module.parameters()).device
    for layer in module.modules():
        if device.type == "cuda" and isinstance(layer, Linear | LayerNorm):
            layer.half()
        elif isinstance(layer, Linear) and has_bfloat16(device):
            layer.bfloat16()
    return module
