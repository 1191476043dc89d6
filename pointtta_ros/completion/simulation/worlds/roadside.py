"""What lines a road and is no object: facades, fences, hedges, trees and poles. All stand on z = 0, along x."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import Vector, block, lathe, tube
from pointtta_ros.completion.simulation.worlds.world import SOLID, Material, log_uniform, pick, waves
from pointtta_ros.geometry.transforms import yaw_rotation

Parts = list[tuple[np.ndarray, Material]]
Maker = Callable[[Generator], Parts]

_TILTS = np.linspace(-1.4, 1.4, 7)
_BALL = lathe(np.c_[np.cos(_TILTS), np.sin(_TILTS)], 10)
_CUBE = block((0, 0, 0), (1, 1, 1))


def slab(low: Vector, high: Vector) -> np.ndarray:
    """`block` without rounding, many times quicker."""
    return low + _CUBE * np.subtract(high, low)


def _leaves(rng: Generator, most_clear: float) -> Material:
    return Material(rng.uniform(0, most_clear), log_uniform(rng, 0.02, 0.3), rng.uniform(0, 0.2))


def _clump(rng: Generator, centre: Vector, radii: Vector) -> np.ndarray:
    return centre + _BALL * (1 + rng.uniform(0.03, 0.2) * waves(rng, _BALL, 2.5))[..., None] * radii


def _placed(parts: Parts, at: Vector, yaw_rad: float = 0.0) -> Parts:
    return [(corners @ yaw_rotation(yaw_rad).T + at, material) for corners, material in parts]


def bush(rng: Generator) -> Parts:
    u, size = rng.uniform, log_uniform(rng, 0.3, 1.5)
    if rng.random() < 0.25:  # clipped, or a conifer
        height = size * u(1, 3)
        corners = lathe([(size, 0), (size * u(0.7, 1.1), 0.6 * height), (size * u(0.05, 0.8), height)], 12, u(2, 6))
        return [(corners * (u(0.7, 2), 1, 1) + u(0, 0.08) * waves(rng, corners, 1.0)[..., None], _leaves(rng, 0.2))]
    spread = size * u(0.3, 2) * np.array([1, 0.4, 0])
    clumps = [
        _clump(rng, u(-1, 1, 3) * spread + (0, 0, size * u(0.2, 0.8)), size * u(0.6, 1.3, 3))
        for _ in range(rng.integers(1, 5))
    ]
    return [(np.concatenate(clumps), _leaves(rng, 0.5))]


def tree(rng: Generator) -> Parts:
    u = rng.uniform
    fork, crown, girth = u(1.3, 4), u(0.8, 4), log_uniform(rng, 0.05, 0.4)
    top = np.array([*rng.normal(0, 0.15, 2), fork])
    centres = top + u((-0.6, -0.6, 0.4), (0.6, 0.6, 1.4), (rng.integers(2, 6), 3)) * crown
    wood = [tube([(0, 0, -0.5), top / 2 + rng.normal(0, 0.04, 3), top], girth * np.array([1.2, 1, 0.9]), 7)]
    wood += [tube([top, centre], girth * np.array([0.5, 0.2]), 4) for centre in centres]
    clumps = [_clump(rng, centre, crown * u(0.45, 0.85, 3)) for centre in centres]
    return [(np.concatenate(wood), SOLID), (np.concatenate(clumps), _leaves(rng, 0.85))]


def pole(rng: Generator) -> Parts:
    u, kind = rng.uniform, pick(rng, {"lamp": 3, "sign": 4, "bollard": 2, "pillar": 1, "board": 1})
    if kind == "pillar":
        return [(lathe([(radius := u(0.15, 0.5), -0.5), (radius, u(2.2, 6))], 12, rng.choice([2, 10]).item()), SOLID)]
    if kind == "board":
        half, low = u(0.5, 2), u(0.3, 2)
        legs = [slab((x - 0.04, -0.04, -0.5), (x + 0.04, 0.04, low)) for x in (-half, half)]
        return [(np.concatenate([*legs, slab((-half, -0.06, low), (half, 0.06, low + u(0.8, 2.5)))]), SOLID)]
    height = {"lamp": u(4, 9), "sign": u(1.8, 3.5), "bollard": u(0.6, 1.3)}[kind]
    parts = [tube([(0, 0, -0.5), (0, 0, height)], u(0.03, 0.12), 6)]
    if kind != "bollard":
        half = u(0.15, 0.45)
        parts.append(slab((-half, -u(0.03, 0.2), height - u(0.3, 1)), (half, 0.03, height)))
    return [(np.concatenate(parts), SOLID)]


def fixture(rng: Generator) -> Parts:
    """Things of about a car's size that are built in: a planter, steps, a shelter, a shed, a heap, or a wall's end."""
    odds = {"planter": 2, "steps": 1, "shelter": 1, "shed": 1.5, "heap": 2, "boundary": 1.5, "corner": 2.5}
    u, kind = rng.uniform, pick(rng, odds)
    x, y, z = u(0.8, 3), u(0.4, 1.2), u(0.3, 1)
    if kind == "shed":
        y, z, eaves = u(1, 2), u(1.9, 3), u(0, 0.4)
        roof = slab((-x - eaves, -y - eaves, z), (x + eaves, y + eaves, z + 0.1))
        roof[..., 2] += (roof[..., 1] + y) * rng.choice([0, u(0, 0.3)])
        return [(np.concatenate([slab((-x, -y, -0.5), (x, y, z)), roof]), SOLID)]
    if kind == "corner":
        front = _panel(rng, 2 * x)
        alike = [(corners * (y / x, -1, 1), material) for corners, material in front]
        side = alike if rng.random() < 0.6 else _panel(rng, 2 * y)
        within = _placed(bush(rng), (u(0.8, 2.5), u(0.8, 2), 0)) * (rng.random() < 0.5)
        return _placed(front + _placed(side, (0, 0, 0), np.pi / 2) + within, (-x, -y, 0))
    if kind == "planter":
        return [
            (slab((-x, -y, -0.5), (x, y, z)), SOLID),
            (_clump(rng, (0, 0, z), (x, y, u(0.2, 1))), _leaves(rng, 0.5)),
        ]
    if kind == "steps":
        return [(slab((-x, 0.3 * n - y, -0.5), (x, y + 1, 0.17 * (n + 1))), SOLID) for n in range(rng.integers(2, 8))]
    if kind == "shelter":
        sides = [slab((-x, y, 0), (x, y + 0.05, 2.3)), *(slab((a, -y, 0), (a + 0.05, y, 2.3)) for a in (-x, x))]
        return [(np.concatenate(sides), Material(clear=u(0, 0.9))), (slab((-x, -y, 2.3), (x, y, 2.45)), SOLID)]
    if kind == "heap":
        return [
            (_clump(rng, (0, 0, -0.2), (u(1, 1.6) * x, u(1.5, 2.5) * y, u(1.5, 2.5) * z)), Material(depth_m=u(0, 0.1)))
        ]
    return _placed(_panel(rng, 2 * x), (-x, 0, 0))


def boundary(rng: Generator, length: float) -> Parts:
    """From x = 0 to `length`, on the side of positive y: all of one kind, or with gates, bays and overgrowth."""
    u, parts, x = rng.uniform, Parts(), 0.0
    if rng.random() < 0.45:
        return _panel(rng, length)
    overgrown = u()
    while x < length:
        span, setback = u(1.5, 7), pick(rng, {0.0: 3, u(0, 2): 1})
        piece = _panel(rng, span)
        if rng.random() < 0.4:
            piece += _placed(_panel(rng, u(0.5, 3)), (rng.choice([0, span]).item(), 0, 0), np.pi / 2)
        if rng.random() < 0.3:
            piece.append((slab((-u(0.3, 0.7), -0.1, -1), (0, u(0.3, 1), u(1, 2.3))), SOLID))
        if rng.random() < overgrown:
            piece += _placed(bush(rng), (u(0, span), u(0.3, 2), 0))
        parts += _placed(piece, (x, setback, 0), rng.normal(0, 0.05))
        x += span + pick(rng, {0.0: 1, u(0.8, 4): 1})
    return parts


def _panel(rng: Generator, length: float) -> Parts:
    """A hedge, a wall, a fence or a rail."""
    u, kind = rng.uniform, pick(rng, {"hedge": 4, "wall": 3, "fence": 3, "rail": 1})
    if kind == "hedge":
        width, height = u(0.5, 2), log_uniform(rng, 0.5, 3)
        xs = np.linspace(0, length, 2 + int(length))
        corners = tube(np.c_[xs, 0 * xs, 0 * xs], 0.7, rng.choice([4, 8]).item()) * (1, width, 1.5 * height)
        lumps = u(0.01, 0.15) * waves(rng, corners, 3.0)[..., None] * (0, 1, 1)
        return [(corners + lumps + (0, width / 2, 0.2 * height), _leaves(rng, 0.3))]
    height = u(0.6, 0.9) if kind == "rail" else log_uniform(rng, 0.4, 2.6)
    post = u(0.04, 0.25)
    posts = [slab((x, -0.03, -1), (x + post, post, height + 0.05)) for x in np.arange(0, length, u(1.5, 3.5))]
    low, thickness = (height - 0.3, 0.08) if kind == "rail" else (-1, u(0.15, 0.5) if kind == "wall" else 0.03)
    panel = slab((0, 0, low), (length, thickness, height))
    parts = [(panel, Material(clear=u(0.3, 0.95)) if kind == "fence" else SOLID)]
    return parts + [(np.concatenate(posts), SOLID)] * (kind != "wall" or rng.random() < 0.3)


def building(rng: Generator, length: float) -> Parts:
    """Its front is on y = 0 from x = 0, with piers, windows, doorways, steps and awnings."""
    u = rng.uniform
    height, depth, recess = (
        log_uniform(rng, 2.4, 16),
        u(3, 14),
        rng.choice([u(0.05, 0.3), u(0.3, 1.5)], p=(0.8, 0.2)).item(),
    )
    bay, pier, sill, storey = u(1.8, 5), u(0.1, 0.7), u(0.1, 1.1), u(2.8, 3.8)
    walls = [slab((0, recess + u(0.05, 3), -3), (length, depth + 3, height))]
    walls += [slab((x, 0, -3), (min(x + pier * bay, length), recess + 0.1, height)) for x in np.arange(0, length, bay)]
    walls += [slab((x, 0, -3), (x + 0.3, depth, height)) for x in (0, length - 0.3)]
    for z in np.arange(0, min(height, 9), storey):
        walls.append(slab((0, 0.02, z - (0.7 if z else 3)), (length, recess + 0.1, min(z + sill, height))))
    for x in u(0, length, rng.integers(4)):
        low, high = pick(rng, {(-1, u(0.2, 1.3)): 2, (2.4, u(2.5, 3.5)): 2, (-1, height): 1})
        walls.append(slab((x, -u(0.3, 2), low), (x + u(1, 5), 0, high)))
    for x in u(0, length, rng.poisson(length / 12)):  # porches and annexes
        walls.append(slab((x, -u(0.5, 3), -1), (x + u(1.5, 7), 0, u(2, 3.5))))
    for x in u(0, length, rng.poisson(length / 5)):  # what is seen through the windows
        walls.append(slab((x, y := recess + u(0.1, 2.5), -1), (x + u(0.5, 4), y + u(0.1, 1), u(0.7, 2.4))))
    panes = slab((0, recess, -3), (length, recess + 0.01, height))
    plaster = Material(depth_m=rng.choice([0, u(0, 0.06)]).item(), dark=u(0, 0.5) ** 2)
    return [
        (np.concatenate(walls), plaster),
        (panes, Material(clear=rng.choice([0, u(0.3, 1)]).item(), dark=u(0, 0.9))),
    ]
