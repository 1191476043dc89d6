"""Whether the Triton kernels run on a GPU. A Jetson may have torch for its GPU, but no Triton or no C compiler."""

import functools
import logging

import torch

log = logging.getLogger(__name__)


def has_triton(device: torch.device) -> bool:
    return device.type == "cuda" and not triton_problem(device)


@functools.cache
def triton_problem(device: torch.device) -> str:
    """Why a small kernel does not run there; empty if it does."""
    try:
        from pointtta_ros.geometry.farthest_cuda import farthest_cuda

        with torch.cuda.device(device):
            farthest_cuda(torch.eye(3, 64, device=device)[None], 2).cpu()
    except Exception as error:  # the import, the compiler and the driver each have their own
        problem = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        log.warning("Triton does not run on %s (%s): the networks use it, and the searches the CPU", device, problem)
        return problem
    return ""
