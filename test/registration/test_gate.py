import numpy as np
import pytest
from helpers.organ_scans import case, error_mm, registrar
from helpers.surfaces import ellipsoid
from scipy.spatial.transform import Rotation

from pointtta_ros import Registrar
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.registration.simulation import Specimen


def no_organ(name):
    rng = np.random.default_rng(0)
    cube, ball = rng.uniform(-1, 1, (3000, 3)), rng.normal(size=(3000, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    box = cube / np.abs(cube).max(1, keepdims=True)
    shapes = {
        "plane": cube * (0.05, 0.04, 0),
        "ball": ball * 0.07,
        "cap": ball[ball[:, 2] < -0.4] * 0.08,
        "tube": np.c_[np.sin(cube[:, 0]), cube[:, 1], -np.cos(cube[:, 0])] * 0.05,
        "box": box[(box < -0.999).any(1)] * 0.05,
        "noise": cube * 0.06,
        "line": cube * (0.08, 0, 0),
    }
    return shapes[name] + rng.normal((0, 0, 0.2), 0.0003, shapes[name].shape)


@pytest.mark.parametrize("viewpoint", [(0, 0, 0), None])
@pytest.mark.parametrize("name", ["plane", "ball", "cap", "tube", "box", "noise", "line"])
def test_what_is_no_organ_is_refused(name, viewpoint):
    fit = registrar().register(no_organ(name), viewpoint)
    assert not fit.accepted
    assert fit.reason.partition(":")[0] in ("no_match", "degenerate", "ambiguous", "free_space")
    assert np.isfinite(fit.T_scan_model).all()


@pytest.mark.parametrize("name", ["plane", "cap", "noise"])
def test_a_free_scale_does_not_let_them_in(name):
    assert not registrar(scale="unknown").register(no_organ(name)).accepted


@pytest.mark.parametrize(
    ("points", "reason"),
    [
        ([], "too_few_points"),
        (np.full((500, 3), np.nan), "too_few_points"),
        (np.ones((500, 3)), "too_small"),
        (case("view").points * 1000, "too_large"),
        (case("view").points / 1000, "too_small"),
    ],
)
def test_unusable_scans_are_refused_with_the_cause(points, reason):
    finder = registrar()
    for fit in (finder.register(points), finder.track(points, 0.0)):
        assert not fit.accepted
        assert fit.reason.startswith(reason)
        assert np.isfinite(finder.deform(points, fit).apply(np.zeros((2, 3)))).all()


def test_a_drape_is_refused_even_by_the_laxest_settings():
    image = np.random.default_rng(0).uniform(-1, 1, (2000, 2)) * (0.06, 0.04)
    depth = 0.15 + 0.004 * np.sin(image @ [[60, 10, -40], [15, 70, 50]] + (0, 1, 2)).sum(1)
    assert "drape" in registrar(min_margin=0.0, max_error_m=1.0).register(np.c_[image, depth]).reason


def test_the_corner_of_a_carton_is_refused_even_by_the_laxest_settings():
    faces = [np.insert(np.random.default_rng(axis).uniform(0, 0.08, (1500, 2)), axis, 0, axis=1) for axis in range(3)]
    fit = registrar(min_margin=0.0, max_error_m=1.0).register(np.concatenate(faces) + 0.12)
    assert "loosely" in fit.reason


def test_small_patches_are_refused_or_right():
    truth, finder, accepted = case("theatre", 1), registrar(), []
    for index, radius_m in enumerate(np.linspace(0.01, 0.09, 9)):
        near = np.linalg.norm(truth.points - truth.points[100 * index], axis=1) < radius_m
        fit = finder.register(truth.points[near], initial_pose=truth.T_scan_model)
        accepted.append(fit.accepted)
        assert not fit.accepted or error_mm(fit, truth) < 20
    assert not any(accepted[:2])
    assert any(accepted)


def test_a_symmetric_organ_is_ambiguous_even_with_the_true_pose_as_a_hint():
    vertices, faces = ellipsoid(centre=(0, 0, 0), count=2000)
    vertices = vertices * (1 + 0.1 * np.cos(vertices[:, :1] / 15) * np.cos(vertices[:, 1:2] / 15))
    points = Specimen.from_mesh(vertices / 1000, faces, count=3000).points
    fit = Registrar((vertices, faces), device="cpu", method="search").register(points, None, np.eye(4))
    assert fit.reason.startswith("ambiguous")


@pytest.mark.parametrize("kind", ["bottle", "car", "gadget", "blob"])
def test_other_things_of_an_organs_size_are_refused(kind):
    rng, finder = np.random.default_rng(5), registrar()
    for _ in range(5):
        corners = procedural_shape(kind, rng)
        corners = (corners - corners.mean((0, 1))) * 0.26 / np.linalg.norm(np.ptp(corners, axis=(0, 1)))
        vertices = Rotation.from_quat(rng.normal(size=4)).apply(corners.reshape(-1, 3)) + np.array([0, 0, 0.3])
        points, normals = sample_surface(vertices, np.arange(len(vertices)).reshape(-1, 3), 12_000, rng)
        facing = points[(points * normals).sum(1) < 0]
        assert not finder.register(rng.normal(facing, 0.0005)).accepted
