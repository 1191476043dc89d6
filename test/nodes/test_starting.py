import subprocess
import sys
import time

import pytest
from helpers.driving import Client

from pointtta_ros.io.pointcloud2 import POINT_CLOUD
from pointtta_ros.nodes.inputs import Input


@pytest.mark.parametrize(
    ("job", "parameters", "reason"),
    [
        ("completion", {"max_rang_m": 3}, "did you mean 'max_range_m'"),
        ("completion", {"steps": 1.5}, "steps must be a whole number"),
        ("completion", {"device": "cuda:63"}, "device cuda:63 is missing"),
        ("completion", {"weights": "missing.safetensors"}, "missing.safetensors"),
    ],
)
def test_a_node_that_cannot_start_says_why_and_fails(job, parameters, reason):
    with Client(job, parameters) as node:
        assert node.process.wait(120) == 1
        assert reason in node.log
        assert "Traceback" not in node.log


def test_an_interrupt_while_loading_is_clean():
    with Client("completion", {}) as node:
        node.wait(lambda: "device='cpu'" in node.log)
        time.sleep(0.2)
        node.process.terminate()
        assert node.process.wait(30) == 0
        assert "Traceback" not in node.log


def test_another_type_on_the_topic_is_named():
    with Client("completion", {"autostart": False}) as client:
        client.connect("livox", "std_msgs/msg/String", wait=False)
        reason = client.wait(
            lambda: "another type" in (why := Input(client.node, "livox", POINT_CLOUD, print).why_silent()) and why
        )
        assert "/livox: driver (std_msgs/msg/String)" in reason
        assert "xfer_format 0" in reason


@pytest.mark.parametrize(("missing", "fix"), [("rclpy", "setup.bash"), ("numpy", "--system-site-packages")])
def test_a_missing_package_names_the_interpreter_and_the_fix(missing, fix):
    code = f"import sys; sys.modules[{missing!r}] = None\n"
    code += "from pointtta_ros.nodes.main import completion_node; sys.exit(completion_node())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert sys.executable in done.stderr
    assert fix in done.stderr
    assert "Traceback" not in done.stderr
