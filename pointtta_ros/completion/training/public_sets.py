"""How the public completion sets are drawn from in training, and presented in tests."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pointtta_ros.completion.objects import INPUT_POINTS
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.farthest import farthest_points
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.io.completion_sets import SHAPENET_LISTS, Model, read_kitti_cars, read_mvp, read_pcn, read_shapenet

Draw = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]

CRAPCN_FACTORS = {"pcn": (1, 4, 8), "shapenet55": (1, 4, 4), "shapenet34": (1, 4, 4), "mvp": (1, 4)}
CROPPED_SHARES = {"easy": 0.25, "moderate": 0.5, "hard": 0.75}
_HELD_OUT_EVERY = 25


def read_set(name: str, folder: Path, split: str) -> list[Model]:
    if name in SHAPENET_LISTS:
        return read_shapenet(folder, name, split)
    return read_kitti_cars(folder) if name == "kitti" else {"pcn": read_pcn, "mvp": read_mvp}[name](folder, split)


def network_scale(name: str) -> float:
    """Brings a set's shapes to the one unit across that the network works in."""
    return 0.5 if name in SHAPENET_LISTS else 1.0


def training_draws(name: str, folder: str | Path) -> tuple[Draw, Draw]:
    """Random pairs of a partial and a complete cloud, for training and for validation. Test splits are never read."""
    if not folder:
        raise InputError(f"give the folder that holds the {name} data set")
    models = read_set(name, Path(folder), "train")
    if name == "pcn":
        training, validation = models, read_set(name, Path(folder), "val")
    else:
        training = [model for i, model in enumerate(models) if i % _HELD_OUT_EVERY] or models
        validation = models[::_HELD_OUT_EVERY]
    return partial(_draw, training, network_scale(name)), partial(_draw, validation, network_scale(name))


def scored_partials(model: Model, complete: np.ndarray | None) -> Iterator[tuple[str, np.ndarray]]:
    """A test model's partial clouds, each with its difficulty if the set has those."""
    yield from (("", load()) for load in model.partials)
    if not model.partials and complete is not None:
        for (difficulty, share), corner in itertools.product(
            CROPPED_SHARES.items(), itertools.product((1, -1), repeat=3)
        ):
            yield difficulty, cropped(complete, np.array(corner), share)


def cropped(points: np.ndarray, viewpoint: np.ndarray, share: float) -> np.ndarray:
    """Without the share of the points nearest to `viewpoint`, and thinned by farthest-point sampling."""
    rest = points[np.argsort(np.linalg.norm(points - viewpoint, axis=1))[int(share * len(points)) :]]
    return rest[farthest_points(torch.from_numpy(rest)[None], min(INPUT_POINTS, len(rest)))[0].numpy()]


def _draw(models: list[Model], scale: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    model = models[rng.integers(len(models))]
    assert model.complete is not None
    complete = model.complete()
    if model.partials:
        scan = model.partials[rng.integers(len(model.partials))]()
    else:
        scan = cropped(complete, unit(rng.normal(size=3)), rng.uniform(0.25, 0.75))
    mirror = scale * np.append(rng.choice((-1, 1), 2), 1)
    return scan * mirror, complete * mirror
