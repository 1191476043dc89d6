"""Random smooth deformations of a whole organ."""

from collections.abc import Callable

import numpy as np

Field = Callable[[np.ndarray], np.ndarray]


def random_field(points: np.ndarray, radius_m: float, rng: np.random.Generator) -> Field:
    """Displacements of arbitrary size, from a few pushes at some of `points`.

    Half of the fields are Gaussian bumps and half are regularised Kelvinlets, which nearly keep volume,
    so that no one elastic prior matches the simulation.
    """
    count = rng.integers(3, 9)
    origin = points[0]
    centres = (points[rng.integers(len(points), size=count)] - origin) / radius_m
    widths, forces, elastic = rng.uniform(0.35, 0.7, count), rng.normal(size=(count, 3)), rng.random() < 0.5

    def displacement(at: np.ndarray) -> np.ndarray:
        at = (at - origin) / radius_m
        squared = np.einsum("ni,ni->n", at, at)[:, None] - 2 * at @ centres.T + (centres**2).sum(1)
        if not elastic:
            return np.exp(squared / (-2 * widths**2)) @ forces
        inverse = 1 / np.sqrt(squared + widths**2)
        cubed = inverse * inverse * inverse
        along = (at @ forces.T - (centres * forces).sum(1)) * cubed
        return (inverse + widths**2 * cubed) @ forces + at * along.sum(1, keepdims=True) - along @ centres

    return displacement


def random_deformation(targets: np.ndarray, rms_m: float, rng: np.random.Generator) -> Field:
    """Maps points to their deformed place. `targets` move by `rms_m`, and no rigid pose explains any of it."""
    centre = targets.mean(0)
    arms = targets - centre
    field = random_field(targets, 2 * float(np.sqrt(arms.var(0).sum())), rng)
    moves = field(targets)
    shift = moves.mean(0)
    inertia = np.eye(3) * (arms**2).sum() - arms.T @ arms
    turn = np.cross(np.linalg.solve(inertia, np.cross(arms, moves).sum(0)), np.eye(3))
    gain = rms_m / np.sqrt((moves - arms @ turn).var(0).sum())
    return lambda points: points + gain * (field(points) - shift - (points - centre) @ turn)
