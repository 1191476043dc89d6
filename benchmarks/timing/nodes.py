"""The `nodes` suite of `python -m benchmarks speed`: each node in its own process, from publish to answer over DDS."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.nodes.timing import NodeTimes, time_node
from benchmarks.timing.cases import Timed, TimingCase
from benchmarks.timing.completion import STREET_POINTS, STREET_VEHICLES
from benchmarks.timing.registration import laparoscope_clouds, organ_mesh
from benchmarks.timing.settings import BenchSettings
from pointtta_ros.completion.simulation.scenes import street
from pointtta_ros.io.meshes import write_mesh

_UNTIMED, _TIMED = 50, 50  # the first clouds are slower, as each page of shared memory is touched for the first time
_SCANS = 10  # played there and back
_STREET_POINTS, _LAPAROSCOPE_POINTS = (12_000, STREET_POINTS, 2_000_000), (3_000, 120_000)


def cases(settings: BenchSettings) -> Iterator[TimingCase]:
    @cache
    def completion(points: int) -> NodeTimes:
        scene = street(objects=STREET_VEHICLES, points=points)
        clouds = [scene.frame(index).points for index in range(_SCANS if points <= STREET_POINTS else 2)]
        return time_node("completion", _looped(clouds + clouds[::-1]), _UNTIMED, device=settings.device)

    @cache
    def registration(points: int) -> NodeTimes:
        with tempfile.TemporaryDirectory(prefix="pointtta-") as folder:
            write_mesh(mesh := Path(folder) / "organ.ply", *organ_mesh())
            parameters = {"device": settings.device, "mesh": str(mesh), "cache_dir": folder}
            return time_node("registration", _looped(laparoscope_clouds(points)), _UNTIMED, **parameters)

    def figure(run: Callable[[int], NodeTimes], points: int, name: str) -> Timed:
        timed = Timed(np.atleast_1d(getattr(run(points), name)).tolist())
        timed.memory_mb = run(points).memory_mb
        return timed

    inputs = [(completion, "street", _STREET_POINTS), (registration, "laparoscope", _LAPAROSCOPE_POINTS)]
    for run, kind, counts in inputs:
        for points, what in [*itertools.product(counts, ("answer", "overhead")), (counts[-1], "ready")]:
            timed = partial(figure, run, points, f"{what}_s")
            yield TimingCase(f"{run.__name__} node, {what}", f"{kind}, {points:,} points", timed, interface="node")


def _looped(clouds: list[np.ndarray]) -> list[np.ndarray]:
    return [clouds[index % len(clouds)] for index in range(_UNTIMED + _TIMED)]
