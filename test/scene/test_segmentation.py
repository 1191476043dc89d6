from pathlib import Path

import numpy as np
import pytest
from helpers.scenes import read_scene
from scipy.spatial.transform import Rotation

from pointtta_ros import InputError
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.completion.simulation.scenes import BACKGROUND, street
from pointtta_ros.geometry.transforms import rigid, transformed, yaw_rotation

SCANS = Path(__file__).parents[3] / "shared/data/scans"


def found(frame, points=None, settings=None, **context):
    """The true object behind each segment, which must hold hardly anything else."""
    scene = read_scene(frame.points if points is None else points, settings or SceneSettings(), **context)
    labels = [int(np.median(frame.labels[each.rows])) for each in scene.segments]
    assert all(
        (frame.labels[each.rows] == label).mean() > 0.95 for each, label in zip(scene.segments, labels, strict=True)
    )
    return sorted(labels)


@pytest.mark.parametrize(("slope", "index"), [(0.0, 0), (0.15, 25), (-0.1, 28)])
def test_vehicles_are_found_on_slopes_and_nothing_else(slope, index):
    frame = street(1, objects=10, points=60_000, slope=slope).frame(index)
    labels = found(frame)
    assert BACKGROUND not in labels and len(set(labels)) == len(labels)
    assert set(labels) >= set(np.flatnonzero(np.bincount(frame.labels + 1)[1:] > 150))


def test_skipped_proposals_are_counted_and_can_be_kept(drive):
    assert read_scene(drive[0].points, SceneSettings(min_score=1)).skipped["low score"] >= 3
    assert BACKGROUND in found(drive[0], settings=SceneSettings(skip_background=False))


def test_up_comes_from_the_table_in_an_optical_frame(table):
    assert found(table) == [0, 1, 2]
    assert read_scene(table.points, SceneSettings()).scan.T_scan_level[:3, 2] @ table.T_world_sensor[2, :3] > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_a_scan_may_be_any_way_up(drive, table, seed):
    T = rigid(Rotation.random(random_state=seed).as_matrix(), (5, -2, 1))
    for frame in (drive[0], table):
        assert found(frame, transformed(T, frame.points), viewpoint=T[:3, 3]) == [0, 1, 2]


@pytest.mark.parametrize("origin", [(4e5, 5.7e6, 100), (30, -20, 0), (0, 0, 0)])
def test_a_scan_saved_in_a_map_frame_needs_no_viewpoint(drive, table, origin):
    for frame in (drive[0], table):
        points = transformed(rigid(yaw_rotation(1.0), origin) @ frame.T_base_sensor, frame.points)
        assert [label for label in found(frame, points, SceneSettings(min_score=0.5)) if label != BACKGROUND] == [
            0,
            1,
            2,
        ]


def test_range_region_and_body_keep_points_out(drive):
    frame = drive[0]
    assert found(frame, settings=SceneSettings(max_range_m=14)) == [1, 2]
    assert set(found(frame, settings=SceneSettings(min_range_m=14))) - {BACKGROUND} == {0}
    left = (-30, 0, -1, 30, 9, 3)  # in the base frame
    assert found(frame, settings=SceneSettings(region=left), T_base_sensor=frame.T_base_sensor) == [0, 2]
    assert found(frame, settings=SceneSettings(body=left), T_base_sensor=frame.T_base_sensor) == [1]
    assert found(frame, settings=SceneSettings(region=(500, 0, 0, 501, 1, 1))) == []
    assert len(found(frame, settings=SceneSettings(max_objects=2))) == 2


def test_given_boxes_replace_clustering(completer, drive):
    frame = drive[0]
    boxes = np.vstack([[0, 0, 30, 1, 1, 1, 0], frame.boxes[1]])
    (done,) = completer.complete_scene(frame.points, boxes)
    assert done.box_index == 1 and (frame.labels[done.scan_rows] == 1).all()
    assert completer.summary.skipped == {"empty box": 1}
    assert completer.complete_scene(frame.points, []) == []


def test_an_object_alone_is_completed_whole(completer, car, table):
    for points in (car[0], car[0] - (car[0].min(0) + car[0].max(0)) / 2, table.points[table.labels == 2]):
        (done,) = completer.complete_scene(points)
        assert len(done.points) == 16384 and len(done.scan_rows) == len(points)


def test_nothing_is_made_of_a_bare_floor_or_a_few_points(completer, drive):
    road = drive[0].points[drive[0].points[:, 2] < -1.7]
    bare_table = np.random.default_rng(0).uniform((0.3, -0.4, -0.5), (1, 0.4, -0.499), (5000, 3))
    for points in (road, bare_table, road[:1], road[:5], np.ones((99, 3))):
        assert completer.complete_scene(points) == []


def test_millimetres_are_refused_with_the_fix(completer, table):
    with pytest.raises(InputError, match="divide it by 1000"):
        completer.complete_scene(table.points * 1000)


def test_a_scene_is_completed_nearest_first_under_the_cap_in_any_order(completer, drive):
    frame = drive[0]
    completer.configure(completer.settings.replace(max_output_points=9000, large_for="all"))
    objects = completer.complete_scene(frame.points)
    ranges, counts = [np.linalg.norm(each.box[:3]) for each in objects], [len(each.points) for each in objects]
    assert ranges == sorted(ranges) and 8000 < sum(counts) <= 9000 and counts[0] > counts[-1]
    assert all(np.linalg.norm(frame.boxes[:, :3] - each.box[:3], axis=1).min() < 0.5 for each in objects)
    shuffled = completer.complete_scene(np.random.default_rng(0).permutation(frame.points))
    assert all(np.array_equal(a.points, b.points) for a, b in zip(objects, shuffled, strict=True))


@pytest.mark.skipif(not SCANS.exists(), reason="needs the shared scans")
def test_a_real_mug_on_a_table(completer):
    (mug,) = completer.complete_scene(np.loadtxt(SCANS / "sensors/table_mug.pcd", skiprows=11))
    assert np.allclose(mug.box[3:6], (0.13, 0.085, 0.11), atol=0.025)
