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

    def run(file, *arguments, until="\0", first=""):
        environment["PATH"] = f"{first}:{os.environ['PATH']}".lstrip(":")
        command = ["timeout", "--signal=INT", "300", "ros2", "launch", "-n", "pointtta_ros", file, *arguments]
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
    common = ("points", "namespace", "params_file", "device", "use_sim_time", "rviz", "wait_s")
    assert all(f"'{each}'" in output for each in common)


def test_arguments_and_a_parameter_file_reach_the_node(launch, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "/**:\n  ros__parameters:\n    steps: 1\n    device: cuda\n    max_range_m: 9\n"
    )
    arguments = "namespace:=robot points:=/lidar params_file:=mine.yaml use_sim_time:=true"
    settings = "device:=cpu max_range_m:=1.5 base_frame:='' region:=[-1,-1,0,1,1,2]"
    output = launch("completion.launch.py", *arguments.split(), *settings.split(), until="--clock")
    assert all(text in output for text in ("steps=1", "max_range_m=1.5", "base_frame=''", "region=(-1.0, -1.0, 0.0"))
    assert all(text in output for text in ("[robot.completion]: ready on cpu", "subscribed to /lidar"))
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
    output = launch("demo.launch.py", "job:=registration", "device:=cpu", until="ready on")
    assert "RViz is missing" in output or "[rviz2-" in output
    assert "organ.ply" in output
    assert "ready on cpu" in output


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("completion.launch.py", "max_rang_m:=3"), "did you mean 'max_range_m'"),
        (("completion.launch.py", "max_range_m:=far"), "max_range_m must be a number"),
        (("replay.launch.py", "bag:=.", "elastic:=false"), "elastic is no setting of the completion node"),
    ],
)
def test_no_argument_is_ignored(launch, arguments, reason):
    assert reason in launch(*arguments, until="ready on")


def test_the_player_is_reliable_whatever_was_recorded(launch, tmp_path):
    (player := tmp_path / "bin/ros2").parent.mkdir()
    real = shutil.which("ros2")
    player.write_text(f'#!/bin/bash\n[[ $1 == bag ]] || exec {real} "$@"\necho "$@"; cat "${{@: -1}}"\n')
    player.chmod(0o755)
    output = launch("replay.launch.py", "bag:=.", "namespace:=car", "points:=top", "device:=cpu", first=player.parent)
    assert all(text in output for text in ("--qos-profile-overrides-path", "/car/top:", "reliability: reliable"))
