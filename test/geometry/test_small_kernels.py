"""The kernels that stand in for a few numpy calls, against those calls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyvander2d

from pointtta_ros.geometry.measures import mean_moves, quantile
from pointtta_ros.geometry.ordering import ascending, shuffled_rows
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import rigid, transformed, yaw_rotation
from pointtta_ros.registration.surface_fits import quadric_misfit, sheet_misfit


def cloud(count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 3)).astype(np.float32)


@given(st.lists(st.integers(0, 2**63 - 1), max_size=40), st.sampled_from([1, 30]))
def test_the_radix_sort_is_a_stable_argsort(keys, repeats):
    keys = np.array(keys * repeats, np.int64)
    assert np.array_equal(ascending(keys), np.argsort(keys, kind="stable"))


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=60), st.floats(0, 1))
def test_a_quantile_is_the_value_of_its_rank(values, share):
    assert quantile(np.array(values), share) == sorted(values)[min(int(share * len(values)), len(values) - 1)]


def test_a_shuffle_takes_each_point_once_however_often_it_is_repeated():
    points = np.repeat(cloud(300), 50, axis=0)
    for count, expected in [(200, 200), (1000, 300)]:
        drawn = points[shuffled_rows(points, count)]
        assert len(drawn) == len(np.unique(drawn, axis=0)) == expected


def test_mean_moves_is_the_mean_distance_between_two_placements():
    T, points = rigid(yaw_rotation(0.3), (1, 2, 3)), cloud(50)
    expected = np.linalg.norm(transformed(T, points) - points, axis=1).mean()
    assert mean_moves((T - np.eye(4))[None], points) == pytest.approx([expected])


def test_a_quadric_leaves_a_balls_noise_and_far_more_of_a_cube():
    rng = np.random.default_rng(0)
    rays = unit(rng.normal(size=(500, 3)))
    assert quadric_misfit(rays * rng.normal(1, 0.01, (500, 1)) + 0.3) == pytest.approx(0.01, rel=0.15)
    assert quadric_misfit(rays / np.abs(rays).max(1, keepdims=True)) > 0.1


def test_the_sheet_is_the_least_squares_quintic():
    points = cloud(400).astype(float)
    points[:, 2] = 0.1 * np.sin(5 * points[:, 0]) * np.cos(4 * points[:, 1])
    centred = points - points.mean(0)
    heights, u, v = (centred @ np.linalg.eigh(centred.T @ centred)[1]).T
    terms = polyvander2d(u, v, (5, 5))[:, np.add.outer(range(6), range(6)).ravel() <= 5]
    misses = heights - terms @ np.linalg.lstsq(terms, heights, rcond=None)[0]
    assert sheet_misfit(points) == pytest.approx(np.median(np.abs(misses)), rel=0.02)
