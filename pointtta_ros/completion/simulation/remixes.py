"""New shapes from given ones. A network soon learns a small set by heart; these make it read the scan instead."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import area_vectors, mirrored

DONORS_TRIED = 24  # the one nearest in proportions takes a part's place
CHANGED_PARTS = 8  # the largest kinds of part; smaller ones hardly show in a scan


@dataclass(frozen=True)
class Original:
    """A centred shape, and its connected parts. Those of one kind, such as a chair's legs, change together."""

    corners: np.ndarray
    kinds: list[list[np.ndarray]]  # largest first
    rest: np.ndarray

    @classmethod
    def of(cls, corners: np.ndarray, part_of_face: np.ndarray) -> "Original":
        areas = np.bincount(part_of_face, np.linalg.norm(area_vectors(corners), axis=1))
        kind_of_part = np.round(np.log(areas + 1e-12) * 12)
        largest = sorted(set(kind_of_part), key=lambda kind: -areas[kind_of_part == kind].sum())[:CHANGED_PARTS]
        kinds = [[corners[part_of_face == part] for part in np.flatnonzero(kind_of_part == kind)] for kind in largest]
        return cls(corners, kinds, corners[~np.isin(kind_of_part, largest)[part_of_face]])


def bounds(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the sides of a surface's box."""
    by_axis = corners.reshape(-1, 3).T.copy()
    low, high = by_axis.min(1), by_axis.max(1)
    return (low + high) / 2, high - low


def fitted(corners: np.ndarray, middle: np.ndarray | float, sides: np.ndarray) -> np.ndarray:
    """Stretched and moved to fill that box."""
    own_middle, own_sides = bounds(corners)
    return (corners - own_middle) * (sides / (own_sides + 1e-6)) + middle


def below(corners: np.ndarray, axis: int, level: float) -> np.ndarray:
    """The part of a surface under a plane, its triangles cut there."""
    under = corners[..., axis] < level
    count = under.sum(1)
    pieces = [corners[count == 3]]
    for inside in (1, 2):
        lone = (under[count == inside] == (inside == 1)).argmax(1)
        order = (lone[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[count == inside], order[..., None], 1).transpose(1, 0, 2)
        ab, ac = (a + (end - a) * ((level - a[:, axis]) / (end - a)[:, axis])[:, None] for end in (b, c))
        pieces += [np.stack(each, 1) for each in ([(a, ab, ac)] if inside == 1 else [(ab, b, c), (ab, c, ac)])]
    return np.concatenate(pieces)


def spliced(lower: np.ndarray, upper: np.ndarray, rng: Generator) -> np.ndarray:
    """The bottom of one shape under the top of another."""
    middle, sides = bounds(lower)
    level = middle[2] + sides[2] * rng.uniform(-0.3, 0.3)
    return np.concatenate([below(lower, 2, level), -below(-fitted(upper, middle, sides), 2, -level)])


def folded(corners: np.ndarray, rng: Generator) -> np.ndarray:
    """What lies on one side of an upright plane, with its mirror image."""
    axis = int(rng.integers(2))
    corners = mirrored(corners, axis) if rng.random() < 0.5 else corners
    middle, sides = bounds(corners)
    half = below(corners - np.eye(3)[axis] * (middle[axis] + sides[axis] * rng.uniform(-0.3, 0.35)), axis, 0)
    return np.concatenate([half, mirrored(half, axis)])


def topped(base: np.ndarray, other: np.ndarray, rng: Generator) -> np.ndarray:
    """With a smaller shape standing on its highest point."""
    (middle, sides), own_sides = bounds(base), bounds(other)[1]
    own_sides = own_sides * rng.uniform(0.3, 0.9) * min(*(sides[:2] / (own_sides[:2] + 1e-6)), 1.0)
    return np.concatenate(
        [base, fitted(other, np.append(middle[:2], middle[2] + (sides + own_sides)[2] / 2), own_sides)]
    )


def refitted(shape: Original, donors: list[Original], rng: Generator) -> np.ndarray:
    """With some kinds of part resized, left out, or swapped for parts of other shapes."""
    pieces = [shape.rest]
    for rank, twins in enumerate(shape.kinds):
        change = rng.choice(("keep", "swap", "resize", "drop"), p=(0.33, 0.37, 0.26, 0.04))
        if change == "drop" and rank:
            continue
        growth = np.exp(rng.uniform(-0.35, 0.35, 2))[[0, 0, 1]] if change == "resize" else 1.0
        donor = _donor(bounds(twins[0])[1], donors, rng) if change == "swap" else None
        for part in twins:
            middle, sides = bounds(part)
            part = part if donor is None else _turned_like(donor, middle, sides)
            pieces.append(fitted(part, middle, sides * growth))
    return np.concatenate(pieces)


def _donor(sides: np.ndarray, donors: list[Original], rng: Generator) -> np.ndarray:
    def proportions(sides: np.ndarray) -> np.ndarray:
        return np.log(np.sort(sides) / (sides.max() + 1e-9) + 0.05)

    shapes = [donors[row] for row in rng.integers(len(donors), size=DONORS_TRIED)]
    parts = [shape.kinds[rng.integers(len(shape.kinds))][0] for shape in shapes]
    wanted = proportions(sides)
    return min(parts, key=lambda part: np.abs(proportions(bounds(part[:: len(part) // 64 + 1])[1]) - wanted).sum())


def _turned_like(part: np.ndarray, middle: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """With its long and short sides along those of that box, and mirrored so that twins stay each other's images."""
    turn = np.eye(3)[:, bounds(part)[1].argsort()[sides.argsort().argsort()]]
    turn[:, :2] *= np.where(middle[:2] < -0.01, -1, 1)
    return part @ turn if np.linalg.det(turn) > 0 else (part @ turn)[:, ::-1]


def remixed(shape: Original, family: list[Original], others: list[Original], rng: Generator) -> np.ndarray:
    """One or two changes. `family` are shapes of the same category."""
    way = rng.choice(("refit", "splice", "fold", "top"), p=(0.5, 0.2, 0.22, 0.08))
    corners = shape.corners
    if way == "refit" and len(shape.kinds) > 1:
        corners = refitted(shape, others, rng)
    elif way == "splice":
        corners = spliced(corners, family[rng.integers(len(family))].corners, rng)
    elif way == "top":
        corners = topped(corners, others[rng.integers(len(others))].corners, rng)
    return folded(corners, rng) if corners is shape.corners or rng.random() < 0.15 else corners
