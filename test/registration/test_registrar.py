from dataclasses import replace

import numpy as np
import pytest
from helpers.organ_scans import MESH, case, error_mm, registrar
from scipy.spatial.transform import Rotation

from pointtta_ros import InputError, Registrar
from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.registration.simulation import Specimen

TURN = Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "most_mm"), [("crop", 14), ("view", 0.2), ("theatre", 14)])
def test_finds_the_pose_with_no_start(kind, most_mm, seed):
    truth = case(kind, seed)
    fit = registrar().register(truth.points, truth.viewpoint)
    assert (fit.accepted, fit.reason) == (True, "")
    assert error_mm(fit, truth) < most_mm
    assert np.allclose(fit.T_scan_model[:3, :3] @ fit.T_scan_model[:3, :3].T, np.eye(3), atol=1e-9)


@pytest.mark.parametrize("corruption", ["gaussian", "background", "impulse", "global_density", "cutout"])
def test_survives_the_worst_corruptions(corruption):
    truth = case("view", 1, corruption, 5)
    assert error_mm(registrar().register(truth.points), truth) < 2


def test_order_missed_returns_and_earlier_calls_change_nothing():
    truth, finder = case("theatre"), registrar()
    first = finder.register(truth.points).T_scan_model
    finder.register(case("crop").points, None)
    spoilt = np.concatenate([truth.points, np.full((50, 3), np.nan), np.zeros((900, 3)), [[np.inf, 0, 1]]])
    assert np.allclose(finder.register(np.random.default_rng(0).permutation(spoilt)).T_scan_model, first, atol=1e-5)


def test_map_coordinates_keep_their_precision():
    truth, T = case("view"), rigid(TURN, (4e6, -1e6, 300.0))
    fit = registrar().register(transformed(T, truth.points), T[:3, 3])
    assert error_mm(fit, replace(truth, targets_scan=transformed(T, truth.targets_scan))) < 0.2


def test_a_viewpoint_on_the_wrong_side_is_set_aside():
    truth = case("view")
    fit = registrar().register(truth.points, (0, 0, 0.6))
    assert fit.accepted
    assert fit.viewpoint is None
    assert error_mm(fit, truth) < 0.2


def test_a_depth_cameras_frame_of_mostly_missed_returns():
    truth = case("view")
    frame = np.full((1_000_000, 3), np.nan, np.float32)
    frame[5000 : 5000 + len(truth.points)] = truth.points
    assert error_mm(registrar().register(frame), truth) < 0.2


def test_labels_or_a_region_pick_the_organ_out_of_a_scene():
    truth, rng = case("view"), np.random.default_rng(0)
    scene = np.concatenate([truth.points, rng.uniform((-1, -1, 0.6), (1, 1, 0.61), (20_000, 3))])
    labels = np.where(np.arange(len(scene)) < len(truth.points), 5, 2)
    assert not registrar().register(scene).accepted
    assert error_mm(registrar().register(scene, labels=labels == 5), truth) < 0.2
    assert error_mm(registrar(region=(-1, -1, 0, 1, 1, 0.5)).register(scene), truth) < 0.2
    fit = registrar(organ_label=5).register(scene, labels=labels)
    assert error_mm(registrar(organ_label=5).deform(scene, fit), truth) < 0.2


def test_a_wrong_hint_is_overruled():
    truth = case("view")
    fit = registrar().register(truth.points, initial_pose=truth.T_scan_model @ rigid(TURN))
    assert fit.accepted
    assert error_mm(fit, truth) < 0.2


@pytest.mark.parametrize("scale", [0.5, 1.9, 700.0])
def test_an_unknown_scale_is_found(scale):
    truth, finder = case("view"), registrar(scale="unknown")
    scaled = replace(truth, targets_scan=truth.targets_scan * scale)
    fit = finder.register(truth.points * scale)
    assert fit.accepted
    assert fit.scale == pytest.approx(scale, rel=0.003)
    assert max(error_mm(fit, scaled), error_mm(finder.deform(truth.points * scale, fit), scaled)) < 0.5 * scale
    assert np.allclose(fit.T_rigid, truth.T_scan_model, atol=0.005)
    assert [finder.track(truth.points * scale, stamp_s).source for stamp_s in (0, 0.1)] == ["search", "tracked"]


def test_a_small_organ_in_millimetres():
    vertices, faces = MESH[0] * 0.4 + (0.3, 0.1, -1.2), MESH[1]
    surface = Specimen.from_mesh(vertices, faces, count=4000).points
    finder = Registrar((vertices * 1000, faces[:, ::-1]), device="cpu", method="search")
    fit = finder.register(surface[surface[:, 1] < 0.1] @ TURN.T, None)
    assert fit.accepted
    assert np.abs(fit.apply(vertices) - vertices @ TURN.T).max() < 2e-4


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"points": np.zeros((9, 4))}, "N x 3"),
        ({"points": [["a", "b", "c"]]}, "numbers"),
        ({"viewpoint": (0, np.nan, 0)}, "viewpoint"),
        ({"initial_pose": np.eye(3)}, "initial_pose must have shape"),
        ({"initial_pose": np.diag([1, 1, -1, 1])}, "rotation"),
        ({"labels": [1, 2]}, "labels"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        registrar().register(**{"points": case("view").points, **arguments})


def test_only_live_settings_change_and_all_or_none_do():
    finder = Registrar(MESH, device="cpu", method="search")
    for bad in ({"scale": "unknown"}, {"max_eror_m": 1}, {"region": (1, 1, 1, 0, 0, 0)}):
        with pytest.raises(InputError):
            finder.update(max_error_m=0.0, **bad)
    assert finder.register(case("theatre").points).accepted
    finder.update(max_error_m=0.001)
    assert finder.register(case("theatre").points).reason.startswith("uncertain")


def test_warming_up_leaves_no_trace():
    finder = registrar(region=(-1, -1, 0, 1, 1, 0.5))
    finder.warm_up()
    assert finder.settings.region
    assert finder.track(case("view").points, 0.0).source == "search"
