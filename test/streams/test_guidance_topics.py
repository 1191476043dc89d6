import numpy as np
import pytest
from helpers.messages import camera_info, cloud, initial_pose, picked, picture, tf
from helpers.organ_scans import MESH, case, error_mm, patch, rim, shifted
from helpers.streaming import Feed
from PIL import Image, ImageDraw

from pointtta_ros.geometry.transforms import rigid, transformed, yaw_rotation
from pointtta_ros.io.markups import write_markups
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.streams.registration import RegistrationStream
from pointtta_ros.streams.settings import RegistrationStreamSettings

T_TRACKER_CAMERA = rigid(yaw_rotation(1.0), (1, 2, 3))
TRUTH = patch(2)
PICKED, TRACED = rim(TRUTH, 5), rim(TRUTH)


@pytest.fixture
def feed(tmp_path):
    write_mesh(tmp_path / "organ.ply", *MESH)
    write_markups(tmp_path / "marks.mrk.json", "abcde", TRUTH.rest[PICKED])
    np.savetxt(tmp_path / "ridge.csv", TRUTH.rest[TRACED], delimiter=",")
    files = {"mesh": "organ.ply", "model_landmarks": "marks.mrk.json", "model_curves": "ridge.csv"}
    settings = RegistrationStreamSettings(
        device="cpu", method="search", curve_error_m=0.001, **{k: tmp_path / v for k, v in files.items()}
    )
    feed = Feed(RegistrationStream(settings))
    feed.send(tf("tracker", "sensor", T_TRACKER_CAMERA))
    feed.send(camera_info(640, 480, 300.0))
    return feed


def drawn(shapes, draw):
    image = Image.new("L", (640, 480))
    for points in shapes:
        draw(ImageDraw.Draw(image), (300 * points[:, :2] / points[:, 2:] + (320, 240)).ravel().tolist(), fill=1)
    return np.array(image)


def messages():
    in_tracker = transformed(T_TRACKER_CAMERA, TRUTH.points)
    rough = T_TRACKER_CAMERA @ shifted(TRUTH.T_scan_model, (0.005, 0, 0.005))
    return {
        "pose": initial_pose(rough, "tracker", [4e-5] * 3 + [0.01] * 3),
        "landmarks": picked(np.vstack([in_tracker[PICKED[:4]], [np.nan] * 3]), "tracker"),
        "swabs": cloud(in_tracker[TRACED], frame="tracker")._replace(topic="swabs"),
        "labelled": cloud(in_tracker[TRACED], frame="tracker", label=np.ones(12, int))._replace(topic="swabs"),
        "drawn": picture("curve_mask", drawn([TRUTH.points[TRACED]], ImageDraw.ImageDraw.line)),
    }


@pytest.mark.parametrize("kind", messages())
def test_one_message_settles_a_patch_for_the_frames_that_follow(feed, kind):
    assert not feed.process(TRUTH.points, 0.9).fit.accepted
    feed.send(messages()[kind])
    for stamp_s in (1.0, 1.1):
        frame = feed.process(TRUTH.points, stamp_s)
        assert frame.fit.accepted, frame.reason
        assert error_mm(frame, TRUTH) < 12


@pytest.mark.parametrize(
    ("message", "warning"),
    [
        (initial_pose(TRUTH.T_scan_model, variances=(0.25, 0.25, 0, 0, 0, 0.07)), "only a hint"),
        (picked(TRUTH.points[:2]), "each of the 5 points"),
        (cloud(TRUTH.points[:2], label=np.array([1, 4]))._replace(topic="swabs"), "the number 4"),
    ],
)
def test_a_message_that_cannot_guide_is_named(feed, message, warning):
    feed.send(message)
    frame = feed.process(TRUTH.points)
    assert not frame.fit.accepted and warning in " ".join(frame.warnings.values())


def test_a_mask_picks_the_points_and_gives_the_silhouette(feed):
    truth = case("view")
    triangles = transformed(truth.T_scan_model, MESH[0])[MESH[1]]
    feed.change(use_silhouette=True)
    feed.send(picture("mask", drawn(triangles, ImageDraw.ImageDraw.polygon)))
    frame = feed.process(np.vstack([truth.points, truth.points[:2000] + np.array([0.5, 0, 0])]))
    assert frame.fit.accepted and error_mm(frame, truth) < 1
    assert [term.name for term in frame.fit.verdict.guidance] == ["the silhouette"]


def test_a_depth_image_and_an_organ_mask_are_registered(feed):
    truth, depth_m = case("view"), np.full((480, 640), 0.4, np.float32)
    columns, lines = np.round(300 * truth.points[:, :2] / truth.points[:, 2:] + (320, 240)).astype(int).T
    depth_m[lines, columns] = truth.points[:, 2]
    feed.send(picture("mask", (depth_m < 0.4).astype(np.uint8)))
    frame = feed.take(picture("depth", depth_m))
    assert frame.fit.accepted and error_mm(frame, truth) < 1.5
