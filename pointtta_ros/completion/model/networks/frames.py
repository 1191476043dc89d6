"""Batches of scans, and the frames in which the network sees them. A frame uses only what inference knows."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

STRAY_SHARE = 0.02  # at each end of each axis, ignored when a frame is guessed
FROM_SCAN, FROM_BOX, FROM_NETWORK = 0.0, 1.0, 2.0


class Scans(NamedTuple):
    """The batched form of `ObjectScan`. Flags are 0 or 1."""

    points: Tensor  # B x N x 3
    eye: Tensor
    box: Tensor
    boxed: Tensor  # FROM_SCAN if there is no box, FROM_BOX if it was given, FROM_NETWORK if it is an estimate
    support_z: Tensor
    supported: Tensor
    fused: Tensor

    def rows(self, rows: slice | Tensor) -> "Scans":
        return Scans(*(field[rows] for field in self))


def yawed(points: Tensor, yaw: Tensor) -> Tensor:
    """Turns each row's points about z."""
    cos, sin = yaw.cos()[:, None], yaw.sin()[:, None]
    x, y, z = points.unbind(2)
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z], 2)


class Frames(NamedTuple):
    """Each has z up and a box of unit diagonal at its origin. It may be mirrored."""

    origin: Tensor  # B x 3
    axes: Tensor  # B x 3 x 3, an axis a row
    extent: Tensor  # B x 3, the box's sides
    source: Tensor  # B: FROM_SCAN, FROM_BOX or FROM_NETWORK

    @property
    def size(self) -> Tensor:
        return self.extent.norm(dim=1)[:, None, None] + 1e-9

    def rows(self, rows: slice) -> "Frames":
        return Frames(*(field[rows] for field in self))

    def turned_into(self, vectors: Tensor) -> Tensor:
        return _product(vectors, self.axes.mT)

    def turned_back(self, vectors: Tensor) -> Tensor:
        return _product(vectors, self.axes)

    def into(self, points: Tensor) -> Tensor:
        return self.turned_into(points - self.origin[:, None]) / self.size

    def back(self, points: Tensor) -> Tensor:
        return self.turned_back(points) * self.size + self.origin[:, None]

    def where(self, chosen: Tensor, others: "Frames") -> "Frames":
        pairs = zip(self, others, strict=True)
        return Frames(*(mine.where(chosen.view(-1, *[1] * (mine.ndim - 1)), other) for mine, other in pairs))


def _product(vectors: Tensor, matrices: Tensor) -> Tensor:
    if vectors.is_cuda:  # where a matmul may be in TF32, and a kernel more costs little
        return (vectors[..., None] * matrices[:, None]).sum(2)
    with torch.autocast("cpu", enabled=False):
        return vectors.float() @ matrices


def _axes(yaw: Tensor) -> Tensor:
    return yawed(torch.eye(3, device=yaw.device).expand(len(yaw), 3, 3), yaw)


def box_frames(box: Tensor, eye: Tensor, source: float) -> Frames:
    """Long side along x, mirrored so that the sensor is at negative x and y: eight cases become one to learn."""
    wide = box[:, 4] > box[:, 3]
    axes = _axes(box[:, 6] + wide * (math.pi / 2))
    sight = (axes * (box[:, :3] - eye)[:, None]).sum(2, keepdim=True)
    axes = torch.cat([axes[:, :2].where(sight[:, :2] >= 0, -axes[:, :2]), axes[:, 2:]], 1)
    extent = torch.stack([box[:, 3:5].amax(1), box[:, 3:5].amin(1), box[:, 5]], 1)
    return Frames(box[:, :3], axes, extent, torch.full_like(box[:, 0], source))


def first_frames(scans: Scans) -> Frames:
    """The given box, or without one the scan's own bounds along the line of sight."""
    sight = scans.points.mean(1) - scans.eye
    yaw = torch.atan2(sight[:, 1], sight[:, 0])
    ranked = yawed(scans.points, -yaw).mT.sort(2).values
    strays = int(STRAY_SHARE * ranked.shape[2])
    low, high = ranked[:, :, strays], ranked[:, :, -strays - 1]
    extent = torch.maximum((high - low) * 1.3, (ranked[:, :, -1] - ranked[:, :, 0]) * 0.01)
    guessed = Frames(yawed((low + high)[:, None] / 2, yaw)[:, 0], _axes(yaw), extent, torch.full_like(yaw, FROM_SCAN))
    return box_frames(scans.box, scans.eye, FROM_BOX)._replace(source=scans.boxed).where(scans.boxed > 0, guessed)


class Views(NamedTuple):
    """Scans inside their frames."""

    points: Tensor
    eye: Tensor  # B x 1 x 3
    support_z: Tensor  # B x 1, as is the next
    supported: Tensor
    context: Tensor  # all else that the encoder is told

    def rows(self, rows: slice) -> "Views":
        return Views(*(field[rows] for field in self))


def viewed(scans: Scans, frames: Frames) -> Views:
    eye, size, source = frames.into(scans.eye[:, None]), frames.size[:, 0], frames.source[:, None]
    supported = scans.supported[:, None]
    support_z = ((scans.support_z[:, None] - frames.origin[:, 2:]) / size).clamp(-2, 2) * supported
    facts = [F.normalize(eye[:, 0]), frames.extent / size, source != FROM_SCAN, source == FROM_NETWORK]
    facts += [supported, support_z * 2, scans.fused[:, None], 1 / eye.norm(dim=2).clamp(min=0.5)]
    return Views(frames.into(scans.points), eye, support_z, supported, torch.cat(facts, 1))
