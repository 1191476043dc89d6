"""A part of a body turned about a soft hinge, by a finite rotation.

A point `p` goes to `pivot + exp(s * turn) (p - pivot)`. Its share `s` of the turn is a smooth step of its level,
`slope . (p - middle) + offset`, from 0 at level -1 to 1 at level 1.
A hinge is 13 numbers: the turn as a rotation vector, the pivot, the slope, the offset, and the middle.
"""

import numpy as np
from numba import prange

from pointtta_ros.kernels import kernel
from pointtta_ros.registration.organ.distance_field import f32, plane_at

HINGE_COLUMNS = 10  # all but the middle are fitted
LEAST_VOLUME_RATIO = 0.25  # how far any part of the body may be squeezed
_LEAST_PROSPECT = 0.04  # of the points: a cut that could not gain so many is not turned
_SOFT_REACH, _WIDTH, _GRAZING = f32(8), f32(4), f32(15)  # lengths in the points' units
Vector = tuple[f32, f32, f32]


@kernel(fastmath=True, error_model="numpy")
def _dot(a: Vector, b: Vector) -> f32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(fastmath=True, error_model="numpy")
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel(fastmath=True, error_model="numpy")
def _plus(a: Vector, factor: f32, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel(fastmath=True, error_model="numpy")
def _three(values: np.ndarray, first: int) -> Vector:
    return f32(values[first]), f32(values[first + 1]), f32(values[first + 2])


@kernel(fastmath=True, error_model="numpy")
def _plane(planes: np.ndarray, cell: f32, point: Vector) -> tuple[f32, f32, f32, f32]:
    return plane_at(planes, cell, point[0], point[1], point[2])


@kernel(fastmath=True, error_model="numpy")
def _turned(turn: Vector, share: f32, arm: Vector) -> Vector:
    """Rodrigues' formula, with series that hold to 100 degrees."""
    squared, across = share * share * _dot(turn, turn), _cross(turn, arm)
    sine = share * (f32(1) - squared * f32(1 / 6) * (f32(1) - squared * f32(1 / 20) * (f32(1) - squared * f32(1 / 44))))
    rest = f32(1) - squared * f32(1 / 12) * (f32(1) - squared * f32(1 / 30) * (f32(1) - squared * f32(1 / 58)))
    return _plus(_plus(arm, sine, across), share * share * f32(0.5) * rest, _cross(turn, across))


@kernel(fastmath=True, error_model="numpy")
def _step(hinge: np.ndarray, point: Vector) -> tuple[f32, f32]:
    """A point's share of the turn, and how fast that grows with its level."""
    level = _dot(_three(hinge, 6), _plus(point, f32(-1), _three(hinge, 10))) + f32(hinge[9])
    level = min(max(level, f32(-1)), f32(1))
    return f32(0.5) + f32(0.25) * level * (f32(3) - level * level), f32(0.75) * (f32(1) - level * level)


@kernel(fastmath=True, error_model="numpy")
def _about(hinge: np.ndarray, share: f32, point: Vector) -> Vector:
    pivot = _three(hinge, 3)
    return _plus(pivot, f32(1), _turned(_three(hinge, 0), share, _plus(point, f32(-1), pivot)))


@kernel(fastmath=True, error_model="numpy")
def unhinged(hinge: np.ndarray, planes: np.ndarray, cell: f32, point: Vector) -> Vector:
    """Where a point was before the turn. Where the two parts overlap, the place that is nearer to the surface."""
    back = _about(hinge, f32(-1), point)
    low, high = _step(hinge, point)[0], _step(hinge, back)[0]
    if low == 0 and high == 1:
        return point if abs(_plane(planes, cell, point)[3]) < abs(_plane(planes, cell, back)[3]) else back
    if low == 0 or high == 1:
        return point if low == 0 else back
    below, above, high = f32(0), f32(1), high - f32(1)
    for _ in range(5):  # bisection on the share, and then a secant
        middle = f32(0.5) * (below + above)
        excess = _step(hinge, _about(hinge, -middle, point))[0] - middle
        below, low, above, high = (middle, excess, above, high) if excess > 0 else (below, low, middle, excess)
    return _about(hinge, -(below + (above - below) * low / (low - high + f32(1e-9))), point)


@kernel(fastmath=True, error_model="numpy")
def hinge_row(hinge: np.ndarray, point: Vector, normal: Vector, row: np.ndarray) -> tuple[Vector, f32]:
    """For a surface point at rest: its normal after the turn, and how much distances along that grow.

    `row` gets how fast the point moves along that normal with each fitted number.
    """
    turn, slope, arm = _three(hinge, 0), _three(hinge, 6), _plus(point, f32(-1), _three(hinge, 3))
    (share, rate), sweep = _step(hinge, point), _cross(turn, arm)
    volume_ratio = max(f32(1) + rate * _dot(slope, sweep), f32(LEAST_VOLUME_RATIO))
    sheared = _plus(normal, -rate * _dot(sweep, normal) / volume_ratio, slope)
    growth = f32(1) / np.sqrt(_dot(sheared, sheared) + f32(1e-6))
    sheared = sheared[0] * growth, sheared[1] * growth, sheared[2] * growth
    after, by_level = _turned(turn, share, sheared), rate * _dot(sheared, sweep)
    by_turn, lever = _turned(turn, f32(0.5) * share, _cross(arm, sheared)), _plus(point, f32(-1), _three(hinge, 10))
    for axis in range(3):
        row[axis], row[3 + axis] = share * by_turn[axis], after[axis] - sheared[axis]
        row[6 + axis] = by_level * lever[axis]
    row[9] = by_level
    return after, growth


@kernel(fastmath=True)
def hinged(hinge: np.ndarray, points: np.ndarray) -> np.ndarray:
    placed = np.empty_like(points)
    for n in range(len(points)):
        point = _three(points[n], 0)
        placed[n, 0], placed[n, 1], placed[n, 2] = _about(hinge, _step(hinge, point)[0], point)
    return placed


@kernel(fastmath=True)
def all_unhinged(hinge: np.ndarray, planes: np.ndarray, cell: f32, points: np.ndarray) -> np.ndarray:
    rest = np.empty_like(points)
    for n in range(len(points)):
        rest[n, 0], rest[n, 1], rest[n, 2] = unhinged(hinge, planes, cell, _three(points[n], 0))
    return rest


@kernel(fastmath=True)
def hinge_motions(hinge: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Three directions at each point after the turn, which were the axes, and its speed along them by each number."""
    axes, rows = np.empty((len(points), 3, 3), f32), np.empty((len(points), 3, HINGE_COLUMNS), f32)
    for n in range(len(points)):
        for axis in range(3):
            normal = f32(axis == 0), f32(axis == 1), f32(axis == 2)
            after, _ = hinge_row(hinge, _three(points[n], 0), normal, rows[n, axis])
            axes[n, axis, 0], axes[n, axis, 1], axes[n, axis, 2] = after
    return axes, rows


@kernel(parallel=True, fastmath=True, error_model="numpy")
def turn_gains(
    planes: np.ndarray, cell: f32, points: np.ndarray, eye: np.ndarray, cuts: np.ndarray, turns: np.ndarray
) -> np.ndarray:
    """C x K: the share of the points that comes onto the surface if all beyond a cut is turned about a sharp hinge.

    cuts: C x 6, a pivot and the normal that points into the part that turns. turns: C x K x 3 x 3.
    eye: the viewpoint, or no numbers.
    """
    held, gains = np.empty(len(points), f32), np.zeros((len(cuts), turns.shape[1]), f32)
    sighted = len(eye) > 0
    origin = _three(eye, 0) if sighted else (f32(0), f32(0), f32(0))
    for n in range(len(points)):
        held[n] = _held(planes, cell, _three(points[n], 0), origin, sighted)
    for c in prange(len(cuts)):
        arms, kept = np.empty((len(points), 3), f32), np.empty(len(points), f32)
        pivot, normal, count, lost = _three(cuts[c], 0), _three(cuts[c], 3), 0, f32(0)
        for n in range(len(points)):
            arm = _plus(_three(points[n], 0), f32(-1), pivot)
            beyond = _dot(arm, normal) > 0
            arms[count, 0], arms[count, 1], arms[count, 2] = arm
            kept[count], lost = f32(0) if beyond else held[n], lost + beyond * held[n]
            count += int(beyond or held[n] < 0.5)
        if count - lost - kept[:count].sum() < _LEAST_PROSPECT * len(points):
            continue
        for k in range(turns.shape[1]):
            R, total = turns[c, k], -lost
            x, y, z = (R[0, 0], R[1, 0], R[2, 0]), (R[0, 1], R[1, 1], R[2, 1]), (R[0, 2], R[1, 2], R[2, 2])
            arm = _plus(origin, f32(-1), pivot)
            turned_eye = _plus(pivot, f32(1), (_dot(x, arm), _dot(y, arm), _dot(z, arm)))
            for n in range(count):
                arm = arms[n, 0], arms[n, 1], arms[n, 2]
                back = _dot(x, arm), _dot(y, arm), _dot(z, arm)
                if _dot(back, normal) > -_SOFT_REACH:
                    total += max(_held(planes, cell, _plus(pivot, f32(1), back), turned_eye, sighted) - kept[n], f32(0))
            gains[c, k] = total / len(points)
    return gains


@kernel(fastmath=True, error_model="numpy")
def _held(planes: np.ndarray, cell: f32, point: Vector, eye: Vector, sighted: bool) -> f32:
    a, b, c, distance = _plane(planes, cell, point)
    faces_away = sighted and _dot((a, b, c), _plus(eye, f32(-1), point)) < -_GRAZING
    return f32(0) if faces_away else _WIDTH * _WIDTH / (_WIDTH * _WIDTH + distance * distance)
