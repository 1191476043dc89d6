"""Choosing where to compute."""

import logging
import re

import torch

from pointtta_ros.errors import InputError

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """The named device. Only `auto` may settle for the CPU, and it logs its choice."""
    name = name.strip().lower()
    if name == "auto":
        device = choose_device("cuda" if torch.cuda.is_available() else "cpu")
        log.info("device=auto chose %s", describe(device))
        return device
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"device {name} is missing: torch {torch.__version__} sees {count} GPUs; use device=cpu")
    return torch.device("cuda", index)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.get_num_threads()} threads)"


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
