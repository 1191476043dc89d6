import numpy as np
import pytest
from helpers.organ_scans import MESH, case, specimen
from helpers.surfaces import binary_stl, rows, saved, text_ply

from benchmarks.studies import elastic_priors, phantom, tracking_runs
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.simulation import random_deformation

pytest.importorskip("open3d")
OPTIONS = {"device": "cpu", "method": "search"}


@pytest.fixture
def folder(tmp_path):
    return saved(tmp_path / "organ.stl", binary_stl(MESH[0] * 1000, MESH[1])).parent


def test_tracking_reports_each_organ(folder):
    sequences, sweeps, hazards = tracking_runs.evaluate(folder, tracking_runs.TrackingSettings(frames=3, **OPTIONS))
    assert (sequences.rows[0]["organ"], sequences.rows[0]["accepted_share"]) == ("organ.stl", 1)
    assert "swept_share" in sweeps.columns
    assert [row["hazard"] for row in hazards.rows] == ["lift", "occluder", "drape", "frozen"]


def test_the_default_prior_beats_the_rigid_pose(folder, monkeypatch):
    monkeypatch.setattr(elastic_priors, "REPEATS", 1)
    (table,) = elastic_priors.evaluate(folder, tracking_runs.OrganSettings(**OPTIONS))
    rigid, *priors = (np.mean(list(row.values())[1:]) for row in table.rows)
    assert len(priors) == 4
    assert priors[-1] < 0.8 * rigid


def test_a_miniature_phantom(tmp_path, monkeypatch):
    monkeypatch.setattr(phantom, "POSES", 1)
    markers = specimen().interior(64, np.random.default_rng(0))
    bent = random_deformation(markers, 0.006, np.random.default_rng(0))
    saved(tmp_path / "preop.ply", text_ply(MESH[0] * 1000, MESH[1]))
    saved(tmp_path / "deformed_ct.ply", text_ply(bent(MESH[0]) * 1000, MESH[1]))
    saved(tmp_path / "scan_full.ply", text_ply(bent(specimen().points[:2000]) * 1000))
    saved(
        tmp_path / "fiducials.csv",
        "pre_x,pre_y,pre_z,post_x,post_y,post_z\n" + rows(np.c_[markers, bent(markers)] * 1000).replace(" ", ","),
    )
    (table,) = phantom.evaluate(tmp_path, RegistrationSettings(**OPTIONS))
    assert [row["accepted_share"] for row in table.rows] == [1] * 6
    assert all(row["elastic_mm"] < 0.7 * row["rigid_mm"] for row in table.rows)


def test_the_open3d_peer_registers_a_clean_view():
    from benchmarks.timing.open3d_baseline import Open3dRegistrar

    truth, peer = case("view"), Open3dRegistrar(*MESH)
    assert min(np.abs(peer.register(truth.points) - truth.T_scan_model).max() for _ in range(3)) < 0.01
