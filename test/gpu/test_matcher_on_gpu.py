import numpy as np
import pytest
import torch
from helpers.matchers import case, learned, specimen, tre_mm

from pointtta_ros.registration.learned.settings import ADAPTATIONS, MatcherTrainingSettings
from pointtta_ros.registration.training.task import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("adaptation", ADAPTATIONS)
def test_the_graph_agrees_with_the_cpu(adaptation):
    gpu, cpu = (learned(device, adaptation=adaptation, continual=True) for device in ("cuda", "cpu"))
    for organ in (1, 2):
        for matcher in (gpu, cpu):
            matcher.set_organ(specimen(organ).points, specimen(organ).normals)
        for scan in (case("crop", organ=organ), case("view", organ=organ)):
            first, second = (matcher.propose(scan.points, scan.viewpoint) for matcher in (gpu, cpu))
            assert tre_mm(scan, first.poses[0]) == pytest.approx(tre_mm(scan, second.poses[0]), abs=1.0)
            assert np.abs(first.inlier_weights - second.inlier_weights).max() < 0.02
            gpu.commit()
            cpu.commit()


@pytest.mark.parametrize("size", ["fast", "paper"])
def test_graphed_training_learns(size, tmp_path):
    output = tmp_path / "matcher.safetensors"
    settings = MatcherTrainingSettings(device="cuda", output=output, size=size, batch=2, max_steps=40, validations=2)
    history = train(settings.replace(workers=2))
    assert history[1]["loss"] < history[0]["loss"]
