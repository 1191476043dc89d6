"""A tracked object's velocity and heading."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.boxes import box_around
from pointtta_ros.completion.surfaces import Surface
from pointtta_ros.completion.tracking.association import common_motion
from pointtta_ros.completion.uncertainty import UNKNOWN_SPEED_M_S
from pointtta_ros.geometry.transforms import inverse

_ACCELERATION_M_S2 = 4.0  # one sigma
_MOVING_SIGMAS, _MOVING_SHARE_PER_S = 3.0, 0.15  # the second is of the object's diagonal
_SLIP = 10.0  # the variance of an unaligned step, against an aligned position's
_STILL_SIGMAS = 1.5
_OBLONG = 1.3  # length over width, beyond which the length is plain to see
_SHARPEST_TURN_RAD = math.radians(30)  # of a person, from one frame to the next


class Step(NamedTuple):
    """How one point of an object moved between two sightings. A box's centre would wander as more of it shows."""

    before: np.ndarray  # where it would be in the level frame, had it kept still
    after: np.ndarray
    elapsed_s: float
    sigma_m: float
    size_m: float
    aligned: bool  # with the earlier scans; if not, the track's frame has slipped


def scene_step(steps: list[Step]) -> tuple[np.ndarray, float]:
    """The motion that most of these steps share, and its error at one object."""
    aligned = [step for step in steps if step.aligned]
    if not aligned:
        return np.eye(4), max(step.sigma_m for step in steps)
    before, after, _, sigmas_m, sizes_m, _ = map(np.array, zip(*aligned, strict=True))
    return common_motion(before, after, sizes_m), float(np.median(sigmas_m)) / math.sqrt(len(aligned))


def velocity_field(T_now_before: np.ndarray, elapsed_s: float) -> np.ndarray:
    """4 x 4: from where a point of a moving body is now, to its velocity."""
    return (np.eye(4) - inverse(T_now_before)) / elapsed_s


@dataclass
class VelocityFilter:
    """A Kalman filter of constant velocity. Its axes share one covariance, of position and velocity."""

    velocity_m_s: np.ndarray = field(default_factory=lambda: np.zeros(3))
    lead_m: np.ndarray = field(default_factory=lambda: np.zeros(3))  # of its position over the last measured one
    covariance: tuple[float, float, float] = (math.nan, 0.0, UNKNOWN_SPEED_M_S**2)
    noise_m_s: float = UNKNOWN_SPEED_M_S  # of what it says of a thing that stands still

    def observe(self, moved_m: np.ndarray, elapsed_s: float, sigma_m: float, aligned: bool) -> None:
        (position, both, speed), t, noise = self.covariance, elapsed_s, sigma_m**2
        gained = (_ACCELERATION_M_S2 * t) ** 2
        position = (noise if math.isnan(position) else position) + 2 * t * both + t * t * (speed + gained / 4)
        both, speed = both + t * (speed + gained / 2), speed + gained
        position += 0.0 if aligned else _SLIP * noise
        surprise_m, total = moved_m - self.lead_m - self.velocity_m_s * t, position + noise
        self.lead_m, self.velocity_m_s = -surprise_m * noise / total, self.velocity_m_s + surprise_m * both / total
        self.covariance = position * noise / total, both * noise / total, speed - both**2 / total
        self.noise_m_s = min(self.sigma_m_s(), math.sqrt(2 + _SLIP * (not aligned)) * sigma_m / t)

    @property
    def likely_m_s(self) -> np.ndarray:
        """Most things stand still, so a velocity within the noise is shrunk towards zero."""
        ratio = math.hypot(*self.velocity_m_s) / (_STILL_SIGMAS * self.noise_m_s)
        return self.velocity_m_s * (1 - math.exp(-(ratio**2) / 2))

    def sigma_m_s(self, unseen_s: float = 0.0) -> float:
        return math.sqrt(self.covariance[2] + (_ACCELERATION_M_S2 * unseen_s) ** 2)


@dataclass
class Heading:
    """Which way a box points, in the level frame. A shape has no front until it has been seen to move."""

    yaw_rad: float | None = None
    has_front: bool = False

    def carry(self, turn_rad: float) -> None:
        self.yaw_rad = None if self.yaw_rad is None else self.yaw_rad + turn_rad

    def turned(self, surface: Surface, shape_yaw_rad: float, motion: VelocityFilter, is_person: bool) -> np.ndarray:
        """The surface's box, pointing the right way. Its frame is at `shape_yaw_rad`."""
        box, (x, y, _) = surface.box, motion.velocity_m_s
        least_m_s = _MOVING_SIGMAS * motion.noise_m_s + _MOVING_SHARE_PER_S * math.hypot(*box[3:6])
        moving, course_rad, own_rad = math.hypot(x, y) > least_m_s, math.atan2(y, x), box[6] + shape_yaw_rad
        if self.yaw_rad is None:
            self.yaw_rad = course_rad if moving else own_rad
        if is_person and (moving or self.has_front):  # who turns on the spot, and whose box has no sides to go by
            turn_rad = math.remainder(course_rad - self.yaw_rad, math.tau) * moving
            self.yaw_rad += min(max(turn_rad, -_SHARPEST_TURN_RAD), _SHARPEST_TURN_RAD)
            self.has_front = True
            return box_around(surface.outline, self.yaw_rad - shape_yaw_rad, 3)
        if moving and not self.has_front:  # only once, so a vehicle that reverses keeps its front
            self.yaw_rad, self.has_front = course_rad, True
        stride = 2 if box[3] > _OBLONG * box[4] and not self.has_front else 1
        quarters = stride * round((self.yaw_rad - own_rad) / (stride * math.pi / 2))
        self.yaw_rad = own_rad + quarters * math.pi / 2
        return np.array([*box[[0, 1, 2, 4, 3, 5] if quarters % 2 else slice(6)], self.yaw_rad - shape_yaw_rad])
