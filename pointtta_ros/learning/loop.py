"""The training loop of both networks: a time budget, progress, curves, resuming, CUDA graphs and DDP."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from pointtta_ros.errors import InputError
from pointtta_ros.interrupts import deferred_interrupts
from pointtta_ros.learning.checkpoints import load_checkpoint, save_checkpoint
from pointtta_ros.learning.curves import write_curves
from pointtta_ros.learning.devices import choose_device
from pointtta_ros.learning.graphs import Graphed
from pointtta_ros.learning.optimiser import Optimiser
from pointtta_ros.learning.training_settings import TrainingSettings

STATE_KIND = "training state"
History = list[dict[str, float]]


class Task(nn.Module, ABC):
    """What is trained. It holds its networks as submodules, on the device that `prepare` returned."""

    graphable = False  # batches have fixed shapes, and `forward` never reads a tensor back

    @abstractmethod
    def batch(self) -> tuple[Tensor, ...]:
        """The next examples, on the device."""

    @abstractmethod
    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        """Scalars to plot. The one named `loss` is minimised."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Scores on held-out examples. Called in eval mode, without gradients."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """Writes the checkpoint that users load."""

    def migrated(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """A training state that an earlier release saved, as this one has it."""
        return state

    def matrices(self) -> list[Tensor]:
        """The 2D hidden weights that Muon trains. Each distinct shape costs about 25 kernels a step."""
        return []

    def paces(self) -> dict[str, float]:
        """Learning rate factors, by the start of a weight's name."""
        return {}


def rank() -> int:
    """This process's number under torchrun."""
    return int(os.environ.get("RANK", 0))


def prepare(settings: TrainingSettings) -> torch.device:
    """Checks the output before any work is done, seeds torch, and returns this process's device."""
    output = Path(settings.output)
    if output.suffix != ".safetensors":
        raise InputError(f"output must name a .safetensors file, not {settings.output!r}")
    if settings.resume and not _state_path(output).exists():
        raise InputError(f"there is nothing to resume: {_state_path(output)} is missing")
    if output.exists() and not (settings.resume or settings.overwrite):
        raise InputError(f"{output} exists; pass --resume to go on or --overwrite to replace it")
    output.parent.mkdir(parents=True, exist_ok=True)
    device = choose_device(settings.device)
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', device.index)}")
        torch.cuda.set_device(device)
    torch.manual_seed(settings.seed)
    return device


def fit(task: Task, settings: TrainingSettings, device: torch.device) -> History:
    """Trains until the budget is spent. Ctrl-C saves first. Returns the curves' rows."""
    output, optimiser = Path(settings.output), Optimiser(task, task.matrices(), task.paces())
    history = _resume(output, task, optimiser) if settings.resume else []
    step, spent_s = (int(history[-1]["step"]), history[-1]["seconds"]) if history else (0, 0.0)
    torch.manual_seed(hash((settings.seed, rank(), step)) % 2**63)
    done, stop = _share_done(settings, step, spent_s), False
    bar = tqdm(total=100, initial=int(100 * done), unit="%", disable=rank() > 0, mininterval=1)
    # torchrun passes a signal on, so one Ctrl-C may arrive twice.
    with _process_group(device), deferred_interrupts(second_is_immediate=False) as interrupted, bar:
        train, totals, counted, began = _stepper(task, optimiser, device), torch.zeros(()), 0, None
        while done < 1 and not stop:
            optimiser.set_rate(settings.rate * min(1, max((step + 1) / 200, done / 0.05), (1 - done) / 0.7))
            names, values = train(*task.batch())
            totals, counted, step = totals + values.nan_to_num(), counted + 1, step + 1
            began = began or time.monotonic() - spent_s  # compiling the first step is not training time
            spent_s, stop = _agreed(time.monotonic() - began, interrupted.is_set(), device)
            before, done = done, _share_done(settings, step, spent_s)
            bar.update(int(100 * done) - bar.n)
            if rank() == 0 and (stop or int(done * settings.validations) > int(before * settings.validations)):
                row = dict(zip(names, (totals / counted).tolist(), strict=True)) | _validated(task)
                history.append({"step": step, "seconds": spent_s} | row)
                bar.write("  ".join(f"{name} {value:.5g}" for name, value in history[-1].items()))
                _save(output, task, optimiser, history)
                totals, counted = torch.zeros(()), 0
        # If DDP outlived the process group, it would free the group while holding the GIL, and deadlock with Gloo.
        del train
    if stop:
        raise KeyboardInterrupt
    return history


def _share_done(settings: TrainingSettings, step: int, spent_s: float) -> float:
    return min(1.0, max(spent_s / 60 / settings.minutes, step / settings.max_steps if settings.max_steps else 0))


def _stepper(task: Task, optimiser: Optimiser, device: torch.device) -> Callable[..., tuple[list[str], Tensor]]:
    together = distributed.is_initialized()
    model = DistributedDataParallel(task, find_unused_parameters=True) if together else task

    def step(*batch: Tensor) -> tuple[list[str], Tensor]:
        task.zero_grad()
        figures = model(*batch)
        figures["loss"].backward()
        optimiser.step()
        return list(figures), torch.stack([value.detach().float() for value in figures.values()])

    task.train()
    return Graphed(step, device) if task.graphable and not together else step


def _validated(task: Task) -> dict[str, float]:
    task.eval()
    with torch.no_grad():
        scores = task.validate()
    task.train()
    return scores


def _state_path(output: Path) -> Path:
    return output.with_suffix(".state.safetensors")


def _live_state(task: Task, optimiser: Optimiser) -> dict[str, Tensor]:
    return task.state_dict(prefix="task.") | {f"optimiser.{name}": value for name, value in optimiser.state().items()}


def _save(output: Path, task: Task, optimiser: Optimiser, history: History) -> None:
    save_checkpoint(_state_path(output), STATE_KIND, {"history": history}, _live_state(task, optimiser))
    task.save(output)
    write_curves(output, history)


def _resume(output: Path, task: Task, optimiser: Optimiser) -> History:
    saved, live = load_checkpoint(_state_path(output), STATE_KIND), _live_state(task, optimiser)
    tensors = task.migrated(saved.tensors)
    if {name: each.shape for name, each in tensors.items()} != {name: each.shape for name, each in live.items()}:
        raise InputError(f"{_state_path(output)} is from another network or stage; resume with the same settings")
    for name, value in live.items():
        value.copy_(tensors[name])
    return saved.config["history"]


def _agreed(spent_s: float, stop: bool, device: torch.device) -> tuple[float, bool]:
    """All processes must use the same learning rate and end on the same step."""
    if not distributed.is_initialized():
        return spent_s, stop
    both = torch.tensor([spent_s, stop], device=device)
    distributed.all_reduce(both, distributed.ReduceOp.MAX)
    return both[0].item(), bool(both[1])


@contextmanager
def _process_group(device: torch.device) -> Iterator[None]:
    if "WORLD_SIZE" not in os.environ:
        yield
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
