"""What commit 6a39e8f wrote, which is format version 1. In its checkpoints each tensor holds one value, to be small."""

import argparse
import csv
import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers.bags import read_bag
from safetensors.torch import load_file

from pointtta_ros.cli.main import main
from pointtta_ros.completion.model.networks.network import PAPER_TERMS, Network, heads_path
from pointtta_ros.completion.simulation.scenes import table_top
from pointtta_ros.completion.training.settings import CompletionTrainingSettings
from pointtta_ros.evaluation.results.comparison import earlier_tables
from pointtta_ros.io.clouds import read_cloud, write_cloud
from pointtta_ros.io.pointcloud2 import decode
from pointtta_ros.registration.learned.matcher.storage import load_matcher
from pointtta_ros.settings import from_flags
from pointtta_ros.streams.replay.demo_data import write_theatre
from pointtta_ros.streams.settings import CompletionNodeSettings, RegistrationNodeSettings

STORED = Path(__file__).with_name("stored") / "format_1"


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for packed in STORED.glob("*.xz"):
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    yield folder
    shutil.rmtree(folder)


def assert_same(loaded, stored):
    assert loaded.keys() == stored.keys()
    assert all(torch.equal(loaded[name].float(), stored[name].float()) for name in stored)


@pytest.mark.parametrize("name", ["completion", "crapcn"])
def test_completion_checkpoints_load_whole(checkpoints, name):
    path = checkpoints / f"{name}.safetensors"
    loaded, stored = Network.load(path).state_dict(), load_file(path) | load_file(heads_path(path))
    dropped = {f"calibration.logits.{term}" for term in ("held_back", "free_space", "support", "mirror")}
    migrated = dropped | {"calibration.log_rate"} if dropped <= stored.keys() else set()  # as the next test checks
    assert_same(*({key: each for key, each in both.items() if key not in migrated} for both in (loaded, stored)))


def test_the_papers_terms_keep_their_step_sizes_where_a_checkpoint_weighs_more(checkpoints):
    stored = load_file(heads_path(path := checkpoints / "completion.safetensors"))
    odds = {name.rpartition(".")[2]: each.exp() for name, each in stored.items() if ".logits." in name}
    steps = [odds[term] / sum(odds.values()) * stored["calibration.log_rate"].exp() for term in PAPER_TERMS]
    assert len(odds) == 6
    torch.testing.assert_close(Network.load(path).calibration().detach(), torch.stack(steps))


def test_a_training_config_may_still_name_the_sensor_terms(tmp_path):
    (path := tmp_path / "train.yaml").write_text("stage: meta\nsensor_terms: false\n")
    assert from_flags(CompletionTrainingSettings, argparse.Namespace(config=path)).stage == "meta"


def test_a_registration_checkpoint_loads_whole(checkpoints):
    matcher, source = load_matcher(path := checkpoints / "registration.safetensors")
    loaded = matcher.state_dict(prefix="matcher.") | {f"source.{name}": each for name, each in source.items()}
    assert_same(loaded, load_file(path))


def test_training_resumes(checkpoints, tmp_path, monkeypatch):
    monkeypatch.setattr("pointtta_ros.completion.training.task.VALIDATION_BATCHES", 1)
    shutil.copy(checkpoints / "completion.state.safetensors", tmp_path)
    flags = "--resume --stage meta --max-steps 2 --batch 1 --inner-steps 1 --procedural 8 --device cpu"
    assert main(["train", "completion", "-o", str(tmp_path / "completion.safetensors"), *flags.split()]) == 0
    with (tmp_path / "completion.curves.csv").open() as file:
        assert [row["step"] for row in csv.DictReader(file)] == ["1", "2"]


@pytest.mark.parametrize(
    ("job", "cls"), [("completion", CompletionNodeSettings), ("registration", RegistrationNodeSettings)]
)
def test_every_value_of_a_config_is_taken(job, cls):
    path = STORED / f"{job}.yaml"
    stored = yaml.safe_load(path.read_text())["/**"]["ros__parameters"]
    settings = from_flags(cls, argparse.Namespace(config=path), job)
    assert len(stored) > 25
    labels = {"mesh_label": str(stored["mesh_label"])} if job == "registration" else {}  # it takes names too
    assert {name: getattr(settings, name) for name in stored} == stored | labels


def test_result_clouds_and_bags_hold_the_same_points():
    fields = ["normal_x", "confidence", "object_id", "inferred"]
    first = decode(read_bag(STORED / "objects.mcap")["/completed"][0], fields)
    for name in ("objects.ply", "objects.pcd"):
        cloud = read_cloud(STORED / name)
        np.testing.assert_array_equal(cloud.points, first.points)
        assert all(np.array_equal(cloud.fields[field], first.fields[field]) for field in fields)


def keys(value, start=""):
    if isinstance(value, list):
        return {key for each in value for key in keys(each, start)}
    items = value.items() if isinstance(value, dict) else ()
    return {key for name, each in items for key in (f"{start}/{name}", *keys(each, f"{start}/{name}"))}


def test_a_script_that_read_results_finds_every_key_in_todays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_theatre(tmp_path, frames=2, clutter=False)
    write_cloud("scan.ply", table_top(objects=1, points=8000).frame(0).points)
    for line in (
        "register organ.ply theatre --structures tumour.ply -o fit.json -o fit.csv --method search",
        "complete scan.ply -o objects.json --steps 0",
        "eval scan.ply -o results.json --steps 0",
    ):
        assert main(line.split()) == 0
    for name in ("fit.json", "objects.json", "results.json"):
        assert keys(json.loads((STORED / name).read_text())) <= keys(json.loads(Path(name).read_text()))
    assert Path("fit.csv").read_text().splitlines()[0] == (STORED / "fit.csv").read_text().splitlines()[0]
    assert [each.name for each in earlier_tables(STORED)] == ["summary.csv", "frames.csv"]
