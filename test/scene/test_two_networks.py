import numpy as np
import pytest
import torch
from helpers.object_scans import cd_l1, object_scan
from scipy.spatial import cKDTree

from pointtta_ros import Completer
from pointtta_ros.cli.main import main
from pointtta_ros.completion import extent
from pointtta_ros.completion.model.networks.network import SHIPPED_SMALL_WEIGHTS, Network
from pointtta_ros.completion.model.object_model import ObjectModel
from pointtta_ros.completion.model.settings import ModelSettings
from pointtta_ros.completion.simulation.scenes import street, table_top
from pointtta_ros.completion.training import task
from pointtta_ros.completion.ways import SMALL_COST


@pytest.mark.parametrize(("large_for", "cars", "things"), [("auto", 0, 1), ("all", 1, 1), ("none", 0, 0)])
def test_which_objects_get_the_large_network(completer, drive, large_for, cars, things):
    completer.configure(completer.settings.replace(large_for=large_for))
    for points, large in ((drive[0].points, cars), (table_top(objects=1, points=300_000).frame(0).points, things)):
        count = len(completer.complete_scene(points))
        assert count and completer.summary.refresh_spent == count * (1 if large else SMALL_COST)


def test_a_stream_gives_its_dense_cars_the_large_network(completer):
    objects = completer.track(street(objects=6, points=120_000).frame(0).points, 0.0)
    dense = sum(len(each.scan_rows) >= 1024 for each in objects)
    assert 0 < dense < len(objects) and completer.summary.refresh_spent == dense + (len(objects) - dense) * SMALL_COST


def test_the_small_network_gives_the_hidden_side_of_cars(completer, drive):
    frame = drive[0]
    for each in completer.complete_scene(frame.points):
        true = frame.surfaces[int(np.median(frame.labels[each.scan_rows]))]
        before, after = (cKDTree(found).query(true)[0].mean() for found in (frame.points[each.scan_rows], each.points))
        assert after < 0.2 and after < before / 2


def test_a_small_shape_does_not_depend_on_its_batch():
    model = ObjectModel(ModelSettings(device="cpu", weights=str(SHIPPED_SMALL_WEIGHTS), steps=0))
    scans = [object_scan(kind, boxed=True)[0] for kind in ("chair", "table", "chair")]
    assert cd_l1(model.complete(scans)[1].points, model.complete(scans[1:2])[0].points) < 0.5


def test_an_estimated_box_grows_only_where_no_ray_passed(monkeypatch):
    points, completer = table_top(objects=1, points=300_000).frame(0).points, Completer(device="cpu")
    (adapted,) = completer.complete_scene(points)
    monkeypatch.setattr(extent, "GROWTH", 3.0)
    (refused,) = completer.complete_scene(points)
    completer.configure(completer.settings.replace(steps=0))
    (plain,) = completer.complete_scene(points)
    assert np.array_equal(refused.points, plain.points)
    assert 1 < adapted.box[3:6].prod() / plain.box[3:6].prod() < 1.1**3


def test_a_trained_small_network_is_the_one_used(completer, drive, tmp_path, monkeypatch):
    monkeypatch.setattr(task, "VALIDATION_BATCHES", 1)
    monkeypatch.setattr("pointtta_ros.completion.training.replay_buffer.MADE_AT_ONCE", 2)
    output = tmp_path / "small.safetensors"
    flags = "--backbone small --max-steps 2 --batch 4 --procedural 4 --rate 0.02 --device cpu"
    assert main(["train", "completion", "-o", str(output), *flags.split()]) == 0
    before, after = Network.load(SHIPPED_SMALL_WEIGHTS).state_dict(), Network.load(output).state_dict()
    assert not torch.equal(before["backbone.decoder.queries"], after["backbone.decoder.queries"])
    own = Completer(device="cpu", small_weights=str(output)).complete_scene(drive[0].points)[0]
    assert cd_l1(own.points, completer.complete_scene(drive[0].points)[0].points) > 1
