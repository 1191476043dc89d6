"""Upright boxes: rows of x, y, z, length, width, height, yaw."""

import math

import numpy as np

from pointtta_ros.geometry.transforms import rigid, yaw_rotation
from pointtta_ros.kernels import kernel

_FIT_POINTS = 192
_YAWS = 16
_IOU_SAMPLES = (np.arange(128)[:, None] * (0.8191725, 0.6710436, 0.5497005) + 0.5) % 1 - 0.5  # evenly through a cube


def box_pose(box: np.ndarray) -> np.ndarray:
    return rigid(yaw_rotation(box[6]), box[:3])


def yaw_of(T_frame_box: np.ndarray) -> float:
    return math.atan2(T_frame_box[1, 0], T_frame_box[0, 0])


def box_around(points: np.ndarray, yaw_rad: float, strays: int) -> np.ndarray:
    """The box of this yaw that holds the points, but for `strays` of them beyond each face."""
    if not strays:
        return _tight_box(points, yaw_rad)
    along = np.sort(yaw_rotation(yaw_rad).T @ points.T)
    return _box_of(*along[:, [strays, -1 - strays]].ravel(), yaw_rad)  # type: ignore[call-arg]


@kernel(fastmath=True)
def _tight_box(points: np.ndarray, yaw_rad: float) -> np.ndarray:
    c, s = math.cos(yaw_rad), math.sin(yaw_rad)
    u0 = v0 = z0 = 1e30
    u1 = v1 = z1 = -1e30
    for i in range(len(points)):
        u, v, z = c * points[i, 0] + s * points[i, 1], c * points[i, 1] - s * points[i, 0], points[i, 2]
        u0, u1, v0, v1, z0, z1 = min(u0, u), max(u1, u), min(v0, v), max(v1, v), min(z0, z), max(z1, z)
    return _box_of(u0, u1, v0, v1, z0, z1, yaw_rad)


@kernel(fastmath=True)
def _box_of(u0: float, u1: float, v0: float, v1: float, z0: float, z1: float, yaw_rad: float) -> np.ndarray:
    c, s, u, v = math.cos(yaw_rad), math.sin(yaw_rad), (u0 + u1) / 2, (v0 + v1) / 2
    return np.array([c * u - s * v, s * u + c * v, (z0 + z1) / 2, u1 - u0, v1 - v0, z1 - z0, yaw_rad])


def fit_box(points: np.ndarray, whole: bool = False) -> np.ndarray:
    return fit_boxes(np.ascontiguousarray(points, np.float32), np.array([0, len(points)]), whole, 0.0)[0]


@kernel(fastmath=True)
def inside_box(points: np.ndarray, T_box_points: np.ndarray, half_size: np.ndarray) -> np.ndarray:
    inside = np.empty(len(points), np.bool_)
    T = T_box_points
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        inside[i] = (
            (abs(T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) <= half_size[0])
            & (abs(T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) <= half_size[1])
            & (abs(T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3]) <= half_size[2])
        )
    return inside


def box_ious(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union of each box with its row of `others`, to a few hundredths."""
    x, y, z = (_IOU_SAMPLES * boxes[:, None, 3:6]).transpose(2, 0, 1)
    shift, turn = (boxes - others)[:, :3, None], (boxes - others)[:, 6:]
    cos, sin = np.cos(others[:, 6:]), np.sin(others[:, 6:])
    u = np.cos(turn) * x - np.sin(turn) * y + cos * shift[:, 0] + sin * shift[:, 1]
    v = np.sin(turn) * x + np.cos(turn) * y + cos * shift[:, 1] - sin * shift[:, 0]
    inside = (np.abs(np.stack([u, v, z + shift[:, 2]], 2)) <= others[:, None, 3:6] / 2).all(2)
    volumes, other_volumes = boxes[:, 3:6].prod(1), others[:, 3:6].prod(1)
    shared = np.minimum(inside.mean(1) * volumes, other_volumes)
    return shared / (volumes + other_volumes - shared)


@kernel(fastmath=True)
def fit_boxes(points: np.ndarray, start: np.ndarray, whole: bool, margin_m: float) -> np.ndarray:
    """For each group `points[start[g] : start[g + 1]]`, the box whose sides the points hug, its length first.

    A `whole` shape gets the box of least area, which would lie along the diagonal of one seen from two sides only.
    """
    boxes = np.zeros((len(start) - 1, 7))
    most = _FIT_POINTS * (3 if whole else 1)
    xs, ys = np.empty(most, np.float32), np.empty(most, np.float32)
    for g in range(len(start) - 1):
        first, total = start[g], start[g + 1] - start[g]
        count = min(total, len(xs))
        for k in range(count):
            i = first + int(k * (total / count))
            xs[k], ys[k] = points[i, 0], points[i, 1]
        yaw, step = 0.0, math.pi / 32
        for _ in range(0 if count <= 8 else 1 if count <= 24 else 2):
            yaw = _best_yaw(xs[:count], ys[:count], yaw, step, whole)
            step /= 10

        box = _tight_box(points[first : first + total], yaw)
        if box[4] > box[3]:
            box[3], box[4], box[6] = box[4], box[3], yaw - math.copysign(math.pi / 2, yaw)
        for field in range(7):
            boxes[g, field] = box[field] + (margin_m if 3 <= field < 6 else 0.0)
    return boxes


@kernel(fastmath=True)
def _best_yaw(xs: np.ndarray, ys: np.ndarray, around: float, step: float, whole: bool) -> float:
    """The best of the yaws around one. Each has a SIMD lane."""
    lanes = np.empty((7, _YAWS), np.float32)
    cos, sin, u0, u1, v0, v1, slack = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5], lanes[6]
    for h in range(_YAWS):
        yaw = around + (h - _YAWS // 2) * step
        cos[h], sin[h], u0[h], v0[h], u1[h], v1[h], slack[h] = math.cos(yaw), math.sin(yaw), 1e30, 1e30, -1e30, -1e30, 0
    for k in range(len(xs)):
        x, y = xs[k], ys[k]
        for h in range(_YAWS):
            u, v = cos[h] * x + sin[h] * y, cos[h] * y - sin[h] * x
            u0[h], u1[h], v0[h], v1[h] = min(u0[h], u), max(u1[h], u), min(v0[h], v), max(v1[h], v)
    for k in range(0 if whole else len(xs)):
        x, y = xs[k], ys[k]
        for h in range(_YAWS):
            u, v = cos[h] * x + sin[h] * y, cos[h] * y - sin[h] * x
            slack[h] += min(min(u - u0[h], u1[h] - u), min(v - v0[h], v1[h] - v))
    for h in range(_YAWS if whole else 0):
        slack[h] = (u1[h] - u0[h]) * (v1[h] - v0[h])
    return around + (float(slack.argmin()) - _YAWS // 2) * step
