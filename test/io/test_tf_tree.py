import numpy as np
import pytest
from helpers.messages import ns, received, tf

from pointtta_ros.geometry.transforms import inverse, rigid, yaw_rotation
from pointtta_ros.io import tf_tree
from pointtta_ros.io.tf_tree import MissingTransform, TfTree

T_BASE_LIDAR = rigid(yaw_rotation(0.3), (1, 0, 2))
T_BASE_CAMERA = rigid(yaw_rotation(-1.0), (0, 1, 1))


def driving(time_s):
    return rigid(yaw_rotation(3.0 + 0.2 * time_s), (time_s, 0, 0))


@pytest.fixture
def tree():
    tree = TfTree(keep_s=10)
    tree.add_message(received(tf("/base", "/lidar", T_BASE_LIDAR)), static=True)
    tree.add("base", "camera", T_BASE_CAMERA)
    for time_s in (5.0, 6.0, 5.5):
        tree.add_message(received(tf("odom", "base", driving(time_s), time_s)))
    return tree


def test_chains_interpolate_and_invert(tree):
    np.testing.assert_allclose(tree.lookup("odom", "lidar", ns(5.7)), driving(5.7) @ T_BASE_LIDAR, atol=1e-9)
    np.testing.assert_allclose(tree.lookup("lidar", "odom", ns(5.2)), inverse(driving(5.2) @ T_BASE_LIDAR), atol=1e-9)


def test_static_frames_hold_at_any_time_whatever_moves_above_them(tree):
    np.testing.assert_allclose(tree.lookup("camera", "lidar", ns(99)), inverse(T_BASE_CAMERA) @ T_BASE_LIDAR, atol=1e-9)


def test_zero_means_latest(tree):
    np.testing.assert_allclose(tree.lookup("odom", "base", 0), driving(6.0), atol=1e-9)


@pytest.mark.parametrize(("target", "time_s"), [("odom", 6.01), ("odom", 4.9), ("map", 5.5)])
def test_never_extrapolates_or_assumes_identity(tree, target, time_s):
    with pytest.raises(MissingTransform, match=f"from 'lidar' to '{target}'"):
        tree.lookup(target, "lidar", ns(time_s))


def test_a_looped_bag_replaces_the_old_timeline(tree):
    tree.add("odom", "base", driving(0), ns(1))
    with pytest.raises(MissingTransform):
        tree.lookup("odom", "base", ns(3))


def test_clearing_keeps_static_frames(tree):
    tree.clear()
    assert tree.frames == {"base", "lidar", "camera"}


def test_old_samples_and_frames_are_forgotten(tree, monkeypatch):
    tree.add("odom", "base", driving(20), ns(20))
    with pytest.raises(MissingTransform):
        tree.lookup("odom", "base", ns(6))
    monkeypatch.setattr(tf_tree, "MAX_FRAMES", 10)
    for index in range(50):
        tree.add("odom", f"person_{index}", np.eye(4), ns(index / 10))
    assert len(tree.frames) == 11
    assert {"lidar", "base", "person_49"} <= tree.frames


def test_invalid_transforms_and_loops_do_no_harm(tree):
    tree.add_message(received(tf("odom", "base", rigid(np.eye(3), (np.nan, 0, 0)), 7.0)))
    np.testing.assert_allclose(tree.lookup("odom", "base"), driving(6.0), atol=1e-9)
    tree.add("lidar", "odom", np.eye(4))
    with pytest.raises(MissingTransform):
        tree.lookup("map", "lidar")
