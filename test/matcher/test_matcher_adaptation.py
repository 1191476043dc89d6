"""Each method on a shift whose answer is known."""

import numpy as np
import pytest
import torch
from helpers.matchers import case, specimen, tensors
from torch import nn

from pointtta_ros.registration.learned.adaptation.base import EncodedCloud, Moments, Pair
from pointtta_ros.registration.learned.adaptation.layer_norm import LayerNormCalibration
from pointtta_ros.registration.learned.adaptation.pea import EmbeddingAlignment, inverse_root
from pointtta_ros.registration.learned.adaptation.point_tta import RATE, STEPS, adapted, redrawing_loss
from pointtta_ros.registration.learned.adaptation.purge_gate import PurgeGate, standardised
from pointtta_ros.registration.learned.adaptation.source_statistics import source_statistics
from pointtta_ros.registration.learned.matcher.pyramid import build_pyramid, pack
from pointtta_ros.registration.learned.matcher.storage import load_matcher


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def pyramids():
    organ, view, config = specimen(), case("view"), load_matcher()[0].config
    scan = (view.points - view.points.mean(0)) / organ.radius_m
    return build_pyramid(organ.points / organ.radius_m, organ.normals, config), build_pyramid(
        scan, -view.points, config
    )


@pytest.fixture(scope="module")
def pair(pyramids):
    matcher = load_matcher()[0].requires_grad_(False)
    return Pair(matcher, *(EncodedCloud.of(matcher, tensors(pack([each], matcher.config))) for each in pyramids))


def test_moments_are_cumulative_and_then_a_moving_average():
    moments, means = Moments(*torch.zeros(3)), []
    for value in (4.0, 2.0, 0.0, 2.0, 10.0):
        moments = moments.updated(torch.tensor(value), torch.tensor(0.0), torch.tensor(10), momentum=0.25)
        means.append(moments.mean.item())
    assert means == pytest.approx([4, 3, 2, 2, 4])


def test_ln_gives_each_side_its_own_source_moments():
    source = {"ln_mean": torch.randn(6, 2, 8), "ln_variance": torch.rand(6, 2, 8) + 0.5}
    method, norm = LayerNormCalibration(source), nn.LayerNorm(8).requires_grad_(False)
    norm.weight[3] = -1
    x, valid = torch.randn(1, 300, 8) * torch.rand(8) + torch.randn(8), torch.arange(300)[None] < 200
    x[~valid] = 50 * torch.randn(8)
    for side in (0, 1):
        y = method.calibrate(2, side, norm, x, valid, Moments(*(each[2, side] for each in method.start())))[0][valid]
        assert torch.allclose(y.mean(0), source["ln_mean"][2, side], atol=1e-3)
        assert torch.allclose(y.var(0, correction=0), source["ln_variance"][2, side], rtol=1e-2)
        assert np.corrcoef(y[:, 3], norm(x)[valid][:, 3])[0, 1] > 0.999


def test_ln_changes_nothing_when_the_pair_is_the_source(pair, pyramids):
    method = LayerNormCalibration(source_statistics(pair.matcher, [tensors(pack(pyramids, pair.matcher.config))], 1))
    solution, state = method(pair, method.start())
    assert torch.allclose(solution.poses[0, 0], pair.solve().poses[0, 0], atol=0.01)
    assert state[2][0].tolist() == [len(each.points[3]) for each in pyramids]


def test_inverse_root_holds_for_a_nearly_singular_covariance():
    axes, values = torch.linalg.qr(torch.randn(64, 64).double())[0], torch.logspace(-8, 3, 64).double()
    expected = axes * (values + 1e-6).rsqrt() @ axes.T
    assert torch.allclose(inverse_root(axes * values @ axes.T), expected, atol=1e-2)


def test_pea_undoes_a_planted_affine_shift():
    axes = torch.linalg.qr(torch.randn(8, 8))[0]
    root, mean = axes * torch.linspace(0.5, 2, 8) @ axes.T, torch.randn(8)
    clean = torch.randn(40_000, 8) @ root + mean
    shifted = clean @ (axes * torch.linspace(3, 0.4, 8) @ axes.T) + 5
    method = EmbeddingAlignment({"pea_mean": mean, "pea_root": root})
    shifted[30_000:] = 1e3
    aligned = method.align(shifted, torch.arange(40_000) < 30_000, Moments(*method.start()))[0]
    assert (aligned - clean)[:30_000].abs().mean() < 0.03


def test_purge_gate_drops_the_planted_tokens_first():
    tokens, valid = torch.linspace(-2, 2, 32) + 0.1 * torch.randn(60, 32), torch.arange(60) < 50
    deviation, mean = torch.std_mean(standardised(tokens), 0)
    planted = [3, 11, 20, 21, 47]
    tokens[planted], tokens[50:] = torch.randn(5, 32), torch.randn(10, 32)
    tokens[5] = 7 * tokens[5] + 3  # a token's own gain and offset do not count
    kept = PurgeGate({"purge_mean": mean, "purge_deviation": deviation}).survivors(tokens, valid)
    assert kept.sum(1).tolist() == [50, 45, 25]
    assert (valid & ~kept[1]).nonzero()[:, 0].tolist() == planted


def test_purge_gate_never_lowers_the_inlier_ratio(pair):
    solution = PurgeGate(load_matcher()[1])(pair, ())[0]
    assert solution.inlier_ratios[0, 0] >= pair.solve().inlier_ratios[0, 0] - 0.002


def test_point_tta_descends_its_loss_on_a_copy(pair):
    matcher, packed = pair.matcher, pair.scan.packed
    before = {name: each.clone() for name, each in matcher.encoder.named_parameters()}
    after = adapted(matcher, [packed])
    assert all(torch.equal(each, before[name]) for name, each in matcher.encoder.named_parameters())
    name = "token_head.1.weight"
    weight = before[name].requires_grad_()
    slope = torch.autograd.grad(redrawing_loss(matcher, matcher.encode(packed, {name: weight})).mean(), weight)[0]
    expected = -STEPS * RATE * slope
    assert (after[name] - weight - expected).norm() < 0.2 * expected.norm()
