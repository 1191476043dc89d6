"""Choosing where to compute."""

import functools
import logging
import re

import torch

from pointtta_ros.errors import InputError

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """The named device. Only `auto` may settle for the CPU, and it logs its choice."""
    name = name.strip().lower()
    if name == "auto":
        gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        device = next((each for each in gpus if not gpu_problem(each)), torch.device("cpu"))
        for each in gpus[: device.index]:
            log.warning("device=auto passes over %s, which cannot run: %s", each, gpu_problem(each))
        log.info("device=auto chose %s", describe(device))
        return device
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"device {name} is missing: torch {torch.__version__} sees {count} GPUs; use device=cpu")
    if problem := gpu_problem(device := torch.device("cuda", index)):
        raise InputError(f"device {name} cannot run: {problem}; install a torch built for it, or use device=cpu")
    return device


@functools.cache
def gpu_problem(device: torch.device) -> str:
    """Why a product of two matrices fails there, as on a card too old for this torch; empty if it does not."""
    try:
        ones = torch.ones(8, 8, device=device)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return ""


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.get_num_threads()} threads)"


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
