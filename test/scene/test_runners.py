import json
import time

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.studies import kitti_cars
from benchmarks.studies.drive_by import DriveBySettings, drive_past
from benchmarks.timing.cases import Timed, TimingCase, run_cases
from benchmarks.timing.settings import BenchSettings
from pointtta_ros.completion.simulation.shapes import procedural_shape


def test_a_drive_by_scores_every_case():
    shape = procedural_shape("car", np.random.default_rng(0))
    (table,) = drive_past([shape], DriveBySettings(device="cpu", steps=0, views=2))
    assert len(table.rows) == 6 and all(row["missed"] == 0 and 3 < row["cd_l1"] < 25 for row in table.rows)


def test_completion_comes_nearer_to_other_frames_than_the_scan_does(drive, tmp_path):
    frames = [drive[0], drive[-1]]
    crops = [frame.points[frame.labels == 1] for frame in frames]
    boxes, start = [frame.boxes[1] for frame in frames], np.cumsum([0, *map(len, crops)])
    np.savez(tmp_path / "cars.npz", points=np.concatenate(crops), start=start, box=boxes, track=[4, 4])
    (table,) = kitti_cars.evaluate(tmp_path / "cars.npz", kitti_cars.CarSettings(device="cpu", steps=0))
    distance = {(row["result"], row["box"]): row["distance_mm"] for row in table.rows}
    assert distance["plain", "given"] < distance["the scan alone", "given"]


def test_rows_are_chosen_and_set_beside_their_peers():
    def missing():
        raise ImportError("not installed")

    cases = [
        TimingCase("fast", "small", lambda: Timed([0.001, 0.002, 0.003]), "slow", lambda: Timed([0.008])),
        TimingCase("fast", "large", lambda: lambda _: time.sleep(0), "absent", missing),
        TimingCase("other", "small", pytest.fail),
    ]
    small, large = run_cases(cases, BenchSettings(only=("FAST",), seconds=0))
    assert (small["p50_ms"], small["peer"], small["speedup"]) == (2, "slow", 4)
    assert large["runs"] == 3 and large["memory_mb"] > 10 and "peer" not in large


def test_the_command_writes_markdown_and_json(tmp_path, capsys):
    words = ["speed", "--suites", "completion", "--only", "segmentation, street, 1,000", "--no-peers", "--seconds", "0"]
    outputs = ["-o", str(tmp_path / "b.md"), "-o", str(tmp_path / "b.json")]
    assert main(words + outputs) == 0
    assert capsys.readouterr().out == (tmp_path / "b.md").read_text()
    (row,) = json.loads((tmp_path / "b.json").read_text())["tables"][0]["rows"]
    assert row["feature"] == "segmentation" and row["p99_ms"] >= row["p50_ms"] > 0
    assert main(words + outputs) == 2
