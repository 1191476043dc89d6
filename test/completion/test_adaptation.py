"""The model's two kinds of adaptation, its guard and its continual mode."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.object_scans import cd_l1, object_scan
from scipy.spatial import cKDTree
from scipy.stats import spearmanr

from pointtta_ros import InputError
from pointtta_ros.completion.model import continual, inference
from pointtta_ros.completion.model.networks import evidence
from pointtta_ros.completion.model.networks.frames import Views, viewed
from pointtta_ros.completion.model.networks.network import PAPER_TERMS, Network, NetworkConfig, heads_path
from pointtta_ros.completion.model.object_model import ObjectModel
from pointtta_ros.completion.model.packing import packed, unpacked
from pointtta_ros.completion.model.pointmac import AuxiliaryNoise, SelfSupervision, adapted_weights, encoder_with
from pointtta_ros.completion.model.settings import ModelSettings

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return ObjectModel(ModelSettings("cpu"))


def batch(*scans):
    return unpacked(torch.from_numpy(np.stack([packed(scan) for scan in scans])))


def test_adaptation_improves_objects_without_boxes(model):
    cases = [object_scan(kind, seed) for kind in ("chair", "table", "car", "sofa") for seed in (101, 102)]
    errors = [[cd_l1(model.complete([scan], steps)[0].points, truth) for scan, truth in cases] for steps in (0, 3)]
    assert np.mean(errors[1]) < np.mean(errors[0]) < 0.4 * np.mean([cd_l1(scan.points, truth) for scan, truth in cases])


def test_normals_point_outward_and_confidence_ranks_the_error(model):
    scan, truth = object_scan("blob", 7)
    (shape,) = model.complete([scan])
    assert ((shape.normals * shape.points).sum(1) > 0).mean() > 0.95
    assert spearmanr(shape.confidence, cKDTree(truth).query(shape.points)[0])[0] < -0.2


def test_a_leading_slice_covers_the_whole_shape(model):
    points = model.complete([object_scan("car")[0]])[0].points
    assert np.percentile(cKDTree(points[:512]).query(points)[0], 99) < 0.06


@pytest.mark.parametrize("way", ["feedback", "pointmac"])
def test_batch_mates_and_order_change_nothing(way):
    network, (a, b, c) = Network.load(), (object_scan(kind)[0] for kind in ("mug", "car", "chair"))
    chance = AuxiliaryNoise.drawn(1, 2048, CPU)

    def points(*scans):
        with torch.no_grad():
            if way == "feedback":
                return inference.with_feedback(network, batch(*scans), 1)[1].points
            return inference.with_gradients(network, batch(*scans), 1, chance)[1].points

    torch.testing.assert_close(points(a, b)[0], points(c, a)[1], atol=1e-4, rtol=0)


def test_gradient_steps_lower_their_loss_and_teach_the_calibration():
    network = Network.load()
    network.calibration.log_rate.data.fill_(-4)
    scans, frames = inference.framed(network, batch(object_scan()[0]))
    views = viewed(scans, frames)
    tasks = SelfSupervision(network, views, AuxiliaryNoise.drawn(1, 2048, CPU))
    encode = encoder_with(network, adapted_weights(network, tasks, 1, 1))
    assert sum(tasks.losses(encode)) < sum(tasks.losses(network.backbone.encoder))
    encode(views.points, views.context).code.square().sum().backward()
    logits = [network.calibration.logits[term].grad.item() for term in PAPER_TERMS]
    assert logits[0] != 0 and logits[0] == pytest.approx(-logits[1], rel=1e-2)
    assert all(weight.grad.abs().sum() > 0 for weight in network.backbone.encoder.parameters())


def test_pointmac_leaves_no_trace_and_works_under_inference_mode():
    model, scan = ObjectModel(ModelSettings("cpu", steps=1, adaptation="pointmac")), object_scan()[0]
    before = model.complete([scan], 0)[0].points
    with torch.inference_mode():
        assert not np.array_equal(model.complete([scan])[0].points, before)
    assert np.array_equal(model.complete([scan], 0)[0].points, before)


@pytest.mark.parametrize("damage", [float("nan"), 30.0])
def test_diverging_adaptation_returns_the_unadapted_result(damage):
    network, scan = Network.load(), object_scan()[0]
    network.feedback.move[1].bias.data.fill_(damage)
    model = ObjectModel(ModelSettings("cpu"), network)
    assert np.array_equal(model.complete([scan])[0].points, model.complete([scan], 0)[0].points)


def test_only_points_before_a_surface_are_in_free_space():
    side = torch.linspace(-0.3, 0.3, 61)
    wall = torch.cartesian_prod(torch.zeros(1), side, side)[None]
    views = Views(wall, torch.tensor([[[-2.0, 0, 0]]]), *[torch.zeros(1, 1)] * 3)
    sideways, beyond = evidence.ray_gaps(torch.tensor([[[-0.2, 0, 0], [0.2, 0, 0], [-0.2, 0.5, 0]]]), views)
    assert beyond[0, :2].tolist() == pytest.approx([0.2, -0.2], abs=1e-3)
    assert (sideways[0].norm(dim=1) < 0.01).tolist() == [True, True, False]


def test_a_checkpoint_reopens_whole_and_its_files_belong_together(tmp_path):
    network = Network(NetworkConfig(terms=PAPER_TERMS, integrator=False))
    for name in ("a", "b"):
        network.save(tmp_path / f"{name}.safetensors")
    again = Network.load(tmp_path / "a.safetensors")
    assert again.config == network.config
    torch.testing.assert_close(again.state_dict(), network.state_dict(), atol=2e-3, rtol=1e-3)
    heads_path(tmp_path / "b.safetensors").replace(heads_path(tmp_path / "a.safetensors"))
    with pytest.raises(InputError, match="two files together"):
        Network.load(tmp_path / "a.safetensors")


@pytest.fixture
def lesson(monkeypatch):
    """One view of a tumbled car, and all of it."""
    monkeypatch.setattr(continual, "AVERAGING", 0.5)
    monkeypatch.setattr(continual, "REVIEW_EVERY", 6)
    monkeypatch.setattr(continual, "BATCH", 1)
    scan, truth = object_scan("car", 1)
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    scan = replace(scan, points=scan.points @ turn, eye=scan.eye @ turn)
    return scan, replace(scan, points=truth @ turn, fused=True)


def test_continual_mode_learns_saves_and_resets(lesson, tmp_path):
    (earlier, later), model = lesson, ObjectModel(ModelSettings("cpu", continual=True))
    before = model.complete([earlier])[0].points
    for _ in range(6):
        model.learn(1, [earlier, earlier], later)
    learned = cd_l1(model.complete([earlier])[0].points, later.points)
    assert learned < 0.95 * cd_l1(before, later.points)
    model.save(tmp_path / "site.safetensors")
    reopened = ObjectModel(ModelSettings("cpu", tmp_path / "site.safetensors"))
    assert cd_l1(reopened.complete([earlier])[0].points, later.points) == pytest.approx(learned, rel=0.03)
    model.reset()
    assert np.array_equal(model.complete([earlier])[0].points, before)


def test_a_student_that_gets_worse_is_never_used(lesson, monkeypatch):
    monkeypatch.setattr(continual, "RATE", 1.0)
    (earlier, later), model = lesson, ObjectModel(ModelSettings("cpu", continual=True))
    before = model.complete([earlier])[0].points
    for _ in range(6):
        model.learn(1, [earlier, earlier], later)
    assert np.array_equal(model.complete([earlier])[0].points, before)
