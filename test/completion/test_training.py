import numpy as np
import pytest
import torch

from pointtta_ros import InputError
from pointtta_ros.cli.main import main
from pointtta_ros.completion.model.networks.network import PAPER_TERMS, Network
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.completion.training import task
from pointtta_ros.io.mesh_folders import read_meshes
from pointtta_ros.io.meshes import write_mesh


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "meshes").mkdir()
    for seed in range(3):
        corners = procedural_shape("bottle", np.random.default_rng(seed)).reshape(-1, 3)
        write_mesh(tmp_path / "meshes" / f"{seed}.ply", corners, np.arange(len(corners)).reshape(-1, 3))
    (tmp_path / "meshes" / "broken.stl").write_text("solid nothing")
    return tmp_path / "meshes"


def test_broken_meshes_are_named_and_skipped_and_large_ones_decimated(folder, caplog):
    meshes = read_meshes(folder, 100)
    assert [mesh.name for mesh in meshes] == ["0", "1", "2"]
    assert all(50 < len(mesh.faces) <= 100 for mesh in meshes)
    assert "broken.stl" in caplog.text
    with pytest.raises(InputError, match="neither a folder"):
        read_meshes(folder / "broken.stl")


@pytest.mark.parametrize(
    ("stage", "trained", "untouched"),
    [("primary", "feedback.sense", "bi_aux"), ("joint", "bi_aux", "calibration"), ("meta", "calibration.logits", "")],
)
def test_each_stage_trains_its_own_parts(folder, tmp_path, monkeypatch, stage, trained, untouched):
    monkeypatch.setattr(task, "VALIDATION_BATCHES", 1)
    output = tmp_path / "out.safetensors"
    flags = f"--stage {stage} --max-steps 1 --batch 1 --inner-steps 1 --procedural 0 --rate 0.01 --device cpu"
    assert main(["train", "completion", str(folder), "-o", str(output), *flags.split()]) == 0
    before, after = Network.load().state_dict(), Network.load(output)
    changed = [name for name, value in after.state_dict().items() if not torch.equal(value, before[name])]
    assert any(name.startswith("backbone.encoder") for name in changed)
    assert any(name.startswith(trained) for name in changed)
    assert not untouched or not any(name.startswith(untouched) for name in changed)
    assert stage != "meta" or after.config.terms == PAPER_TERMS
    assert "cd_no_box_feedback" in output.with_suffix(".curves.csv").read_text()
