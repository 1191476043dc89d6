import numpy as np
import pytest
from helpers.organ_scans import case, error_mm, patch, registrar, rim, shifted

from pointtta_ros.errors import InputError


def relative(points, factor, shift):
    """The shift is a share of the median inverse depth."""
    return points / (factor * (1 + shift * points[:, 2:] / np.median(points[:, 2])))


@pytest.mark.parametrize(("factor", "shift"), [(1.0, 0.0), (0.01, 0.4), (300.0, -0.3)])
def test_results_are_metres_whatever_the_factor_and_shift(factor, shift):
    truth, found = case("view"), registrar(scale="relative")
    points = relative(truth.points, factor, shift)
    fit = found.register(points)
    assert fit.accepted and fit.scale == 1
    np.testing.assert_allclose(np.linalg.det(fit.T_scan_model), 1)
    assert error_mm(fit, truth) < 3 and error_mm(found.deform(points, fit), truth) < 3
    assert np.linalg.norm(fit.corrected(points) - truth.points, axis=1).mean() < 0.003


def test_a_stream_is_followed_while_the_factor_flickers():
    truth, found = case("view"), registrar(scale="relative")
    fits = [found.track(relative(truth.points, 3.0 ** (n % 3), 0.2 + n / 200), n / 25) for n in range(6)]
    assert [fit.source for fit in fits[1:]] == ["tracked"] * 5
    assert max(error_mm(fit, truth) for fit in fits) < 4


def test_a_pose_in_metres_and_landmarks_in_any_scale_guide_it():
    truth, found = patch(2), registrar(scale="relative")
    points, rows = relative(truth.points, 5.0, 0.1), rim(truth, 4)
    rough = {"initial_pose": shifted(truth.T_scan_model, (0.005, 0, 0.005)), "initial_pose_error": (0.01, 0.17)}
    fits = [
        found.register(points, landmarks=(truth.rest[rows], each[rows]), **rough) for each in (points, truth.points)
    ]
    np.testing.assert_allclose(fits[0].T_scan_model, fits[1].T_scan_model, atol=2e-3)
    assert fits[0].accepted and error_mm(fits[0], truth) < 14


@pytest.mark.parametrize(("viewpoint", "sign"), [(None, 1), ((0, 0, 1), 1), ((0, 0, 0), -1)])
def test_another_frame_than_the_cameras_is_named(viewpoint, sign):
    with pytest.raises(InputError, match="optical frame"):
        registrar(scale="relative").register(case("view").points * sign, viewpoint)


def test_warming_up_works():
    found = registrar(scale="relative")
    found.warm_up()
    assert found.register(case("view").points).accepted
