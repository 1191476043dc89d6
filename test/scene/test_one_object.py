import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from pointtta_ros import Completer, InputError
from pointtta_ros.completion.meshing import closed_mesh
from pointtta_ros.completion.scene.viewpoints import eye_for
from pointtta_ros.geometry.sampling import unit


def gap(points, to):
    return cKDTree(to).query(points[:3000] if len(points) < 16384 else points[::5])[0].mean()


def test_the_hidden_side_is_filled_in(completer, car):
    points, box, truth = car
    done = completer.complete(points, box)
    assert done.points.shape == done.normals.shape == (16384, 3)
    assert gap(truth, done.points) < 0.25 * gap(truth, points)
    assert gap(done.points, truth) < 0.08
    assert np.abs(done.box - box).max() < 0.3
    assert np.allclose(np.linalg.norm(done.normals, axis=1), 1, atol=1e-2)
    assert (done.confidence >= 0).all() and (done.confidence <= 1).all()


def test_measured_points_come_back_unchanged_but_for_strays(completer, car):
    stray = car[0][0] + np.float32([0, 0, 2.5])
    done = completer.complete(np.vstack([car[0], stray]), car[1])
    measured = done.points[~done.inferred]
    assert cKDTree(car[0]).query(measured)[0].max() == 0
    assert len(measured) > 0.95 * len(car[0])


def test_points_that_the_network_flings_out_are_not_published(completer, car, monkeypatch):
    complete = completer.model.complete

    def flinging(scans):
        (shape,) = complete(scans)
        shape.points[[5, 3000, 9000]] += np.float32([[0, 0, 4], [9, 0, 0], [0, -7, 0]])
        return [shape]

    monkeypatch.setattr(completer.model, "complete", flinging)
    done = completer.complete(*car[:2])
    assert len(done.points) == 16384
    assert cKDTree(car[2]).query(done.points)[0].max() < 1


def test_order_repeats_and_missed_returns_change_nothing(completer, car):
    missed = np.float32([[0, 0, 0], [np.nan, 1, 1], [np.inf, 0, 1]])
    messy = np.random.default_rng(0).permutation(np.vstack([car[0], car[0][:50], missed]))
    assert np.array_equal(completer.complete(messy).points, completer.complete(car[0]).points)


def test_map_coordinates_lose_no_precision(completer, car):
    points, offset = car[0].astype(float), np.array([4e5, 5.7e6, 120.0])
    near = completer.complete(points).points
    assert gap(completer.complete(points + offset, viewpoint=offset).points - offset, near) < 1e-3
    assert gap(completer.complete(points + offset).points - offset, car[2]) < 0.3


def test_a_box_with_a_quaternion_says_which_way_is_up(completer, car):
    points, box, _ = car
    turn = Rotation.from_euler("xyz", (-1.2, 0.3, 0.5))
    turned_box = [*turn.apply(box[:3]), *box[3:6], *(turn * Rotation.from_euler("z", box[6])).as_quat()]
    done = completer.complete(turn.apply(points), turned_box)
    assert gap(turn.inv().apply(done.points), completer.complete(points, box).points) < 0.03
    assert np.allclose(done.T_scan_object[:3, 2], turn.apply([0, 0, 1]))


def test_an_object_saved_about_its_centre_gets_an_eye_on_its_seen_side(car):
    middle = (car[0].min(0) + car[0].max(0)) / 2
    assert unit(eye_for(car[0] - middle, sensor_known=True)) @ unit(-middle) > 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": []}, "empty"),
        ({"points": np.full((9, 3), np.nan)}, "NaN"),
        ({"points": np.ones((99, 3))}, "distinct"),
        ({"points": np.ones((9, 4))}, "N x 3"),
        ({"points": "scan.pcd"}, "numbers"),
        ({"points": np.broadcast_to(1.0, (30_000_000, 3))}, "limit"),
        ({"box": [0, 0, 0, 1, 1]}, "a box is"),
        ({"box": [0, 0, 0, 1, 0, 1, 0]}, "positive"),
        ({"box": [90, 0, 0, 4, 2, 1, 0]}, "nowhere near"),
        ({"up": (0, 0, 0)}, "direction"),
        ({"viewpoint": (0, np.nan, 0)}, "finite"),
    ],
)
def test_bad_input_is_named(completer, car, arguments, message):
    with pytest.raises(InputError, match=message):
        completer.complete(**{"points": car[0]} | arguments)


def test_settings_are_checked(completer):
    with pytest.raises(InputError, match="did you mean 'steps'"):
        Completer(step=2)
    with pytest.raises(InputError, match="region"):
        Completer(region=(1, 0, 0, 0, 1, 1))
    with pytest.raises(InputError, match="continual cannot change"):
        completer.configure(completer.settings.replace(continual=True))


@pytest.mark.parametrize("radii", [(1.0, 0.6, 0.4), (1.0, 1.0, 1e-4)])
def test_a_mesh_is_closed_outward_and_tight(radii):
    points = unit(np.random.default_rng(0).normal(size=(16384, 3))) * radii
    vertices, faces = closed_mesh(points)
    edges = {tuple(edge) for edge in np.concatenate([faces[:, [0, 1]], faces[:, [1, 2]], faces[:, [2, 0]]]).tolist()}
    assert len(edges) == 3 * len(faces) and all((b, a) in edges for a, b in edges)
    assert 0 < np.linalg.det(vertices[faces]).sum() / 6 == pytest.approx(4.19 * np.prod(radii), abs=0.16)
    assert gap(points, vertices) < 0.04


def test_the_mesh_is_in_the_callers_frame(completer, car):
    completer.configure(completer.settings.replace(mesh=True))
    done = completer.complete(car[0], car[1])
    assert gap(done.mesh.vertices, done.points) < 0.08
