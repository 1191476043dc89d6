import numpy as np
import pytest
from helpers.matchers import case, specimen
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from benchmarks.studies.case_files import read_cases, write_cases
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.sampling import sample_surface, unit, voxel_means
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.simulation import Specimen, procedural_organ, random_deformation
from pointtta_ros.registration.simulation.views import visible_rows


def ball(count=20_000):
    normals = unit(np.random.default_rng(0).normal(size=(count, 3)))
    return Specimen(0.05 * normals, normals)


@pytest.mark.parametrize("seed", range(5))
def test_procedural_organs_are_closed_outward_and_liver_sized(seed):
    vertices, faces = procedural_organ(seed)
    edges = {tuple(edge) for edge in faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)}
    assert all((b, a) in edges for a, b in edges)
    assert 700 < np.linalg.det(vertices[faces]).sum() / 6 * 1e6 < 3000


def test_samples_follow_area_and_voxels_average_all_columns():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 5], [3, 0, 5], [0, 1, 5]])
    points, normals = sample_surface(vertices, np.array([[0, 1, 2], [3, 4, 5]]), 4000, np.random.default_rng(0))
    means, counts = voxel_means(np.c_[points, normals], 4.0)
    assert counts.tolist() == [1000, 3000]
    assert means == pytest.approx(np.array([[1 / 3, 1 / 3, 0, 0, 0, 1], [1, 1 / 3, 5, 0, 0, 1]]), abs=0.04)


def test_interior_points_are_inside():
    assert np.linalg.norm(ball().interior(64, np.random.default_rng(0)), axis=1).max() < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_a_deformation_has_its_size_and_no_rigid_part(seed):
    rng = np.random.default_rng(seed)
    targets = specimen().interior(64, rng)
    moved = random_deformation(targets, 0.008, rng)(targets)
    assert np.sqrt(((moved - targets) ** 2).sum(1).mean()) == pytest.approx(0.008)
    assert Rotation.align_vectors(moved - moved.mean(0), targets - targets.mean(0))[0].magnitude() < 1e-6


def test_a_near_ball_hides_a_far_one():
    near, far = (ball().points + np.array([0, 0, depth]) for depth in (0.15, 0.35))
    rows = visible_rows(np.concatenate([near, far]), np.tile(ball().normals, (2, 1)))
    assert (rows >= len(near)).mean() < 0.01
    assert len(rows) / len(near) == pytest.approx(0.29, abs=0.04)


def test_a_view_lies_on_the_posed_organ():
    view = case("view")
    assert transformed(view.T_scan_model, view.rest) == pytest.approx(view.points)
    assert view.visible >= 0.08
    assert (view.points[:, 2] > 0).all()


def test_theatre_clutter_is_labelled_and_off_the_organ():
    theatre = case("theatre")
    clutter = theatre.organ_share < 0.5
    assert 0.05 < clutter.mean() < 0.5
    assert np.median(cKDTree(theatre.points[~clutter]).query(theatre.points[clutter])[0]) > 0.005


def test_case_files_round_trip(tmp_path):
    write_cases(
        tmp_path / "view.npz", {"a.ply": Specimen(specimen().points[:4000], specimen().normals[:4000])}, "view", 1
    )
    cases = read_cases(tmp_path / "view.npz")
    assert len({(each.corruption, each.severity) for each in cases}) == 40
    assert transformed(cases[7].T_scan_model, cases[7].targets_model) == pytest.approx(cases[7].targets_scan, abs=1e-6)
    np.savez(tmp_path / "other.npz", points=np.zeros(3))
    with pytest.raises(InputError, match="not a file of registration cases"):
        read_cases(tmp_path / "other.npz")
