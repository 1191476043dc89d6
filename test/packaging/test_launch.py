"""These run where ROS's launch is installed."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

pytest.importorskip("launch_ros")
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")


@pytest.fixture
def launch(colcon_prefix, tmp_path):
    """Runs a launch file until it logs `until` or ends, and returns its output."""
    environment = os.environ | {
        "AMENT_PREFIX_PATH": f"{colcon_prefix}:{os.environ.get('AMENT_PREFIX_PATH', sys.prefix)}",
        "PYTHONPATH": f"{next(colcon_prefix.glob('lib/python*/*-packages'))}:{os.environ.get('PYTHONPATH', '')}",
        "PYTHONUNBUFFERED": "1",
    }

    def run(file, *arguments, until="\0"):
        command = ["timeout", "--signal=INT", "600", "ros2", "launch", "-n", "pointtta_ros", file, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=environment, cwd=tmp_path, **options) as process:
            output = ""
            while until not in output and (line := process.stdout.readline()):
                output += line
            process.send_signal(signal.SIGINT)
            return output + process.stdout.read()

    return run


@pytest.mark.parametrize("name", ["completion", "registration", "replay", "demo"])
def test_each_file_takes_the_common_arguments(launch, name):
    output = launch(f"{name}.launch.py", "--show-args")
    assert all(
        f"'{each}'" in output for each in ("points", "namespace", "params_file", "device", "use_sim_time", "rviz")
    )


def test_arguments_and_a_parameter_file_reach_the_node(launch, tmp_path):
    (tmp_path / "mine.yaml").write_text("/**:\n  ros__parameters:\n    steps: 1\n    device: cuda\n")
    arguments = "namespace:=robot points:=/lidar device:=cpu params_file:=mine.yaml use_sim_time:=true"
    output = launch("completion.launch.py", *arguments.split(), until="--clock")
    assert all(text in output for text in ("steps=1", "[robot.completion]: ready on cpu", "subscribed to /lidar"))
    assert "finished cleanly" in output


def test_a_node_that_cannot_start_ends_the_launch(launch):
    output = launch("registration.launch.py", "mesh:=123", "structures:=a b.stl, 7")
    assert "structures=('a b.stl', '7')" in output
    assert "cannot start" in output


@pytest.mark.parametrize(
    "arguments", [("completion.launch.py", "params_file:=typo"), ("replay.launch.py", "bag:=typo")]
)
def test_a_missing_file_is_an_error(launch, arguments):
    assert "typo does not exist" in launch(*arguments)


def test_the_demo_starts_its_node_on_the_generated_organ(launch):
    output = launch("demo.launch.py", "job:=registration", "rviz:=false", "device:=cpu", until="ready on")
    assert "organ.ply" in output
    assert "ready on cpu" in output
