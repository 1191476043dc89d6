from dataclasses import replace

import numpy as np
import pytest
from helpers.messages import by_topic, camera_info, changed, image, initial_pose, ns, tf
from helpers.streaming import Feed, flat_patch, make_theatre
from scipy.spatial import cKDTree

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid, transformed, yaw_rotation
from pointtta_ros.io.messages import matrix, stamp_ns
from pointtta_ros.io.pointcloud2 import decode
from pointtta_ros.streams.markers import colour_of
from pointtta_ros.streams.overlay import OUTLINE_RGB, REFUSED_RGB
from pointtta_ros.streams.registration import RegistrationStream
from pointtta_ros.streams.registration_frame import LOST_COLOUR
from pointtta_ros.streams.settings import RegistrationStreamSettings

T_TABLE_CAMERA = rigid(yaw_rotation(np.pi / 2), (1, 2, 3))


@pytest.fixture(scope="module")
def theatre(tmp_path_factory):
    return make_theatre(tmp_path_factory.mktemp("theatre"))


@pytest.fixture
def make_feed(theatre):
    return lambda **changes: Feed(RegistrationStream(RegistrationStreamSettings(**theatre.settings | changes)))


def test_an_accepted_frame_gives_the_organ_and_its_targets_as_children_of_the_camera(make_feed, theatre):
    answered = make_feed().answer(theatre.points, 2.5, "camera")
    frames = {each.child_frame_id: each for each in answered["/tf"].transforms}
    assert frames.keys() == {"liver", "liver_left_tumour", "liver_tip"}
    assert {(each.header.frame_id, stamp_ns(each.header)) for each in frames.values()} == {("camera", ns(2.5))}
    assert theatre.error_m(frames["liver"].transform) < 0.002
    assert theatre.error_m(answered["pose"].pose.pose) < 0.002
    assert np.linalg.eigvalsh(answered["pose"].pose.covariance.reshape(6, 6)).min() > 0

    tumour = transformed(theatre.T_scan_model, theatre.tumour)
    assert np.linalg.norm(matrix(frames["liver_left_tumour"].transform)[:3, 3] - tumour) < 0.002
    target = answered["targets"].detections[0]
    assert target.results[0].hypothesis.class_id == "left tumour"
    assert target.bbox.size.x == pytest.approx(0.02, abs=0.002)
    assert 0 < target.results[0].pose.covariance[0] < 0.01**2
    structures = decode(answered["structures"], ["structure_id", "expected_error"])
    radii = np.linalg.norm(structures.points[structures.fields["structure_id"] == 1] - tumour, axis=1)
    np.testing.assert_allclose(radii, 0.01, atol=0.002)

    truth = cKDTree(transformed(theatre.T_scan_model, theatre.vertices))
    assert truth.query(decode(answered["registered"]).points)[0].mean() < 0.002
    markers = {(each.ns, each.id): each for each in answered["markers"].markers}
    assert truth.query([(p.x, p.y, p.z) for p in markers["organ", 0].points])[0].mean() < 0.004
    assert [markers["names", index].text for index in (1, 2)] == ["left tumour", "tip"]


def test_a_target_in_doubt_is_shown_as_lost_while_the_others_go_on(make_feed, theatre):
    feed = make_feed()
    frame = feed.process(theatre.points, 1.0, "camera")
    errors_m = [each.expected_error_m for each in frame.targets]
    held, lost = (frame.targets[index] for index in np.argsort(errors_m))
    frame = replace(frame, max_error_m=np.mean(errors_m))
    answered = by_topic(frame.messages())
    assert {each.child_frame_id for each in answered["/tf"].transforms} == {"liver", f"liver_{held.part.suffix}"}
    assert [each.id for each in answered["targets"].detections] == [held.part.suffix]
    assert set(decode(answered["structures"], ["structure_id"]).fields["structure_id"]) == {held.number}
    assert {each.text for each in answered["markers"].markers} == {"", held.part.name, f"LOST: {lost.part.name}"}
    assert lost.part.name in frame.lost_note and held.part.name not in frame.lost_note

    answered = by_topic(replace(frame, max_error_m=0.0).messages())
    assert not answered["targets"].detections and answered["structures"].width == 0


def test_a_repeated_cloud_gets_a_note(make_feed, theatre):
    feed, notes = make_feed(), []
    for stamp_s in (1.0, 1.1):
        assert "/tf" in feed.answer(theatre.points, stamp_s)
        notes.append("frozen" in feed.frame.warnings.get("repeated", ""))
    assert notes == [False, True]


def test_a_refused_frame_only_clears_the_markers(make_feed, theatre):
    feed = make_feed()
    assert "/tf" in feed.answer(theatre.points, 1.0)
    refused = feed.answer(flat_patch(), 1.1)
    assert refused.keys() == {"markers"}
    assert [each.action for each in refused["markers"].markers] == [3]
    assert "/tf" in feed.answer(theatre.points, 1.2)


def test_tf_is_sent_once_a_stamp_and_again_after_a_loop(make_feed, theatre):
    feed = make_feed()
    assert ["/tf" in feed.answer(theatre.points, stamp_s) for stamp_s in (5, 5, 5.1, 1)] == [True, False, True, True]


def test_tf_is_optional_and_never_reparents_the_sensor(make_feed, theatre):
    feed = make_feed(child_frame="arm")
    feed.send(tf("arm", "sensor", np.eye(4)))
    with pytest.raises(InputError, match="new parent"):
        feed.process(theatre.points)
    feed.change(publish_tf=False)
    answered = feed.answer(theatre.points)
    assert "pose" in answered
    assert "/tf" not in answered


def test_outputs_in_a_parent_frame_need_its_tf_and_turn_the_covariance(make_feed, theatre):
    feed = make_feed(parent_frame="table")
    with pytest.raises(InputError, match="from 'sensor' to 'table'"):
        feed.process(theatre.points)
    feed.send(tf("table", "sensor", T_TABLE_CAMERA))
    frame = feed.process(theatre.points)
    pose = by_topic(frame.messages())["pose"]
    assert pose.header.frame_id == "table"
    assert theatre.error_m(pose.pose.pose, T_TABLE_CAMERA) < 0.002
    np.testing.assert_allclose(pose.pose.covariance[::7], np.diag(frame.fit.covariance)[[1, 0, 2, 4, 3, 5]])


def test_a_cloud_in_millimetres_is_refused_with_the_fix_or_read_as_such(make_feed, theatre):
    feed = make_feed()
    assert "cloud_units" in feed.process(1000 * theatre.points).fit.reason
    feed.change(cloud_units="mm")
    assert theatre.error_m(feed.answer(1000 * theatre.points)["pose"].pose.pose) < 0.002


def test_a_label_field_picks_the_organ_out_of_clutter(make_feed, theatre):
    feed = make_feed(label_field="label", organ_label=5)
    points = np.concatenate([theatre.points, *(flat_patch() + shift for shift in np.linspace(-0.05, 0.05, 8))])
    labels = np.where(np.arange(len(points)) < len(theatre.points), 5, 2)
    assert theatre.error_m(feed.answer(points, label=labels)["pose"].pose.pose) < 0.002
    with pytest.raises(InputError, match="no field 'label'"):
        feed.process(points)


def test_an_initial_pose_is_moved_into_the_clouds_frame_used_once_and_verified(make_feed, theatre, monkeypatch):
    feed, hints = make_feed(), []
    track = feed.stream.registrar.track
    monkeypatch.setattr(
        feed.stream.registrar, "track", lambda *a, **k: hints.append(k.get("initial_pose")) or track(*a, **k)
    )
    feed.send(tf("table", "sensor", T_TABLE_CAMERA))
    T_wrong = theatre.T_scan_model @ rigid(yaw_rotation(2.0))
    feed.send(initial_pose(T_TABLE_CAMERA @ T_wrong, "table"))
    assert theatre.error_m(feed.answer(theatre.points, 1.0)["pose"].pose.pose) < 0.002
    feed.send(initial_pose(T_wrong, "nowhere"))
    assert feed.process(theatre.points, 1.1).fit.accepted
    assert "'nowhere'" in feed.frame.warnings["unused initial_pose"]
    np.testing.assert_allclose(hints[0], T_wrong, atol=1e-9)
    assert hints[1] is None


def test_the_overlay_rings_each_target_and_greys_a_lost_one(make_feed, theatre):
    feed = make_feed(min_error_m=0.008)
    feed.send(camera_info(640, 480, 300.0))
    feed.send(image(np.zeros((480, 640, 3), np.uint8)))
    frame = feed.process(theatre.points)
    centre = frame.targets[0].position
    for max_error_m, colour in [(1.0, colour_of(1)), (0.0, LOST_COLOUR)]:
        drawn = by_topic(replace(frame, max_error_m=max_error_m).messages())["overlay"].data.reshape(480, 640, 3)
        pixels = np.argwhere((drawn == np.round(255 * np.array(colour))).all(2))[:, ::-1]
        radii = np.linalg.norm(pixels - 300 * centre[:2] / centre[2] - (320, 240), axis=1) * centre[2] / 300
        assert (np.abs(radii - 2 * frame.targets[0].expected_error_m) < 0.001).sum() > 50


def test_a_cloud_of_unknown_scale_is_answered_in_metres(make_feed, theatre):
    answered = make_feed(scale="unknown").answer(1.6 * theatre.points)
    assert theatre.error_m(answered["pose"].pose.pose) < 0.005
    tumour = matrix(answered["targets"].detections[0].bbox.center)[:3, 3]
    assert np.linalg.norm(tumour - transformed(theatre.T_scan_model, theatre.tumour)) < 0.005


def test_the_overlay_shows_the_organ_where_it_is_and_nothing_once_it_is_lost(make_feed, theatre):
    feed, focal = make_feed(), 100.0

    def overlay(points, stamp_s):
        feed.send(image(np.tile(np.uint8([9, 0, 60]), (480, 640, 1)), stamp_s, encoding="bgr8"))
        message = feed.answer(points, stamp_s)["overlay"]
        assert (message.encoding, stamp_ns(message.header)) == ("rgb8", ns(stamp_s))
        return message.data.reshape(480, 640, 3)

    def pixels(model_points):
        seen = transformed(theatre.T_scan_model, model_points)
        return focal * seen[..., :2] / seen[..., 2:] + (320, 240)

    feed.send(camera_info(640, 480, focal))
    picture = overlay(theatre.points, 1.0)
    outline, organ = np.argwhere((picture == OUTLINE_RGB).all(axis=2))[:, ::-1], pixels(theatre.vertices)
    np.testing.assert_allclose(
        [outline.min(axis=0), outline.max(axis=0)], [organ.min(axis=0), organ.max(axis=0)], atol=5
    )
    u, v = pixels(theatre.tumour).astype(int)
    assert picture[v, u].tolist() != picture[-1, 0].tolist() == [60, 0, 9]

    picture = overlay(flat_patch(), 1.2)
    assert tuple(picture[0, 0]) == REFUSED_RGB
    assert (picture[40:] == (60, 0, 9)).all()

    assert "overlay" not in feed.answer(theatre.points, 2.0)
    assert "no image" in feed.frame.warnings["overlay"]
    feed.send(changed(image(picture, 2.1), step=9000))
    assert "pose" in feed.answer(theatre.points, 2.1)
    assert "truncated" in feed.frame.warnings["overlay"]


@pytest.mark.parametrize(("changes", "reason"), [({"mesh": ""}, "set mesh"), ({"child_frame": ""}, "child_frame")])
def test_settings_that_cannot_work_are_refused_at_the_start(make_feed, changes, reason):
    with pytest.raises(InputError, match=reason):
        make_feed(**changes)
