"""One procedural organ, its registrar and scans of it, made once for all tests."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import cKDTree

from pointtta_ros import Registrar
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.registration.simulation import Specimen, procedural_organ, simulate_case

MESH = procedural_organ(3)


@cache
def specimen():
    return Specimen.from_mesh(*MESH)


@cache
def _registrar(**settings):
    return Registrar(MESH, **{"device": "cpu", "method": "search", **settings})


def registrar(**settings):
    found = _registrar(**settings)
    found.reset()
    return found


@cache
def case(kind, seed=0, corruption="", severity=1):
    return simulate_case(specimen(), kind, seed, corruption, severity)


def error_mm(result, truth):
    return 1000 * np.linalg.norm(result.apply(truth.targets_model) - truth.targets_scan, axis=1).mean()


@cache
def patch(seed=0):
    """A view of a bent organ, cut down until it alone cannot tell where it lies."""
    whole = case("theatre", seed)
    on_organ = whole.organ_share > 0.99
    points, rest = whole.points[on_organ], whole.rest[on_organ]
    middle = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
    near = np.linalg.norm(points - middle, axis=1) < 0.035
    return replace(whole, points=points[near], rest=rest[near], organ_share=np.ones(near.sum()))


def shifted(T, metres):
    return rigid(np.eye(3), metres) @ T


def rim(truth, count=12):
    """Rows of points that wind about the middle of a scan, in order."""
    image = truth.points[:, :2] / truth.points[:, 2:]
    image -= image.mean(0)
    turns = np.linspace(0, 1.5 * np.pi, count)
    ring = (
        np.linspace(0.9, 0.4, count)[:, None] * np.abs(image).max(0) * np.column_stack([np.cos(turns), np.sin(turns)])
    )
    return np.linalg.norm(image[:, None] - ring, axis=2).argmin(0)


def among_clutter(truth, seed=0):
    """The scan before a rumpled wall that has four times its points."""
    rng = np.random.default_rng(seed)
    image = rng.uniform(-1, 1, (6 * len(truth.points), 2)) * (1.3, 1.0)
    image = image[cKDTree(truth.points[:, :2] / truth.points[:, 2:]).query(image)[0] > 0.03][: 4 * len(truth.points)]
    folds = np.sin(image @ rng.normal(0, 7, (2, 5)) + rng.uniform(0, 7, 5)).sum(1)
    depth = truth.points[:, 2].max() + 0.03 + 0.005 * folds + rng.normal(0, 3e-4, len(image))
    return np.concatenate([truth.points, np.c_[image, np.ones(len(image))] * depth[:, None]])
