"""How the matcher's proposals are used. A scripted matcher stands in, so that each kind of proposal occurs."""

import numpy as np
import pytest
from helpers.organ_scans import MESH, case, error_mm, registrar

from pointtta_ros import InputError, Registrar
from pointtta_ros.geometry.transforms import rigid, yaw_rotation
from pointtta_ros.registration.elastic.posterior import centred_pose
from pointtta_ros.registration.learned import proposer as learned
from pointtta_ros.registration.search.poses import PoseSearch

NOISE = np.random.default_rng(0).uniform((-0.08, -0.08, 0.1), (0.08, 0.08, 0.26), (900, 3))


class Scripted:
    def __init__(self, *poses):
        self.poses, self.calls = np.array(poses), []

    def propose(self, points, viewpoint):
        self.calls.append("propose")
        return learned.PoseProposals(self.poses, np.ones(len(self.poses)), np.ones(len(points)), ())

    def commit(self):
        self.calls.append("commit")

    def reset(self):
        self.calls.append("reset")


@pytest.fixture
def scripted(monkeypatch):
    def make(method, *poses):
        matcher = Scripted(*poses)
        monkeypatch.setattr(learned, "LearnedMatcher", lambda *_: matcher)
        return Registrar(MESH, device="cpu", method=method), matcher

    return make


def test_auto_asks_only_in_doubt_and_a_refused_frame_teaches_nothing(scripted):
    truth = case("view")
    finder, matcher = scripted("auto", truth.T_scan_model)
    assert np.array_equal(finder.register(truth.points).T_scan_model, registrar().register(truth.points).T_scan_model)
    assert matcher.calls == []
    assert not finder.register(NOISE).accepted
    assert matcher.calls == ["propose"]
    finder.track([], 5.0)
    finder.track([], 1.0)
    assert matcher.calls[-1] == "reset"


def test_auto_takes_a_pose_that_the_search_missed(scripted, monkeypatch):
    truth, search = case("view"), PoseSearch.__call__

    def blind_spot(self, scan, *more):
        poses, shares = search(self, scan, *more)
        wrong = finder.organ.apart(centred_pose(finder.organ, scan, truth.T_scan_model), poses) > 60
        return poses[wrong], shares[wrong]

    finder, matcher = scripted("auto", truth.T_scan_model @ rigid(yaw_rotation(2.0)), truth.T_scan_model)
    monkeypatch.setattr(PoseSearch, "__call__", blind_spot)
    fit = finder.register(truth.points)
    assert (fit.accepted, fit.source, matcher.calls) == (True, "learned", ["propose", "commit"])
    assert error_mm(fit, truth) < 0.2


@pytest.mark.parametrize(("off_m", "code"), [(0.004, ""), (0.012, "uncertain"), (0.06, "contradicted")])
def test_learned_reports_the_matchers_pose_and_its_true_error(scripted, off_m, code):
    truth = case("view")
    pose = rigid(np.eye(3), (off_m, 0, 0)) @ truth.T_scan_model
    finder, matcher = scripted("learned", pose)
    finder.update(max_error_m=0.01)
    fit = finder.register(truth.points)
    assert np.array_equal(fit.T_scan_model, pose)
    assert fit.reason.partition(":")[0] == code
    assert fit.expected_error_m == pytest.approx(off_m, rel=0.05)
    assert fit.covariance[0, 0] == pytest.approx(off_m**2, rel=0.05)
    assert ("commit" in matcher.calls) == fit.accepted


def test_the_shipped_matcher_passes_the_gate():
    truth = case("view")
    fit = registrar(method="learned").register(truth.points)
    assert fit.accepted
    assert error_mm(registrar(method="learned").deform(truth.points, fit), truth) < 0.2
    assert not registrar(method="learned").register(NOISE).accepted


def test_named_weights_that_are_missing_are_an_error(tmp_path):
    with pytest.raises(InputError, match="absent"):
        Registrar(MESH, device="cpu", weights=str(tmp_path / "absent.safetensors"))
