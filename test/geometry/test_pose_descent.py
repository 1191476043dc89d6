"""Both forms of the kernel against plain torch. Without a GPU, Triton's interpreter runs its form."""

import os

import numpy as np
import pytest
import torch
from helpers.surfaces import ellipsoid
from scipy.spatial.transform import Rotation

from pointtta_ros.registration.organ.mesh_grids import MeshOnGrid
from pointtta_ros.registration.search import descent as pose_descent

TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if TRITON_DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"


def reference(T, points, field, widths, sensor):
    T, points, eye = T.double().clone(), points.double(), sensor[:3].double()
    damping = torch.tensor([pose_descent.TURN_DAMPING] * 3 + [pose_descent.SHIFT_DAMPING] * 3 + [sensor[3]])
    for width in widths:
        arms, scale = points @ T[:, :3].T, T[:, 0].norm()
        r, normals = (torch.from_numpy(each).double() for each in field((arms + T[:, 3]).numpy()))
        facing = (normals * (T[:, :3] @ eye - arms)).sum(1) / scale / eye.norm() if eye.any() else torch.ones(1)
        weights = (1 + facing / pose_descent.GRAZING).clamp(0, 1) / (1 + (r / scale / width) ** 2)
        J = torch.cat([torch.linalg.cross(arms, normals), normals, ((normals * arms).sum(1) - r)[:, None]], 1)
        A = J.T * weights**2 @ J
        A += torch.diag(A.diagonal() * (pose_descent.RELATIVE_DAMPING - 1) + damping)
        step = torch.linalg.solve(A, -J.T @ (weights**2 * r))
        turn = torch.from_numpy(Rotation.from_quat([*step[:3] / 2, 1]).as_matrix())
        T = torch.cat([(1 + step[6].clamp(-0.1, 0.1)) * turn @ T[:, :3], (T[:, 3] + step[3:6])[:, None]], 1)
    return T.float(), weights.mean().float()


@pytest.mark.parametrize("form", ["numba", "triton"])
@pytest.mark.parametrize("sensor", [(0, 0, 0, 1e12), (10, -20, 90, 30)])
def test_descent_matches_plain_torch(form, sensor):
    vertices, faces = ellipsoid((20.0, 14.0, 9.0), (30.0, 24.0, 19.0), 400)
    field, rng = MeshOnGrid(vertices, faces, 1.0, 10.0).field(), np.random.default_rng(0)
    count = 35 if form == "numba" else 3
    turns = Rotation.from_rotvec(rng.normal(0, 0.15, (count, 3))).as_matrix()
    poses = np.concatenate([turns, rng.normal((30, 24, 19), 1.0, (count, 3))[:, :, None]], 2)
    poses, points, widths, sensor = (
        torch.tensor(np.array(each), dtype=torch.float32)
        for each in (poses, rng.permutation(vertices)[:44] - (30, 24, 19), (5.0, 2.0), sensor)
    )
    arguments = (poses, points, torch.from_numpy(field.planes), widths, sensor)
    if form == "numba":
        moved, scores = pose_descent.descend(*arguments)
    else:
        kernel = pytest.importorskip("pointtta_ros.registration.search.descent_cuda").descend_cuda
        moved, scores = (each.cpu() for each in kernel(*(each.to(TRITON_DEVICE) for each in arguments)))
    wanted, held = zip(*(reference(T, points, field, widths, sensor) for T in poses), strict=True)
    assert torch.allclose(moved, torch.stack(wanted), atol=0.01)
    assert torch.allclose(scores, torch.stack(held), atol=0.002)
    assert (moved - poses).abs().amax((1, 2)).min() > 0.1
