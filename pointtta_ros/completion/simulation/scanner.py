"""LiDAR and depth-camera scans of unit-size shapes, in batches on the device, with no read back."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.completion.objects import INPUT_POINTS
from pointtta_ros.completion.simulation.raycast import MISS, cast
from pointtta_ros.geometry.neighbours import take

LIDAR_STEP_RAD, LIDAR_BEAM_RAD = 0.00297, 0.00733  # a 64-beam sensor
LIDAR_HEIGHT = 0.34  # of a car's diagonal


class RandomDraws(NamedTuple):
    """Random numbers, a row for each object."""

    rows: int
    device: torch.device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.rand(self.rows, *shape, device=self.device) * (high - low) + low

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.rows, *shape, device=self.device)

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability


class Sensors(NamedTuple):
    """Each looks at the origin."""

    lidar: Tensor
    heading: Tensor
    distance: Tensor  # level
    height: Tensor
    rough: Tensor  # noise, strays and an occluder
    floor: Tensor  # nothing under this height is kept, as after ground removal

    @property
    def eye(self) -> Tensor:
        return torch.stack([-self.distance * self.heading.cos(), -self.distance * self.heading.sin(), self.height], 1)


def placed(extent: Tensor, vehicle: Tensor) -> Sensors:
    """Sensors where they usually are, and now and then near, far or overhead."""
    draws, bottom = RandomDraws(len(extent), extent.device), -extent[:, 2] / 2
    lidar, unusual = draws.uniform(0, 1) < torch.where(vehicle, 0.92, 0.07), draws.chance(0.16)
    far_lidar = torch.where(unusual, draws.uniform(-0.4, 2.5).exp(), draws.uniform(1.2, 7)) * torch.where(vehicle, 1, 2)
    tilt, reach = draws.uniform(-0.1, 1.45), draws.uniform(-0.3, 1.6).exp()
    far_camera = torch.where(unusual, reach * tilt.cos(), draws.uniform(1.3, 2.5))
    camera_height = torch.where(unusual, reach * tilt.sin(), far_camera * draws.uniform(0.1, 0.9))
    lidar_height = bottom + LIDAR_HEIGHT * torch.where(
        vehicle, 1 + unusual * draws.uniform(-0.6, 0.5), draws.uniform(1, 4)
    )
    floor = bottom + torch.where(draws.chance(0.22), draws.uniform(0.005, 0.06).minimum(extent[:, 2] * 0.25), -1)
    distance, height = far_lidar.where(lidar, far_camera), lidar_height.where(lidar, camera_height)
    return Sensors(lidar, draws.uniform(-math.pi, math.pi), distance, height, draws.chance(0.5), floor)


def scanned(
    corners: Tensor, sensors: Sensors, wanted: int = INPUT_POINTS, flawed: bool = True
) -> tuple[Tensor, Tensor]:
    """`wanted` shuffled points of each shape, repeated if too few, and the count of distinct ones.

    `flawed` gives some scans few beams, holes where glass or dark paint returns nothing, few points, a depth camera's
    errors, something in front, or points of the support that a mask leaked onto.
    """
    columns, rows = (128, 96) if wanted > 512 else (80, 60)
    draws, eye, lidar = RandomDraws(len(corners), corners.device), sensors.eye[:, None], sensors.lidar[:, None]
    cell, reach = torch.arange(columns * rows, device=corners.device), eye.norm(dim=2)
    half_view = 0.6 / sensors.distance[:, None].maximum(reach * 0.75).clamp(min=0.9)
    beams = LIDAR_BEAM_RAD * torch.where(draws.chance(0.12 * flawed, 1), draws.uniform(1.3, 4, 1), 1)
    step_across = torch.where(lidar, (half_view * 2 / columns).clamp(min=LIDAR_STEP_RAD), half_view * 2 / columns)
    across = (cell % columns - columns / 2 + draws.uniform(0, 1, 1)) * step_across
    up = (cell // columns - rows / 2 + draws.uniform(0, 1, 1)) * beams.where(lidar, half_view * 2 / rows)
    forward = F.normalize(-eye, dim=2)
    left = torch.stack([-sensors.heading.sin(), sensors.heading.cos(), 0 * sensors.heading], 1)[:, None]
    rays = F.normalize(
        forward
        + across.tan()[..., None] * left
        + up.clamp(-1.4, 1.4).tan()[..., None] * torch.cross(forward, left, dim=2),
        dim=2,
    )
    depth = cast(rays, corners - eye[:, None])

    hit, rough, side = depth < MISS / 2, sensors.rough[:, None], across * draws.normal(1).sign()
    low, high = side.where(hit, 9).amin(1, keepdim=True), side.where(hit, -9).amax(1, keepdim=True)
    hit &= side >= low + (rough & draws.chance(0.85, 1)) * draws.uniform(0.05, 0.45, 1) * (high - low)
    bearing = torch.stack([across, up], 2) / half_view[..., None]
    hit &= ~(_occluded(draws, bearing, hit) & draws.chance(0.25 * flawed, 1))
    depth = depth.where(hit, reach)
    depth = depth.where(lidar | ~draws.chance(0.6 * flawed, 1), _by_depth_camera(draws, depth, bearing, hit, columns))
    leaked = _rim(hit, columns, 2) & ~hit & draws.chance(0.08 * flawed, 1) & (_waves(draws, bearing, 4) > 0)
    to_support = (corners[..., 2].amin((1, 2))[:, None] - eye[..., 2]) / rays[..., 2].clamp(max=-1e-3)
    leaked &= (to_support > 0) & (to_support < reach + 0.3)
    depth, hit = to_support.where(leaked, depth), hit | leaked
    strays = draws.chance(0.02, len(cell)) * draws.uniform(-0.1, 0.1, len(cell))
    depth = depth + rough * (draws.normal(len(cell)) * draws.uniform(0.002, 0.008, 1) + strays)
    points = eye + rays * depth[..., None]
    hit &= points[..., 2] > sensors.floor[:, None]
    ripples = ((points[:, :, None] * draws.normal(1, 2, 3) * 12).sum(3) + draws.uniform(0, 7, 1, 2)).sin().sum(2)
    patchy = draws.uniform(0, 1, 1) < torch.where(lidar, 0.3, 0.1) * flawed
    car_like = lidar & (corners[:, :, 0, 0].amax(1, keepdim=True) > 0.4)
    glass = patchy & car_like & (points[..., 2] > 0.03) & (ripples > draws.uniform(-1.5, 0.5, 1))
    cabin = glass & (draws.uniform(0, 1, len(cell)) < draws.uniform(0, 0.5, 1))  # seats, seen through it
    points = points + rays * (cabin * (0.14 + 0.06 * ripples + draws.normal(len(cell)) * 0.02))[..., None]
    hit &= cabin | ~(glass | (patchy & (ripples < draws.uniform(-1.8, -0.3, 1))))

    most = torch.where(draws.chance(0.08 * flawed, 1), draws.uniform(4, 7.5, 1).exp().long(), wanted).clamp(max=wanted)
    count = hit.sum(1, keepdim=True).minimum(most)
    order = (draws.uniform(0, 1, len(cell)) - hit.float()).argsort(1)
    return take(points, order.gather(1, cell[:wanted] % count.clamp(min=1))), count[:, 0]


def _waves(draws: RandomDraws, bearing: Tensor, frequency: float) -> Tensor:
    """Noise of about unit size that is smooth across the image."""
    return (bearing @ draws.normal(2, 4) * frequency + draws.uniform(0, 7, 1, 4)).sin().sum(2) * 0.7


def _rim(mask: Tensor, columns: int, reach: int) -> Tensor:
    """The mask, grown by `reach` pixels."""
    return F.max_pool2d(mask.unflatten(1, (1, -1, columns)).float(), 2 * reach + 1, 1, reach).flatten(1) > 0


def _occluded(draws: RandomDraws, bearing: Tensor, hit: Tensor) -> Tensor:
    """Up to 70% of the object, behind a ragged edge that mostly rises from below."""
    turn = draws.normal(1, 1) * 1.2
    heights = (bearing * torch.cat([turn.sin(), turn.cos()], 2)).sum(2) + 0.08 * _waves(draws, bearing, 3)
    low, high = heights.where(hit, 9).amin(1, keepdim=True), heights.where(hit, -9).amax(1, keepdim=True)
    return heights < low + draws.uniform(0.15, 0.65, 1) * (high - low)


def _by_depth_camera(draws: RandomDraws, depth: Tensor, bearing: Tensor, hit: Tensor, columns: int) -> Tensor:
    """Ripples, steps, and pixels on the outline that fly towards the background."""
    depth = depth + draws.uniform(0, 0.009, 1) * _waves(draws, bearing, 6)
    flying = _rim(~hit, columns, 1) * draws.chance(0.5, 1) * draws.uniform(0, 1, depth.shape[1]) ** 3
    step = draws.uniform(0.001, 0.02, 1)
    return ((depth + flying * draws.uniform(0, 0.15, 1)) / step).round() * step
