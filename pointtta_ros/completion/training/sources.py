"""Where training examples come from: simulated scans of meshes, or a public set's own pairs."""

import zlib
from collections.abc import Callable

import numpy as np
import torch

from pointtta_ros.completion.model.networks.frames import Scans
from pointtta_ros.completion.model.networks.small import SmallTransformer
from pointtta_ros.completion.model.packing import packed, unpacked
from pointtta_ros.completion.objects import benchmark_scan
from pointtta_ros.completion.simulation.examples import Examples
from pointtta_ros.completion.simulation.library import MAX_FACES, LibraryShape, given_entries, procedural_entries
from pointtta_ros.completion.training.losses import TrueSurfaces
from pointtta_ros.completion.training.public_sets import Draw, training_draws
from pointtta_ros.completion.training.replay_buffer import ReplayBuffer
from pointtta_ros.completion.training.settings import CompletionTrainingSettings
from pointtta_ros.errors import InputError
from pointtta_ros.io.mesh_folders import NamedMesh, read_meshes

Source = Callable[[int], tuple[Scans, TrueSurfaces]]

HELD_OUT_EVERY = 25


def sources(settings: CompletionTrainingSettings, device: torch.device) -> tuple[Source, Source]:
    """For training, and for validation on shapes that training never draws."""
    if settings.dataset != "meshes":
        training_draw, validation_draw = training_draws(settings.dataset, settings.data)
        return _pairs(training_draw, device), _pairs(validation_draw, device)
    meshes = read_meshes(settings.data, MAX_FACES) if settings.data else []
    if not meshes and not settings.procedural:
        raise InputError("there is nothing to train on: give a folder of meshes, or procedural shapes")
    # Ordered by a hash of the name, so the split does not depend on the seed. A lone mesh serves both sides.
    meshes.sort(key=lambda mesh: zlib.crc32(mesh.name.encode()))
    held = -(-len(meshes) // HELD_OUT_EVERY)
    rng, share = np.random.default_rng(settings.seed), settings.procedural_share
    training = _entries(meshes[held:] or meshes, settings.procedural, settings.procedural, share, rng)
    validation = _entries(meshes[:held], 0, min(settings.procedural, 200), share, rng)
    if settings.backbone != "small":
        return Examples(training, device), Examples(validation, device)
    count = SmallTransformer.input_points
    if device.type == "cuda":  # there, simulating is no slower than learning
        return Examples(training, device, count), Examples(validation, device, count)
    return ReplayBuffer(Examples(training, device, 2 * count), count), Examples(validation, device, count)


def _entries(
    meshes: list[NamedMesh], remixes: int, count: int, share: float, rng: np.random.Generator
) -> list[LibraryShape]:
    given = given_entries(meshes, remixes, rng)
    weight = sum(entry.weight for entry in given) or 1.0
    return given + procedural_entries(count, weight * share / (1 - share), rng)


def _pairs(draw: Draw, device: torch.device) -> Source:
    def source(count: int) -> tuple[Scans, TrueSurfaces]:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        pairs = [draw(rng) for _ in range(count)]
        scans = unpacked(torch.from_numpy(np.stack([packed(benchmark_scan(scan)) for scan, _ in pairs])).to(device))
        points = torch.from_numpy(np.stack([rng.permutation(whole) for _, whole in pairs])).float().to(device)
        return scans, TrueSurfaces(points, torch.zeros_like(points), scans.box, scans.boxed)

    return source
