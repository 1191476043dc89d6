import numpy as np
import pytest
from helpers.messages import camera_info, image, received

from pointtta_ros.errors import InputError
from pointtta_ros.streams.camera import Camera

POINT = np.array([[0.3, 0.4, 1.0]])  # half a unit off the axis


def camera(rectified=True, size=(480, 640), **fields):
    info = received(camera_info(640, 480, 500.0, **fields))
    return Camera.of(info, received(image(np.zeros(size, np.uint8), encoding="mono8")), rectified, np.eye(4))


@pytest.mark.parametrize(
    ("model", "d", "slopes"),
    [
        ("plumb_bob", [-0.2, 0, 0, 0, 0], (0.285, 0.38)),
        ("plumb_bob", [0, 0, 0.01, 0.02, 0], (0.311, 0.4105)),
        ("rational_polynomial", [0, 0, 0, 0, 0, 1, 0, 0], (0.24, 0.32)),
        ("equidistant", [0, 0, 0, 0], (0.278189, 0.370918)),
    ],
)
def test_lens_models_apply_to_raw_images_only(model, d, slopes):
    raw, rectified = (camera(flag, distortion_model=model, d=np.array(d, float)) for flag in (False, True))
    np.testing.assert_allclose(raw.project(POINT)[0], 500 * np.array(slopes) + (320, 240), atol=1e-2)
    np.testing.assert_allclose(rectified.project(POINT)[0], (470, 440))


def test_points_behind_or_far_aside_never_land_in_the_image():
    behind, aside = camera(False, distortion_model="plumb_bob", d=np.array([-0.1, 0, 0, 0, 0])).project(
        np.array([[0, 0, -1], [3.1, 0, 1]])
    )
    assert np.isnan(behind).all()
    assert aside[0] > 640


def test_the_right_camera_of_a_pair_and_a_resized_image():
    P = np.array([500, 0, 320, -50, 0, 500, 240, 0, 0, 0, 1, 0.0])
    np.testing.assert_allclose(camera(p=P).project(POINT)[0], (420, 440))
    np.testing.assert_allclose(camera(size=(240, 320)).project(POINT)[0], (234.75, 219.75))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"k": np.zeros(9), "p": np.zeros(12)}, "no calibration"),
        ({"size": (360, 640)}, "640 x 360"),
        ({"rectified": False, "distortion_model": "omni", "d": np.ones(5)}, "omni"),
    ],
)
def test_a_calibration_that_does_not_fit_is_refused(arguments, reason):
    with pytest.raises(InputError, match=reason):
        camera(**arguments)


def test_a_raw_image_is_turned_and_shifted_from_the_rectified_frame():
    sin, cos = np.sin(np.radians(2)), np.cos(np.radians(2))
    R, P = np.array([cos, 0, sin, 0, 1, 0, -sin, 0, cos]), np.array([400, 0, 320, -40, 0, 400, 240, 0, 0, 0, 1, 0.0])
    ahead = np.array([[0.1, 0, 1.0]])  # of the right camera, whose baseline is 0.1
    np.testing.assert_allclose(camera(True, r=R, p=P).project(ahead)[0], (320, 240))
    np.testing.assert_allclose(camera(False, r=R, p=P).project(ahead)[0], (320 - 500 * sin / cos, 240))
