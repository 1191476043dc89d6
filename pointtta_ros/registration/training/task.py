"""`pointtta train registration`: the matcher's side of the shared training loop."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.utils.data import DataLoader

from pointtta_ros.errors import InputError
from pointtta_ros.io.mesh_folders import read_meshes
from pointtta_ros.learning.loop import History, Task, fit, prepare
from pointtta_ros.registration.learned.adaptation.point_tta import adapted, redrawing_loss
from pointtta_ros.registration.learned.adaptation.source_statistics import source_statistics
from pointtta_ros.registration.learned.matcher.config import SIZES
from pointtta_ros.registration.learned.matcher.losses import Correspondences, losses
from pointtta_ros.registration.learned.matcher.network import Matcher
from pointtta_ros.registration.learned.matcher.poses import solve
from pointtta_ros.registration.learned.matcher.storage import load_matcher, save_matcher
from pointtta_ros.registration.learned.settings import MatcherTrainingSettings
from pointtta_ros.registration.training.examples import MatcherExamples, Mesh

MOST_FACES = 20_000
VALIDATION_BATCHES, SOURCE_BATCHES = 6, 8
GROSS_MM = 20.0

Batch = dict[str, Tensor]


def train(settings: MatcherTrainingSettings) -> History:
    device = prepare(settings)
    training, validation = _meshes(settings)
    matcher = load_matcher(settings.start)[0] if settings.start or settings.mesh else Matcher(SIZES[settings.size])
    procedural = 0.0 if settings.mesh else settings.procedural
    vary, padded = not settings.mesh, device.type == "cuda"
    examples = MatcherExamples(training, matcher.config, settings.batch, settings.noise, procedural, vary, padded)
    held_out = replace(examples, meshes=validation, procedural=0.0, vary=False)
    with closing(MatcherTask(matcher.to(device), examples, held_out, settings, device)) as task:
        return fit(task, settings, device)


def _meshes(settings: MatcherTrainingSettings) -> tuple[list[Mesh], list[Mesh]]:
    """Those to train on and those to validate on. An empty list stands for procedural organs."""
    if settings.mesh:
        if settings.meshes:
            raise InputError("give mesh, to fine-tune on one patient, or meshes, to train on many; not both")
        from pointtta_ros.io.meshes import read_organ

        organ = read_organ(settings.mesh)
        return [(organ.vertices, organ.faces)], [(organ.vertices, organ.faces)]
    training, validation = (
        [(each.vertices, each.faces) for each in read_meshes(path, MOST_FACES)] if path else []
        for path in (settings.meshes, settings.validation)
    )
    if not validation:
        validation = training[9::10]
        del training[9::10]
    return training, validation


def _one_thread(worker: int) -> None:
    threadpool_limits(1)


class MatcherTask(Task):
    graphable = True

    def __init__(
        self,
        matcher: Matcher,
        examples: MatcherExamples,
        held_out: MatcherExamples,
        settings: MatcherTrainingSettings,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.matcher, self._examples, self._settings, self._device = matcher, examples, settings, device
        self._held_out = held_out
        self._names: list[str] = []

    @cached_property
    def _stream(self) -> Iterator[Batch]:
        on_gpu, workers = self._device.type == "cuda", self._settings.workers
        if workers < 0:
            cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            workers = min(cores - 1, 16) if on_gpu else cores // 8
        loader = DataLoader(self._examples, None, num_workers=workers, pin_memory=on_gpu, worker_init_fn=_one_thread)
        return ({name: each.to(self._device, non_blocking=True) for name, each in batch.items()} for batch in loader)

    @cached_property
    def _validation(self) -> list[Batch]:
        rng = np.random.default_rng(0)
        batches = [self._held_out.batch(rng) for _ in range(VALIDATION_BATCHES)]
        return [{name: torch.from_numpy(each).to(self._device) for name, each in batch.items()} for batch in batches]

    def close(self) -> None:
        """Ends the simulating processes."""
        self.__dict__.pop("_stream", None)

    def batch(self) -> tuple[Tensor, ...]:
        batch = next(self._stream)
        self._names = list(batch)
        return tuple(batch.values())

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        batch, matcher = dict(zip(self._names, tensors, strict=True)), self.matcher
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device.type == "cuda", cache_enabled=False):
            clouds = matcher.encode(batch, self._after_adaptation(batch) if self._settings.meta else None)
            model, scan = clouds.split(self._examples.organs)
            sides = matcher.describe(model, scan, [matcher.geometry(model), matcher.geometry(scan)])
            redrawing = redrawing_loss(matcher, clouds).mean()
        truth = Correspondences(batch["truth.rest"], batch["truth.organ_shares"], batch["truth.pose"][..., :3])
        figures = losses(*sides, truth, dense=not matcher.config.published)
        main = torch.stack(list(figures.values())).sum()
        return {"loss": main if self._settings.meta else main + redrawing, **figures, "redrawing": redrawing}

    def _after_adaptation(self, batch: Batch) -> dict[str, Tensor]:
        """First-order MAML: the adapted weights' values, with the gradient going to the weights themselves."""
        after = adapted(self.matcher, [batch])
        return {name: each + (after[name] - each).detach() for name, each in self.matcher.encoder.named_parameters()}

    def validate(self) -> dict[str, float]:
        """The mean distance over the organ's surface between the found pose and the best rigid one."""
        errors = []
        for batch in self._validation:
            model, scan = self.matcher(batch, self._examples.organs)
            wrong = solve(model, scan, self.matcher.config.published).poses[:, 0] - batch["truth.pose"]
            gaps = (model.cloud.points @ wrong[..., :3].mT + wrong[:, None, :, 3]).norm(dim=2)
            errors.append(1000 * batch["truth.radius_m"] * (gaps * model.cloud.valid).sum(1) / model.cloud.valid.sum(1))
        error_mm = torch.cat(errors)
        return {
            "mean_error_mm": error_mm.mean().item(),
            "median_error_mm": error_mm.median().item(),
            "gross_share": (error_mm > GROSS_MM).float().mean().item(),
        }

    def save(self, path: Path) -> None:
        source = source_statistics(self.matcher.eval(), islice(self._stream, SOURCE_BATCHES), self._examples.organs)
        save_matcher(path, self.matcher.train(), source)

    def matrices(self) -> list[Tensor]:
        layers = [each for part in (self.matcher.encoder, self.matcher.transformer) for each in part.modules()]
        layers += [self.matcher.context, *self.matcher.point_head.modules()]
        return [each.weight for each in layers if isinstance(each, nn.Linear) and min(each.weight.shape) >= 32]
