"""Using each simulated example several times, since the small backbone learns from one faster than it is made."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.completion.model.networks.frames import Scans
from pointtta_ros.completion.simulation.examples import Examples, with_inexact_boxes
from pointtta_ros.completion.training.losses import TrueSurfaces

KEPT = 16_000
USES = 10  # of each example, on average
MADE_AT_ONCE = 40
STRETCH = 0.06


class ReplayBuffer:
    def __init__(self, examples: Examples, input_points: int) -> None:
        self._examples, self._input_points = examples, input_points
        self._columns: list[Tensor] = []
        self._made, self._used = 0, USES * 10 * MADE_AT_ONCE

    def __call__(self, count: int) -> tuple[Scans, TrueSurfaces]:
        """Each time with other points, other proportions and another error in its box."""
        self._used += count
        while self._made * USES < self._used:
            self._add()
        rows = torch.randint(min(self._made, KEPT), (count,))
        fields = [column[rows].float() for column in self._columns]
        scans, truth = Scans(*fields[: len(Scans._fields)]), TrueSurfaces(*fields[len(Scans._fields) :])
        stretch = (torch.randn_like(scans.eye) * STRETCH).exp()
        stretch = stretch / (stretch * truth.box[:, 3:6]).norm(dim=1, keepdim=True)
        some, per_point = torch.randperm(scans.points.shape[1])[: self._input_points], stretch[:, None]
        order = torch.randperm(truth.points.shape[1])
        truth = truth._replace(
            points=truth.points[:, order] * per_point,
            normals=F.normalize(truth.normals[:, order] / per_point, dim=2),
            box=truth.box * F.pad(stretch, (3, 1), value=1.0),
        )
        scans = scans._replace(
            points=scans.points[:, some] * per_point, eye=scans.eye * stretch, support_z=scans.support_z * stretch[:, 2]
        )
        return with_inexact_boxes(scans, truth.box), truth

    def _add(self) -> None:
        scans, truth = self._examples(MADE_AT_ONCE)
        fields = [*scans, *truth]
        self._columns = self._columns or [each.new_empty(KEPT, *each.shape[1:], dtype=torch.half) for each in fields]
        for column, each in zip(self._columns, fields, strict=True):
            column[self._made % KEPT :][:MADE_AT_ONCE] = each
        self._made += MADE_AT_ONCE
