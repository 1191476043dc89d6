"""Collision shapes, the cover of a costmap, velocities, headings and covariances."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers.scenes import TABLE_M, can, on_a_road, on_a_table, placed, read_scene
from scipy.spatial import ConvexHull, cKDTree

from pointtta_ros.completion.collision import CollisionShape
from pointtta_ros.completion.scene.unexplained import COVER_M
from pointtta_ros.completion.simulation.scenes import street
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import rigid, transformed, yaw_rotation
from pointtta_ros.streams.collision_objects import ADD, MOVE, REMOVE, CollisionObjects


def truth_of(frame, each):
    return int(np.median(frame.labels[each.scan_rows]))


def test_a_collision_shape_is_closed_and_holds_the_hidden_side(completer, table):
    for each in completer.complete_scene(table.points, labels=table.labels + 1):
        shape, true = each.collision_shape, table.surfaces[each.label - 1]
        mesh = trimesh.Trimesh(shape.vertices, shape.faces, process=False)
        assert len(shape.faces) <= 500 and mesh.is_volume
        assert shape.contains(true).mean() > 0.95 and mesh.volume < 3 * ConvexHull(true).volume


@pytest.mark.parametrize("sides", [(1, 1, 1), (5, 0.01, 0), (1e-3, 1e-3, 1e-3)])
def test_boxes_and_sheets_give_sound_meshes(sides):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * np.array(sides, float)
    shape = CollisionShape.around(np.eye(4), corners, np.full(8, 0.002))
    assert trimesh.Trimesh(shape.vertices, shape.faces, process=False).is_volume
    np.testing.assert_allclose(np.ptp(shape.vertices, axis=0), np.add(sides, 0.004), atol=1e-5)


def test_the_table_is_a_slab_and_the_floor_is_none(completer, table):
    completer.complete_scene(table.points)
    (slab,) = completer.summary.tables
    x, y, z = transformed(table.T_world_sensor, slab.vertices).T
    assert TABLE_M < z.max() < TABLE_M + 0.008 and np.ptp(z) < 0.06
    assert 0.7 < np.ptp(x) < 0.9 and 0.7 < np.ptp(y) < 0.9


def test_a_crowded_table_seen_from_close_by_is_a_support():
    things = [placed(can(0.02, 0.08), x, y, TABLE_M) for x in np.arange(-3, 4) / 12 for y in np.arange(-3, 4) / 12]
    frame = on_a_table(things).frame(0)
    scene = read_scene(frame.points, labels=frame.labels + 1)
    gaps_m = [each.box[2] - each.box[5] / 2 - each.support_z_m for each in scene.segments]
    assert np.abs(np.median(gaps_m)) < 0.01


@pytest.mark.parametrize("most", [2048, 65536])
def test_completed_and_unexplained_cover_every_obstacle_point(completer, most):
    completer.configure(completer.settings.replace(max_output_points=most))
    scene = street(objects=6, points=120_000, slope=0.0)
    for frame in map(scene.frame, range(3)):
        objects = completer.track(frame.points, frame.stamp_s, refresh=0)
        left, obstacles = frame.points[completer.summary.unexplained_rows], frame.points[frame.points[:, 2] > -1.45]
        published = cKDTree(np.concatenate([left, *(each.points for each in objects)]))
        assert len(objects) > 4 and published.query(obstacles)[0].max() < COVER_M + 1e-3
        held = np.any([each.collision_shape.contains(obstacles) for each in objects], axis=0)
        assert not cKDTree(left).query(obstacles[~held])[0].any()


def test_values_are_carried_from_the_nearest_measured_points(completer, table):
    heights = transformed(table.T_world_sensor, table.points)[:, 2]
    for each in completer.complete_scene(table.points):
        apart = np.abs(each.carried(heights) - transformed(table.T_world_sensor, each.points)[:, 2])
        assert apart[~each.inferred].max() < 1e-6 and np.median(apart) < 0.2 * each.box[5]


@pytest.mark.parametrize("odometry", [False, True])
def test_velocity_is_against_the_odometry_or_else_the_sensor(completer, odometry):
    for frame in map(street(objects=5, points=40_000, slope=0.0).frame, range(5)):
        objects = completer.track(frame.points, frame.stamp_s, frame.T_world_sensor if odometry else None)
        assert all((each.velocity_sigma_m_s > 10) == (frame.stamp_s == 0) for each in objects)
    assert len(objects) == 5
    for each in objects:
        true = -5.0 * (truth_of(frame, each) == 0) - 6.0 * (not odometry)
        assert np.linalg.norm(each.velocity_m_s - (true, 0, 0)) < min(0.5, 3 * each.velocity_sigma_m_s)


@pytest.mark.parametrize("yaw", [0.3, 0.3 + np.pi])
def test_a_heading_follows_motion_and_holds_in_reverse(completer, yaw):
    car, yaws = placed(procedural_shape("car", np.random.default_rng(0)), 9, 3, yaw=yaw), []
    for index, travelled_m in enumerate(np.cumsum([0, 4, 4, 4, 3, 2, 1, 0, -1, -2, -3, -4, -4, -4]) / 10):
        moved = replace(car, T_world_thing=car.T_world_thing @ rigid(np.eye(3), (travelled_m, 0, 0)))
        (found,) = completer.track(on_a_road([moved], points=30_000).frame(0).points, index / 10, np.eye(4))
        yaws.append(found.box[6])
    assert np.cos(np.array(yaws[3:]) - yaw).min() > 0.98


def test_the_covariance_is_widest_along_what_is_hidden_and_covers_the_error(completer, drive):
    frame = drive[0]
    for each in completer.complete_scene(frame.points):
        error, covariance = each.box[:3] - frame.boxes[truth_of(frame, each), :3], each.covariance
        assert np.linalg.eigvalsh(covariance).min() > 0 and error @ np.linalg.solve(covariance[:3, :3], error) < 12
        assert covariance[2, 2] < covariance[0, 0] < 1.5**2


def test_a_planner_hears_only_what_changed():
    ball = 0.05 * unit(np.random.default_rng(0).normal(size=(200, 3)))
    objects = CollisionObjects()

    def sent(frame="base", **shapes):
        return [(each.fields["id"], each.fields["operation"]) for each in objects.changes(shapes, frame, 1)]

    def shape(x=0.0, scale=1.0, yaw=0.0):
        T = rigid(yaw_rotation(yaw), (x, 0, 0))
        return CollisionShape.around(T, transformed(T, scale * ball), np.full(200, 0.005))

    assert sent(a=shape(), b=shape(1)) == [("a", ADD), ("b", ADD)]
    assert sent(a=shape(0.002), b=shape(1, 1.01)) == []
    assert sent(a=shape(0.004), b=shape(1, 1.2)) == [("a", MOVE), ("b", ADD)]
    assert sent(a=shape(0.004, yaw=0.3), c=shape(2)) == [("a", MOVE), ("c", ADD), ("b", REMOVE)]
    assert [each.fields["id"] for each in objects.again(1) + objects.again(1)] == ["a", "c"]
    assert sent("camera", c=shape(2)) == [("c", MOVE), ("a", REMOVE)]
