"""One real node, renamed and in a namespace, serves all of these tests."""

import signal
import time

import numpy as np
import pytest
from helpers.driving import OK, STALE, WARN, Client
from helpers.messages import changed, cloud, detections, ns, tf
from helpers.streaming import street_frame, worst_centre_error_m
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

from pointtta_ros import Completer
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode

PARAMETERS = """
/**:
  ros__parameters:
    steps: 1
    continual: true
    max_range_m: 80
    body: [-1, -1, -1, 1, 1, 1]
    stale_after_s: 600
    another_nodes_gain: 2.0
"""


@pytest.fixture(scope="module")
def scene():
    return street_frame()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    file = tmp_path_factory.mktemp("node") / "parameters.yaml"
    file.write_text(PARAMETERS)
    with Client("completion", {}, name="front", namespace="/robot", ros_args=["--params-file", str(file)]) as client:
        client.wait_until_active()
        yield client


@pytest.fixture
def node(running):
    yield running
    assert "Traceback" not in running.log


@pytest.fixture
def changing(node):
    """Sets parameters for one test."""
    before = {}

    def change(**values):
        for name, (value, default) in values.items():
            before[name] = default
            assert node.set(name, value).successful

    yield change
    for name, default in before.items():
        node.set(name, default)


def test_it_warms_up_before_it_reports_ready(node):
    states = [each["state"] for each in node.statuses]
    assert states.index("loading") < states.index("ready")
    assert node.lifecycle_state == "active"
    assert "ready on cpu" in node.log
    assert "XMLPARSER" not in node.log


def test_a_wildcard_file_reaches_it_and_whole_numbers_count_as_doubles(node):
    distance, body = node.call("get_parameters", GetParameters, names=["max_range_m", "body"]).values
    assert (distance.double_value, list(body.double_array_value)) == (80, [-1, -1, -1, 1, 1, 1])
    assert "max_range_m=80.0" in node.log
    assert "'another_nodes_gain' is not a setting" in node.log
    assert (
        "Adaptation" in node.call("describe_parameters", DescribeParameters, names=["steps"]).descriptors[0].description
    )


def test_it_completes_a_scene_with_adaptation_and_reports_its_health(node, scene):
    objects = node.answer("objects", scene.points)
    assert worst_centre_error_m(objects, scene.boxes[:, :3]) < 0.5
    assert objects.header.frame_id == "sensor"
    completed = node.wait(
        lambda: node.heard["completed"] and node.heard["markers"] and node.heard["completed"][-1]
    ).message
    assert set(decode(completed, ["inferred"]).fields["inferred"]) == {0, 1}
    assert (node.status["level"], node.status["objects"]) == (OK, "2")
    assert float(node.status["latency_ms"]) > 0
    assert float(node.status["data_age_ms"]) > 1e9  # stamps count from boot, and that drops no frame


def test_large_reliable_clouds_all_arrive_on_default_dds(node, scene):
    padding = {f"pad_{index}": np.zeros(len(scene.points), np.float32) for index in range(20)}
    assert cloud(scene.points, **padding).fields["row_step"] > 2e6
    assert all(node.answer("objects", scene.points, **padding).detections for _ in range(4))


def test_only_the_newest_of_a_burst_counts(node, scene):
    processed, skipped = node.count("processed"), node.count("skipped")
    for stamp_s in [node.next_stamp_s() for _ in range(15)]:
        node.publish(cloud(scene.points, stamp_s))
        time.sleep(0.002)
    node.wait_for_stamp("objects", ns(stamp_s))
    node.wait(lambda: node.count("processed", "skipped") == node.count("received") and node.count("skipped") > skipped)
    assert node.count("processed") - processed < 15


def test_bad_clouds_are_skipped_with_the_reason_and_it_lives(node, scene):
    good = cloud(scene.points)
    for reason, message in {
        "empty": cloud(scene.points[:0]),
        "truncated": changed(good, data=good.fields["data"][:999]),
        "NaN": cloud(scene.points * np.nan),
        "over the limit": changed(good, width=2**30),
        "no field 'z'": changed(good, fields=good.fields["fields"][:2]),
    }.items():
        status = node.send(message)
        assert (status["level"], status["state"]) == (WARN, "skipped")
        assert reason in status["reason"]
    assert node.send(cloud(scene.points[:2], node.next_stamp_s()))["state"] != "failed"
    node.answer("objects", scene.points)  # what is new to a stream gets its id at the second sighting
    assert node.answer("objects", scene.points).detections


def test_it_waits_for_late_tf_and_names_the_frames_of_missing_tf(node, scene, changing):
    changing(fixed_frame=("odom", "auto"))
    assert "from 'sensor' to 'odom'" in node.send(cloud(scene.points, node.next_stamp_s()))["reason"]
    changing(wait_s=(5, 0.3))
    node.connect("/tf", "tf2_msgs/msg/TFMessage")
    stamp_s, received = node.next_stamp_s(), node.count("received")
    node.publish(cloud(scene.points, stamp_s, "late"))
    node.wait(lambda: node.count("received") > received)
    node.publish(tf("odom", "late", np.eye(4), stamp_s))
    assert node.wait_for_stamp("objects", ns(stamp_s)).message.detections


def test_detections_choose_the_objects(node, scene, changing):
    changing(use_detections=("always", "never"), wait_s=(5, 0.3))
    stamp_s = node.next_stamp_s()
    node.publish(detections(scene.poses[:1], scene.boxes[:1, 3:6], stamp_s))
    node.send(cloud(scene.points, stamp_s))
    assert worst_centre_error_m(node.wait_for_stamp("objects", ns(stamp_s)).message, scene.boxes[:1, :3]) < 0.3


def test_live_changes_are_checked_before_they_apply(node, scene, changing):
    for name, value, reason in [
        ("steps", 99, "steps must be 0 to 10"),
        ("region", [0, 0], "region must hold 6 numbers"),
        ("min_range_m", 90, "must exceed min_range_m"),
        ("device", "cuda", "clean up first"),
    ]:
        result = node.set(name, value)
        assert not result.successful
        assert reason in result.reason
    changing(region=([-50, 0, -5, 50, 50, 5], ""))
    assert len(node.answer("objects", scene.points).detections) == 1


def test_reset_ends_tracks_and_save_writes_weights_that_load(node, scene, changing, tmp_path):
    before = {each.id for each in node.answer("objects", scene.points).detections}
    assert node.trigger("reset").success
    assert before.isdisjoint(each.id for each in node.answer("objects", scene.points).detections)
    assert "save_path" in node.trigger("save").message
    changing(save_path=(str(tmp_path / "site.safetensors"), ""))
    assert node.trigger("save").success
    assert (
        Completer(device="cpu", weights=tmp_path / "site.safetensors")
        .complete(scene.points[scene.labels == 0])
        .inferred.any()
    )


def test_it_follows_a_best_effort_publisher_and_a_latched_one(node, scene):
    node.connect("points", POINT_CLOUD, qos_profile_sensor_data)
    assert node.answer("objects", scene.points[::3]).detections
    assert "subscribed to /robot/points: best_effort" in node.log
    stamp_s = node.next_stamp_s()
    node.connect("points", POINT_CLOUD, QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL), wait=False)
    node.publish(cloud(scene.points, stamp_s))
    assert node.wait_for_stamp("objects", ns(stamp_s)).message.detections
    node.disconnect("points")


def test_silence_is_explained_even_while_simulated_time_stands_still(node, changing):
    changing(stale_after_s=(0.1, 600), use_sim_time=(True, False))
    node.disconnect("points")
    node.connect("/lidar/cloud", POINT_CLOUD, wait=False)
    status = node.wait_for_reason("on /robot/points: it has no publisher; remap to one of /lidar/cloud")
    assert status["level"] == STALE
    node.wait_for_reason("ros2 bag play --clock")
    changing(reliability=("reliable", "auto"))
    node.connect("points", POINT_CLOUD, qos_profile_sensor_data, wait=False)
    node.wait_for_reason("is best effort")
    node.disconnect("points")


def test_a_scan_with_no_ground_is_a_warning_and_its_obstacles_go_out(node):
    wall = np.float32(np.random.default_rng(0).uniform((-20, -0.01, -1), (20, 0.01, 3), (9000, 3)))
    walls = np.concatenate([wall + np.float32([0, 6, 0]), wall - np.float32([0, 6, 0])])
    assert len(decode(node.answer("unexplained", walls)).points) == len(walls)
    assert node.wait_for_reason("no ground or table")["level"] == WARN


def test_repeated_interrupts_end_it_cleanly_in_mid_frame(node, scene):
    node.publish(cloud(scene.points, node.next_stamp_s()))
    for _ in range(600):
        node.process.send_signal(signal.SIGINT)
        time.sleep(0.05)
        if node.process.poll() is not None:
            break
    assert node.process.returncode == 0
