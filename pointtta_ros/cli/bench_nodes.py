"""The `nodes` suite of `pointtta bench`: each node in its own process, from publish to answer over DDS."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from pointtta_ros.completion.scene.generated import street
from pointtta_ros.evaluation.benchmarks.completion import STREET_POINTS, STREET_VEHICLES
from pointtta_ros.evaluation.benchmarks.registration import organ_mesh, sequence
from pointtta_ros.evaluation.benchmarks.settings import BenchSettings
from pointtta_ros.evaluation.benchmarks.timing import Case, Timed
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.nodes.benchmark import NodeTimes, time_node

_FRAMES = 30


def cases(settings: BenchSettings) -> Iterator[Case]:
    @cache
    def completion() -> NodeTimes:
        scene = street(objects=STREET_VEHICLES, points=STREET_POINTS)
        return time_node("completion", [scene.frame(index).points for index in range(_FRAMES)], device=settings.device)

    @cache
    def registration() -> NodeTimes:
        with tempfile.TemporaryDirectory(prefix="pointtta-") as folder:
            write_mesh(mesh := Path(folder) / "organ.ply", *organ_mesh())
            clouds = [frame.points for frame in sequence()]
            return time_node("registration", clouds, device=settings.device, mesh=str(mesh), cache_dir=folder)

    def figure(times: Callable[[], NodeTimes], name: str) -> Timed:
        timed = Timed(np.atleast_1d(getattr(times(), name)).tolist())
        timed.memory_mb = times().memory_mb
        return timed

    for times, cloud in ((completion, f"street, {STREET_POINTS:,} points"), (registration, "laparoscope")):
        for what, name in (("answer", "answer_s"), ("overhead", "overhead_s"), ("ready", "ready_s")):
            yield Case(f"{times.__name__} node, {what}", cloud, partial(figure, times, name), interface="node")
