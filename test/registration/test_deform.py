from dataclasses import replace

import numpy as np
import pytest
from helpers.organ_scans import case, error_mm, registrar
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.registration.results import Deformation, Fit


def both(truth):
    finder = registrar(min_error_m=0.0)  # a simulation's mesh is exact
    fit = finder.register(truth.points, truth.viewpoint)
    return fit, finder.deform(truth.points, fit)


def volume_ratios(deformation):
    inside = registrar().organ.interior
    slopes = [(deformation.apply(inside + step) - deformation.apply(inside - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    return np.linalg.det(np.stack(slopes, 2))


def test_bending_halves_the_error_and_both_errors_are_foreseen():
    truths = [case(kind, seed) for kind in ("crop", "view", "theatre") for seed in range(6)]
    results = [both(truth) for truth in truths]
    true = np.array([[error_mm(each, truth) for each in pair] for pair, truth in zip(results, truths, strict=True)])
    expected = np.array([[1000 * each.expected_error_m for each in pair] for pair in results])
    assert true[:6, 1].mean() < 0.5 * true[:6, 0].mean()
    assert (true < 2 * expected).mean() > 0.9
    assert (expected.mean(0) < 1.6 * true.mean(0)).all()
    assert min(spearmanr(true[:, column], expected[:, column])[0] for column in (0, 1)) > 0.8


@pytest.mark.parametrize("corruption", ["", "gaussian", "impulse"])
def test_a_rigid_organ_is_not_bent(corruption):
    assert both(case("view", 2, corruption, 3))[1].rms_m == 0


def test_a_stereo_scale_error_is_not_taken_for_deformation():
    truth = case("view")
    deformation = both(replace(truth, points=truth.points * 1.02))[1]
    assert deformation.rms_m < 0.0003
    assert error_mm(deformation, truth) < 0.7


def test_the_map_keeps_volume():
    ratios = volume_ratios(both(case("crop"))[1])
    assert ratios.min() > 0.4
    assert ratios.mean() == pytest.approx(1, abs=0.1)


def test_a_wild_deformation_is_eased_until_it_does_not_fold():
    posterior = both(case("crop"))[1].posterior
    wild = replace(posterior, estimate=replace(posterior.estimate, weights=40 * posterior.estimate.weights))
    assert volume_ratios(Deformation(np.eye(4), posterior=wild)).min() < 0
    assert volume_ratios(Deformation(np.eye(4), posterior=wild.unfolded())).min() > 0


def test_any_fit_will_do():
    truth = case("crop")
    rough = truth.T_scan_model @ rigid(Rotation.from_rotvec([0.1, 0, -0.1]).as_matrix(), (0.005, 0, 0.005))
    fit, usual = both(truth)
    for start in (Fit(rough), replace(fit, T_scan_model=rough)):
        assert error_mm(registrar().deform(truth.points, start), truth) < error_mm(usual, truth) + 0.5


def test_uncertainty_grows_with_distance_from_what_was_seen():
    truth = case("theatre")
    fit, deformation = both(truth)
    inside = registrar().organ.interior[:300]
    gaps = np.linalg.norm(fit.apply(inside)[:, None] - truth.points[::10], axis=2).min(1)
    assert spearmanr(gaps, deformation.uncertainty_m(inside))[0] > 0.6
    assert deformation.uncertainty_m(inside).mean() == pytest.approx(deformation.expected_error_m, rel=0.1)
    assert deformation.apply(inside[0]).shape == (3,)
    assert deformation.uncertainty_m(inside[:0]).shape == (0,)


def test_the_covariance_matches_the_scatter_of_poses():
    truth, rng, distances = case("view"), np.random.default_rng(0), []
    for _ in range(8):
        fit = registrar(min_error_m=0.0).register(truth.points + rng.normal(0, 0.001, truth.points.shape))
        turn = Rotation.from_matrix(fit.T_rigid[:3, :3] @ truth.T_scan_model[:3, :3].T).as_rotvec()
        miss = np.r_[fit.T_rigid[:3, 3] - truth.T_scan_model[:3, 3], turn]
        distances.append(miss @ np.linalg.solve(fit.covariance, miss))
    assert 1.5 < np.mean(distances) < 12


@pytest.mark.parametrize(("settings", "floor_m"), [({}, 0.001), ({"min_error_m": 0.004}, 0.004)])
def test_no_stated_error_is_under_the_floor(settings, floor_m):
    truth, finder = case("view"), registrar(**settings)
    fit = finder.register(truth.points)
    for result in (fit, finder.deform(truth.points, fit)):
        assert floor_m <= result.uncertainty_m(truth.targets_model).min() < result.expected_error_m < 1.1 * floor_m
    centre = fit.apply(truth.targets_model).mean(0) - fit.T_scan_model[:3, 3]
    moves = np.c_[np.eye(3), np.cross(np.eye(3), centre).T]
    assert 0.5 * floor_m < np.trace(moves @ fit.covariance @ moves.T) ** 0.5 < 1.2 * floor_m
