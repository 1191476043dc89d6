import numpy as np
import pytest
import torch
from helpers.object_scans import cd_l1, object_scan

from pointtta_ros.completion.model.object_model import ObjectModel
from pointtta_ros.completion.model.settings import ModelSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def scans():
    return [object_scan(kind, boxed=boxed) for kind, boxed in [("chair", True), ("car", False), ("mug", True)]]


@pytest.mark.parametrize("steps", [0, 3])
def test_gpu_agrees_with_cpu(scans, steps):
    gpu, cpu = (ObjectModel(ModelSettings(device, steps=steps)) for device in ("cuda", "cpu"))
    for shape, (scan, truth) in zip(gpu.complete([scan for scan, _ in scans]), scans, strict=True):
        assert cd_l1(shape.points, truth) == pytest.approx(cd_l1(cpu.complete([scan])[0].points, truth), rel=0.05)


def test_batch_mates_do_not_matter_and_results_outlive_the_next_call(scans):
    model, (a, b, c) = ObjectModel(ModelSettings("cuda")), (scan for scan, _ in scans)
    first = model.complete([a, b, c])[0].points
    kept = first.copy()
    assert np.array_equal(model.complete([c, c, b, a])[3].points, kept)
    assert np.linalg.norm(model.complete([a])[0].points - kept, axis=1).mean() < 2e-3
    assert np.array_equal(first, kept)


def test_no_graph_is_captured_after_warm_up(scans, monkeypatch):
    model = ObjectModel(ModelSettings("cuda"))
    model.warm_up()
    monkeypatch.setattr(torch.cuda, "CUDAGraph", None)
    assert [len(model.complete([scans[0][0]] * count)) for count in (1, 3, 7, 40)] == [1, 3, 7, 40]
    assert torch.cuda.max_memory_reserved() < 2e9
