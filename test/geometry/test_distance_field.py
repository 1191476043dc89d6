import numpy as np
import pytest
from helpers.surfaces import ellipsoid

from pointtta_ros.geometry.farthest import spread_rows
from pointtta_ros.registration.local_planes import patch_planes
from pointtta_ros.registration.organ.mesh_grids import MeshOnGrid

BALL = ellipsoid((30.0, 30.0, 30.0), (50.0, 50.0, 50.0), 3000)


def probes(low, high):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(500, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions, rng.uniform(low, high, 500)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_balls_field_is_the_distance_from_its_surface(stride):
    directions, radii = probes(20, 45)
    distances, normals = MeshOnGrid(*BALL, 2.0, 20.0).field().coarser(stride)(50 + directions * radii[:, None])
    assert np.abs(distances - (radii - 30)).max() < 0.35 * stride
    assert np.median((normals * directions).sum(1)) > 0.99


def test_points_past_the_grid_are_far_outside():
    directions, radii = probes(200, 1e6)
    assert MeshOnGrid(*BALL, 2.0, 20.0).field()(50 + directions * radii[:, None])[0].min() > 100


def test_inside_is_found_whatever_the_winding_and_despite_a_hole():
    vertices, faces = BALL
    faces = faces[vertices[faces].mean(1)[:, 2] < 76]
    faces[::2] = faces[::2, ::-1]
    directions, radii = probes(0, 45)
    distances = MeshOnGrid(vertices, faces, 2.0, 20.0).field()(50 + directions * radii[:, None])[0]
    clear = (np.abs(radii - 30) > 2) & (directions[:, 2] * radii < 20)
    assert np.array_equal(distances[clear] < 0, radii[clear] < 30)


def test_only_rays_to_the_far_side_cross_the_ball():
    ends = np.array([[50, 50, 20], [50, 50, 80], [95, 50, 80]])
    depths = MeshOnGrid(*BALL, 2.0, 20.0).field().depth_crossed(np.array([50, 50, -100]), ends, 5.0)
    assert depths[0] == depths[2] == 0
    assert depths[1] > 15


def test_patches_of_a_ball_face_along_its_radius():
    points = BALL[0].astype(np.float32)
    centres = points[spread_rows(points, 6)]
    _, middles, _, axes = patch_planes(centres, points, 12.0)
    assert np.abs((axes[:, :, 0] * (centres - 50) / 30).sum(1)).min() > 0.99
    assert np.allclose(np.linalg.det(axes), 1)
    assert np.sort(np.linalg.norm(middles[:, None] - middles, axis=2), axis=1)[:, 1].min() > 35
