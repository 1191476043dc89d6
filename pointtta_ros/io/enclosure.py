"""How much of a surface an organ holds within itself. Rays tell, since the organ may be open, or a hollow shell."""

import numpy as np

from pointtta_ros.io.mesh_repair import Mesh

POINTS, RAYS, LEAST_HITS = 256, 32, 0.9
CONTACT = 0.012  # of the organ's length: a tumour that has its own label leaves a dent, which it touches


def enclosed_shares(surfaces: list[np.ndarray], organ: Mesh) -> list[float]:
    """Of each surface's vertices, the share that touches the organ or has it on all sides."""
    if not surfaces:
        return []
    from open3d import t

    rng, scene, middle = np.random.default_rng(0), t.geometry.RaycastingScene(), organ.vertices.mean(0)
    scene.add_triangles((organ.vertices - middle).astype(np.float32), organ.faces.astype(np.uint32))
    directions, shares = rng.normal(size=(POINTS, RAYS, 3)), []
    for vertices in surfaces:
        points = vertices[rng.integers(len(vertices), size=POINTS)] - middle
        rays = np.concatenate(np.broadcast_arrays(points[:, None], directions), 2).astype(np.float32)
        surrounded = scene.test_occlusions(rays).numpy().mean(1) >= LEAST_HITS
        touching = scene.compute_distance(points.astype(np.float32)).numpy() < CONTACT * organ.extent_m
        shares.append(float((surrounded | touching).mean()))
    return shares
