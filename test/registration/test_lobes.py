"""Lobes that are turned about a hinge, and doubt about parts of the organ."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.organ_scans import case, error_mm, registrar, specimen
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import best_rigid, transformed
from pointtta_ros.registration.elastic.excess_variance import clearances
from pointtta_ros.registration.elastic.hinge import Hinge
from pointtta_ros.registration.elastic.hinge_kernels import HINGE_COLUMNS, hinge_row
from pointtta_ros.registration.results import Fit
from pointtta_ros.registration.search.hinges import likely_cuts
from pointtta_ros.registration.search.hypotheses import Hypotheses

SEEDS = range(6)


def hinge(turn=(0.1, 0.6, -0.3)):
    return Hinge(likely_cuts(registrar().organ.inner_points)[30], np.array([*turn, 3, -2, 1, 0, 0, 0, 0.1]))


def errors_mm(result, truth):
    true = np.linalg.norm(result.apply(truth.targets_model) - truth.targets_scan, axis=1)
    return 1000 * true, 1000 * result.uncertainty_m(truth.targets_model)


def test_a_hinge_turns_the_lobe_rigidly_and_can_be_undone():
    organ, turning = registrar().organ, hinge()
    points = organ.surface_points[:2000]
    heights, turned = (points - turning.cut[:3]) @ turning.cut[3:], turning(points)
    np.testing.assert_allclose(turned[heights < -30], points[heights < -30], atol=1e-3)
    pivot, lobe = turning.numbers[3:6], heights > 25
    expected = Rotation.from_rotvec(turning.changes[:3]).apply(points[lobe] - pivot) + pivot
    assert lobe.any() and np.abs(turned[lobe] - expected).max() < 0.01
    assert np.quantile(np.abs(turning.undone(organ.field, turned.astype(np.float32)) - points), 0.95) < 0.05


def test_a_hinges_derivatives_match_differences():
    turning, rng, row = hinge(), np.random.default_rng(0), np.empty(HINGE_COLUMNS, np.float32)
    steps = np.diag(np.repeat([1e-2, 0.3, 3e-4, 1e-2], [3, 3, 3, 1]))
    for point, normal in zip(turning.cut[:3] + rng.normal(0, 12, (9, 3)), unit(rng.normal(size=(9, 3))), strict=True):
        after, _ = hinge_row(turning.numbers, tuple(np.float32(point)), tuple(np.float32(normal)), row)
        ahead, behind = (
            np.array([Hinge(turning.cut, turning.changes + sign * step)(point[None])[0] for step in steps])
            for sign in (1, -1)
        )
        np.testing.assert_allclose(steps @ row, (ahead - behind) @ after / 2, atol=0.005, rtol=0.05)


def test_a_sharp_hinge_is_widened_until_it_does_not_fold():
    inside, sharp = registrar().organ.inner_points, hinge((0.2, 1.3, -0.6))

    def least_volume_ratio(turning):
        return np.linalg.det(np.stack([turning(inside + s) - turning(inside - s) for s in np.eye(3) / 2], 2)).min()

    assert least_volume_ratio(sharp) < 0 < least_volume_ratio(sharp.unfolded(inside))


def test_a_clearance_is_to_the_first_return_along_a_ray():
    wall = np.c_[np.indices((21, 21)).reshape(2, -1).T - 10, np.full(441, 100)].astype(np.float32)
    queries = np.float32([[0, 0, 80], [0, 0, 110], [50, 0, 80]])
    np.testing.assert_allclose(clearances(queries, wall, 2.0), [20, -10, 0], atol=0.01)


def test_lifted_lobes_are_followed_and_their_errors_foreseen():
    finder, found = registrar(), []
    for truth in (case("lobe", seed) for seed in SEEDS):
        fit = finder.register(truth.points)
        bent = finder.deform(truth.points, fit)
        assert fit.accepted
        found.append((*errors_mm(bent, truth), errors_mm(fit, truth)[0]))
        inside = finder.organ.interior
        closest = transformed(best_rigid(inside, bent.apply(inside)), inside)
        assert np.abs(fit.apply(inside) - closest).max() < 0.005
    true, expected, rigid = np.moveaxis(found, 1, 0)
    assert true[:, :32].mean() < min(5, 0.4 * rigid[:, :32].mean())
    assert np.mean((true > 10) & (true > 3 * expected)) < 0.01


def test_a_bare_pose_is_enough_to_turn_a_lobe():
    truth = case("lobe")
    assert error_mm(registrar().deform(truth.points, Fit(truth.T_scan_model)), truth) < 5


def test_a_lobe_that_no_hinge_explains_is_doubted_more_than_the_rest(monkeypatch):
    monkeypatch.setattr(Hypotheses, "try_hinges", lambda *_: None)
    monkeypatch.setattr(Hypotheses, "add_loose", lambda *_: None)
    finder, gains = registrar(), []
    for truth in (case("lobe", seed) for seed in SEEDS):
        bent = finder.deform(truth.points, finder.register(truth.points))
        blind = replace(bent, posterior=replace(bent.posterior, excess_variance=0 * bent.posterior.excess_variance))
        (true, expected), (_, unaware) = errors_mm(bent, truth), errors_mm(blind, truth)
        gains.append(np.c_[true, expected - unaware])
    true, gain = np.concatenate(gains).T
    assert gain[true > 15].mean() > max(1, 3 * gain[true < 5].mean())


def test_an_organ_that_is_seen_through_is_doubted_there():
    truth, finder = case("view"), registrar()
    place = truth.points[np.linalg.norm(truth.points - np.median(truth.points, 0), axis=1).argmin()]
    dug = np.linalg.norm(truth.points - place, axis=1) < 0.02
    fit = finder.register(np.where(dug[:, None], truth.points + 0.04 * unit(truth.points), truth.points))
    inside = specimen().interior(300, np.random.default_rng(0))
    apart_m, stated_m = np.linalg.norm(fit.apply(inside) - place, axis=1), fit.uncertainty_m(inside)
    assert stated_m[apart_m < 0.03].mean() > 2 * stated_m[apart_m > 0.08].mean()


@pytest.mark.parametrize("elastic", [True, False])
def test_a_frame_is_judged_by_what_is_published_from_it(elastic):
    fit = registrar(elastic=elastic, max_error_m=0.006).register(case("lobe").points)
    assert fit.expected_error_m > 0.006
    assert fit.reason.partition(":")[0] == ("" if elastic else "uncertain")


@pytest.mark.parametrize("seed", [12, 20])
def test_an_organ_that_no_rigid_pose_fits_well_is_still_found(seed):
    truth = case("large", seed)
    assert error_mm(registrar().deform(truth.points, registrar().register(truth.points)), truth) < 15


def test_fat_and_instruments_are_not_taken_for_a_lobe():
    assert not any(registrar().register(case("theatre", seed).points).posterior.estimate.hinge for seed in SEEDS)
