"""The elastic fit's Jacobian against finite differences, and its inlier weights against scipy's densities."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.organ_scans import case, registrar
from scipy import stats

from pointtta_ros.registration.elastic.inliers import roughness, weigh_inliers
from pointtta_ros.registration.elastic.jacobian import POSE_COLUMNS, move_pose
from pointtta_ros.registration.elastic.solver import Stage, _Solver
from pointtta_ros.registration.scan import Scan

MODES = 8


@pytest.mark.parametrize("kind", ["theatre", "lobe"])
def test_the_jacobian_matches_finite_differences(kind):
    points, organ = case(kind, 0).points, registrar().organ
    estimate = registrar().register(points).posterior.estimate
    assert bool(estimate.hinge) == (kind == "lobe")
    scan = Scan.of(points, np.zeros(3), organ.unit_m)
    start = _Solver(organ, scan, estimate.flexible(), Stage(1024, MODES, (0.0,)))

    def linearised(step):
        T, values = estimate.T.copy(), start.values + step
        move_pose(T, step)
        hinge = estimate.hinge and replace(estimate.hinge, changes=values[start.first_hinge : start.first_mode])
        changes = {"bias": values[POSE_COLUMNS : start.first_hinge], "weights": values[start.first_mode :]}
        solver = _Solver(organ, scan, replace(estimate.flexible(), T=T, hinge=hinge, **changes), start.stage)
        return [solver._linearise()[0] for _ in range(4)][-1], solver.rows  # the feet settle

    distances, rows = linearised(np.zeros(len(start.values)))
    near = np.abs(distances) < 2
    for column, slopes in enumerate(rows[near].T):
        size = 2 / np.abs(slopes).max()  # up to 2 mm, since the field's planes are coarse
        step = size * np.eye(len(start.values))[column]
        found = ((linearised(step)[0] - linearised(-step)[0]) / (2 * size))[near]
        assert found @ slopes / (slopes @ slopes) == pytest.approx(1, abs=0.25), column
        assert np.corrcoef(found, slopes)[0, 1] > 0.85, column


def weighed(distances, cosines=1.0, patches=None, sunk=0.25):
    patches = np.zeros(len(distances), np.int32) if patches is None else np.int32(patches)
    crowds, distances = np.bincount(patches).astype(np.float32), np.float32(distances)
    clutter = np.full(len(crowds), 0.1, np.float32)
    return *weigh_inliers(distances, cosines + 0 * distances, patches, crowds, clutter, (2.0, sunk, 5.0, 0.7)), clutter


def test_inlier_weights_are_an_em_step_of_a_student_mixture():
    distances = np.linspace(-12, 12, 49)
    inlier = 0.9 * stats.t.pdf(distances, 4, scale=2)
    outlier = 0.1 * np.where(distances > 0, 0.5, 0.125) / (5 + np.abs(distances)) + 1e-4
    chances, weights, likelihoods, noise, _ = weighed(distances)
    np.testing.assert_allclose(likelihoods, inlier + outlier, rtol=1e-4)
    np.testing.assert_allclose(chances, inlier / (inlier + outlier), rtol=1e-4)
    np.testing.assert_allclose(weights, chances * 5 / (4 + (distances / 2) ** 2), rtol=1e-4)
    assert noise == pytest.approx(np.sqrt(np.average(distances**2, weights=weights)), rel=1e-4)


def test_a_lump_makes_its_patch_clutter_and_a_back_face_is_no_inlier():
    *_, clutter = weighed([0.0] * 20 + [15.0] * 20, patches=[0] * 20 + [1] * 20)
    assert clutter[0] < 0.1 < 0.8 < clutter[1]
    assert weighed([3.0], cosines=-1.0)[0][0] < 0.2 < 0.8 < weighed([3.0])[0][0]


@pytest.mark.parametrize("shared", [0.0, 2.0])
def test_roughness_is_the_variance_that_a_patch_shares(shared):
    rng, patches = np.random.default_rng(0), np.repeat(np.arange(500, dtype=np.int32), 10)
    distances = np.float32(rng.normal(size=5000) + rng.normal(0, shared, 500)[patches])
    found = roughness(distances, np.ones(5000, np.float32), patches, np.full(500, 10, np.float32))
    assert found == pytest.approx(shared**2, rel=0.15, abs=0.05)
