"""Telling separate lesions apart in one surface. The middle of two of them would be a target in healthy tissue."""

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.mesh_repair import connected_parts

MOST_LESIONS = 256
LEAST_COMPACTNESS = 0.4  # area over the squared diagonal: a ball has 1.05, and a vessel tree about 0.2
Surface = tuple[np.ndarray, np.ndarray]


def lesions(vertices: np.ndarray, faces: np.ndarray) -> list[Surface]:
    """The separate parts, largest first, each with its cavities. A vessel tree and its fragments stay one."""
    of_face = connected_parts(faces)[faces[:, 0]]
    a, b, c = vertices[faces].transpose(1, 0, 2)
    areas = np.bincount(of_face, np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2)
    order = np.argsort(-areas, kind="stable")
    diagonal = np.linalg.norm(np.ptp(a[of_face == order[0]], axis=0))
    if len(areas) == 1 or areas.max() < LEAST_COMPACTNESS * diagonal**2:
        return [(vertices, faces)]
    if len(areas) > MOST_LESIONS:
        raise InputError(f"it has {len(areas):,} separate parts, over {MOST_LESIONS}; remove the specks first")
    groups: list[list[np.ndarray]] = []
    for own in (faces[of_face == part] for part in order):
        around = next((each for each in groups if _encloses(vertices[each[0]], vertices[own[0, 0]])), None)
        if around is None:
            groups.append([own])
        else:
            around.append(own)
    numbered = [np.unique(np.concatenate(each), return_inverse=True) for each in groups]
    return [(vertices[rows], corners.reshape(-1, 3)) for rows, corners in numbered]


def _encloses(triangles: np.ndarray, point: np.ndarray) -> bool:
    """By the winding number: the solid angles of Van Oosterom and Strackee, summed."""
    arms = triangles - point
    if (arms.min((0, 1)) > 0).any() or (arms.max((0, 1)) < 0).any():
        return False
    a, b, c = (arms / (np.linalg.norm(arms, axis=2, keepdims=True) + 1e-300)).transpose(1, 0, 2)
    halves = np.arctan2((a * np.cross(b, c)).sum(1), 1 + (a * b + b * c + c * a).sum(1))
    return bool(halves.sum() > np.pi)
