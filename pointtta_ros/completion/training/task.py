"""`pointtta train completion`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from pointtta_ros.completion.model import inference
from pointtta_ros.completion.model.networks.frames import Scans
from pointtta_ros.completion.model.networks.network import (
    PAPER_TERMS,
    SHIPPED_SMALL_WEIGHTS,
    Network,
    NetworkConfig,
    with_paper_terms_only,
)
from pointtta_ros.completion.model.pointmac import AuxiliaryNoise
from pointtta_ros.completion.training import objectives
from pointtta_ros.completion.training.losses import TrueSurfaces
from pointtta_ros.completion.training.public_sets import CRAPCN_FACTORS
from pointtta_ros.completion.training.settings import CompletionTrainingSettings
from pointtta_ros.completion.training.sources import Source, sources
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.neighbours import chamfer_l1
from pointtta_ros.learning.layers import Block, compile_blocks
from pointtta_ros.learning.loop import History, Task, fit, prepare
from pointtta_ros.learning.precision import mixed_precision

LOSS_SCALE = 100  # brings gradients to where clipping at one is rare
VALIDATION_BATCHES = 4
CALIBRATION_PACE = 60.0  # a few scalars have far to go


def starting_network(settings: CompletionTrainingSettings) -> Network:
    """The start's weights wherever they fit, in a network with the heads that this stage trains."""
    if settings.start == "scratch":
        start = Network(NetworkConfig(settings.backbone, CRAPCN_FACTORS.get(settings.dataset, (1, 4, 8))))
    else:
        shipped = SHIPPED_SMALL_WEIGHTS if settings.backbone == "small" else ""
        start = Network.load(shipped if settings.start == "shipped" else settings.start)
    if start.config.backbone != settings.backbone:
        raise InputError(f"the start has the {start.config.backbone} backbone; pass that, or --start scratch")
    if settings.stage == "primary":
        return start
    network = Network(replace(start.config, terms=PAPER_TERMS, integrator=settings.integrator))
    own = network.state_dict()
    fitting = {name: each for name, each in start.state_dict().items() if name in own and own[name].shape == each.shape}
    network.load_state_dict(fitting, strict=False)
    return network


class CompletionTask(Task):
    def __init__(self, settings: CompletionTrainingSettings, data: tuple[Source, Source], device: torch.device) -> None:
        super().__init__()
        self.network, self._settings, self._device = starting_network(settings).to(device), settings, device
        self._source, self._simulated = data[0], settings.dataset == "meshes"
        self.graphable = self._simulated and settings.backbone != "crapcn"
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)
            self._held_out = [data[1](settings.batch) for _ in range(VALIDATION_BATCHES)]
        if self.network.bi_aux is not None and self.network.calibration is not None:
            self.network.bi_aux.requires_grad_(settings.stage != "primary")
            self.network.calibration.requires_grad_(settings.stage == "meta")
            if not settings.calibration:
                for logit in self.network.calibration.logits.values():
                    logit.requires_grad_(False).zero_()
        if settings.compile:
            compile_blocks(self.network)

    def batch(self) -> tuple[Tensor, ...]:
        if self._simulated:
            return ()  # drawn inside the step, and so inside its CUDA graph
        scans, truth = self._source(self._settings.batch)
        return (*scans, *truth)

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        settings, network, unadapted, unboxed = self._settings, self.network, 0, 0
        if self._simulated:
            scans, truth = self._source(settings.batch)
            scans, unadapted, unboxed = objectives.without_some_boxes(scans, network.feedback is not None)
        else:
            scans, truth = Scans(*batch[: len(Scans._fields)]), TrueSurfaces(*batch[len(Scans._fields) :])
        # Batch norm's statistics would leak between the objects' own encoders.
        network.backbone.train(settings.stage != "meta")
        with mixed_precision(self._device):
            parts = []
            if network.feedback is not None:
                parts.append(objectives.feedback_losses(network, scans, truth, unadapted, unboxed))
            elif settings.stage != "meta":
                parts.append(objectives.plain_losses(network, scans, truth))
            if settings.stage != "primary":
                steps = settings.inner_steps if settings.stage == "meta" else 0
                parts.append(objectives.pointmac_losses(network, scans, truth, steps, settings.auxiliary_weight))
        loss = LOSS_SCALE * torch.stack([part["loss"] for part in parts]).sum()
        return {name: value for part in parts for name, value in part.items()} | {"loss": loss}

    def validate(self) -> dict[str, float]:
        """CD-L1 on held-out shapes: with and without a box, before and after adaptation."""
        scores: dict[str, list[Tensor]] = {}
        for scans, truth in self._held_out:
            for name, boxed in [("box", 1), ("no_box", 0)][: 1 + self._simulated]:
                for way, (frames, prediction, _) in self._outcomes(scans._replace(boxed=scans.boxed * boxed)).items():
                    errors = chamfer_l1(frames.back(prediction.points), truth.points)[truth.usable > 0]
                    scores.setdefault(f"cd_{name}{way}", []).append(errors)
        return {name: 1e3 * torch.cat(errors).mean().item() for name, errors in scores.items()}

    def _outcomes(self, scans: Scans) -> dict[str, inference.Outcome]:
        # Compiling again for validation would cost more than it saves.
        eager = torch.compiler.set_stance("force_eager") if self._settings.compile else nullcontext()
        with mixed_precision(self._device), eager:
            outcomes = {"": inference.plain(self.network, scans)}
            if self.network.feedback is not None:
                outcomes["_feedback"] = inference.with_feedback(self.network, scans, objectives.FEEDBACK_STEPS)
            if self._settings.stage == "meta":
                chance = AuxiliaryNoise.drawn(1, scans.points.shape[1], self._device)
                outcomes["_pointmac"] = inference.with_gradients(
                    self.network, scans, self._settings.inner_steps, chance
                )
        return outcomes

    def save(self, path: Path) -> None:
        self.network.save(path)

    def migrated(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return with_paper_terms_only(state)

    def matrices(self) -> list[Tensor]:
        blocks = [module for module in self.modules() if isinstance(module, Block)]
        return [weight for block in blocks for weight in block.parameters() if weight.ndim == 2]

    def paces(self) -> dict[str, float]:
        return {"network.calibration": CALIBRATION_PACE, "network.bi_aux": 1.0, "network": self._settings.backbone_pace}


def train(settings: CompletionTrainingSettings) -> History:
    device = prepare(settings)
    return fit(CompletionTask(settings, sources(settings, device), device), settings, device)
