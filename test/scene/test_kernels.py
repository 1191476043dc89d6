import numpy as np
import pytest
from scipy.spatial import cKDTree

from pointtta_ros.completion.boxes import box_around, box_ious, fit_box
from pointtta_ros.completion.scene.evidence import Evidence, box_offsets, offset_boxes
from pointtta_ros.completion.scene.levelling import level_scan
from pointtta_ros.completion.scene.neighbours import nearest_neighbours, normals_of
from pointtta_ros.completion.scene.patches import Surfels, cut_into_patches
from pointtta_ros.completion.scene.planes import find_planes
from pointtta_ros.completion.scene.proposals import best_cut, propose
from pointtta_ros.completion.scene.voxel_grid import range_voxels
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.completion.tracking.sightlines import depth_map, visibility
from pointtta_ros.completion.tracking.upright_icp import aligned, probe_normals
from pointtta_ros.geometry.nearby import by_axis, nearest_rows
from pointtta_ros.geometry.ordering import shuffled_rows
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation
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


def scan_of(points):
    return level_scan(np.float32(points), SceneSettings(), np.zeros(3), None)


def test_voxels_grow_with_range_and_hold_their_points():
    points = np.float32(unit(cloud(60_000) * (0.3, 0.3, 0) + (0, 0, 1)) * np.repeat([0.5, 4.0], 30_000)[:, None])
    voxels = range_voxels(scan_of(points))
    sizes = voxels.sizes_m[voxels.of_point]
    assert (np.abs(points - voxels.centres[voxels.of_point]).max(1) <= sizes).all()
    assert sizes[-1] > 1.3 * sizes[0] and np.array_equal(np.bincount(voxels.of_point), voxels.counts)


@pytest.mark.parametrize("count", [1, 5, 90, 5000])
def test_neighbours_on_a_surface_match_a_tree_and_give_its_normals(count):
    points = np.float32(unit(np.random.default_rng(0).normal(size=(count, 3))))
    neighbours = nearest_neighbours(points, 7)
    distances = np.linalg.norm(points[neighbours] - points[:, None], axis=2)
    expected = np.nan_to_num(cKDTree(points).query(points, 8)[0][:, 1:], posinf=0)
    assert np.isclose(distances, expected, rtol=1e-3).mean() > 0.97
    assert count < 5000 or np.percentile((normals_of(points, neighbours) * -points).sum(1), 1) > 0.99


def test_a_sliver_of_floor_is_found_among_walls():
    sizes, places = [(0.001, 2, 1), (0.001, 2, 1), (2, 0.001, 1), (2, 0.001, 1), (1, 1, 0.001)], np.zeros((5, 3))
    places[[0, 1, 2, 3, 4], [0, 0, 1, 1, 2]] = 2, -2, 2, -2, -1.2
    parts = [cloud(count, seed) * sizes[seed] + places[seed] for seed, count in enumerate([3000] * 4 + [700])]
    planes = find_planes(scan_of(np.concatenate(parts)), np.array([0.0, 0, 1]))
    assert planes.offsets_m[planes.normals[:, 2] > 0.999] == pytest.approx([1.2], abs=0.002)


def test_patches_end_at_an_inward_fold():
    across, along = (each.ravel() for each in np.meshgrid(np.arange(-30, 30) + 0.5, np.arange(40)))
    points = np.float32(np.c_[across, along, 150 - np.abs(across)] * 0.005)
    patches = cut_into_patches(Surfels(points, np.full(2400, 0.006, np.float32), np.full(2400, 3), points[:, 2].copy()))
    left = np.bincount(patches.of_surfel, across < -1), np.bincount(patches.of_surfel, across > 1)
    assert len(left[0]) < 150 and not np.minimum(*left).any()


def test_proposals_nest_and_the_best_cut_follows_the_scores():
    neighbours = np.int32([[1, 1], [0, 2], [1, 3], [2, 4], [3, 3]])
    affinities = np.float32([[0.9, 0.9], [0.9, 0.4], [0.4, 0.9], [0.9, 0.0], [0.0, 0.0]])
    patches, start, parents = propose(neighbours, affinities, np.ones(5, bool), np.full(5, 10), 15)
    assert [each.tolist() for each in np.split(patches, start[1:-1])] == [[0, 1], [2, 3], [0, 1, 2, 3]]
    assert best_cut(parents, np.array([0.9, 0.8, 0.3]), np.diff(start)) == [1, 0]
    assert best_cut(parents, np.array([0.9, 0.1, 0.7]), np.diff(start)) == [2]


def test_a_box_survives_the_judges_encoding():
    rng = np.random.default_rng(0)
    seen, whole = (np.c_[rng.normal(size=(20, 3)), rng.uniform(1, 3, (20, 3)), rng.uniform(-4, 4, 20)] for _ in "ab")
    evidence = Evidence(None, None, seen, rng.choice([-1.0, 1.0], 20), None, None)
    assert box_ious(offset_boxes(evidence, box_offsets(evidence, whole)), whole) == pytest.approx(1)
    halved = np.array([[1, 0, 0, 2, 1, 1, 0.0], [0, 0, 0, 2, 1, 1, np.pi / 2]])
    assert box_ious(halved, np.array([[0, 0, 0, 2, 1, 1, 0.0]] * 2)) == pytest.approx(1 / 3, abs=0.03)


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
def test_only_space_before_a_return_is_seen_through_and_only_that_behind_it_hidden(side):
    wall = cloud(20_000) * np.float32([0, 1, 1]) + np.float32([5 * side, 0, 0])
    asked = np.float32([[3, 0, 0.2], [4.95, 0, 0.2], [7, 0, 0.2], [1, 3, 0]]) * np.float32([side, 1, 1])
    assert visibility(asked, np.eye(4), depth_map(wall), 0.1).tolist() == np.eye(4, dtype=bool)[[0, 2, 1]].tolist()
