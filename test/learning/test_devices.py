"""With stand-ins for torch's GPUs."""

import sys

import pytest
import torch

from pointtta_ros.errors import InputError
from pointtta_ros.geometry import gpu
from pointtta_ros.learning import devices


@pytest.fixture
def cards(monkeypatch):
    """Whether each GPU works; returns the devices that were probed."""
    probed, ones = [], torch.ones

    def install(*working):
        def probe(*size, device):
            probed.append(device.index)
            if not working[device.index]:
                raise RuntimeError("CUDA error: no kernel image is available\nand much advice")
            return ones(size)

        monkeypatch.setattr(torch, "ones", probe)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(working))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "card")
        return probed

    for each in (devices.gpu_problem, gpu.triton_problem):
        each.cache_clear()
    yield install
    for each in (devices.gpu_problem, gpu.triton_problem):
        each.cache_clear()


@pytest.mark.parametrize(("working", "chosen"), [((False,), "cpu"), ((False, True, False), "cuda:1")])
def test_auto_passes_over_a_card_that_cannot_run_says_why_and_probes_once(cards, caplog, working, chosen):
    probed = cards(*working)
    assert [str(devices.choose_device("auto")) for _ in range(2)] == [chosen] * 2
    assert "cuda:0, which cannot run: CUDA error: no kernel image" in caplog.text
    assert probed == list(range(len(working[:2])))
    with pytest.raises(InputError, match="cuda cannot run: CUDA error"):
        devices.choose_device("cuda")


def test_without_triton_the_gpu_is_still_chosen(cards, monkeypatch, caplog):
    cards(True)
    monkeypatch.setitem(sys.modules, "pointtta_ros.geometry.farthest_cuda", None)
    device = devices.choose_device("auto")
    assert device.type == "cuda" and not gpu.has_triton(device) and not gpu.has_triton(device)
    assert caplog.text.count("Triton does not run") == 1
