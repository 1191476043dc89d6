"""One procedural organ, its registrar and scans of it, made once for all tests."""

from functools import cache

import numpy as np

from pointtta_ros import Registrar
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
