"""Training the layout network, the graph network and the judge together, on simulated scans."""

import multiprocessing
import signal
from collections import deque
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from threadpoolctl import threadpool_limits
from torch import Tensor

from pointtta_ros.allocator import keep_freed_memory
from pointtta_ros.completion.boxes import box_ious
from pointtta_ros.completion.scene.evidence import borders_of, box_offsets, gather_evidence, offset_boxes
from pointtta_ros.completion.scene.networks import PatchPredictions, SceneNetworks
from pointtta_ros.completion.scene.patches import Surfels
from pointtta_ros.completion.scene.proposals import Proposals, propose
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.scans import random_scan
from pointtta_ros.completion.training.scene_examples import GraphExample, LayoutExample, graph_example, layout_examples
from pointtta_ros.completion.training.settings import SceneTrainingSettings
from pointtta_ros.io.mesh_folders import read_meshes
from pointtta_ros.learning.loop import Task, fit, prepare

Examples = tuple[GraphExample, list[LayoutExample]]  # of one scan

_HELD_OUT_SCANS, _QUEUED_SCANS = 192, 32
_MOST_PROPOSALS = 64  # of a scan
_FEWEST_POINTS = 12
_WHOLE_F_MEASURES = (0.6, 0.95)  # between which a proposal goes from no object to a whole one
_PLACED_IOUS = (0.3, 0.6)  # between which a box goes from wrong to right


def train(settings: SceneTrainingSettings) -> None:
    prepare(settings)
    _catalogue(settings.data)  # a bad path fails here, and not in a worker
    workers, threads = max(torch.get_num_threads() // 2, 1), torch.get_num_threads()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        torch.set_num_threads(max(threads - workers, 1))
        with threadpool_limits(1, "blas"):
            fit(SceneTask(settings, pool), settings, torch.device("cpu"))
    finally:
        torch.set_num_threads(threads)
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the training process saves first, and then ends the pool
    keep_freed_memory()
    threadpool_limits(1)


@cache
def _catalogue(data: str) -> Catalogue:
    return Catalogue(read_meshes(data, 3000) if data else ())


def _examples(data: str, seed: int) -> Examples:
    rng = np.random.default_rng(seed)
    while (graph := graph_example(rng, seen := random_scan(rng, _catalogue(data)))) is None:
        pass
    return graph, layout_examples(rng, seen, _catalogue(data))


class SceneTask(Task):
    """Learns from the latest scans, while the `pool` simulates more."""

    def __init__(self, settings: SceneTrainingSettings, pool: Executor) -> None:
        super().__init__()
        start = "" if settings.start == "shipped" else settings.start
        self.networks = SceneNetworks() if start == "scratch" else SceneNetworks.load(start).requires_grad_(True)
        self._batch, self._simulate = settings.batch, lambda seed: pool.submit(_examples, settings.data, seed)
        self._held_out = [self._simulate(seed) for seed in range(min(_HELD_OUT_SCANS, settings.scans))]
        self._coming: deque[Future[Examples]] = deque()
        self._examples: deque[Examples] = deque(maxlen=settings.scans)

    def matrices(self) -> list[Tensor]:
        return [each for each in self.parameters() if each.ndim == 2 and min(each.shape) >= 32]

    def save(self, path: Path) -> None:
        self.networks.save(path)

    def batch(self) -> tuple[Tensor, ...]:
        while not self._examples or self._coming[0].done():
            while len(self._coming) < _QUEUED_SCANS:
                self._coming.append(self._simulate(int(torch.randint(_HELD_OUT_SCANS, 2**62, ()))))
            self._examples.append(self._coming.popleft().result())
        return (torch.randint(len(self._examples), (self._batch,)),)

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        return self._losses([self._examples[number] for number in batch[0].tolist()])

    def validate(self) -> dict[str, float]:
        examples = [each.result() for each in self._held_out]
        rows = [self._losses(examples[first : first + 16]) for first in range(0, len(examples), 16)]
        return {f"held-out {name}": float(np.mean([row[name].item() for row in rows])) for name in rows[0]}

    def _losses(self, examples: list[Examples]) -> dict[str, Tensor]:
        graphs, layouts = [graph for graph, _ in examples], [each for _, some in examples for each in some]
        scans = _joined(graphs)
        graph = scans.graph
        arrays = graph.nodes, graph.edges, graph.neighbours, graph.centres, graph.pitches_m
        reading = self.networks.graph(*(_tensor(each) for each in arrays))
        losses = (
            self._layout_losses(layouts)
            | _graph_losses(scans, reading)
            | self._judge_losses(scans, reading, len(graphs))
        )
        return losses | {"loss": torch.stack(list(losses.values())).sum()}

    def _layout_losses(self, examples: list[LayoutExample]) -> dict[str, Tensor]:
        points, facts, supports, kinds = (_tensor(np.array(each)) for each in zip(*examples, strict=True))
        odds, logits = self.networks.layout(points, facts)
        return {"support": _mean(_bce(odds, supports > 0), supports >= 0), "kind": F.cross_entropy(logits, kinds)}

    def _judge_losses(self, scans: GraphExample, reading: PatchPredictions, count: int) -> dict[str, Tensor]:
        affinities = reading.affinities.detach().sigmoid().numpy()
        patch_objectness = 1 - reading.classes.detach().softmax(1)[:, 0].numpy()
        patches, ends = _proposals(scans, affinities, patch_objectness, _MOST_PROPOSALS * count)
        borders = borders_of(scans.graph.neighbours, affinities, patch_objectness, patches, ends)
        evidence = gather_evidence(scans.surfels, np.arange(scans.start[-1]), scans.start, patches, ends, borders)
        inputs = evidence.points, evidence.facts
        verdicts = self.networks.judge(*map(_tensor, inputs), reading.features, _tensor(patches), _tensor(ends))

        owners, bodies = np.repeat(np.arange(len(ends) - 1), np.diff(ends)), len(scans.classes)
        shared = np.bincount(
            owners * bodies + scans.bodies[patches], scans.points[patches, 1], (len(ends) - 1) * bodies
        )
        shared = shared.reshape(-1, bodies)
        body = shared.argmax(1)
        f_measure = 2 * shared.max(1) / (np.bincount(owners, scans.points[patches, 0]) + scans.body_points[body])
        classes, boxes = scans.classes[body], scans.boxes[body]
        whole = np.interp(f_measure, _WHOLE_F_MEASURES, (0, 1)) * (classes > 0)
        weights = _tensor(np.interp(f_measure, (0.4, 0.8), (0, 1)) * (classes > 0))
        ious = box_ious(offset_boxes(evidence, verdicts.offsets.detach().numpy()), boxes)
        errors = (verdicts.offsets - _tensor(box_offsets(evidence, boxes))).abs().mul(10).log1p().mean(1)
        categories = F.cross_entropy(verdicts.categories, _tensor(classes - 1).clamp(min=0), reduction="none")
        return {
            "whole": _bce(verdicts.whole, _tensor(whole)).mean(),
            "placed": 0.3 * _mean(_bce(verdicts.placed, _tensor(np.interp(ious, _PLACED_IOUS, (0, 1)))), weights),
            "category": 0.5 * _mean(categories, weights),
            "box": 1.5 * _mean(errors, weights * _tensor(np.where(classes > 1, 2.0, 1.0))),
        }


def _graph_losses(scans: GraphExample, reading: PatchPredictions) -> dict[str, Tensor]:
    graph, bodies = scans.graph, scans.bodies
    classes, patches = scans.classes[bodies], np.bincount(bodies)[bodies]
    # A person has a few patches and a bus hundreds; both are one object.
    weights = np.where(classes > 0, 1 + 6 / np.sqrt(patches), 1.0)
    of_objects = weights * (classes > 0)
    pair_weights = np.maximum(of_objects[:, None], of_objects[graph.neighbours]) + 0.1
    shift = (scans.boxes[bodies, :3] - graph.centres) / graph.pitches_m[:, None]
    cos, sin = (graph.centres[:, :2] / (np.hypot(*graph.centres[:, :2].T)[:, None] + 1e-12)).T
    votes = np.c_[cos * shift[:, 0] + sin * shift[:, 1], cos * shift[:, 1] - sin * shift[:, 0], shift[:, 2]]
    misses = (reading.votes - _tensor(votes)).abs().sum(1).log1p()
    return {
        "class": _mean(F.cross_entropy(reading.classes, _tensor(classes), reduction="none"), _tensor(weights)),
        "affinity": 4
        * _mean(_bce(reading.affinities, _tensor(bodies[:, None] == bodies[graph.neighbours])), _tensor(pair_weights)),
        "vote": 0.5 * _mean(misses, _tensor(of_objects)),
    }


def _proposals(
    scans: GraphExample, affinities: np.ndarray, patch_objectness: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The network's own, and some true bodies, as a segmenter or a detector would give them."""
    wanted = patch_objectness > float(torch.empty(()).uniform_(0.03, 0.2))
    found = propose(scans.graph.neighbours, affinities, wanted, scans.points[:, 0].copy(), _FEWEST_POINTS)
    given = Proposals.of_groups(scans.bodies, len(scans.classes))
    groups = np.split(found.patches, found.start[1:])[:-1]
    groups = [groups[n] for n in torch.randperm(len(groups))[:most].tolist()]
    present = np.flatnonzero(np.diff(given.start))
    drawn = present[torch.rand(len(present)).numpy() < np.where(scans.classes[present] > 0, 0.2, 0.02)]
    groups += [given.patches[given.start[body] : given.start[body + 1]] for body in (*drawn, present[0])]
    return np.concatenate(groups), np.cumsum([0, *map(len, groups)])


def _joined(examples: list[GraphExample]) -> GraphExample:
    """Several scans as one, with no edge between them."""
    graphs, surfels, starts, bodies, *rest = zip(*examples, strict=True)

    def shifted(arrays: list[np.ndarray], counts: list[int]) -> np.ndarray:
        return np.concatenate(
            [each + np.int32(first) for each, first in zip(arrays, np.cumsum([0, *counts]), strict=False)]
        )

    graph = type(graphs[0])(*map(np.concatenate, zip(*graphs, strict=True)))
    neighbours = shifted([each.neighbours for each in graphs], [len(each.centres) for each in graphs])
    types = np.float32, np.float32, np.int64, np.float32
    return GraphExample(
        graph._replace(neighbours=neighbours),
        Surfels(
            *(np.concatenate(each, dtype=kind) for each, kind in zip(zip(*surfels, strict=True), types, strict=True))
        ),
        np.append(0, shifted([each[1:] for each in starts], [each[-1] for each in starts])),
        shifted(list(bodies), [len(each.classes) for each in examples]),
        *map(np.concatenate, rest),
    )


def _tensor(array: np.ndarray) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.float() if tensor.is_floating_point() else tensor.long()


def _bce(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)
