import contextlib
import logging

import numpy as np
import pytest
import torch
from helpers.messages import detections, ns, tf
from helpers.streaming import T_LIDAR_OPTICAL, Feed, street_frame, worst_centre_error_m

from pointtta_ros.completion.simulation.scenes import table_top
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation
from pointtta_ros.io.messages import matrix, stamp_ns
from pointtta_ros.io.pointcloud2 import decode
from pointtta_ros.streams import completion
from pointtta_ros.streams.settings import CompletionStreamSettings

DEFAULTS = CompletionStreamSettings(device="cpu", steps=0)


@pytest.fixture(scope="module")
def completer():
    return completion.CompletionStream(DEFAULTS).completer


@pytest.fixture
def make_feed(completer, monkeypatch):
    """New streams around one loaded network."""
    monkeypatch.setattr(completion, "Completer", lambda settings: completer)

    def make(**changes):
        stream = completion.CompletionStream(DEFAULTS)
        stream.configure(DEFAULTS.replace(**changes))
        stream.reset()
        return Feed(stream)

    return make


@pytest.fixture(scope="module")
def scene():
    return street_frame()


def ids(answered):
    return {each.id for each in answered["objects"].detections}


def test_outputs_carry_the_input_header_and_keep_measured_points_apart(make_feed, scene):
    answered = make_feed().answer(scene.points, 7.25, "lidar")
    assert answered.keys() == {"completed", "unexplained", "objects", "object_odometry", "markers"}
    assert worst_centre_error_m(answered["objects"], scene.boxes[:, :3]) < 0.5
    completed = decode(
        answered["completed"], ["inferred", "object_id", "confidence", "normal_x", "normal_y", "normal_z"]
    )
    fields, inferred = completed.fields, completed.fields["inferred"] == 1
    assert (completed.frame_id, completed.stamp_s) == ("lidar", 7.25)
    assert 0 < inferred.mean() < 1
    assert set(map(tuple, completed.points[~inferred])) <= set(map(tuple, scene.points))
    assert {str(each) for each in fields["object_id"]} == ids(answered)
    assert 0 <= fields["confidence"].min() < fields["confidence"].max() <= 1
    np.testing.assert_allclose(sum(fields[f"normal_{axis}"] ** 2 for axis in "xyz"), 1, atol=1e-2)
    clear, *shown = answered["markers"].markers
    assert clear.action == clear.DELETEALL
    assert [each.type for each in shown].count(clear.CUBE) == 2
    assert all(each.color.a > 0 and each.header.frame_id == "lidar" for each in shown)


def test_a_scene_without_objects_is_answered_too(make_feed, scene):
    feed = make_feed()
    feed.send(detections([], []))
    answered = feed.answer(scene.points)
    assert (answered["completed"].width, answered["objects"].detections) == (0, [])


def test_a_jump_back_in_time_ends_tracks_and_clears_moving_frames(make_feed, scene):
    feed = make_feed()
    feed.send(tf("map", "cart", np.eye(4), 50.0))
    feed.send(tf("base_link", "sensor", scene.T_base_sensor))
    first = ids(feed.answer(scene.points, 50.0))
    assert ids(feed.answer(scene.points, 50.1)) == first
    feed.send(detections([], [], 50.2))
    assert ids(feed.answer(scene.points, 49.5)).isdisjoint(first)
    assert len(ids(feed.answer(scene.points, 50.2))) == 2
    assert (feed.synchroniser.time_jumps, feed.synchroniser.tf.frames) == (1, {"base_link", "sensor"})


def test_zero_stamps_are_processed_copied_and_warned_of_once(make_feed, scene, caplog):
    feed = make_feed()
    with caplog.at_level(logging.WARNING):
        first, second = (feed.answer(scene.points, 0.0) for _ in range(2))
    assert ids(first) == ids(second)
    assert stamp_ns(second["completed"].header) == 0
    assert caplog.text.count("stamp is zero") == 1


def test_stamps_from_sensor_boot_are_processed_though_odometry_has_another_clock(make_feed, scene):
    feed = make_feed()
    feed.send(tf("odom", "sensor", np.eye(4), 1.7e9))
    assert len(ids(feed.answer(scene.points, 12.0))) == 2
    assert "'sensor' to 'odom'" in feed.frame.warnings["odom"]


@pytest.mark.parametrize("fixed_frame", ["auto", "robot/odom"])
def test_a_cloud_waits_for_late_odometry_and_needs_it_if_it_is_named(make_feed, scene, fixed_frame):
    feed = make_feed(fixed_frame=fixed_frame)
    feed.send(tf("robot/odom", "sensor", np.eye(4), 0.9))
    assert feed.waits(scene.points, 1.0)
    if fixed_frame == "auto":
        assert feed.process(scene.points, 1.0).T_world_cloud is None
    else:
        with pytest.raises(InputError, match="from 'sensor' to 'robot/odom'"):
            feed.process(scene.points, 1.0)
    feed.send(tf("robot/odom", "sensor", rigid(np.eye(3), (2, 0, 0)), 1.1))
    assert not feed.waits(scene.points, 1.0)
    assert feed.process(scene.points, 1.0).T_world_cloud[0, 3] == pytest.approx(1)


def test_a_late_base_frame_costs_the_cloud_only_if_a_region_is_set_in_it(make_feed, scene):
    feed = make_feed()
    feed.send(tf("base_link", "sensor", scene.T_base_sensor, 0.9))
    assert len(ids(feed.answer(scene.points, 1.0))) == 2
    feed.change(region=(-9, -9, 0, 9, 9, 3))
    with pytest.raises(InputError, match="from 'sensor' to 'base_link'"):
        feed.answer(scene.points, 1.1)


@pytest.mark.parametrize("told_by", ["tf", "setting"])
def test_up_in_an_optical_frame(make_feed, scene, told_by):
    feed, T_optical_lidar = (
        make_feed(up_axis="minus_y" if told_by == "setting" else "auto"),
        inverse(T_LIDAR_OPTICAL),
    )
    if told_by == "tf":
        feed.send(tf("base_link", "sensor", scene.T_base_sensor @ T_LIDAR_OPTICAL))
    objects = feed.answer(transformed(T_optical_lidar, scene.points))["objects"]
    assert worst_centre_error_m(objects, transformed(T_optical_lidar, scene.boxes[:, :3])) < 0.5
    assert all(matrix(each.bbox.center)[1, 2] < -0.99 for each in objects.detections)


def test_up_axis_y_survives_ros_yaml():
    assert CompletionStreamSettings(up_axis=True).up_axis == "y"


def test_float64_map_coordinates_take_the_viewpoint_from_tf_and_keep_their_precision(make_feed, scene):
    feed, T_map_sensor = make_feed(sensor_frame="sensor"), rigid(yaw_rotation(1), (4e5, 5e6, 300))
    feed.send(tf("map", "sensor", T_map_sensor))
    points = transformed(T_map_sensor, scene.points)
    answered = feed.answer(points, 1.0, "map")
    assert worst_centre_error_m(answered["objects"], transformed(T_map_sensor, scene.boxes[:, :3])) < 0.5
    completed = decode(answered["completed"], ["inferred"])
    assert set(map(tuple, completed.points[completed.fields["inferred"] == 0])) <= set(map(tuple, points))


def test_a_world_frames_origin_is_not_taken_for_the_sensor(make_feed, scene):
    feed = make_feed()
    assert feed.process(scene.points, 1.0, "map").viewpoint is None
    assert "sensor_frame" in feed.frame.warnings["viewpoint"]


def test_a_cloud_in_millimetres_is_answered_in_metres(make_feed, scene):
    objects = make_feed(cloud_units="mm").answer(1000 * scene.points)["objects"]
    assert worst_centre_error_m(objects, scene.boxes[:, :3]) < 0.5


def test_detections_are_matched_by_stamp_and_moved_from_their_frame(make_feed, scene):
    feed, T_sensor_camera = make_feed(), rigid(T_LIDAR_OPTICAL[:3, :3], (1, 2, 0))
    feed.send(tf("sensor", "camera", T_sensor_camera))
    for row, stamp_s in enumerate([1.0, 1.1]):
        box = [inverse(T_sensor_camera) @ scene.poses[row]], [scene.boxes[row, 3:6]]
        feed.send(detections(*box, stamp_s, "camera", class_id="van"))
    objects = feed.answer(scene.points, 1.0)["objects"]
    assert worst_centre_error_m(objects, scene.boxes[:1, :3]) < 0.3
    assert objects.detections[0].results[0].hypothesis.class_id == "van"

    assert feed.waits(scene.points, 1.2)
    assert len(feed.process(scene.points, 1.2).objects) == 2
    feed.change(use_detections="always")
    with pytest.raises(InputError, match="no detections"):
        feed.process(scene.points, 1.2)


def test_each_object_can_have_a_mesh_and_a_frame_sent_once_a_stamp(make_feed, scene):
    feed = make_feed(publish_tf=True, mesh=True)
    answered = feed.answer(scene.points, 3.0)
    frames = {each.child_frame_id: each for each in answered["/tf"].transforms}
    for each in answered["objects"].detections:
        sent = frames[f"object_{each.id}"]
        assert (sent.header.frame_id, stamp_ns(sent.header)) == ("sensor", ns(3))
        np.testing.assert_allclose(matrix(sent.transform), matrix(each.bbox.center))
    meshes = [each for each in answered["markers"].markers if each.type == each.TRIANGLE_LIST]
    assert {str(each.id) for each in meshes} == ids(answered)
    assert all(len(each.points) > 100 and len(each.points) % 3 == 0 for each in meshes)
    assert "/tf" not in feed.answer(scene.points, 3.0)
    feed.synchroniser.on_tf(answered["/tf"])
    assert not feed.synchroniser.tf.frames


def test_a_cut_out_object_is_completed_whole(make_feed, scene):
    objects = make_feed(object=True).answer(scene.points[scene.labels == 0])["objects"]
    assert worst_centre_error_m(objects, scene.boxes[:1, :3]) < 0.6


def test_points_are_capped_in_and_out(make_feed, scene):
    assert make_feed(max_output_points=2000).answer(scene.points)["completed"].width <= 2000
    with pytest.raises(InputError, match="over the limit of 1,000"):
        make_feed(max_cloud_points=1000).answer(scene.points)


def test_running_out_of_gpu_memory_skips_one_frame(make_feed, scene, monkeypatch):
    def exhausted(*_, **__):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    feed = make_feed()
    with monkeypatch.context() as patch:
        patch.setattr(type(feed.stream.completer.model), "complete", exhausted)
        with pytest.raises(InputError, match="out of GPU memory"):
            feed.answer(scene.points, 1.0)
    assert worst_centre_error_m(feed.answer(scene.points, 1.1)["objects"], scene.boxes[:, :3]) < 0.5


def test_a_label_field_chooses_the_objects_and_the_rest_is_unexplained(make_feed, scene):
    feed = make_feed(label_field="instance")
    answered = feed.answer(scene.points, 1.0, instance=np.where(scene.labels == 1, 9, 0).astype(np.uint8))
    assert worst_centre_error_m(answered["objects"], scene.boxes[1:, :3]) < 0.5
    assert answered["objects"].detections[0].results[0].hypothesis.class_id == "vehicle"
    assert set(decode(answered["completed"], ["label"]).fields["label"]) == {9}
    other = scene.points[(scene.labels == 0) & (scene.points[:, 2] > -1.5)]
    assert set(map(tuple, other)) <= set(map(tuple, decode(answered["unexplained"]).points))
    with pytest.raises(InputError, match="no field 'instance'"):
        feed.answer(scene.points, 1.1)


@pytest.mark.parametrize("halves", [False, True], ids=["one view", "a car each"])
def test_late_clouds_of_a_second_lidar_cost_no_track_and_no_tf(make_feed, scene, halves):
    feed = make_feed(fixed_frame="odom")
    for time_s in (0.5, 2.0):
        feed.send(tf("odom", "sensor", scene.T_base_sensor, time_s))
    views = [scene.points[(scene.labels != car) | (not halves)] for car in (0, 1)]
    seen = [ids(feed.answer(views[late], 1 + 0.1 * i - 0.002 * late)) for i in range(5) for late in (0, 1)]
    assert len(set.union(*seen)) == 2 and seen[-1] | seen[-2] == seen[0] | seen[1]
    assert feed.synchroniser.time_jumps == 0


def test_a_second_sensor_frame_is_refused_by_name_until_the_first_falls_silent(make_feed, scene):
    feed = make_feed()
    first = [ids(feed.answer(scene.points, 1.0, frame)) for frame in ("front", "rear", "front")][-1]
    for time_s in (1.1, 1.2):
        with pytest.raises(InputError, match="'front' and of 'rear'"):
            feed.answer(scene.points, time_s - 1, "rear")
        assert ids(feed.answer(scene.points, time_s, "front")) == first
    for _ in range(10):
        with contextlib.suppress(InputError):
            feed.answer(scene.points, 1.3, "rear")
    assert len(ids(feed.answer(scene.points, 1.3, "rear"))) == 2


@pytest.mark.parametrize("frame", ["odom", "base_footprint"])
def test_the_base_frame_is_found_below_the_clouds(make_feed, scene, frame):
    feed, T_frame_base = make_feed(sensor_frame="sensor"), rigid(yaw_rotation(2), (100, 50, 0))
    feed.send(tf(frame, "base_link", T_frame_base))
    feed.send(tf("base_link", "sensor", scene.T_base_sensor))
    feed.send(tf("map", frame, np.eye(4)))
    feed.send(tf("map", "other/base_link", np.eye(4)))
    centre = transformed(scene.T_base_sensor, scene.boxes[0, :3])
    feed.change(region=(*(centre - 3), *(centre + 3)))
    T_frame_sensor = T_frame_base @ scene.T_base_sensor
    objects = feed.answer(transformed(T_frame_sensor, scene.points), 1.0, frame)["objects"]
    assert worst_centre_error_m(objects, transformed(T_frame_sensor, scene.boxes[:1, :3])) < 0.5


def test_text_markers_say_how_wide_a_space_is(make_feed, scene):
    texts = [each for each in make_feed().answer(scene.points)["markers"].markers if each.text]
    assert texts and all(0 < each.scale.x < each.scale.z for each in texts)


def test_odometry_that_started_in_a_tilted_camera_is_not_taken_for_level(make_feed):
    feed, frame = make_feed(fixed_frame="odom"), table_top(objects=2, points=20_000).frame(0)
    feed.send(tf("odom", "sensor", np.eye(4)))
    assert worst_centre_error_m(feed.answer(frame.points)["objects"], frame.poses[:, :3, 3]) < 0.05
