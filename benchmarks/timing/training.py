"""Steps of the real training loop, simulation included."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing.cases import Timed, TimingCase
from benchmarks.timing.settings import BenchSettings
from pointtta_ros.completion.training import task as completion
from pointtta_ros.completion.training.settings import CompletionTrainingSettings
from pointtta_ros.learning.devices import choose_device
from pointtta_ros.learning.loop import History
from pointtta_ros.registration.learned.settings import MatcherTrainingSettings
from pointtta_ros.registration.training import task as registration


def cases(settings: BenchSettings) -> Iterator[TimingCase]:
    on_gpu = choose_device(settings.device).type == "cuda"
    batch, steps = (16, 30) if on_gpu else (8, 3)
    common = {"device": settings.device, "batch": batch, "max_steps": steps, "validations": 1}
    shapes = CompletionTrainingSettings.from_mapping(common | {"procedural": 16})
    peer = partial(_per_example, completion.train, shapes.replace(backbone="crapcn", start="scratch"))
    yield TimingCase(
        "train completion, per example",
        f"batch of {batch}",
        partial(_per_example, completion.train, shapes),
        "CRA-PCN",
        peer,
    )
    organs = partial(_per_example, registration.train, MatcherTrainingSettings.from_mapping(common))
    yield TimingCase("train registration, per example", f"batch of {batch}", organs)


def _per_example(train: Callable[[Any], History], settings: Any) -> Timed:
    with tempfile.TemporaryDirectory(prefix="pointtta-") as folder:
        last = train(settings.replace(output=Path(folder) / "weights.safetensors"))[-1]
    return Timed([last["seconds"] / (last["step"] - 1) / settings.batch])  # the clock starts after the first step
