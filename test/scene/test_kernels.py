import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.boxes import box_around, fit_box
from pointtta_ros.geometry.clusters import connect
from pointtta_ros.geometry.nearby import by_axis, nearest_rows
from pointtta_ros.geometry.ordering import shuffled_rows
from pointtta_ros.geometry.sightlines import depth_map, seen_through
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation
from pointtta_ros.geometry.upright_icp import aligned, probe_normals
from pointtta_ros.geometry.voxels import voxelise


def cloud(count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 3)).astype(np.float32)


def test_voxels_match_numpy():
    points = cloud(5000)
    voxels = voxelise(points, 0.25)
    _, of_point, counts = np.unique(np.floor(points / 0.25), axis=0, return_inverse=True, return_counts=True)
    assert np.array_equal(voxels.of_point, of_point.ravel()) and np.array_equal(voxels.counts, counts)
    assert np.allclose(voxels.centres[7], points[voxels.of_point == 7].mean(0))


def test_sampling_ignores_order():
    points = cloud(5000)
    backwards = points[::-1].copy()
    assert np.array_equal(points[shuffled_rows(points, 500)], backwards[shuffled_rows(backwards, 500)])


def test_clusters_match_a_graph_search():
    voxels = voxelise(cloud(900) * np.float32([1, 1, 0]), 0.02)
    labels, count = connect(voxels.keys, voxels.centres, 0.02, np.full(len(voxels.keys), 0.07), 2.0)
    expected_count, expected = connected_components(cdist(voxels.centres, voxels.centres) <= 0.07)
    assert count == expected_count > 10 and np.array_equal(labels, expected)


def test_nearest_rows_match_a_tree():
    queries, points = cloud(300, 1), cloud(2048)
    assert np.allclose(nearest_rows(queries, by_axis(points))[1], cKDTree(points).query(queries)[0], rtol=1e-3)


def test_a_box_is_fitted_to_two_seen_sides():
    corner = cloud(600) * np.float32([2, 1, 0.5])
    corner[:400, 1], corner[400:, 0] = -1, -2
    points = np.float32(corner @ yaw_rotation(0.5).T)
    assert np.allclose(fit_box(points), (0, 0, 0, 4, 2, 1, 0.5), atol=0.05)
    points[0, 2] = 9
    assert box_around(points, 0.5, 1)[5] == pytest.approx(1, abs=0.02)


def test_alignment_recovers_a_turn_and_a_shift(car):
    points = np.float32(np.random.default_rng(0).permutation(car[0]) - car[1][:3])
    T = rigid(yaw_rotation(0.06), (0.15, -0.1, 0.02))
    source = np.float32(transformed(inverse(T), points[::2]))
    found = aligned(source[:160], probe_normals(source, 160, 0.25), np.eye(4), points[1::2].copy(), 0.3)
    assert np.abs(found - T).max() < 0.03


@pytest.mark.parametrize("side", [1, -1])
def test_only_space_before_a_return_is_seen_through(side):
    wall = cloud(20_000) * np.float32([0, 1, 1]) + np.float32([5 * side, 0, 0])
    asked = np.float32([[3, 0, 0.2], [4.95, 0, 0.2], [7, 0, 0.2], [1, 3, 0]]) * np.float32([side, 1, 1])
    assert seen_through(asked, np.eye(4), depth_map(wall), 0.1).tolist() == [True, False, False, False]
