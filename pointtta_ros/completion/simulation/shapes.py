"""Procedural shapes, by name."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation import furniture, things, vehicles

# Each kind's maker, and how often training draws it.
VEHICLES: dict[str, tuple[Callable[[Generator], np.ndarray], float]] = {
    "car": (vehicles.car, 34),
    "van": (partial(vehicles.vehicle, "van"), 4),
    "pickup": (partial(vehicles.vehicle, "pickup"), 1),
    "bus": (partial(vehicles.vehicle, "bus"), 1),
    "truck": (vehicles.truck, 1.5),
}
KINDS = VEHICLES | {
    "table": (furniture.table, 5),
    "chair": (furniture.chair, 6),
    "sofa": (furniture.sofa, 3),
    "bed": (furniture.bed, 1.5),
    "cabinet": (furniture.cabinet, 4),
    "shelf": (furniture.shelf, 2.5),
    "lamp": (things.lamp, 2),
    "bottle": (things.bottle, 2.5),
    "mug": (things.mug, 2),
    "bowl": (things.bowl, 3),
    "carton": (things.carton, 2),
    "gadget": (things.gadget, 10),
    "person": (things.person, 2.5),
    "blob": (things.blob, 3),
    "organ": (things.organ, 9),
}


def procedural_shape(kind: str, rng: Generator) -> np.ndarray:
    """M x 3 x 3 triangle corners in metres, centred over the origin and standing on z = 0."""
    corners = KINDS[kind][0](rng)
    low, high = corners.min((0, 1)), corners.max((0, 1))
    return corners - [*(low + high)[:2] / 2, low[2]]
