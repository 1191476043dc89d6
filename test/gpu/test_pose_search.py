import numpy as np
import pytest
import torch
from helpers.organ_scans import case, error_mm, registrar

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("kind", ["crop", "view", "theatre"])
def test_gpu_agrees_with_cpu(kind):
    truth = case(kind)
    gpu, cpu = (registrar(device=device).register(truth.points, truth.viewpoint) for device in ("cuda", "cpu"))
    assert gpu.accepted
    assert np.linalg.norm(gpu.apply(truth.targets_model) - cpu.apply(truth.targets_model), axis=1).mean() < 0.002


@pytest.mark.parametrize("scale", ["metric", "unknown"])
def test_no_graph_is_captured_after_warm_up(scale, monkeypatch):
    gpu, truth = registrar(device="cuda", scale=scale), case("view")
    gpu.warm_up()
    monkeypatch.setattr(torch.cuda, "CUDAGraph", None)
    for viewpoint, step in [(None, 1), ((0, 0, 0), 1), ((0, 0, 0), 9)]:
        assert error_mm(gpu.register(truth.points[::step], viewpoint), truth) < 1
