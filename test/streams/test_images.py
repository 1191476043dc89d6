"""Depth images, masks and colours, on their way to a cloud."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.messages import calibration, changed, cloud, picture, received, tf
from helpers.probes import Probe
from helpers.streaming import Feed

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.streams.camera import Camera
from pointtta_ros.streams.images import image_inputs
from pointtta_ros.streams.settings import StreamSettings

K = np.array([[100.0, 0, 79.5], [0, 100, 59.5], [0, 0, 1]])
DEPTH_MM = np.full((120, 160), 2000, np.uint16)  # a card, 0.2 m wide at 1 m, before a wall
DEPTH_MM[50:70, 70:90], DEPTH_MM[0, :3] = 1000, (0, 65535, 0)
MASK = 7 * (DEPTH_MM == 1000).astype(np.uint8)


class ImageProbe(Probe):
    keeps_colour = True

    @property
    def side_inputs(self):
        return image_inputs(self.settings)


@pytest.fixture
def feed():
    feed = Feed(ImageProbe(StreamSettings()))
    feed.send(calibration(K, DEPTH_MM.shape))
    return feed


def padded_big_endian():
    rows = np.pad(DEPTH_MM, ((0, 0), (0, 3))).astype(">u2")
    return changed(picture("depth", DEPTH_MM), is_bigendian=1, step=326, data=rows.view(np.uint8).ravel())


def floats(per_mm):
    return picture(
        "depth", np.select([DEPTH_MM == 0, DEPTH_MM > 9999], [np.nan, np.inf], DEPTH_MM * per_mm).astype("f4")
    )


@pytest.mark.parametrize(
    ("depth", "settings"),
    [
        (picture("depth", DEPTH_MM), {}),
        (padded_big_endian(), {}),
        (floats(0.001), {}),
        (floats(1), {"cloud_units": "mm"}),
        (picture("depth", DEPTH_MM), {"cloud_units": "mm"}),
        (picture("depth", np.where(DEPTH_MM > 9999, 0, DEPTH_MM * 5).astype("u2")), {"depth_step_m": 0.0002}),
    ],
)
def test_every_kind_of_depth_gives_the_same_metres(feed, depth, settings):
    feed.change(**settings)
    feed.send(picture("mask", MASK))
    found = feed.take(depth).cloud
    card = found.points[found.fields["mask"] == 7]
    assert len(found.points) == DEPTH_MM.size - 3 and len(card) == 400
    np.testing.assert_allclose([card.min(0), card.max(0)], [(-0.095, -0.095, 1), (0.095, 0.095, 1)], atol=1e-5)


def test_a_colour_cameras_mask_marks_the_card_and_not_the_wall_behind_it(feed):
    mask = np.zeros((240, 320), np.uint16)  # twice as fine, from 0.15 m to the right
    mask[100:140, 110:150] = 300
    feed.send(tf("sensor", "colour", rigid(np.eye(3), (0.15, 0, 0))))
    feed.send(picture("mask", mask, frame="colour"))
    with pytest.raises(InputError, match="needs its own image_info"):
        feed.take(picture("depth", DEPTH_MM))
    feed.send(
        calibration(np.array([[200.0, 0, 159.5], [0, 200, 119.5], [0, 0, 1]]), mask.shape, "colour", "image_info")
    )
    found = feed.take(picture("depth", DEPTH_MM)).cloud
    np.testing.assert_array_equal(found.fields["mask"], 300 * (found.points[:, 2] < 1.5))


def test_a_mask_marks_a_cloud_too(feed):
    points = feed.take(picture("depth", DEPTH_MM)).cloud.points
    feed.send(picture("mask", MASK[::2, ::2].copy()))
    found = feed.process(np.concatenate([points, -points])).cloud
    np.testing.assert_array_equal(found.fields["mask"] > 0, np.abs(found.points[:, 2] - 1) < 0.1)


def test_depth_waits_for_its_mask_and_is_skipped_without(feed):
    def is_ready(stamp_s):
        feed.synchroniser.on_cloud(received(picture("depth", DEPTH_MM, stamp_s)))
        taken = feed.synchroniser.take()
        feed.synchroniser.clear()
        return taken is not None

    assert is_ready(1.0)
    feed.synchroniser.advertised = frozenset({"mask"})
    assert not is_ready(1.0)
    assert "no recent message" in feed.take(picture("depth", DEPTH_MM)).warnings["mask"]
    feed.send(picture("mask", MASK, 1.0))
    assert is_ready(1.0) and not is_ready(1.033)
    with pytest.raises(InputError, match=r"no mask is stamped 1\.033"):
        feed.take(picture("depth", DEPTH_MM, 1.033))
    feed.change(use_mask="never")
    assert "mask" not in feed.take(picture("depth", DEPTH_MM, 1.0)).cloud.fields


@pytest.mark.parametrize(
    ("depth", "reason"),
    [
        (picture("depth", MASK), "encoding is 'mono8'"),
        (picture("depth", 0 * DEPTH_MM), "none of the depth image's"),
        (picture("depth", DEPTH_MM[:60].copy()), "camera_info is for 160 x 120"),
        (changed(picture("depth", DEPTH_MM), data=np.zeros(99, np.uint8)), "truncated"),
        (changed(picture("depth", DEPTH_MM), width=0), "empty"),
        (changed(picture("depth", DEPTH_MM), width=160_000, height=120_000), "over the limit"),
    ],
)
def test_bad_depth_is_named(feed, depth, reason):
    with pytest.raises(InputError, match=reason):
        feed.take(depth)


def test_depth_needs_a_calibration():
    with pytest.raises(InputError, match="no camera_info"):
        Feed(ImageProbe(StreamSettings())).take(picture("depth", DEPTH_MM))


def test_colour_comes_from_an_image_or_a_clouds_field(feed):
    feed.send(changed(picture("image", np.where(MASK[..., None], (1, 2, 250), 0).astype("u1")), encoding="bgr8"))
    found = feed.take(picture("depth", DEPTH_MM)).cloud
    np.testing.assert_array_equal(found.fields["rgb"], 0xFA0201 * (found.points[:, 2] < 1.5))
    opaque = np.full(len(found.points), 0xFFA01020, np.uint32).view(np.float32)  # these bits are a NaN
    assert set(feed.take(cloud(found.points, rgb=opaque)).cloud.fields["rgb"]) == {0xA01020}
    feed.send(changed(picture("image", MASK), encoding="yuv422"))
    assert "yuv422" in feed.take(picture("depth", DEPTH_MM)).warnings["colour"]


@pytest.mark.parametrize(
    ("model", "d"), [("plumb_bob", [-0.2, 0.05, 0.003, -0.002, 0]), ("equidistant", [0.1, 0, 0, 0])]
)
def test_a_raw_images_rays_project_to_their_own_pixels(model, d):
    info = received(calibration(K, MASK.shape, distortion_model=model, d=np.array(d, float)))
    camera = Camera.of(info, received(picture("depth", DEPTH_MM)), False, np.eye(4))
    pixels = camera.project(np.pad(camera.slopes(), ((0, 0), (0, 1)), constant_values=1))
    np.testing.assert_allclose(pixels, np.indices(MASK.shape)[::-1].reshape(2, -1).T, atol=0.02)
    assert not camera.is_like(replace(camera, distortion=np.zeros(8), fisheye=False))
