"""A procedural organ and scans of it, for the matcher's tests."""

from functools import cache

import numpy as np
import torch

from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.learned.proposer import LearnedMatcher
from pointtta_ros.registration.learned.settings import LearnedSettings
from pointtta_ros.registration.simulation import Specimen, procedural_organ, simulate_case


@cache
def specimen(seed=1):
    return Specimen.from_mesh(*procedural_organ(seed), count=20_000)


@cache
def case(kind, seed=0, organ=1):
    return simulate_case(specimen(organ), kind, seed)


def learned(device="cpu", **settings):
    return LearnedMatcher(specimen().points, specimen().normals, LearnedSettings(**settings), torch.device(device))


def tre_mm(case, T_scan_model):
    return 1000 * np.linalg.norm(transformed(T_scan_model, case.targets_model) - case.targets_scan, axis=1).mean()


def tensors(arrays):
    return {name: torch.from_numpy(each) for name, each in arrays.items()}
