import numpy as np
import pytest
from scipy.spatial import cKDTree

from pointtta_ros.errors import InputError
from pointtta_ros.registration.corruptions import CORRUPTIONS, SEVERITIES, corrupt

SHEET = np.random.default_rng(0).uniform(0, [0.2, 0.1, 0.001], (3000, 3))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("background", [3030, 3060, 3100, 3200, 3600]),
        ("global_density", [1333, 750, 480, 333, 245]),
        ("local_density", [2775, 2550, 2100, 1650, 1200]),
        ("cutout", [2800, 2700, 2500, 2300, 2000]),
    ],
)
def test_point_counts_are_the_published_ones(name, counts):
    assert [len(corrupt(SHEET, name, severity)) for severity in SEVERITIES] == counts


@pytest.mark.parametrize(
    ("name", "reach_mm"), [("uniform", [1, 2, 3, 4, 5]), ("gaussian", [2, 3, 4, 5, 6]), ("impulse", [10] * 5)]
)
def test_noise_reaches_its_published_bound(name, reach_mm):
    found = [1000 * np.abs(corrupt(SHEET, name, severity) - SHEET).max() for severity in SEVERITIES]
    assert found == pytest.approx(reach_mm, rel=0.01)


def test_impulse_moves_its_share():
    moved = [(corrupt(SHEET, "impulse", severity) != SHEET).any(1).sum() for severity in SEVERITIES]
    assert moved == [66, 100, 150, 300, 750]


@pytest.mark.parametrize("severity", [2, 5])
def test_occlusion_removes_a_strip_of_its_width(severity):
    kept = corrupt(SHEET, "occlusion", severity)
    deepest = cKDTree(kept).query(SHEET)[0].max()
    assert 0.003 * severity <= deepest <= 0.0045 * severity + 0.003


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize("voxel_m", [0.0, 0.005])
def test_repeatable_and_leaves_its_input_alone(name, voxel_m):
    points = np.c_[SHEET, np.ones(len(SHEET))]
    before = points.copy()
    first = corrupt(points, name, 3, seed=4, voxel_m=voxel_m)
    assert np.array_equal(first, corrupt(points, name, 3, seed=4, voxel_m=voxel_m))
    assert np.array_equal(points, before)
    assert (first[:, 3] == 1).all() == (name != "background")
    assert len(corrupt(points[:1], name, 5, voxel_m=voxel_m)) == 1


@pytest.mark.parametrize(
    ("points", "name", "severity", "message"),
    [
        (SHEET, "fog", 1, "must be one of"),
        (SHEET, "uniform", 0, "severity"),
        (SHEET[:0], "uniform", 1, "not empty"),
        (SHEET * np.nan, "uniform", 1, "finite"),
    ],
)
def test_bad_requests_are_named(points, name, severity, message):
    with pytest.raises(InputError, match=message):
        corrupt(points, name, severity)
