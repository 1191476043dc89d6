from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.matchers import tensors

from pointtta_ros.errors import InputError
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.registration.learned.matcher.config import SIZES
from pointtta_ros.registration.learned.matcher.network import Matcher
from pointtta_ros.registration.learned.matcher.storage import load_matcher
from pointtta_ros.registration.learned.settings import MatcherTrainingSettings
from pointtta_ros.registration.simulation import procedural_organ
from pointtta_ros.registration.training import task
from pointtta_ros.registration.training.examples import MatcherExamples

COARSE = {"voxels": (0.15, 0.15, 0.3, 0.5), "most": (500, 500, 150, 60), "neighbours": 8}


@pytest.fixture
def quick(monkeypatch, tmp_path):
    """Settings for a few steps on coarse clouds."""
    monkeypatch.setattr(task, "SIZES", {name: replace(config, **COARSE) for name, config in SIZES.items()})
    monkeypatch.setattr(task, "VALIDATION_BATCHES", 1)
    monkeypatch.setattr(task, "SOURCE_BATCHES", 1)
    output = tmp_path / "matcher.safetensors"
    return MatcherTrainingSettings(device="cpu", output=output, batch=1, max_steps=1, validations=1, workers=0)


def test_batches_have_fixed_shapes_and_true_labels():
    examples, rng = (
        MatcherExamples([], SIZES["fast"], 3, noise=False, procedural=1, vary=True),
        np.random.default_rng(0),
    )
    first, second = examples.batch(rng), examples.batch(rng)
    assert {name: each.shape for name, each in first.items()} == {name: each.shape for name, each in second.items()}
    for rows, rest, pose in zip(first["fine_rows"][1:], first["truth.rest"], first["truth.pose"], strict=True):
        gaps = rest[rows >= 0] @ pose[:, :3].T + pose[:, 3] - first["points1"][rows[rows >= 0]]
        assert np.linalg.norm(gaps, axis=1).mean() < 0.15


@pytest.mark.parametrize("size", list(SIZES))
def test_a_batch_can_be_learned(quick, size):
    torch.manual_seed(0)
    examples = MatcherExamples([], task.SIZES[size], 1, noise=True, procedural=1, vary=False, padded=False)
    learner = task.MatcherTask(Matcher(examples.config), examples, examples, quick, torch.device("cpu"))
    batch, optimiser, losses = learner.batch(), torch.optim.Adam(learner.parameters(), 1e-3), []
    for _ in range(6):
        optimiser.zero_grad()
        loss = learner(*batch)["loss"]
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 0.97 * losses[0]
    assert all(each.grad is not None and each.grad.isfinite().all() for each in learner.parameters())


def test_a_folder_trains_then_meta_trains_and_the_checkpoint_runs(quick, tmp_path):
    vertices, faces = procedural_organ(0)
    write_mesh(tmp_path / "meshes/organ.ply", 1000 * vertices, faces)
    history = task.train(quick.replace(meshes=tmp_path / "meshes"))
    assert np.isfinite(history[-1]["mean_error_mm"])
    task.train(quick.replace(start=quick.output, meta=True, output=tmp_path / "meta.safetensors", max_steps=2))
    (before, _), (after, source) = load_matcher(quick.output), load_matcher(tmp_path / "meta.safetensors")
    assert not torch.equal(before.encoder.token_head[1].weight, after.encoder.token_head[1].weight)
    assert source["ln_mean"].shape == (6, 2, 192)
    batch = tensors(MatcherExamples([], after.config, 1, False, 1, False).batch(np.random.default_rng(0)))
    assert after(batch, 1)[1].descriptors.isfinite().all()


def test_fine_tuning_starts_from_the_shipped_weights(quick, tmp_path):
    vertices, faces = procedural_organ(3)
    write_mesh(tmp_path / "patient.stl", 1000 * vertices, faces)
    task.train(quick.replace(mesh=tmp_path / "patient.stl", rate=1e-4))
    change = load_matcher(quick.output)[0].context.weight - load_matcher()[0].context.weight
    assert 0 < change.abs().max() < 1e-3
    with pytest.raises(InputError, match="not both"):
        task.train(quick.replace(mesh="a.stl", meshes="folder", overwrite=True))
