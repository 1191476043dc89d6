"""CUDA graphs: a function of fixed-shape tensors replayed as one launch."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from pointtta_ros.geometry.gpu import has_triton

Result = TypeVar("Result")


class Graphed(Generic[Result]):
    """Calls `run`, through a graph captured once for each set of input shapes when `device` is a GPU.

    `run` must not read tensors back or copy from the host. It runs for real a few times before capture.
    Its outputs live in memory that the graphs share, so read them before the next call.
    """

    def __init__(self, run: Callable[..., Result], device: torch.device, sharing: "Graphed | None" = None) -> None:
        """With `sharing`, the memory is that of another's graphs too."""
        self._run, self._device = run, device
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Result]] = {}
        self._sharing = sharing

    @cached_property
    def _stream_and_pool(self) -> tuple[torch.cuda.Stream, Any]:
        # One stream for all captures, since each stream gets its own workspaces and cached memory.
        return torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def __call__(self, *inputs: Tensor) -> Result:
        if not has_triton(self._device):  # the kernels that stand in for Triton's read tensors back
            return self._run(*(each.to(self._device) for each in inputs))
        key = tuple((each.shape, each.dtype) for each in inputs)
        with torch.cuda.device(self._device):
            if key not in self._graphs:
                self._graphs[key] = self._capture([each.to(self._device, copy=True) for each in inputs])
            graph, held, result = self._graphs[key]
            for slot, value in zip(held, inputs, strict=True):
                slot.copy_(value, non_blocking=True)
            graph.replay()
        return result

    def _capture(self, held: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Result]:
        side, pool = (self._sharing or self)._stream_and_pool
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(2):
                self._run(*held)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool, stream=side, capture_error_mode="thread_local"):
            result = self._run(*held)
        return graph, held, result
