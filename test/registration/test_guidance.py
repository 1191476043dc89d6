import numpy as np
import pytest
from helpers.organ_scans import case, error_mm, patch, registrar, rim, shifted

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation
from pointtta_ros.registration.elastic.hinge import Hinge
from pointtta_ros.registration.elastic.jacobian import move_pose
from pointtta_ros.registration.guidance.given import Guidance
from pointtta_ros.registration.guidance.terms import Placement, joined_rows

K = np.array([[900.0, 0, 640], [0, 900, 360], [0, 0, 1]])
SEED = 2


def pixels(points):
    return (points @ K.T)[:, :2] / points[:, 2:]


def guidance(kind, truth, off=(0, 0, 0)):
    rows = rim(truth, 4 if "landmarks" in kind else 12)
    pair = truth.rest[rows], truth.points[rows] + off
    return {
        "pose": {"initial_pose": shifted(truth.T_scan_model, np.add(off, 0.005)), "initial_pose_error": (0.01, 0.17)},
        "landmarks": {"landmarks": pair},
        "pixel landmarks": {"landmarks": (pair[0], pixels(pair[1])), "intrinsics": K},
        "swabs": {"curves": {"ridge": (pair[0], pair[1][::-1])}},
        "drawn": {"curves": {"ridge": (pair[0], pixels(pair[1]))}, "intrinsics": K},
    }[kind]


def test_a_patch_alone_is_refused_even_with_the_true_pose_as_a_hint():
    assert not registrar().register(patch(SEED).points, initial_pose=patch(SEED).T_scan_model).accepted


@pytest.mark.parametrize("kind", ["pose", "landmarks", "pixel landmarks", "swabs", "drawn"])
def test_guidance_settles_a_patch_and_the_stated_error_holds(kind):
    truth, found = patch(SEED), registrar(curve_error_m=0.001)
    fit = found.register(truth.points, **guidance(kind, truth))
    assert fit.accepted, fit.reason
    bent = found.deform(truth.points, fit)
    assert error_mm(bent, truth) < min(12, 2000 * bent.expected_error_m)


@pytest.mark.parametrize("kind", ["pose", "landmarks", "swabs"])
def test_guidance_that_the_scan_contradicts_is_reported(kind):
    truth = case("view")
    fit = registrar().register(truth.points, **guidance(kind, truth, (0.04, 0, 0)))
    assert fit.reason.startswith("contradicted")
    assert error_mm(fit, truth) < 5


def test_a_covariance_binds_as_the_same_error_in_two_numbers_does():
    truth, found = patch(SEED), registrar()
    first = found.register(truth.points, **guidance("pose", truth))
    again = found.register(truth.points, initial_pose=first.T_scan_model, initial_pose_error=first.covariance)
    assert again.accepted and error_mm(again, truth) < 12


def test_a_view_direction_is_checked_against_the_scan():
    truth = case("view")
    looking = truth.T_scan_model[:3, :3].T @ truth.points.mean(0)
    assert registrar(view_direction=tuple(looking)).register(truth.points).accepted
    assert registrar(view_direction=tuple(-looking)).register(truth.points).reason.startswith("contradicted")


def test_a_silhouette_that_misses_the_organ_is_reported():
    truth, found = case("view"), registrar()
    outline = pixels(transformed(truth.T_scan_model, found.organ.surface))
    extremes = outline[(outline @ np.array([[np.cos(a), np.sin(a)] for a in np.arange(0, 6.2, 0.3)]).T).argmax(0)]
    assert error_mm(fit := found.register(truth.points, silhouette=extremes, intrinsics=K), truth) < 1 and fit.accepted
    wide = extremes.mean(0) + 1.5 * (extremes - extremes.mean(0))
    assert "silhouette" in found.register(truth.points, silhouette=wide, intrinsics=K).reason


def test_pixels_may_come_from_another_camera():
    truth, T_scan_camera = patch(SEED), rigid(yaw_rotation(1.0), (0.02, 0, -0.01))
    rows = rim(truth, 5)
    seen = pixels(transformed(inverse(T_scan_camera), truth.points[rows]))
    fit = registrar().register(
        truth.points, landmarks=(truth.rest[rows], seen), intrinsics=K, T_scan_camera=T_scan_camera
    )
    assert fit.accepted and error_mm(fit, truth) < 12


def test_guidance_given_once_carries_a_stream_until_a_long_gap():
    truth, found = patch(SEED), registrar()
    assert found.track(truth.points, 0.0, **guidance("landmarks", truth)).accepted
    for frame in range(1, 60):
        moved = np.array([2e-4 * frame, 0, 0])
        fit = found.track(truth.points[:0] if frame == 30 else truth.points + moved, frame / 25)
        assert fit.accepted == (frame != 30), (frame, fit.reason)
    assert np.linalg.norm(fit.apply(truth.targets_model) - truth.targets_scan - moved, axis=1).mean() < 0.012
    assert not found.track(truth.points, 10.0).accepted


@pytest.mark.parametrize("kind", ["pose", "landmarks", "pixel landmarks"])
@pytest.mark.parametrize("hinged", [False, True])
def test_slopes_are_the_derivatives_of_the_residuals(kind, hinged):
    truth, found, rng = patch(SEED), registrar(), np.random.default_rng(0)
    given = guidance(kind, truth)
    T = given.pop("initial_pose", None)
    terms = Guidance(**given).terms(found.organ, found.settings, T, truth.points, np.zeros(3), 1.0)
    cut, weights = np.append(found.organ.probes.mean(0), (1, 0, 0)), rng.normal(size=8)
    hinged = hinged and kind != "pose"

    def rows(step):
        T_organ_scan = found.organ.T_organ_model @ inverse(truth.T_scan_model)
        move_pose(T_organ_scan, step)
        hinge = Hinge(cut, np.pad([0, 0.3, 0], (0, 7)) + step[7:17]) if hinged else None
        return joined_rows(terms, Placement(found.organ, T_organ_scan, T_organ_scan[:3, 3], weights + step[-8:], hinge))

    at = rows(np.zeros(15 + 10 * hinged))
    for column in [*range(10 if hinged else 7), -2, -1]:
        step = np.eye(at.slopes.shape[1])[column] * 1e-3
        change = (rows(step).residuals - rows(-step).residuals) / 2e-3
        assert np.linalg.norm(change - at.slopes[:, column]) < 0.1 * np.linalg.norm(change) + 0.01


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"initial_pose_error": (0.01, 0.1)}, "needs an initial_pose"),
        ({"initial_pose": np.eye(4), "initial_pose_error": (0, 0.1)}, "both above zero"),
        ({"initial_pose": np.eye(4), "initial_pose_error": -np.eye(6)}, "positive definite"),
        ({"landmarks": (np.zeros((3, 3)), np.ones((4, 3)))}, "not 3 and 4"),
        ({"landmarks": (np.full((3, 3), 80.0), np.ones((3, 3)))}, "far outside the mesh"),
        ({"landmarks": (np.zeros((3, 3)), np.full((3, 3), np.nan))}, "finite"),
        ({"curves": {"ridge": (np.zeros((3, 3)), np.ones((3, 2)))}}, "intrinsics"),
        ({"curves": [(np.zeros((3, 3)), np.ones((3, 3)))]}, "dict"),
        ({"silhouette": np.ones((3, 2)), "intrinsics": K.T}, "fx, 0, cx"),
    ],
)
def test_bad_guidance_is_named(given, message):
    with pytest.raises(InputError, match=message):
        registrar().register(patch(SEED).points, **given)
