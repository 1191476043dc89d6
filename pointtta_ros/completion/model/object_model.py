"""Completes batches of objects: the network, its adaptation and the guard, behind numpy arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pointtta_ros.completion.model import inference
from pointtta_ros.completion.model.continual import ContinualLearner
from pointtta_ros.completion.model.networks.network import Network
from pointtta_ros.completion.model.packing import packed, unpacked
from pointtta_ros.completion.model.pointmac import AuxiliaryNoise
from pointtta_ros.completion.model.settings import ModelSettings
from pointtta_ros.completion.objects import ObjectScan, Shape
from pointtta_ros.errors import InputError
from pointtta_ros.learning.devices import choose_device, synchronise
from pointtta_ros.learning.graphs import Graphed
from pointtta_ros.learning.precision import in_half_precision, mixed_precision

GPU_BATCHES = (1, 2, 4, 8, 16, 24, 32)  # a graph for each, so that changing counts never capture one mid-stream


class ObjectModel:
    """Coordinates should be within a few hundred object sizes of the origin: results are float32."""

    def __init__(self, settings: ModelSettings, network: Network | None = None) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        self._exact = (network or Network.load(settings.weights)).to(self.device).eval().requires_grad_(False)
        only_gradients = self._exact.feedback is None and self._exact.bi_aux is not None
        self._by_gradients = settings.adaptation == "pointmac" or (settings.adaptation == "auto" and only_gradients)
        self.configure(settings)
        self._fast = self._exact if self._by_gradients else in_half_precision(self._exact.for_feedback())
        # Every object gets the same draw, so neither its place in a batch nor its mates can matter.
        drawn = AuxiliaryNoise.drawn(
            1, self._exact.backbone.input_points, torch.device("cpu"), torch.Generator().manual_seed(0)
        )
        self._chance = AuxiliaryNoise(*(each.to(self.device) for each in drawn))
        # A CPU gains from batches with the small backbone only. Gradient steps need an encoder for each object.
        self._batches = (1,) if self.device.type == "cpu" else GPU_BATCHES[: 3 if self._by_gradients else None]
        if self._exact.config.backbone == "small":
            self._batches = tuple(range(1, GPU_BATCHES[-1] + 1)) if self.device.type == "cpu" else GPU_BATCHES
        self._runs: dict[tuple[int, bool], Graphed[tuple[Tensor, Tensor]]] = {}
        self._learner = ContinualLearner(self._exact) if settings.continual else None

    def configure(self, settings: ModelSettings) -> None:
        """Takes the settings that may change while running."""
        head = self._exact.bi_aux if self._by_gradients else self._exact.feedback
        if settings.steps and head is None:
            cure = "train with --stage joint" if self._exact.bi_aux is None else "use adaptation=pointmac"
            raise InputError(f"these weights cannot adapt that way; {cure}, or set steps=0")
        self.settings = settings

    @property
    def may_adapt_extent(self) -> bool:
        return self.settings.steps > 0 and self.settings.adaptation == "auto" and not self._by_gradients

    def warm_up(self) -> None:
        bare = ObjectScan(np.random.default_rng(0).normal(size=(256, 3)), np.array([-9.0, 0, 2]))
        boxed = replace(bare, box=np.array([0.0, 0, 0, 6, 6, 6, 0]))
        # Smaller graphs then fit in the largest one's memory.
        for count in reversed(self._batches if self.device.type == "cuda" else (1,)):
            for scan, steps in [(bare, None), (boxed, None), (bare, 0)]:
                self.complete([scan] * count, steps)

    def complete(self, scans: Sequence[ObjectScan], steps: int | None = None) -> list[Shape]:
        """An object whose adaptation diverges gets its unadapted result."""
        steps, most = self.settings.steps if steps is None else steps, self._batches[-1]
        shapes: list[Shape] = []
        for first in range(0, len(scans), most):
            batch = scans[first : first + most]
            for scan, (table, sound) in zip(batch, self._tables(batch, steps), strict=True):
                if not sound and not steps:
                    raise InputError("the network gave no finite completion; check the box and the points' units")
                shape = Shape(table[:, :3], table[:, 3:6], table[:, 6], table[:, 7])
                shapes.append(shape if sound else self.complete([scan], 0)[0])
        return shapes

    def _tables(self, scans: Sequence[ObjectScan], steps: int) -> list[tuple[np.ndarray, bool]]:
        rows = [packed(self._as_trained(scan), self._exact.backbone.input_points) for scan in scans]
        padding = min(count for count in self._batches if count >= len(rows)) - len(rows)
        way = steps, bool(steps) and not self._by_gradients and any(scan.box is None for scan in scans)
        if way not in self._runs:
            self._runs[way] = Graphed(
                partial(self._run, *way), self.device, sharing=next(iter(self._runs.values()), None)
            )
        with torch.inference_mode(False), torch.no_grad():
            tables, sound = self._runs[way](torch.from_numpy(np.stack(rows + rows[:1] * padding)))
            # A buffer for each object, so that keeping one result does not keep its whole batch.
            own = [table.to("cpu", non_blocking=True) for table in tables[: len(scans)]]
            flags = sound.to("cpu", non_blocking=True)
        synchronise(self.device)
        return [(table.numpy(), bool(flag)) for table, flag in zip(own, flags.numpy(), strict=False)]

    def _run(self, steps: int, locate: bool, rows: Tensor) -> tuple[Tensor, Tensor]:
        scans = unpacked(rows)
        if not steps:
            frames, prediction, sound = inference.plain(self._fast, scans)
        elif self._by_gradients:
            with mixed_precision(self.device):
                frames, prediction, sound = inference.with_gradients(self._fast, scans, steps, self._chance)
            prediction = prediction._replace(features=prediction.features.float())
        else:
            frames, prediction, sound = inference.with_feedback(self._fast, scans, steps, locate)
        tables = inference.surfaces(self._fast, frames, prediction)
        return tables, sound & tables.sum((1, 2)).isfinite()

    def learn(self, track_id: int, earlier: Sequence[ObjectScan], later: ObjectScan) -> None:
        """In continual mode, lets a track's fused scan teach how its single views, in the same frame, complete."""
        if self._learner is not None and self._learner.learn(track_id, earlier, self._as_trained(later)):
            self._adopt()

    def reset(self) -> None:
        """Forgets what continual mode learned."""
        if self._learner is not None:
            self._learner.reset()
            self._adopt()

    def save(self, path: str | Path) -> None:
        """Writes the weights in use, for the `weights` setting to load."""
        self._exact.save(path)

    def _as_trained(self, scan: ObjectScan) -> ObjectScan:
        """The large backbone does better on real scans if it takes an estimated box for a given one."""
        return scan if self._exact.config.backbone == "small" else replace(scan, estimated=False)

    def _adopt(self) -> None:
        self._fast.load_state_dict(self._exact.state_dict(), strict=False)  # in place, so captured graphs stay valid
