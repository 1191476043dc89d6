import os
import signal
import subprocess
import sys

import pytest
import torch
from torch import nn

from pointtta_ros import InputError
from pointtta_ros.learning.checkpoints import load_checkpoint, save_checkpoint
from pointtta_ros.learning.devices import choose_device
from pointtta_ros.learning.loop import Task, fit, prepare
from pointtta_ros.learning.training_settings import TrainingSettings


class Regression(Task):
    def __init__(self, on_step=lambda count: 1.0):
        super().__init__()
        self.net, self.on_step, self.count = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 1)), on_step, 0

    def batch(self):
        self.count += 1
        return (torch.randn(16, 4) * self.on_step(self.count),)

    def forward(self, x):
        return {"loss": (self.net(x)[:, 0] - x.sum(1)).square().mean()}

    def validate(self):
        return {"error": self(torch.eye(4))["loss"].item()}

    def save(self, path):
        save_checkpoint(path, "toy", {}, self.state_dict())

    def matrices(self):
        return [self.net[0].weight]


def run(folder, on_step=lambda count: 1.0, **changes):
    values = {"device": "cpu", "output": folder / "toy.safetensors", "max_steps": 150, "rate": 0.05, "validations": 2}
    settings = TrainingSettings(**values | changes)
    device = prepare(settings)
    task = Regression(on_step)
    return task, fit(task, settings, device)


def test_it_learns_through_a_bad_batch_and_draws_curves(tmp_path):
    _, history = run(tmp_path, lambda count: float("nan") if count == 20 else 1.0)
    assert [row["step"] for row in history] == [75, 150]
    assert history[-1]["error"] < 1e-3
    assert "error" in (tmp_path / "toy.curves.csv").read_text()
    assert (tmp_path / "toy.curves.png").stat().st_size > 1000


def test_an_interrupt_saves_and_the_run_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, lambda count: (count == 100 and os.kill(os.getpid(), signal.SIGINT)) or 1.0)
    task, history = run(tmp_path, resume=True)
    assert [row["step"] for row in history] == [75, 100, 150]
    assert task.count == 50
    assert history[-1]["error"] < 1e-3


def test_the_time_budget_ends_a_run(tmp_path):
    assert run(tmp_path, max_steps=0, minutes=0.002, validations=1)[1][-1]["seconds"] >= 0.12


def test_outputs_are_checked_before_any_work(tmp_path):
    with pytest.raises(InputError, match="nothing to resume"):
        run(tmp_path, resume=True)
    (tmp_path / "toy.safetensors").write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        run(tmp_path)
    assert (tmp_path / "toy.safetensors").read_text() == "precious"


def test_two_processes_end_with_the_same_weights(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, "--nproc-per-node=2", __file__, tmp_path], check=True, env=environment, timeout=300)
    first, second = (load_checkpoint(tmp_path / f"{rank}.safetensors", "toy").tensors for rank in (0, 1))
    alone = run(tmp_path / "alone", max_steps=20)[0].state_dict()
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert not torch.equal(first["net.0.weight"], alone["net.0.weight"])


@pytest.mark.parametrize(
    ("content", "message"), [(None, "cannot read"), (b"\x80\x04pickle", "cannot read"), ("other", "not a toy")]
)
def test_bad_checkpoints_are_named(tmp_path, content, message):
    path = tmp_path / "weights.safetensors"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content:
        save_checkpoint(path, content, {}, {"x": torch.ones(1)})
    with pytest.raises(InputError, match=message):
        load_checkpoint(path, "toy")


@pytest.mark.parametrize(("name", "message"), [("cuda:99", "missing"), ("tpu", "must be auto")])
def test_a_named_device_is_never_swapped(name, message):
    with pytest.raises(InputError, match=message):
        choose_device(name)


if __name__ == "__main__":
    from pathlib import Path

    run(Path(sys.argv[1]), max_steps=20)[0].save(Path(sys.argv[1]) / f"{os.environ['RANK']}.safetensors")
