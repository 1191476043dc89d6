import numpy as np
import pytest
from helpers.scenes import TABLE_M, crate, f_measures, on_a_table, placed, read_scene
from scipy.spatial import cKDTree

from pointtta_ros import InputError
from pointtta_ros.geometry.sampling import unit


def test_labelled_instances_are_completed_and_keep_their_numbers(completer, table):
    labels = np.array([0, 7, 0, 70_000])[table.labels + 1]
    for objects in (
        completer.complete_scene(table.points, labels=labels),
        completer.track(table.points, 0, labels=labels),
    ):
        assert sorted(each.label for each in objects) == [7, 70_000]
        assert all((labels[each.scan_rows] == each.label).all() and each.inferred.any() for each in objects)
    assert np.isin(np.flatnonzero(table.labels == 1), completer.summary.unexplained_rows).mean() > 0.9
    assert completer.complete_scene(table.points, labels=0 * labels) == []
    assert completer.complete_scene(table.points)[0].label is None


def test_a_mask_that_leaks_onto_the_table_and_the_background_is_cleaned():
    scene = on_a_table([placed(crate(0.08, 0.12, 0.2), 0.2, 0, TABLE_M)])
    scene.background.append(placed(crate(0.1, 3, 2), 0.9, 0))
    frame = scene.frame(0)
    rays = unit(frame.points)
    leaky = cKDTree(rays[frame.labels == 0]).query(rays)[0] < 0.03
    leaky[np.linalg.norm(rays - rays[0], axis=1) < 0.08] = True  # and a blot far away
    assert f_measures(frame, [np.flatnonzero(leaky)]) < 0.8
    (segment,) = read_scene(frame.points, labels=leaky).segments
    assert f_measures(frame, [segment.all_rows]) > 0.95


def test_a_labelled_card_is_kept_though_it_is_as_flat_as_the_table():
    frame = on_a_table([placed(crate(0.09, 0.06, 0.001), 0, 0, TABLE_M)]).frame(0)
    (segment,) = read_scene(frame.points, labels=frame.labels + 1).segments
    assert f_measures(frame, [segment.all_rows]) > 0.95


def test_labels_stay_with_their_rows_past_missed_returns_and_may_be_floats(table):
    points = np.insert(table.points, slice(0, None, 50), np.nan, axis=0)
    labels = np.insert(np.where(table.labels < 0, np.nan, table.labels + 1.0), slice(0, None, 50), 9)
    segments = read_scene(points, labels=labels).segments
    assert sorted(each.label for each in segments) == [1, 2, 3]
    assert all((labels[each.all_rows] == each.label).all() for each in segments)


@pytest.mark.parametrize(
    ("labels", "boxes", "message"),
    [
        (np.ones(7), None, "each of the 30,000 points"),
        (np.full(30_000, "mug"), None, "whole number"),
        (np.full(30_000, 0.5), None, "whole numbers"),
        (np.full(30_000, np.inf), None, "whole numbers"),
        (np.arange(30_000), None, "limit of 4,096"),
        (np.ones(30_000), [], "not both"),
    ],
)
def test_bad_labels_are_named(table, labels, boxes, message):
    with pytest.raises(InputError, match=message):
        read_scene(table.points, labels=labels, boxes=boxes)
