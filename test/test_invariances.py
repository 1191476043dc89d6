"""Answers must not depend on point order, units, where the scan lies, or how far that is from the origin."""

import numpy as np
import pytest
from helpers.object_scans import object_scan
from helpers.organ_scans import MESH, case, registrar
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from pointtta_ros import Completer, Registrar
from pointtta_ros.completion.simulation.scenes import table_top
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation

MOVES = ["none", "upright", "tumbled", "map"]


def drawn(move, points, seed):
    """A seeded move of that kind, and the points moved by it and shuffled."""
    rng = np.random.default_rng(seed)
    T = {
        "none": np.eye(4),
        "upright": rigid(yaw_rotation(rng.uniform(0, 2 * np.pi)), rng.uniform(-9, 9, 3)),
        "tumbled": rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.uniform(-9, 9, 3)),
        "map": rigid(np.eye(3), rng.uniform(1e6, 6e6, 3) * (1, 1, 1e-4)),
    }[move]
    return T, transformed(T, rng.permutation(points.astype(float)))


@pytest.fixture(scope="module")
def completer():
    return Completer(device="cpu")


@pytest.fixture(scope="module", params=[0, 1])
def completed(request, completer):
    scan, _ = object_scan(("chair", "car")[request.param], request.param)
    return request.param, scan, cKDTree(completer.complete(scan.points, viewpoint=scan.eye).points)


@pytest.mark.parametrize("move", MOVES)
def test_an_object_moves_with_its_scan(completer, completed, move):
    seed, scan, expected = completed
    T, points = drawn(move, scan.points, seed)
    done = completer.complete(points, viewpoint=transformed(T, scan.eye), up=T[:3, 2])
    assert expected.query(transformed(inverse(T), done.points))[0].mean() < (1e-4 if move == "none" else 0.006)


@pytest.mark.parametrize("scale", [0.1, 4.0])
def test_an_object_grows_with_its_scan(completer, completed, scale):
    _, scan, expected = completed
    assert (
        expected.query(completer.complete(scan.points * scale, viewpoint=scan.eye * scale).points / scale)[0].mean()
        < 0.006
    )


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("tells_viewpoint", [True, False])
def test_a_scene_moves_with_its_scan(move, tells_viewpoint):
    completer, scan = Completer(device="cpu", steps=0), table_top(objects=3, points=30_000).frame(0).points
    T, points = drawn(move, scan, 2)
    viewpoint = T[:3, 3] if tells_viewpoint else (0, 0, 0)
    expected, found = (
        np.array([each.T_scan_object[:3, 3] for each in objects])
        for objects in (completer.complete_scene(scan), completer.complete_scene(points, viewpoint=viewpoint))
    )
    assert len(found) == len(expected) == 3
    assert cKDTree(expected).query(transformed(inverse(T), found))[0].max() < (1e-4 if move == "none" else 0.025)


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("kind", "most_m"), [("view", 0.0005), ("crop", 0.002), ("theatre", 0.003)])
def test_the_organ_moves_with_its_scan(kind, most_m, move):
    scan, finder = case(kind), registrar()
    T, points = drawn(move, scan.points, 3)
    fit = finder.register(scan.points, scan.viewpoint)
    moved = finder.register(points, None if scan.viewpoint is None else transformed(T, np.array(scan.viewpoint)))
    assert moved.accepted == fit.accepted
    for before, after in ((fit, moved), (finder.deform(scan.points, fit), finder.deform(points, moved))):
        apart = transformed(T, before.apply(scan.targets_model)) - after.apply(scan.targets_model)
        assert np.linalg.norm(apart, axis=1).mean() < most_m


@pytest.mark.parametrize(("units", "scale"), [("mm", 1000), ("cm", 100), ("auto", 1000)])
def test_the_units_of_the_mesh_change_nothing(units, scale):
    scan, other = case("view"), Registrar((MESH[0] * scale, MESH[1]), mesh_units=units, device="cpu", method="search")
    placed = [each.register(scan.points).apply(scan.targets_model) for each in (registrar(), other)]
    assert np.abs(placed[0] - placed[1]).max() < 0.0005
