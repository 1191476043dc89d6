import numpy as np
import pytest
from helpers.scenes import crate, on_a_road, placed
from scipy.spatial import cKDTree

from pointtta_ros import InputError
from pointtta_ros.completion.simulation.scenes import street
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.completion.tracking.fusion import Memory, TrackView
from pointtta_ros.completion.ways import SMALL_COST


def by_truth(objects, frame):
    return {int(np.median(frame.labels[each.scan_rows])): each for each in objects}


def ids(objects, frame):
    return {label: each.id for label, each in by_truth(objects, frame).items()}


@pytest.fixture
def scans_seen(completer, monkeypatch):
    """What the network was last given."""
    seen, complete = {}, completer.model.complete
    completer.configure(completer.settings.replace(large_for="all"))

    def spy(scans):
        seen.update(scans=scans)
        return complete(scans)

    monkeypatch.setattr(completer.model, "complete", spy)
    return seen


@pytest.mark.parametrize("odometry", [True, False])
def test_views_fuse_without_smearing_and_ids_last(completer, scans_seen, drive, odometry):
    history = []
    for frame in drive:
        refresh = 3 if frame is drive[-1] else 0
        objects = completer.track(
            frame.points, frame.stamp_s, frame.T_world_sensor if odometry else None, refresh=refresh
        )
        history.append(ids(objects, frame))
    assert len(history[0]) == 3 and all(each == history[0] for each in history)
    assert all(each.views >= 3 for each in objects)
    surfaces = cKDTree(np.concatenate(frame.surfaces))
    for scan in scans_seen["scans"]:  # the oncoming car among them
        assert scan.fused and np.percentile(surfaces.query(scan.points)[0], 98) < 0.1


def test_a_slow_machine_carries_completions_along(completer, drive):
    first = completer.track(drive[0].points, 0.0, refresh=0)
    assert len(first) == 3 and all(each.inferred.sum() > 300 for each in first)
    completer.track(drive[1].points, 0.2, refresh=2)
    for frame in drive[2:]:
        carried = by_truth(completer.track(frame.points, frame.stamp_s, refresh=0), frame)
    assert completer.summary.refreshed == 0
    for label, each in carried.items():
        assert each.inferred.any() and not each.refreshed
        assert np.linalg.norm(each.box[:3] - frame.boxes[label, :3]) < 0.6


def test_the_first_box_reaches_behind_the_seen_end(completer, drive):
    for label, each in by_truth(completer.track(drive[0].points, 0.0, refresh=0), drive[0]).items():
        assert np.linalg.norm(each.box[:3] - drive[0].boxes[label, :3]) < 0.5


def test_new_objects_get_the_small_network_first_and_the_large_one_in_turn(completer, drive):
    completer.configure(completer.settings.replace(large_for="all"))
    spent = []
    for number in range(8):
        objects = completer.track(drive[0].points, number / 10, refresh=0.5)
        assert len(objects) == 3 and all(each.inferred.any() for each in objects)
        spent.append(completer.summary.refresh_spent)
    assert spent == [3 * SMALL_COST, 1, 0, 1, 0, 1, 0, 0]


def test_a_still_scene_costs_no_network_time(completer, table):
    refreshed = []
    for _ in range(3):  # with stamps that never advance, as some drivers send
        objects = completer.track(table.points, 0.0)
        refreshed.append((completer.summary.refreshed, [each.id - objects[0].id for each in objects]))
    assert refreshed == [(3, [0, 1, 2]), (0, [0, 1, 2]), (0, [0, 1, 2])]


@pytest.mark.parametrize("next_stamp_s", [4.0, 60.0, None])
def test_a_time_jump_or_reset_ends_tracks_and_ids_are_not_reused(completer, drive, next_stamp_s):
    before = completer.track(drive[0].points, 5.0, refresh=0)
    if next_stamp_s is None:
        completer.reset()
    after = completer.track(drive[0].points, next_stamp_s or 5.1, refresh=0)
    assert min(each.id for each in after) > max(each.id for each in before)


def test_an_id_outlasts_an_occlusion_and_a_bad_frame(completer, drive):
    before = ids(completer.track(drive[0].points, 0.0, refresh=0), drive[0])
    completer.track(drive[1].points[drive[1].labels != 1], 0.2, refresh=0)
    with pytest.raises(InputError, match="rigid"):
        completer.track(drive[2].points, 0.3, 2 * np.eye(4))
    assert ids(completer.track(drive[2].points, 0.4, refresh=0), drive[2]) == before


def a_car(x, y, **motion):
    return placed(procedural_shape("car", np.random.default_rng(1)), x, y, **motion)


def test_a_new_object_is_unexplained_until_it_is_seen_again(completer):
    one, two = (on_a_road(cars).frame(0) for cars in ([a_car(8, 4)], [a_car(8, 4), a_car(-8, -4)]))
    counts, left = [], []
    for number, frame in enumerate([one, two, one, two, two]):
        objects = completer.track(frame.points, number / 10)
        counts.append(len(objects))
        left.append(np.isin(completer.summary.unexplained_rows, np.flatnonzero(frame.labels == 1)).sum())
    assert counts == [1, 1, 1, 1, 2] and abs(objects[0].id - objects[1].id) == 1
    assert min(left[1], left[3]) > 0.9 * (two.labels == 1).sum() > 10 * left[4]


def test_a_car_coasts_behind_a_wall_and_keeps_its_id_and_size(completer):
    scene = on_a_road([a_car(-13, 12, speed_m_s=10.0)], [placed(crate(4.5, 0.3, 6), 0, 5)])
    history = []
    for frame in map(scene.frame, range(26)):
        (car,) = [
            each for each in completer.track(frame.points, frame.stamp_s, frame.T_world_sensor) if each.box[1] > 9
        ]
        history.append(car)
        assert np.linalg.norm(car.box[:3] - frame.boxes[0, :3]) < 1.0
    hidden = [each for each in history if not len(each.scan_rows)]
    assert len({each.id for each in history}) == 1 and np.ptp([each.box[3] for each in history]) < 0.5
    assert len(hidden) >= 4 and hidden[-1].score < hidden[0].score and all(each.inferred.all() for each in hidden)


def test_a_hidden_car_is_reported_only_while_its_score_lasts(completer):
    completer.configure(completer.settings.replace(min_score=0.5, track_timeout_s=0.5))
    scene = on_a_road([a_car(-13, 12, speed_m_s=10.0)], [placed(crate(4.5, 0.3, 6), 0, 5)])
    frames = map(scene.frame, range(20))
    objects = [each for frame in frames for each in completer.track(frame.points, frame.stamp_s, frame.T_world_sensor)]
    scores = [each.score for each in objects if not len(each.scan_rows)]
    assert scores and min(scores) >= 0.5


def test_an_object_that_is_seen_to_be_gone_is_not_published(completer):
    for number, cars in enumerate([[a_car(8, 4)]] * 3 + [[]]):
        objects = completer.track(on_a_road(cars).frame(0).points, number / 10)
        assert len(objects) == len(cars)


def test_ids_last_at_motorway_speed_without_odometry(completer):
    scene = street(2, objects=6, points=30_000, speed_m_s=28.0, moving=0)
    seen = {}
    for frame in map(scene.frame, range(4)):
        for label, id in ids(completer.track(frame.points, frame.stamp_s, refresh=0), frame).items():
            assert seen.setdefault(label, id) == id
    assert len(seen) >= 5


def test_another_object_in_the_same_place_is_not_fused(completer, scans_seen):
    frames = [street(seed, objects=1, points=40_000, moving=0) for seed in (0, 0)]
    frames[1].objects[0].corners *= (0.8, 0.6, 0.6)
    for index, scene in enumerate(frames):
        frame = scene.frame(index)
        completer.track(frame.points, frame.stamp_s, frame.T_world_sensor)
    assert not scans_seen["scans"][0].fused


def test_memory_is_bounded_and_keeps_views_that_differ():
    memory = Memory()
    for angle in np.linspace(0, 3, 300):
        memory.add(TrackView(np.zeros((1, 3)), [np.cos(angle), np.sin(angle), 0.0]), limit=5)
    angles = [np.arctan2(view.eye[1], view.eye[0]) for view in memory.views]
    assert len(angles) == 5 and angles[-1] == pytest.approx(3) and np.ptp(angles) > 2


def test_continual_mode_is_given_the_earlier_views_and_the_fused_ones(completer, drive, monkeypatch):
    lessons = []
    monkeypatch.setattr(completer, "_settings", completer.settings.replace(continual=True))
    monkeypatch.setattr(completer.model, "learn", lambda *lesson: lessons.append(lesson))
    for frame in drive[::2]:
        completer.track(frame.points, frame.stamp_s, frame.T_world_sensor)
    assert [len(views) for _, views, _ in lessons] == [2]
    for earlier, later in [(view, later) for _, views, later in lessons for view in views]:
        assert later.fused and not earlier.fused and np.linalg.norm(earlier.eye - later.eye) > 2
        assert np.median(cKDTree(later.points).query(earlier.points)[0]) < 0.04


@pytest.mark.parametrize("x_m", [8, 15, 25])
def test_a_new_crate_has_its_own_box_and_no_cars(completer, x_m):
    frame = on_a_road([placed(crate(1.4, 1.4, 1.4), x_m, 2, yaw=0.3)]).frame(0)
    completer.reset()
    (found,) = completer.track(frame.points, 0.0, labels=frame.labels + 1, refresh=0)
    assert found.box[3:6].max() < 2
    assert np.linalg.norm(found.box[:3] - frame.boxes[0, :3]) < 0.5
