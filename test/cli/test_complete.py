import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.bags import read_bag
from helpers.streaming import street_frame

from pointtta_ros.completion.model.networks.network import Network
from pointtta_ros.evaluation.metrics import distances
from pointtta_ros.io.clouds import read_cloud, write_cloud
from pointtta_ros.io.meshes import read_mesh
from pointtta_ros.streams.completion import CompletionStream

TOPICS = {"/completed", "/unexplained", "/objects", "/object_odometry", "/markers", "/diagnostics"}
QUICK = "--steps 0 --device cpu"


def centres(path):
    return np.array([each["box"][:3] for each in json.loads(Path(path).read_text())["frames"][0]["objects"]])


def test_help_imports_nothing_heavy():
    code = "import sys; from pointtta_ros.cli.main import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "register" in printed
    assert not {"numpy", "torch", "numba", "open3d"} & set(printed.split())


def test_a_scan_becomes_each_format_that_is_asked_for(pointtta, table):
    assert pointtta(f"complete {table}/scan.ply -o a.pcd -o a.json -o a.png -o a.mcap -o a.stl {QUICK}")[0] == 0
    assert np.linalg.norm(centres("a.json")[:, None] - np.load(table / "centres.npy"), axis=2).min(axis=0).max() < 0.05
    done, scan = read_cloud("a.pcd"), read_cloud(table / "scan.ply").points
    measured = done.points[done.fields["inferred"] == 0]
    assert 0 < len(measured) < len(done.points)
    assert set(map(tuple, measured)) <= set(map(tuple, scan))
    solids = read_mesh("a.stl")
    assert solids.closed
    assert solids.extent_m == pytest.approx(np.ptp(done.points, axis=0).max(), abs=0.05)
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert set(read_bag("a.mcap")) == {"/points", *TOPICS}


def test_boxes_from_a_file_and_labels_from_a_field_are_completed(pointtta):
    frame = street_frame()
    write_cloud("scan.pcd", frame.points, {"instance": np.where(frame.labels == 1, 5, 0).astype(np.uint16)})
    row = ",".join(map(str, frame.boxes[1]))
    Path("boxes.csv").write_text(
        f"file,class,x,y,z,length,width,height,yaw\nscan.pcd,taxi,{row}\nother.pcd,bus,{row}\n"
    )
    for flag, category, label in (("--boxes boxes.csv", "taxi", None), ("--label-field instance", "vehicle", 5)):
        assert pointtta(f"complete scan.pcd {flag} -o a.json --overwrite {QUICK}")[0] == 0
        (record,) = json.loads(Path("a.json").read_text())["frames"]
        assert [(each["category"], each["label"]) for each in record["objects"]] == [(category, label)]
        assert np.linalg.norm(centres("a.json") - frame.boxes[1, :3]) < 0.4
        assert record["unexplained_points"] > 0.8 * (frame.labels == 0).sum()
    shutil.copy("scan.pcd", "third.pcd")
    for flags, cause in (
        ("--boxes boxes.csv", "no row of boxes.csv"),
        ("--label-field ring", "no field 'ring'"),
        ("--boxes boxes.csv --label-field instance", "cannot be used with"),
    ):
        code, printed = pointtta(f"complete third.pcd {flags} -o b.json --overwrite {QUICK}")
        assert code == 2 and cause in printed


def test_millimetres_in_are_millimetres_out(pointtta, table):
    write_cloud("mm.csv", read_cloud(table / "scan.ply").points * 1000)
    assert pointtta(f"complete mm.csv -o out.xyz -o out.json --cloud-units mm {QUICK}")[0] == 0
    assert np.linalg.norm(centres("out.json")[0] - np.load(table / "centres.npy"), axis=1).min() < 0.05
    assert np.linalg.norm(read_cloud("out.xyz", "mm").points - centres("out.json")[0], axis=1).min() < 0.1


def test_one_object_gives_the_full_count(pointtta):
    ball = np.random.default_rng(0).normal(size=(900, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    write_cloud("half.npy", 0.1 * ball[ball[:, 0] < 0] + (1, 0, 0))
    assert pointtta(f"complete half.npy --object -o whole.npy {QUICK}")[0] == 0
    assert np.load("whole.npy").shape == (16384, 3)


def test_a_bare_floor_is_an_empty_result_with_advice(pointtta):
    write_cloud("floor.ply", np.pad(np.random.default_rng(0).uniform(-5, 5, (9000, 2)), ((0, 0), (0, 1))) - (0, 0, 1))
    code, printed = pointtta(f"complete floor.ply -o a.npy -o a.ply -o a.pcd -o a.stl -o a.obj -o a.png {QUICK}")
    assert (code, np.load("a.npy").shape) == (0, (0, 3))
    assert "found no object" in printed


def test_continual_weights_are_saved_and_given_weights_are_used(pointtta, table):
    line = f"complete {table}/bag --topic points --frames 1 {QUICK}"
    assert pointtta(f"{line} -o a.json --save-weights site.safetensors")[0] == 2
    network = Network.load()
    with torch.no_grad():
        for each in network.backbone.decoder.parameters():
            each *= 0.9
    network.save("other.safetensors")
    runs = {"shipped": "", "other": "--weights other.safetensors --continual --save-weights site.safetensors"}
    for name, flags in (runs | {"site": "--weights site.safetensors"}).items():
        assert pointtta(f"{line} -o {name}.npy {flags}")[0] == 0
    shipped, other, site = (np.load(f"{name}.npy") for name in ("shipped", "other", "site"))
    assert distances(other, site).mean() < 1e-4 < 5e-4 < distances(other, shipped).mean()


def test_a_bag_plays_beside_its_input_and_repeats_exactly(pointtta, table):
    for name in "ab":
        assert pointtta(f"complete {table}/bag --topic points -o {name}/out --frames 2 --device cpu")[0] == 0
    assert Path("a/out/out.db3").read_bytes() == Path("b/out/out.db3").read_bytes()
    written, given = read_bag("a/out"), read_bag(table / "bag")["/points"]
    assert set(written) == TOPICS
    assert [each.header.stamp.nanosec for each in written["/completed"]] == [
        each.header.stamp.nanosec for each in given[:2]
    ]
    first, second = ({each.id for each in message.detections} for message in written["/objects"])
    assert first == second


def test_an_interrupt_leaves_what_was_done(pointtta, table, monkeypatch):
    process = CompletionStream.process

    def interrupted(stream, inputs, budget):
        if inputs.cloud.stamp_s > 1.05:
            raise KeyboardInterrupt
        return process(stream, inputs, budget)

    monkeypatch.setattr(CompletionStream, "process", interrupted)
    assert pointtta(f"complete {table}/bag --topic points -o out -o out.json {QUICK}")[0] == 130
    assert len(read_bag("out")["/completed"]) == len(json.loads(Path("out.json").read_text())["frames"]) == 1


def test_a_folder_goes_on_past_a_broken_file(pointtta, table):
    Path("scans").mkdir()
    shutil.copy(table / "scan.ply", "scans/good.ply")
    Path("scans/bad.pcd").write_text("broken")
    code, printed = pointtta(f"complete scans -o done {QUICK}")
    assert (code, [each.name for each in Path("done").iterdir()]) == (0, ["good.ply"])
    assert "1 skipped" in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scan.ply -o old.ply", "exists.*--overwrite"),
        ("scan.ply -o scan.ply --overwrite", "is, or holds, an input"),
        ("scan.ply -o link.ply --overwrite", "is, or holds, an input"),
        ("scan.ply -o a.ply -o ./a.ply", "two outputs"),
        ("scan.ply -o old.ply/a.ply", "not a folder"),
        ("scan.ply -o a.las", "must end in"),
        ("broken.pcd -o old.ply -o old.json --overwrite", "broken.pcd"),
        ("bag -o out", "several PointCloud2 or CustomMsg topics.*/points.*/true_surfaces"),
        ("bag --topic points -o bag --overwrite", "is, or holds, an input"),
        ("bag --topic points -o . --overwrite", "is, or holds, an input"),
        ("bag --topic points -o recordings --overwrite", "no bag to replace"),
        ("absent -o out", "no such file"),
        ("scan.ply -o a.ply --stpes 1", "did you mean --steps"),
        ("scan.ply -o a.ply --config typo.yaml", "did you mean 'steps'"),
        ("scan.ply -o old.ply --overwrite --device cuda:99", "missing"),
    ],
)
def test_mistakes_take_one_line_and_lose_nothing(pointtta, table, tmp_path, line, message):
    shutil.copytree(table, tmp_path, dirs_exist_ok=True)
    Path("recordings").mkdir()
    Path("link.ply").symlink_to("scan.ply")
    for name in ("old.ply", "old.json", "broken.pcd", "typo.yaml", "recordings/monday.mcap"):
        Path(name).write_text("stesp: 1\n")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    code, printed = pointtta(f"complete {QUICK} {line}")
    assert code == 2
    assert re.fullmatch(f"pointtta: .*{message}.*\n", printed)
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
