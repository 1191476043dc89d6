import argparse
import importlib
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import pointtta_ros
from pointtta_ros.settings import from_flags
from pointtta_ros.streams.settings import (
    CompletionNodeSettings,
    CompletionStreamSettings,
    RegistrationNodeSettings,
    RegistrationStreamSettings,
)

ROOT = Path(__file__).parents[2]
JOBS = {"completion": CompletionNodeSettings, "registration": RegistrationNodeSettings}
STREAMS = {"completion": CompletionStreamSettings, "registration": RegistrationStreamSettings}


def test_the_wheel_holds_every_file_of_the_package(source, tmp_path):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--disable-pip-version-check", "--wheel-dir", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, source], check=True)
    (wheel,) = tmp_path.glob(f"pointtta_ros-{pointtta_ros.__version__}-*.whl")
    expected = {path.relative_to(source).as_posix() for path in (source / "pointtta_ros").rglob("*") if path.is_file()}
    assert "pointtta_ros/weights/completion.safetensors" in expected
    assert expected <= set(zipfile.ZipFile(wheel).namelist())


def test_colcon_installs_it_where_ros_looks(colcon_prefix, tmp_path):
    assert (colcon_prefix / "share/ament_index/resource_index/packages/pointtta_ros").exists()
    assert len(list(colcon_prefix.glob("share/pointtta_ros/launch/*.launch.py"))) == 4
    assert list(colcon_prefix.glob("lib/python*/*-packages/pointtta_ros/weights/completion.safetensors"))
    scripts = {path.name for path in colcon_prefix.glob("lib/pointtta_ros/*")}
    assert scripts == {"pointtta", "completion_node", "registration_node", "demo_node"}
    command = f"source {colcon_prefix.parent}/local_setup.bash && {colcon_prefix}/lib/pointtta_ros/pointtta --help"
    assert b"register" in subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True).stdout


def test_the_manifest_names_every_message_package_in_use():
    code = "".join(
        path.read_text() for folder in ("nodes", "streams") for path in (ROOT / "pointtta_ros" / folder).glob("*.py")
    )
    used = set(re.findall(r"\b([a-z0-9]+_(?:msgs|srvs|interfaces))[./]", code))
    assert "vision_msgs" in used
    optional = {"moveit_msgs"}  # used where it is installed
    assert used - optional <= {each.text for each in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}


def test_launch_files_can_read_the_settings_with_ross_own_python():
    code = "import sys, pointtta_ros.streams.settings, pointtta_ros.nodes.dds; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded and not {"torch", "numba", "open3d"} & set(loaded)


def test_the_settings_page_and_the_configs_are_current():
    for path, text in runpy.run_path(ROOT / "tools/write_settings.py")["files"]().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `make docs`"


@pytest.mark.parametrize("job", JOBS)
def test_a_config_gives_the_defaults_to_commands_and_to_ros(job):
    path = ROOT / "config" / f"{job}.yaml"
    assert from_flags(STREAMS[job], argparse.Namespace(config=path), job) == STREAMS[job]()
    rclpy = pytest.importorskip("rclpy")
    from pointtta_ros.nodes.parameters import declare

    context = rclpy.Context()
    rclpy.init(args=["--ros-args", "--params-file", str(path), "-p", "viewpoint:=[1, 2, 3]"], context=context)
    node = rclpy.create_node("renamed", context=context)
    try:
        assert declare(node, JOBS[job]) == JOBS[job](viewpoint=(1, 2, 3))
    finally:
        node.destroy_node()
        context.shutdown()


@pytest.mark.parametrize("job", JOBS)
def test_rviz_shows_topics_that_the_node_has(job):
    outputs = importlib.import_module(f"pointtta_ros.streams.{job}_frame").OUTPUTS
    displays = yaml.safe_load((ROOT / "config" / f"{job}.rviz").read_text())["Visualization Manager"]["Displays"]
    shown = {each["Topic"]["Value"]: each["Class"].rpartition("/")[2] for each in displays if "Topic" in each}
    assert shown.pop("points") == "PointCloud2"
    assert shown == {topic: outputs[topic].rpartition("/")[2] for topic in shown}


def test_the_installed_dds_profile_uses_a_transport_with_room_for_large_clouds(colcon_prefix):
    profile = ElementTree.parse(colcon_prefix / "share/pointtta_ros/config/fastdds.xml")
    transport = profile.find(".//{*}transport_descriptor")
    assert profile.findtext(".//{*}userTransports/{*}transport_id") == transport.findtext("{*}transport_id")
    assert int(transport.findtext("{*}segment_size")) > int(transport.findtext("{*}maxMessageSize")) > 4e6
