"""Upright boxes: rows of x, y, z, length, width, height, yaw."""

import math

import numpy as np
from numba import njit

from pointtta_ros.geometry.transforms import rigid, yaw_rotation

_FIT_POINTS = 192


def box_pose(box: np.ndarray) -> np.ndarray:
    return rigid(yaw_rotation(box[6]), box[:3])


def yaw_of(T_frame_box: np.ndarray) -> float:
    return math.atan2(T_frame_box[1, 0], T_frame_box[0, 0])


@njit(cache=True, nogil=True, fastmath=True)
def box_around(points: np.ndarray, yaw_rad: float, strays: int) -> np.ndarray:
    """The box of this yaw that holds the points, but for `strays` of them beyond each face."""
    c, s = math.cos(yaw_rad), math.sin(yaw_rad)
    extremes = np.full((6, strays + 1), -1e30)  # for each face the farthest values, the least of them first
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u, v = c * x + s * y, c * y - s * x
        for face, value in enumerate((u, v, z + 0.0, -u, -v, 0.0 - z)):
            if value > extremes[face, 0]:
                k = 0
                while k < strays and extremes[face, k + 1] < value:
                    extremes[face, k] = extremes[face, k + 1]
                    k += 1
                extremes[face, k] = value
    box = np.empty(7)
    for axis in range(3):
        high, low = extremes[axis, 0], -extremes[3 + axis, 0]
        box[axis], box[3 + axis] = (high + low) / 2, high - low
    box[0], box[1], box[6] = c * box[0] - s * box[1], s * box[0] + c * box[1], yaw_rad
    return box


def fit_box(points: np.ndarray, whole: bool = False) -> np.ndarray:
    return fit_boxes(np.ascontiguousarray(points, np.float32), np.array([0, len(points)]), whole)[0]


@njit(cache=True, nogil=True, fastmath=True)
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


@njit(cache=True, nogil=True, fastmath=True)
def fit_boxes(points: np.ndarray, start: np.ndarray, whole: bool) -> np.ndarray:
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
            least, around = 1e30, yaw
            for turn in range(-8, 8):
                slack = _slack(xs[:count], ys[:count], around + turn * step, whole)
                if slack < least:
                    least, yaw = slack, around + turn * step
            step /= 10

        box = box_around(points[first : first + total], yaw, 0)
        if box[4] > box[3]:
            box[3], box[4], box[6] = box[4], box[3], yaw - math.copysign(math.pi / 2, yaw)
        for field in range(7):
            boxes[g, field] = box[field]
    return boxes


@njit(cache=True, nogil=True, fastmath=True)
def _slack(xs: np.ndarray, ys: np.ndarray, yaw: float, whole: bool) -> float:
    c, s = np.float32(math.cos(yaw)), np.float32(math.sin(yaw))
    u0 = v0 = np.float32(1e30)
    u1 = v1 = np.float32(-1e30)
    for k in range(len(xs)):
        u, v = c * xs[k] + s * ys[k], c * ys[k] - s * xs[k]
        u0, u1, v0, v1 = min(u0, u), max(u1, u), min(v0, v), max(v1, v)
    if whole:
        return float((u1 - u0) * (v1 - v0))
    slack = np.float32(0)
    for k in range(len(xs)):
        u, v = c * xs[k] + s * ys[k], c * ys[k] - s * xs[k]
        slack += min(min(u - u0, u1 - u), min(v - v0, v1 - v))
    return float(slack)
