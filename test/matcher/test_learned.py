"""The shipped matcher, on organs and scans that it never saw."""

import numpy as np
import pytest
import torch
from helpers.matchers import case, learned, specimen, tre_mm

from pointtta_ros.errors import InputError
from pointtta_ros.learning.checkpoints import save_checkpoint
from pointtta_ros.registration.learned.settings import ADAPTATIONS


@pytest.fixture(scope="module")
def plain():
    return learned(adaptation="none")


@pytest.mark.parametrize("adaptation", ["auto", *ADAPTATIONS])
def test_every_method_finds_the_organ(adaptation):
    crop = case("crop")
    found = learned(adaptation=adaptation).propose(crop.points)
    assert tre_mm(crop, found.poses[0]) < 15
    assert np.linalg.det(found.poses) == pytest.approx(1)
    assert (np.diff(found.inlier_ratios) <= 0).all()


def test_matches_are_in_the_callers_frames(plain):
    view, far = case("view"), np.array([1e6, -2e6, 50.0])
    found = plain.propose(view.points + far, far)
    model, scan, _ = found.matches
    gaps = model @ view.T_scan_model[:3, :3].T + view.T_scan_model[:3, 3] + far - scan
    assert np.median(np.linalg.norm(gaps, axis=1)) < 0.015
    found.poses[0, :3, 3] -= far
    assert tre_mm(view, found.poses[0]) < 10


def test_clutter_gets_low_weights(plain):
    theatre = case("theatre")
    weights = plain.propose(theatre.points, theatre.viewpoint).inlier_weights
    assert weights[theatre.organ_share > 0.5].mean() > 0.8
    assert weights[theatre.organ_share < 0.5].mean() < 0.4


@pytest.mark.parametrize("adaptation", ["ln", "pea"])
def test_only_committed_frames_adapt_and_resets_forget_them(adaptation):
    matcher, view = learned(adaptation=adaptation, continual=True), case("view")

    def scores():
        return matcher.propose(view.points, view.viewpoint).matches[2][:50]

    fresh = scores()
    matcher.propose(case("crop").points)
    assert np.array_equal(scores(), fresh)
    for forget in (matcher.reset, lambda: matcher.set_organ(specimen().points, specimen().normals)):
        matcher.propose(case("crop").points)
        matcher.commit()
        assert not np.allclose(scores(), fresh)
        forget()
        matcher.commit()
        assert np.array_equal(scores(), fresh)


def test_episodic_adaptation_keeps_nothing():
    matcher = learned(adaptation="ln")
    matcher.propose(case("view").points)
    matcher.commit()
    assert not matcher.state[2].any()


@pytest.mark.parametrize(
    "points",
    [
        np.ones((1, 3)),
        np.linspace([0, 0, 0], [0.1, 0, 0], 50),
        np.random.default_rng(0).uniform(-1, 1, (20_000, 3)),
        np.r_[case("view").points, [[1e30, 0, 0]]],
    ],
    ids=["one point", "a line", "a room of noise", "a wild point"],
)
def test_odd_clouds_give_finite_proposals(points):
    found = learned().propose(points)
    assert np.isfinite(found.poses).all()
    assert found.inlier_weights.shape == (len(points),)


def test_bad_input_is_named(plain, tmp_path):
    with pytest.raises(InputError, match="finite"):
        plain.propose(np.full((5, 3), np.nan))
    save_checkpoint(tmp_path / "odd.safetensors", "registration", {}, {"x": torch.ones(1)})
    with pytest.raises(InputError, match="does not hold the matcher"):
        learned(weights=tmp_path / "odd.safetensors")
