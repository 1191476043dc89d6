"""Miniature copies of the public sets, laid out as they are downloaded."""

import json

import h5py
import numpy as np
import pytest
import torch

from pointtta_ros import Completer, InputError
from pointtta_ros.cli.main import main
from pointtta_ros.completion.model.networks.crapcn import CraPcn
from pointtta_ros.completion.model.networks.network import PAPER_TERMS, Network, NetworkConfig
from pointtta_ros.completion.training import task
from pointtta_ros.completion.training.public_sets import read_set, scored_partials, training_draws
from pointtta_ros.evaluation.protocols import completion_sets
from pointtta_ros.evaluation.protocols.completion_sets import KittiSetSettings, SetSettings, scores
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import yaw_rotation
from pointtta_ros.io.clouds import write_cloud

PLAIN = {"device": "cpu", "steps": 0}


def egg(count, seed=0):
    """y up, and tallest that way."""
    return np.float32(unit(np.random.default_rng(seed).normal(size=(count, 3))) * (0.25, 0.38, 0.2))


def half(points):
    return points[points[:, 0] > 0]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    pcn = root / "ShapeNetCompletion"
    for split, views in (("train", 2), ("val", 1), ("test", 1)):
        for synset in ("02958343", "03001627"):
            write_cloud(pcn / split / "complete" / synset / f"{split}1.pcd", egg(16384 if split == "test" else 4096))
            for view in range(views):
                write_cloud(pcn / split / "partial" / synset / f"{split}1" / f"0{view}.pcd", half(egg(2000, view)))
    (pcn / "PCN.json").write_text(json.dumps([{"taxonomy_id": "02958343", "taxonomy_name": "car"}]))

    (root / "shapenet_pc").mkdir()
    for number in range(3):
        np.save(root / "shapenet_pc" / f"0400000{number}-abc.npy", 3 * egg(8192, number) + 1)
    for name in ("ShapeNet-55", "ShapeNet-34", "ShapeNet-Unseen21"):
        (root / name).mkdir()
        (root / name / "train.txt").write_text("04000000-abc.npy\n04000001-abc.npy\n")
        (root / name / "test.txt").write_bytes(b"\xef\xbb\xbf04000002-abc.npy \r\n\r\n")

    for split in ("Train", "Test"):
        with h5py.File(root / f"MVP_{split}_CP.h5", "w") as file:
            file["complete_pcds"] = np.stack([egg(2048), egg(2048) / 2])
            file["incomplete_pcds"] = np.repeat(np.abs(file["complete_pcds"]), 26, axis=0)
            file["labels"] = np.repeat([2, 15], 26)

    corners = np.array([[x, y, z] for z in (-0.8, 0.8) for x, y in ((-2, -1), (-2, 1), (2, 1), (2, -1))])
    (root / "bboxes").mkdir()
    np.savetxt(root / "bboxes/frame_0_car_0.txt", corners @ yaw_rotation(0.7).T + (9, 4, -1))
    write_cloud(root / "cars/frame_0_car_0.pcd", 4 * half(egg(900)) @ yaw_rotation(0.7).T + (9, 4, -1))
    return root


def test_crapcn_has_the_papers_size_and_every_weight_learns():
    assert sum(weight.numel() for weight in CraPcn().parameters()) == 7_468_012
    network = CraPcn((1, 4))
    levels = network(torch.from_numpy(egg(2048))[None], torch.zeros(1, 12)).levels
    assert [level.shape[1] for level in levels] == [256, 512, 2048]
    sum(level.square().sum() for level in levels).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())


def test_metrics_have_known_answers():
    found, truth = np.array([[0, 0, 0.005], [1, 0, 0.025]]), np.array([[0, 0, 0], [1, 0, 0.0]])
    assert scores(found, truth) == pytest.approx({"cd_l1": 0.015, "cd_l2": 0.005**2 + 0.025**2, "f_score": 0.5})


@pytest.mark.parametrize("name", ["pcn", "shapenet55", "shapenet34", "mvp"])
def test_training_pairs_are_upright_and_about_one_unit_across(sets, name):
    for draw in training_draws(name, sets):
        scan, complete = draw(np.random.default_rng(0))
        extent = np.ptp(complete, axis=0)
        assert extent.argmax() == 2 and 0.3 < extent[2] < 1.01 and np.abs(scan).max() < 0.51


def test_shapenet_is_cropped_by_the_protocol(sets):
    (model,) = read_set("shapenet55", sets, "test")
    complete = model.complete()
    partials = list(scored_partials(model, complete))
    assert np.linalg.norm(complete, axis=1).max() == pytest.approx(1)
    assert [name for name, _ in partials] == ["easy"] * 8 + ["moderate"] * 8 + ["hard"] * 8
    assert all(scan.shape == (2048, 3) for _, scan in partials)
    assert np.linalg.norm(partials[8][1] - 1, axis=1).min() >= np.median(np.linalg.norm(complete - 1, axis=1))


def test_mvp_pairs_each_partial_with_its_complete_cloud(sets):
    car, board = read_set("mvp", sets, "test")
    assert (car.category, board.category, len(board.partials)) == ("car", "skateboard", 26)
    assert np.allclose(np.abs(board.partials[0]()), np.abs(board.complete()))


def test_kitti_cars_are_put_in_their_box(sets):
    (car,) = read_set("kitti", sets, "test")
    assert np.allclose(car.partials[0](), half(egg(900)), atol=1e-5)


def test_the_tables_of_pcn_and_kitti(sets):
    overall, classes = completion_sets.evaluate_pcn(sets, SetSettings(**PLAIN))
    assert [row["class"] for row in classes.rows] == ["car", "03001627"]
    assert 1 < overall.rows[0]["cd_l1"] < 100
    (row,) = completion_sets.evaluate_kitti(sets, KittiSetSettings(**PLAIN, pcn=sets))[0].rows
    assert row["fidelity"] < 1 < row["mmd"] * 100


def test_the_table_of_shapenet_has_each_difficulty(sets, monkeypatch):
    monkeypatch.setattr(completion_sets, "scored_partials", lambda *given: list(scored_partials(*given))[::8])
    row = completion_sets.evaluate_shapenet55(sets, SetSettings(**PLAIN))[0].rows[0]
    assert row["cd_l2"] == pytest.approx(np.mean([row[f"{name}_cd_l2"] for name in ("easy", "moderate", "hard")]))


def test_a_wrong_folder_or_list_is_named(tmp_path):
    with pytest.raises(InputError, match="holds no test/complete"):
        read_set("pcn", tmp_path, "test")
    for folder in ("shapenet_pc", "ShapeNet-55"):
        (tmp_path / folder).mkdir()
    (tmp_path / "ShapeNet-55/test.txt").write_text("1-gone.npy\n")
    with pytest.raises(InputError, match=r"1-gone\.npy"):
        read_set("shapenet55", tmp_path, "test")


def test_the_papers_recipe_trains_and_scores_its_backbone(sets, tmp_path, monkeypatch):
    monkeypatch.setattr(task, "VALIDATION_BATCHES", 1)
    joint, meta = str(tmp_path / "joint.safetensors"), str(tmp_path / "meta.safetensors")
    paper = ["train", "completion", str(sets), "--dataset", "mvp", "--backbone", "crapcn", "--device", "cpu"]
    paper += ["--max-steps", "1", "--batch", "1", "--inner-steps", "1"]
    assert main([*paper, "--start", "scratch", "--stage", "joint", "-o", joint]) == 0
    assert main([*paper, "--start", joint, "--stage", "meta", "-o", meta]) == 0
    assert Network.load(meta).config == NetworkConfig("crapcn", (1, 4), PAPER_TERMS)
    done = Completer(device="cpu", weights=meta, steps=1).complete(half(egg(2000)) + 1)
    assert done.points.shape == (16384, 3) and np.isfinite(done.points).all()
