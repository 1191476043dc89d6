"""The PointMAC paper's tables: PCN, ShapeNet-55/34, MVP and KITTI cars, each by its own protocol."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from pointtta_ros.completion.model.settings import ModelSettings
from pointtta_ros.completion.objects import benchmark_scan
from pointtta_ros.completion.training.public_sets import network_scale, read_set, scored_partials
from pointtta_ros.evaluation.metrics import F_SCORE_DISTANCE, distances, gap_scores
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.neighbours import chamfer_l2
from pointtta_ros.io.completion_sets import PCN_CAR, Model, read_pcn
from pointtta_ros.settings import setting

_COARSE_POINTS, _SHORTLIST = 512, 16
_NOTES = {
    "pcn": "cd_l1 is the mean of the two mean nearest distances, x 1,000.",
    "mvp": "cd_l2 is the sum of the two mean squared nearest distances, x 10,000.",
    "kitti": "fidelity is the mean squared distance from input to output, and mmd the least cd_l2 to a PCN car "
    f"(among the {_SHORTLIST} that are nearest at {_COARSE_POINTS} points), both x 1,000.",
}
_SHAPENET_NOTE = "cd_l2 is the sum of the two mean squared nearest distances, x 1,000; 8 viewpoints a difficulty."


@dataclass(frozen=True)
class SetSettings(ModelSettings):
    every: int = setting(1, "Score every nth shape.", low=1)


@dataclass(frozen=True)
class KittiSetSettings(SetSettings):
    pcn: str = setting("", "The PCN folder, whose cars give the MMD; without it there is only the fidelity.")


def evaluate_pcn(data: Path, options: SetSettings) -> list[Table]:
    return _evaluate("pcn", data, options)


def evaluate_shapenet55(data: Path, options: SetSettings) -> list[Table]:
    return _evaluate("shapenet55", data, options)


def evaluate_shapenet34(data: Path, options: SetSettings) -> list[Table]:
    """The 34 classes of training, then the 21 unseen ones."""
    return _evaluate("shapenet34", data, options) + _evaluate("shapenet21", data, options)


def evaluate_mvp(data: Path, options: SetSettings) -> list[Table]:
    return _evaluate("mvp", data, options)


def evaluate_kitti(data: Path, options: KittiSetSettings) -> list[Table]:
    least_distance = _matcher(Path(options.pcn), options.device) if options.pcn else lambda _: np.nan
    rows = [
        {"name": model.name, "fidelity": 1e3 * np.mean(distances(scan, found) ** 2), "mmd": 1e3 * least_distance(found)}
        for model, _, scan, found, _ in _completions("kitti", data, options)
    ]
    return [Table("kitti", [_means(rows)], _NOTES["kitti"]), Table("kitti cars", rows, detail=True)]


def scores(found: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """CD-L1, CD-L2 and the F-score, unscaled."""
    return gap_scores(distances(found, truth), distances(truth, found))


def _evaluate(name: str, data: Path, options: SetSettings) -> list[Table]:
    metric, factor = {"pcn": ("cd_l1", 1e3), "mvp": ("cd_l2", 1e4)}.get(name, ("cd_l2", 1e3))
    by_class: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for model, difficulty, _, found, truth in _completions(name, data, options):
        assert truth is not None
        figures = scores(found[: len(truth)], truth)
        row = {metric: factor * figures[metric], "f_score": figures["f_score"]}
        by_class[model.category].append(row | ({f"{difficulty}_{metric}": row[metric]} if difficulty else {}))
    classes = [{"class": category} | _means(rows) for category, rows in by_class.items()]
    overall = [
        {"set": name, "mean_of": "classes"} | _means(classes),
        {"set": name, "mean_of": "samples"} | _means([row for rows in by_class.values() for row in rows]),
    ]
    note = _NOTES.get(name, _SHAPENET_NOTE) + f" The F-score is at {F_SCORE_DISTANCE}."
    return [Table(name, overall, note), Table(f"{name} by class", classes, detail=len(classes) > 16)]


def _completions(
    name: str, data: Path, options: SetSettings
) -> Iterator[tuple[Model, str, np.ndarray, np.ndarray, np.ndarray | None]]:
    """Each test scan's model, difficulty, points, completion and truth, in the set's units."""
    from pointtta_ros.completion.model.object_model import ObjectModel

    models, scale = read_set(name, data, "test")[:: options.every], network_scale(name)
    network = ObjectModel(ModelSettings(**options.as_dict(ModelSettings)))
    for model in tqdm(models, name, leave=False, disable=None):
        truth = None if model.complete is None else model.complete()
        partials = list(scored_partials(model, truth))
        shapes = network.complete([benchmark_scan(scan * scale) for _, scan in partials])
        for (difficulty, scan), shape in zip(partials, shapes, strict=True):
            yield model, difficulty, scan, shape.points / scale, truth


def _matcher(folder: Path, device_name: str) -> Callable[[np.ndarray], float]:
    """The least CD-L2 to any car of PCN. Comparing every pair in full would take days."""
    from pointtta_ros.learning.devices import choose_device

    loads = [m.complete for split in ("train", "val", "test") for m in read_pcn(folder, split, PCN_CAR) if m.complete]
    rng = np.random.default_rng(0)
    thinned = np.stack([rng.choice(load(), _COARSE_POINTS) for load in tqdm(loads, "cars", leave=False, disable=None)])
    cars = torch.from_numpy(thinned).float().to(choose_device(device_name))

    def least_distance(found: np.ndarray) -> float:
        coarse = torch.from_numpy(found[:_COARSE_POINTS]).to(cars).expand_as(cars)
        return min(scores(found, loads[i]())["cd_l2"] for i in chamfer_l2(coarse, cars).argsort()[:_SHORTLIST].tolist())

    return least_distance


def _means(rows: list[dict[str, Any]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name, value in row.items() if not isinstance(value, str))
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
