"""Sequences that change so slowly that no frame is a surprise, and that can lead a tracker astray."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pointtta_ros.registration.simulation.lifting import Lift
from pointtta_ros.registration.simulation.organs import Specimen
from pointtta_ros.registration.simulation.sequences import SequenceFrame, laparoscope_sequence, progress
from pointtta_ros.registration.simulation.views import HALF_VIEW

HAZARDS = ("lift", "occluder", "drape", "frozen")


def hazard_sequence(organ: Specimen, hazard: str, frames: int, seed: int = 0) -> Iterator[SequenceFrame]:
    """A lobe is lifted, a sheet slides over the organ, the organ fades into a drape, or the cloud stops changing."""
    rng = np.random.default_rng([seed, HAZARDS.index(hazard)])
    lift = Lift.random(organ.interior(500, rng), rng) if hazard == "lift" else None
    heading, proud_m, ripple_m = rng.uniform(0, 2 * np.pi), rng.uniform(0.004, 0.02), rng.uniform(0.0005, 0.003)
    waves, last = rng.normal(0, 5, (2, 3)), np.empty((0, 3))
    for index, frame in enumerate(laparoscope_sequence(organ, frames, seed, events=False, lift=lift)):
        done, points = progress(index, frames), frame.points
        if hazard == "frozen" and done:
            points = last
        elif hazard in ("occluder", "drape"):
            image, depth = points[:, :2] / points[:, 2:] / HALF_VIEW, points[:, 2]
            sheet = _smoothed(image, depth) + ripple_m * np.sin(image @ waves).sum(1) + rng.normal(0, 4e-4, len(depth))
            along = image @ (np.cos(heading), np.sin(heading))
            covered = np.where(
                along < np.quantile(along, 0.9 * done), np.minimum(sheet - proud_m, depth - 0.003), depth
            )
            points = points * ((covered if hazard == "occluder" else depth + done * (sheet - depth)) / depth)[:, None]
        last = points
        yield replace(frame, points=points)


def _smoothed(image: np.ndarray, depth: np.ndarray) -> np.ndarray:
    terms = np.column_stack([np.ones(len(image)), image, image**2, image.prod(1)])
    return terms @ np.linalg.lstsq(terms, depth, rcond=None)[0]
