"""The command line, from starting the process to its end."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.timing.cases import Call, TimingCase
from benchmarks.timing.completion import STREET_POINTS
from benchmarks.timing.settings import BenchSettings
from pointtta_ros.completion.simulation.scenes import street, table_top
from pointtta_ros.errors import InputError

_BAG_FRAMES = (3, 30)


def cases(settings: BenchSettings) -> Iterator[TimingCase]:
    with tempfile.TemporaryDirectory(prefix="pointtta-") as name:
        folder = Path(name)
        flags = ["--device", settings.device, "--overwrite"]

        def complete_file(points: int) -> Call:
            np.save(folder / "table.npy", table_top(objects=3, points=points).frame(0).points)
            return _command("complete", folder / "table.npy", "-o", folder / "table_out.npy", *flags)

        def complete_bag(frames: int) -> Call:
            from pointtta_ros.streams.replay.demo_data import write_scene_bag

            write_scene_bag(bag := folder / f"street{frames}", street(points=STREET_POINTS, speed_m_s=3.0), frames)
            return _command("complete", bag, "-o", folder / "out.mcap", "--refresh-objects", "0.25", *flags)

        @cache
        def theatre(frames: int) -> Path:
            from pointtta_ros.streams.replay.demo_data import write_theatre

            (place := folder / f"theatre{frames}").mkdir()
            write_theatre(place, frames)
            return place

        def register_bag(frames: int) -> Call:
            mesh, bag = theatre(frames) / "organ.ply", theatre(frames) / "theatre"
            return _command("register", mesh, bag, "-o", folder / "out.mcap", "--cache-dir", folder / "cache", *flags)

        case = partial(TimingCase, interface="command")
        yield case("pointtta --help", "", partial(_command, "--help"))
        for points in (20_000, 2_000_000):
            yield case("pointtta complete", f"table of 3, a file of {points:,} points", partial(complete_file, points))
        for frames in _BAG_FRAMES:
            yield case("pointtta complete", f"street, bag of {frames} frames", partial(complete_bag, frames))
        for frames in _BAG_FRAMES:
            yield case("pointtta register", f"laparoscope, bag of {frames} frames", partial(register_bag, frames))


def _command(*words: str | Path) -> Call:
    def call(_: int) -> None:
        line = [sys.executable, "-m", "pointtta_ros.cli.main", *map(str, words)]
        if (done := subprocess.run(line, capture_output=True, text=True, check=False)).returncode:
            raise InputError(f"pointtta {words[0]} failed: {done.stderr.strip()[-500:]}")

    return call
