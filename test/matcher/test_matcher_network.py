from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.matchers import case, specimen, tensors
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from pointtta_ros.registration.learned.matcher.config import SIZES
from pointtta_ros.registration.learned.matcher.network import Matcher
from pointtta_ros.registration.learned.matcher.poses import Consensus, best_rotation
from pointtta_ros.registration.learned.matcher.pyramid import build_pyramid, pack

TURN = torch.from_numpy(Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix()).float()


@pytest.fixture(scope="module", params=list(SIZES))
def small(request):
    """Each size's layers, on coarse clouds."""
    torch.manual_seed(0)
    config = replace(SIZES[request.param], voxels=(0.15, 0.2, 0.3, 0.5), most=(500, 300, 150, 60), neighbours=12)
    points = specimen().points / specimen().radius_m
    clouds = [build_pyramid(each, None, config) for each in (points, points[points[:, 0] > 0])]
    return Matcher(config).eval().requires_grad_(False), clouds


def test_the_papers_backbone_has_the_published_size():
    matcher = Matcher(SIZES["paper"])
    assert sum(each.numel() for part in (matcher.encoder, matcher.saliency) for each in part.parameters()) == 1_511_408


def test_vectors_turn_with_the_cloud_and_nothing_else_changes(small):
    matcher, clouds = small
    packed = tensors(pack(clouds, matcher.config))
    turned = {name: each @ TURN.T if each.is_floating_point() else each for name, each in packed.items()}
    before, after = matcher(packed, 1)[1], matcher(turned, 1)[1]
    assert (TURN @ before.cloud.vectors - after.cloud.vectors).abs().mean() < 1e-3
    assert (before.tokens - after.tokens).abs().mean() < 1e-3
    assert (before.descriptors - after.descriptors).abs().mean() < 1e-3
    assert before.tokens[0].std(0).mean() > 1e-2


def test_padding_changes_nothing(small):
    matcher, clouds = small
    exact, padded = (
        matcher(tensors(pack(clouds, matcher.config, room)), 1)[1] for room in (None, [999, 600, 300, 120])
    )
    for name, valid in [("descriptors", "valid"), ("tokens", "token_valid")]:
        first, second = (getattr(each, name)[getattr(each.cloud, valid)] for each in (exact, padded))
        assert torch.allclose(first, second, atol=1e-3)


def test_normals_face_outward_without_a_viewpoint():
    crop, organ = case("crop"), specimen()
    normals = organ.normals[cKDTree(organ.points).query(crop.rest)[1]] @ crop.T_scan_model[:3, :3].T
    pyramid = build_pyramid(crop.points / organ.radius_m, None, SIZES["fast"], normals)
    assert ((pyramid.normals * pyramid.extras).sum(1) > 0).mean() > 0.9


@pytest.mark.parametrize("spread", [(1, 1, 1), (1, 0.3, 0.0)])
def test_best_rotation_solves_procrustes(spread):
    rng = np.random.default_rng(0)
    turns = Rotation.from_quat([*rng.normal(size=(50, 4)), [1, 0, 0, 0], [0, 0, 0, 1]]).as_matrix()
    points = rng.normal(size=(30, 3)) * spread
    found = best_rotation(torch.from_numpy(points.T @ (points @ turns.transpose(0, 2, 1))).float())
    assert found.numpy() == pytest.approx(turns, abs=1e-4)


def test_refitting_ignores_wrong_matches():
    torch.manual_seed(0)
    model = torch.rand(1, 400, 3)
    scan = torch.cat([model[:, :100] @ TURN.T + 0.3, 4 + torch.rand(1, 300, 3)], 1)
    true = torch.cat([TURN, torch.full((3, 1), 0.3)], 1)[None, None]
    consensus = Consensus(model, scan, torch.ones(1, 400))
    found = consensus.refit(true + torch.tensor([0, 0, 0, 0.04]), 0.1)
    assert torch.allclose(found, true, atol=1e-4)
    assert consensus.inlier_ratios(found, 0.1).item() == 0.25
