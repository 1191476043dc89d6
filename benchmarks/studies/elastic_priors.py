"""The elastic priors side by side, on several families of deformation."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.studies.deformations import BrickModel, Field, waves
from benchmarks.studies.tracking_runs import OrganSettings, registrars
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.organ.modes import PRIOR, build_modes, rigid_motions
from pointtta_ros.registration.results import Fit
from pointtta_ros.registration.simulation import random_deformation
from pointtta_ros.registration.simulation.sequences import FRONT

PRIORS = {**{name: {name: 1.0} for name in PRIOR}, "mixture (default)": PRIOR}
REPEATS, SEEN_SHARE, RMS_M = 3, 0.44, 0.006
NOTE = (
    f"Mean error of inner targets after deform from the true rigid pose, with {SEEN_SHARE:.0%} of the surface seen and "
    f"no noise. Dents are 20-40 mm deep; the other deformations are {RMS_M * 1000:g} mm RMS."
)


def evaluate(data: Path, options: OrganSettings) -> list[Table]:
    rng = np.random.default_rng(options.seed)
    errors: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _, registrar, specimen in registrars(data, options):
        organ = registrar.organ
        targets, surface = organ.interior[:64], specimen.points[:8000]
        heights = surface @ FRONT
        seen = surface[heights > np.quantile(heights, 1 - SEEN_SHARE)]
        cases = [(family, moved(seen), moved(targets)) for family, moved in _deformations(organ, targets, rng)]
        for family, _, truth in cases:
            errors["none"][family].append(_error_mm(targets, truth))
        for name, prior in PRIORS.items():
            organ.use_modes(build_modes(organ.inner_points, organ.surface_points, prior))
            for family, points, truth in cases:
                errors[name][family].append(_error_mm(registrar.deform(points, Fit(np.eye(4))).apply(targets), truth))
    rows = [
        {"prior": name, **{f"{family}_mm": np.mean(values) for family, values in families.items()}}
        for name, families in errors.items()
    ]
    return [Table("Elastic priors", rows, NOTE)]


def _deformations(organ: Organ, targets: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, Field]]:
    hanging, resting = BrickModel(organ, rng), BrickModel(organ, rng, FRONT)
    for _ in range(REPEATS):
        yield "pushes", random_deformation(targets, RMS_M, rng)
        yield "waves", _sized(waves(rng), targets)
        yield "finite_elements", _sized(hanging.pushed(rng), targets)
        yield "dents", _sized(resting.dented(unit(FRONT), rng)[0], targets, keep_size=True)


def _sized(field: Field, targets: np.ndarray, keep_size: bool = False) -> Field:
    """The map of a displacement field, less its rigid motion."""
    centre = targets.mean(0)
    motions, moves = rigid_motions(targets - centre).reshape(-1, 6), field(targets).ravel()
    pose = np.linalg.lstsq(motions, moves, rcond=None)[0]
    gain = 1.0 if keep_size else RMS_M / np.sqrt(3 * np.mean((moves - motions @ pose) ** 2))
    return lambda points: points + gain * (field(points) - rigid_motions(points - centre) @ pose)


def _error_mm(placed: np.ndarray, truth: np.ndarray) -> float:
    return 1000 * float(np.linalg.norm(placed - truth, axis=1).mean())
