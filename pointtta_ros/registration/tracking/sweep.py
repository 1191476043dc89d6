"""Joining a sweep of small views into one cloud, which may settle a pose that no single view can."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import inverse, rigid, transformed
from pointtta_ros.geometry.voxels import voxelise
from pointtta_ros.registration.local_planes import patch_planes
from pointtta_ros.registration.scan import VOXEL, Scan

MEMORY_S = 6.0  # an organ that is being handled does not keep its shape for long
MOST_POINTS = 6000
NORMAL_RADIUS, REACH = 8.0, 3.5
LEAST_OVERLAP, MOST_SCATTER = 0.5, 1.5
LEAST_GROWTH = 1.25
SAME_POINT, SAME_SURFACE = 0.75 * VOXEL, 2 * VOXEL


class Sweep:
    """The cloud is kept in the newest view's frame, in the organ's units."""

    def __init__(self, unit_m: float) -> None:
        self._unit_m = unit_m
        self.clear()

    def clear(self) -> None:
        self._points, self._stamps_s = np.zeros((0, 3)), np.zeros(0)
        self._T_centred_scan = np.eye(4)
        self._T_now_before = np.eye(4)
        self._searched_at = 0

    def add(self, scan: Scan, stamp_s: float, T_now_before: np.ndarray | None) -> Scan | None:
        """The joined cloud, once it is clearly more than this view. `T_now_before` is odometry, if there is any."""
        T_centred_scan = np.linalg.inv(scan.T_scan_centred)
        guess = self._T_now_before if T_now_before is None else T_now_before
        T_new_old = T_centred_scan @ guess @ np.linalg.inv(self._T_centred_scan)
        fresh = stamp_s - self._stamps_s < MEMORY_S
        old, stamps_s = transformed(T_new_old, self._points[fresh]), self._stamps_s[fresh]
        T_old_view = _aligned(scan.points, old, trusted=T_now_before is not None) if len(old) else None
        if T_old_view is None:
            self.clear()
            old, stamps_s = old[:0], stamps_s[:0]
        else:
            old = transformed(inverse(T_old_view), old)
            self._T_now_before = scan.T_scan_centred @ inverse(T_old_view) @ T_new_old @ self._T_centred_scan
        # Only what the view does not show again is kept, so the newest shape of the organ wins.
        unseen = _unseen(scan, old)
        self._points = np.concatenate([scan.points, old[unseen]])[:MOST_POINTS]
        self._stamps_s = np.concatenate([np.full(len(scan.points), stamp_s), stamps_s[unseen]])[:MOST_POINTS]
        self._T_centred_scan = T_centred_scan
        if _extent(self._points) < LEAST_GROWTH * _extent(scan.points):
            return None
        return Scan.of(transformed(scan.T_scan_centred, self._points), None, self._unit_m)

    def has_grown(self) -> bool:
        """Whether enough is new, since this last said so, to be worth another search."""
        extent = _extent(self._points)
        if abs(extent - self._searched_at) < 0.1 * extent:
            return False
        self._searched_at = extent
        return True


def _unseen(scan: Scan, points: np.ndarray) -> np.ndarray:
    """Neither near the view nor well before or behind it, or a surface that moves along the rays would pile up."""
    gaps = cKDTree(scan.points).query(points, distance_upper_bound=SAME_SURFACE)[0]
    if scan.viewpoint is not None:
        seen, asked = (unit(each - scan.viewpoint) * np.linalg.norm(scan.viewpoint) for each in (scan.points, points))
        gaps[np.isinf(gaps) & np.isfinite(cKDTree(seen).query(asked, distance_upper_bound=VOXEL / 2)[0])] = 0
    return gaps > SAME_POINT


def _extent(points: np.ndarray) -> int:
    return len(voxelise(points.astype(np.float32), 3 * VOXEL).keys)


def _aligned(view: np.ndarray, cloud: np.ndarray, trusted: bool) -> np.ndarray | None:
    """`T_cloud_view` by point-to-plane ICP from the identity, or None if the two do not agree."""
    points = view[:400].astype(float)
    normals = patch_planes(points, view, NORMAL_RADIUS)[3][:, :, 0]
    tree, T = cKDTree(cloud), np.eye(4)
    # Along a smooth surface ICP knows little, so there good odometry is left alone.
    damping = np.diag([400.0] * 3 + [1.0] * 3) * (3.0 if trusted else 0.02)
    for reach in (3 * REACH, 2 * REACH, *[REACH] * (2 if trusted else 6)):
        moved, turned = transformed(T, points), normals @ T[:3, :3].T
        gaps, rows = tree.query(moved, distance_upper_bound=reach)
        near = np.isfinite(gaps)
        if near.mean() < LEAST_OVERLAP:
            return None
        distances = np.einsum("ni,ni->n", turned[near], cloud[rows[near]] - moved[near])
        weights = 1 / (1 + (5 * distances / reach) ** 2)
        J = np.concatenate([np.cross(moved[near], turned[near]), turned[near]], axis=1)
        step = np.linalg.solve(J.T * weights @ J + damping, J.T @ (weights * distances))
        T = rigid(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:]) @ T
    return T if np.median(np.abs(distances)) < MOST_SCATTER else None
