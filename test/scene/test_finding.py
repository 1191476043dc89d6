"""Objects that touch, the judge's answers, and what is left over."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.scenes import TABLE_M, can, crate, f_measures, networks, on_a_road, on_a_table, placed, read_scene
from scipy.spatial import cKDTree

from pointtta_ros.completion.scene.reading import SceneReader
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.completion.simulation.worlds import people
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.scans import random_scan
from pointtta_ros.completion.simulation.worlds.world import standing
from pointtta_ros.geometry.transforms import transformed


def stack(points):
    """A can on a box, with another box against it."""
    things = [
        placed(crate(0.16, 0.22, 0.06), 0, 0, TABLE_M),
        placed(can(0.035, 0.12), 0.01, 0.02, TABLE_M + 0.06),
        placed(crate(0.1, 0.06, 0.18), 0.02, -0.141, TABLE_M),
    ]
    return on_a_table(things, points).frame(0)


@pytest.mark.parametrize("points", [20_000, 200_000])
def test_stacked_and_touching_objects_come_out_alone_at_any_resolution(points):
    frame = stack(points)
    assert f_measures(frame, [each.all_rows for each in read_scene(frame.points).segments]).min() > 0.85


def test_a_fixed_gap_joins_whatever_touches():
    frame = stack(20_000)
    scene = read_scene(frame.points, SceneSettings(cluster_gap_m=0.03, skip_background=False))
    assert max((frame.labels[each.all_rows] >= 0).sum() for each in scene.segments) > 0.9 * (frame.labels >= 0).sum()


def test_a_car_that_a_pillar_cuts_in_two_is_one_object():
    car = placed(procedural_shape("car", np.random.default_rng(1)), 0, 9)
    frame = on_a_road([car], [placed(can(0.2, 5), 0, 5)]).frame(0)
    assert f_measures(frame, [each.all_rows for each in read_scene(frame.points).segments]).min() > 0.9


def test_each_kind_gets_its_category_and_a_box_that_its_points_support(completer):
    rng = np.random.default_rng(0)
    things = [
        placed(procedural_shape("car", rng), 10, -4),
        placed(standing(people.walker(rng)), 6, 2),
        placed(standing(people.cycle(rng, ridden=True)), -3, 6, yaw=0.3),
        placed(crate(1.4, 1.4, 1.4), -8, -3, yaw=0.6),
    ]
    frame = on_a_road(things, points=120_000).frame(0)
    for objects in (completer.complete_scene(frame.points), completer.track(frame.points, 0.0, refresh=0)):
        objects.sort(key=lambda each: np.median(frame.labels[each.scan_rows]))
        assert [each.category for each in objects] == ["vehicle", "person", "cycle", "object"]
        assert np.abs([each.box[:3] for each in objects] - frame.boxes[:, :3]).max() < 0.4
        assert objects[3].box[3:6] == pytest.approx(1.4, abs=0.2)
        assert all(each.score > 0.5 for each in objects)


@pytest.mark.parametrize("refresh", [0, 32])
def test_every_obstacle_is_completed_or_unexplained_and_the_road_is_neither(completer, drive, refresh):
    frame = drive[0]
    objects = completer.track(frame.points, 0.0, refresh=refresh)
    world, left = transformed(frame.T_world_sensor, frame.points), completer.summary.unexplained_rows
    level = world[:, 0] < 20
    published = np.concatenate([frame.points[left], *(each.points for each in objects)])
    assert cKDTree(published).query(frame.points[level & (world[:, 2] > 0.25)])[0].max() < 0.25
    assert np.isin(np.flatnonzero(level & (np.abs(world[:, 2]) < 0.01)), left).mean() < 0.01
    assert np.isin(np.flatnonzero(frame.labels >= 0), left).mean() < 0.05


def test_a_table_is_an_obstacle_on_the_floor(completer, table):
    completer.complete_scene(table.points)
    heights = transformed(table.T_world_sensor, table.points)[:, 2]
    left = np.isin(np.arange(len(heights)), completer.summary.unexplained_rows)
    assert left[np.abs(heights - TABLE_M) < 0.002].mean() > 0.99 and left[heights < 0.005].mean() < 0.05


def test_the_ground_does_not_climb_onto_roofs_where_little_road_is_seen():
    rng = np.random.default_rng(0)
    cars = [placed(procedural_shape("car", rng), x, y) for x in (-11, -5.5, 0, 5.5, 11) for y in (-5.2, -2.8, 2.8, 5.2)]
    frame = on_a_road(cars, points=30_000).frame(0)
    scene = read_scene(frame.points)
    assert scene.obstacles[frame.points[scene.scan.rows, 2] > -1.5].all()


def test_a_scan_with_no_support_says_so_and_loses_nothing(completer, drive):
    points = drive[0].points[drive[0].points[:, 2] > -1.3]
    points = points[points[:, 0] < 20]
    objects = completer.complete_scene(points)
    assert "no ground or table" in completer.summary.warning and "up is a guess" in completer.summary.warning
    rows = np.concatenate([completer.summary.unexplained_rows, *(each.scan_rows for each in objects)])
    assert len(np.unique(rows)) == len(points)
    completer.complete_scene(points, up=(0, 0, 1))
    assert "no ground or table" in completer.summary.warning and "guess" not in completer.summary.warning


def test_a_stream_keeps_an_upside_down_mount_through_frames_with_no_ground(drive):
    reader, hung = SceneReader(networks(), tracking=True), drive[0].points * np.float32([1, -1, -1])
    for points in (hung, hung[(hung[:, 2] < 1.3) & (hung[:, 0] < 20)], hung):
        assert reader.read(points, SceneSettings()).scan.T_scan_level[2, 2] == -1


@pytest.mark.parametrize("seed", range(6))
def test_a_room_is_never_one_object(seed):
    scene = read_scene(random_scan(np.random.default_rng(seed), Catalogue(), "room").points)
    assert not scene.whole and all(each.bounds[3] < 4 or each.categories[1] > 0.5 for each in scene.segments)


@pytest.mark.parametrize("count", [4, 5, 13, 40, 300])
@pytest.mark.parametrize("shape", [(1, 0, 0), (1, 1, 0), (1, 1, 1)])
def test_lines_sheets_and_noise_are_read_without_a_fault(completer, count, shape):
    points = np.random.default_rng(count).normal(size=(count, 3)) * shape + (3, 0, -1)
    for given in ({}, {"labels": np.arange(count) % 3}, {"viewpoint": None}):
        objects = completer.complete_scene(points, **given)
        assert all(np.isfinite(each.points).all() and 0 <= each.score <= 1 for each in objects)


def test_the_score_falls_as_an_object_is_hidden():
    scene = on_a_table([placed(crate(0.12, 0.16, 0.12), 0.1, 0, TABLE_M)])
    screened = replace(scene, background=[*scene.background, placed(crate(0.02, 0.3, 0.3), -0.05, 0.11, TABLE_M)])
    scores = [
        read_scene(frame.points, labels=frame.labels + 1).segments[0].score
        for frame in (scene.frame(0), screened.frame(0))
    ]
    assert scores[0] > 0.8 and scores[1] < scores[0] - 0.1


def test_a_lidar_hung_upside_down_finds_the_same_objects(completer, drive):
    hung = drive[0].points * np.float32([1, -1, -1])
    told, found = ([each.box[:3] for each in completer.complete_scene(hung, up=up)] for up in ((0, 0, -1), None))
    assert len(told)
    np.testing.assert_allclose(found, told, atol=0.1)
