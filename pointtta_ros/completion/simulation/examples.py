"""Endless training examples: a warped shape, its true surface, and a scan of it."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.completion.model.networks.frames import FROM_BOX, FROM_NETWORK, Scans, yawed
from pointtta_ros.completion.objects import INPUT_POINTS, OUTPUT_POINTS
from pointtta_ros.completion.simulation.library import MAX_FACES, LibraryShape
from pointtta_ros.completion.simulation.scanner import RandomDraws, Sensors, placed, scanned
from pointtta_ros.completion.training.losses import TrueSurfaces
from pointtta_ros.geometry.neighbours import take

FUSED_EVERY, EXTRA_VIEWS = 10, 3
LEAST_POINTS = 20
FEWER_TRUE_POINTS = 2560  # to go with a scan of fewer points
ESTIMATED_SHARE, TUMBLED_SHARE = 0.55, 0.08


def sampled(corners: Tensor, count: int = OUTPUT_POINTS) -> tuple[Tensor, Tensor]:
    """Points spread by area over each shape, and their normals."""
    draws, (a, b, c) = RandomDraws(len(corners), corners.device), corners.unbind(2)
    normals = torch.cross(b - a, c - a, dim=2)
    area = normals.norm(dim=2).cumsum(1)
    face = torch.searchsorted(area, draws.uniform(0, 1, count) * area[:, -1:]).clamp(max=area.shape[1] - 1)
    s, t = draws.uniform(0, 1, count, 1).sqrt(), draws.uniform(0, 1, count, 1)
    return take(a, face).lerp(take(b, face).lerp(take(c, face), t), s), take(F.normalize(normals, dim=2), face)


def unit_sized(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Centred shapes with a unit diagonal, and their extents."""
    low, high = torch.aminmax(corners.flatten(1, 2).mT.contiguous(), dim=2)
    size = (high - low).norm(dim=1, keepdim=True)
    return (corners - (low + high)[:, None, None] / 2) / size[:, None, None], (high - low) / size


def warped(corners: Tensor, warp: Tensor, vehicle: Tensor) -> Tensor:
    """Other proportions of the same shapes. Flat faces stay flat, and most symmetry stays."""
    draws, warp, points = RandomDraws(len(corners), corners.device), warp[:, None, None], corners.flatten(1, 2)
    points = points.roll(1, 2).where(draws.chance(0.12, 1, 1) & (warp > 0.9), points)
    extent = unit_sized(points.unflatten(1, (-1, 3)))[1][:, None] / 2 + 1e-6
    stretch = draws.uniform(-0.45, 0.45, 1, 3)
    stretch = torch.cat(
        [stretch[..., :1], stretch[..., 1:2].where(draws.chance(0.5, 1, 1), stretch[..., :1]), stretch[..., 2:]], 2
    )
    points, extent = points / extent, extent * (stretch * warp).exp()
    phase = draws.chance(0.2, 1, 3) * draws.uniform(0, 2 * math.pi, 1, 3)
    ripple = draws.chance(0.6, 1, 1) * draws.uniform(-0.08, 0.08, 1, 3) * warp.sqrt()
    ripple = torch.cat([ripple[..., :2], ripple[..., 2:] * (1 + 1.5 * warp)], 2)  # round things stay round under that
    points = points + ripple * (points * draws.uniform(2, 4, 1, 3) + phase).sin()
    taper = 1 + draws.uniform(-0.2, 0.2, 1, 1) * draws.chance(0.25, 1, 1) * warp * points[..., 2:]
    bulge = (points[..., 2:] * draws.uniform(1.5, 4, 1, 1) + draws.uniform(0, 2 * math.pi, 1, 1)).sin()
    taper = taper + draws.uniform(0, 0.2, 1, 1) * draws.chance(0.15, 1, 1) * warp * bulge
    points = torch.cat([points[..., :2] * taper, points[..., 2:]], 2) * extent
    # A few lie askew in their boxes. No mirroring is needed, since frames mirror everything to one side.
    askew = draws.chance(0.04) * ~vehicle * draws.uniform(-0.8, 0.8)
    tilt = draws.chance(TUMBLED_SHARE) * ~vehicle * draws.uniform(-math.pi, math.pi)
    return yawed(yawed(points.roll(-1, 2), tilt).roll(1, 2), askew).unflatten(1, (-1, 3))


class Examples:
    def __init__(self, entries: list[LibraryShape], device: torch.device, scan_points: int = INPUT_POINTS) -> None:
        self._scan_points = scan_points
        corners = np.empty((len(entries), MAX_FACES, 3, 3), np.float16)
        for padded, entry in zip(corners, entries, strict=True):
            padded[: len(entry.corners)], padded[len(entry.corners) :] = entry.corners, entry.corners[0, 0]
        self._corners = torch.from_numpy(corners).to(device)
        weights = torch.tensor([entry.weight for entry in entries], device=device)
        self._bounds = weights.cumsum(0) / weights.sum()
        self._vehicle = torch.tensor([entry.vehicle for entry in entries], device=device)
        self._warp = torch.tensor([entry.warp for entry in entries], device=device)

    def __call__(self, count: int) -> tuple[Scans, TrueSurfaces]:
        """Every scan comes with a box."""
        draws = RandomDraws(count, self._corners.device)
        pick = torch.searchsorted(self._bounds, draws.uniform(0, 1)).clamp(max=len(self._bounds) - 1)
        vehicle = self._vehicle[pick]
        corners, extent = unit_sized(warped(self._corners[pick].float(), self._warp[pick], vehicle))
        sensors = placed(extent, vehicle)
        points, found = scanned(corners, sensors, self._scan_points)
        fused, some = torch.zeros_like(extent[:, 0]), slice(FUSED_EVERY // 2, None, FUSED_EVERY)
        if len(fused[some]):
            points[some] = _fused(corners[some], Sensors(*(field[some] for field in sensors)), points[some])
            fused[some].fill_(1)

        box = F.pad(extent, (3, 1))
        support_z = (
            -extent[:, 2] / 2 + draws.normal() * draws.uniform(0, 0.012) - draws.chance(0.05) * draws.uniform(0, 0.3)
        )
        supported = draws.uniform(0, 1) < torch.where(sensors.floor > -0.9, 0.85, 0.12)
        scans = Scans(points, sensors.eye, box, torch.ones_like(fused), support_z, supported.float(), fused)
        surface = sampled(corners, OUTPUT_POINTS if self._scan_points == INPUT_POINTS else FEWER_TRUE_POINTS)
        return with_inexact_boxes(scans, box), TrueSurfaces(*surface, box, (found >= LEAST_POINTS).float())


def with_inexact_boxes(scans: Scans, true: Tensor) -> Scans:
    """Some exact, some as a good detector gives them, and some as the scene stage estimates them."""
    draws, extent = RandomDraws(len(true), true.device), true[:, 3:6]
    estimated = draws.chance(ESTIMATED_SHARE, 1)
    error = torch.where(estimated, draws.uniform(0.7, 4, 1), draws.chance(0.5, 1).float())
    sides = extent * (error * draws.normal(3) * 0.03).exp()
    # An estimate has the faces that the sensor sees about right.
    shift = estimated * (extent - sides) / 2 * scans.eye.sign() * draws.uniform(0, 1, 3)
    centre = shift + error.sqrt() * draws.normal(3) * 0.02 * extent.mean(1, keepdim=True)
    box = torch.cat([centre, sides, error * draws.normal(1) * 0.04], 1)
    return scans._replace(box=box, boxed=torch.where(estimated[:, 0], FROM_NETWORK, FROM_BOX))


def _fused(corners: Tensor, sensors: Sensors, latest: Tensor) -> Tensor:
    """The latest scan among earlier ones from along an arc, each a little misplaced."""
    draws = RandomDraws(len(corners), corners.device)
    arc = draws.uniform(-1, 1, 1) * torch.where(draws.chance(0.6, 1), 1.5, 5.0)
    turns = arc * torch.arange(1, EXTRA_VIEWS + 1, device=arc.device) / EXTRA_VIEWS
    earlier = Sensors(*(field[:, None].expand(-1, EXTRA_VIEWS).flatten() for field in sensors))
    earlier = earlier._replace(heading=earlier.heading + turns.flatten())
    points, found = scanned(
        corners[:, None].expand(-1, EXTRA_VIEWS, -1, -1, -1).flatten(0, 1), earlier, latest.shape[1]
    )
    points = points.unflatten(0, (-1, EXTRA_VIEWS)) + draws.normal(EXTRA_VIEWS, 1, 3) * draws.uniform(0, 0.004, 1, 1, 1)
    points = points.where(found.view(-1, EXTRA_VIEWS, 1, 1) > 0, latest[:, None])
    return torch.cat([latest[:, None], points], 1)[:, :, : latest.shape[1] // (EXTRA_VIEWS + 1)].flatten(1, 2)
