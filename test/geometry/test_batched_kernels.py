"""Each CPU and GPU kernel against plain torch. Without a GPU, Triton's interpreter runs the GPU forms."""

import os

import pytest
import torch
import torch.nn.functional as F

from pointtta_ros.completion.model.networks.median_split import median_split
from pointtta_ros.completion.simulation import raycast
from pointtta_ros.geometry.farthest import farthest_points
from pointtta_ros.geometry.neighbours import chamfer_l1, chamfer_l2, nearest, take

TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if TRITON_DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"


def clouds(*counts):
    generator = torch.Generator().manual_seed(1)
    return [torch.rand(2, count, 3, generator=generator) - 0.5 for count in counts]


def by_triton(module, name, *arguments):
    pytest.importorskip("numpy", "1.22", reason="Triton's interpreter needs it")
    kernel = getattr(pytest.importorskip(f"pointtta_ros.{module}"), name)
    return kernel(*(each.to(TRITON_DEVICE) if torch.is_tensor(each) else each for each in arguments)).cpu()


@pytest.mark.parametrize("form", ["numba", "triton"])
@pytest.mark.parametrize(("asked", "count"), [(1, 1), (70, 333), (200, 64)])
def test_nearest_matches_all_pairs(form, asked, count):
    queries, points = clouds(asked, count)
    found = (
        nearest(queries, points)
        if form == "numba"
        else by_triton("geometry.neighbours_cuda", "nearest_cuda", queries, points)
    )
    assert torch.equal(found, torch.cdist(queries.double(), points.double()).argmin(2))


def test_half_precision_terms_resolve_close_points_far_from_the_origin():
    queries, points = (each * 0.05 + 0.6 for each in clouds(128, 1000))
    found = take(points, by_triton("geometry.neighbours_cuda", "nearest_cuda", queries, points))
    best = torch.cdist(queries.double(), points.double()).amin(2)
    assert ((found - queries).norm(dim=2) - best).max() < 2e-4


def test_large_clouds_take_the_tree_and_agree():
    queries, points = clouds(6000, 6000)
    assert torch.equal(nearest(queries, points)[:, :300], nearest(queries[:, :300], points))


def test_chamfer_distances_follow_their_definitions():
    a, b = torch.tensor([[[0.0, 0, 0]]]), torch.tensor([[[0.0, 0.3, 0.4], [0, 0, 1]]])
    assert chamfer_l1(a, b).item() == pytest.approx((0.5 + 0.75) / 2)
    assert chamfer_l2(a, b).item() == pytest.approx(0.25 + 0.625)


@pytest.mark.parametrize("form", ["numba", "triton"])
def test_farthest_points_match_the_greedy_rule(form):
    (points,) = clouds(150)
    picked = [torch.zeros(2, dtype=torch.long)]
    for _ in range(11):
        picked.append(torch.cdist(points, take(points, torch.stack(picked, 1))).amin(2).argmax(1))
    axes = points.mT.contiguous()
    found = (
        farthest_points(points, 12)
        if form == "numba"
        else by_triton("geometry.farthest_cuda", "farthest_cuda", axes, 12)
    )
    assert torch.equal(found, torch.stack(picked, 1))


@pytest.mark.parametrize("form", ["numba", "triton"])
def test_rays_stop_at_the_first_triangle(form):
    rays, corners = clouds(300, 60)
    rays, corners = (
        F.normalize(rays + torch.tensor([1.0, 0, 0]), dim=2),
        corners.view(2, 20, 3, 3) + torch.tensor([2.0, 0, 0]),
    )
    corners[:, 0] = corners[:, 0, :1]  # padding has no area
    a, b, c = (each[:, None].double().expand(-1, 300, -1, -1) for each in corners[:, 1:].unbind(2))
    s, t, depth = torch.linalg.solve(torch.stack([a - b, a - c, rays[:, :, None].double().expand_as(a)], 4), a).unbind(
        3
    )
    expected = depth.where((s > 0) & (t > 0) & (s + t < 1), raycast.MISS).amin(2).float()
    planes = raycast.edge_planes(corners)
    found = (
        raycast.cast(rays, corners)
        if form == "numba"
        else by_triton("completion.simulation.raycast_cuda", "cast_cuda", rays, planes, raycast.MISS)
    )
    assert (expected < 10).sum() > 30
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)


def test_median_split_makes_compact_patches_of_the_same_points():
    (points,) = clouds(512)
    arranged = median_split(points, 16)
    assert torch.equal(arranged.sort(1).values, points.sort(1).values)
    assert arranged.unflatten(1, (-1, 16)).std(2).mean() < 0.4 * points.std(1).mean()
