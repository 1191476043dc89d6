"""Random rooms, halls and work surfaces. The floor is z = 0."""

import math

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import block, lathe, tube
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.clutter import ARRANGEMENTS, HeightMap
from pointtta_ros.completion.simulation.worlds.roadside import slab
from pointtta_ros.completion.simulation.worlds.world import (
    BACKGROUND,
    GROUND,
    TABLE,
    Material,
    World,
    height_field,
    log_uniform,
    pick,
    size_of,
    waves,
)
from pointtta_ros.geometry.transforms import yaw_rotation


def room(rng: Generator, catalogue: Catalogue) -> World:
    """The sensor's place, over the origin, is kept free."""
    world, u = World(rng), rng.uniform
    size = pick(rng, {u(3.5, 8): 2, u(8, 25): 1}) * u(0.6, 1.3, 2)
    low = -size * u(0.15, 0.85, 2)
    world.claim(0, 0, 0.9, 0.9)
    _shell(world, low, low + size, u(2.3, 3.2) if size.max() < 10 else u(2.6, 7))
    _furnish(world, catalogue, low, low + size, min(int(size.prod() * u(0.2, 1.2)) + 2, 50))
    return world


def work_surface(rng: Generator, catalogue: Catalogue) -> tuple[World, np.ndarray, float]:
    """Things on a table, a seat, a shelf or the floor; their middle; and how far they spread. Look along x."""
    world, u = World(rng), rng.uniform
    kind = pick(rng, {"table": 6, "floor": 2, "seat": 0.7, "shelf": 0.6})
    scale = pick(rng, {1.0: 6, u(0.5, 1): 1, u(1, 2.5): 1 + 2 * (kind == "floor")})
    spread = u(0.12, 0.38, 2) * scale
    half, top = spread + log_uniform(rng, 0.03, 0.6) * u(0.5, 1.5, 2), 0.0 if kind == "floor" else u(0.35, 0.95)
    yaw = rng.normal(0, 0.4)
    low, high = -u(2.2, 4, 2), np.array([half.max() + log_uniform(rng, 0.02, 4), u(1, 4)])
    _shell(world, low, high, u(2.4, 3.2))
    world.claim(-1, 0, 2 + 2 * half[0], 2 * half[1] + 0.1)
    if kind == "floor" and rng.random() < 0.4:
        world.add(_cloth(rng, half + 0.4, 0.004), GROUND, (0, 0, 0.006), yaw, Material(depth_m=u(0, 0.003)))
    elif kind != "floor":
        _table(world, kind, half, top, yaw)
    _furnish(world, catalogue, low, high, int(rng.integers(10)))

    arrangement = pick(rng, dict.fromkeys(ARRANGEMENTS, 1))
    if rng.random() < (0.7 if arrangement == "piled" else 0.05):
        spread = spread.clip(max=0.25 * scale)
        _bin(world, spread + 0.03, top, u(0.04, 0.2) * scale, yaw)
    count = round(log_uniform(rng, 6, 35) if arrangement == "piled" else log_uniform(rng, 1.5, 22))
    HeightMap(world, (0, 0, top), spread, yaw).fill(catalogue, count, arrangement, scale)
    return world, np.array([0, 0, top + 0.05 * scale]), float(spread.max())


def _cloth(rng: Generator, half: np.ndarray, ripple_m: float) -> np.ndarray:
    xs, ys = (np.linspace(-each, each, 28) for each in half)
    grid = np.stack(np.meshgrid(xs, ys, indexing="ij"), 2)
    return height_field(xs, ys, rng.uniform(0, ripple_m) * waves(rng, grid, log_uniform(rng, 0.25, 1.5)))


def _table(world: World, kind: str, half: np.ndarray, top: float, yaw: float) -> None:
    rng, u, (x, y) = world.rng, world.rng.uniform, half
    thickness = u(0.1, 0.2) if kind == "seat" else u(0.015, 0.06)
    if kind == "table" and rng.random() < 0.15:
        board = lathe([(1, top - thickness), (1, top)], 28) * (1.3 * x, 1.3 * y, 1)
    else:
        board = block((-x, -y, top - thickness), (x, y, top), 0.8 * (kind == "seat"))
    if kind == "seat" or rng.random() < 0.2:
        board = np.concatenate(
            [board, _cloth(rng, 0.9 * half, 0.01 if kind == "seat" else 0.003) + np.array([0, 0, top])]
        )
    world.add(board, TABLE, yaw_rad=yaw)
    leg = u(0.03, 0.08) if rng.random() < 0.7 else min(x, y) * 0.9
    corners = [(a * (x - leg), b * (y - leg)) for a in (-0.9, 0.9) for b in (-0.9, 0.9)]
    parts = [slab((a - leg / 2, b - leg / 2, 0), (a + leg / 2, b + leg / 2, top - thickness)) for a, b in corners]
    if kind != "table" or rng.random() < 0.1:
        rise, soft = u(0.25, 0.6), 0.8 * (kind == "seat")
        parts.append(block((x, -y, top), (x + thickness, y, top + rise), soft))
        for side in (-1, 1) if rng.random() < 0.6 else ():
            parts.append(block((-x, side * y, top), (x, side * (y + thickness), top + rise * u(0.3, 1)), soft))
    if rng.random() < 0.15:  # a robot's arm, a stand or a cable
        path = np.cumsum([(u(0, x), rng.choice([-y, y]), top), *rng.normal((0, 0, 0.12), 0.12, (4, 3))], axis=0)
        parts.append(tube(path, log_uniform(rng, 0.004, 0.04)))
    world.add(np.concatenate(parts), BACKGROUND, yaw_rad=yaw)


def _bin(world: World, half: np.ndarray, bottom: float, height: float, yaw: float) -> None:
    (x, y), wall = half, world.rng.uniform(0.004, 0.02)
    sides = [slab((s * x, -y, 0), (s * (x + wall), y, height)) for s in (-1, 1)]
    sides += [slab((-x, s * y, 0), (x, s * (y + wall), height)) for s in (-1, 1)]
    world.add(np.concatenate(sides), BACKGROUND, (0, 0, bottom), yaw)


def _shell(world: World, low: np.ndarray, high: np.ndarray, height: float) -> None:
    """Floor, ceiling, and walls with skirting, doors, windows, curtains, pictures and piers."""
    rng, u, size = world.rng, world.rng.uniform, high - low
    world.add(slab((*low - 6, -0.1), (*high + 6, 0)), GROUND, material=Material(0, u(0, 0.06) ** 2, u(0, 0.7) ** 3))
    beams = [slab((x, low[1], height - u(0.1, 0.4)), (x + 0.3, high[1], height)) for x in u(low[0], high[0], 2)]
    world.add(np.concatenate([slab((*low - 6, height), (*high + 6, height + 0.1)), *beams[: rng.integers(3)]]))
    starts = np.array([low, (high[0], low[1]), high, (low[0], high[1])])
    for quarter, start in enumerate(starts):
        length = size[quarter % 2]
        door = u(0, length - 1) if rng.random() < 0.5 else length
        parts = [slab((0, -0.15, 0), (door, 0, height)), slab((door + u(0.8, 1.6), -0.15, 0), (length + 2, 0, height))]
        parts += [slab((0, -0.15, 2.05), (length, 0, height)), slab((-3, -3, 0), (length + 3, -u(1.2, 2.9), height))]
        parts.append(slab((0, 0, 0), (door, u(0.005, 0.03), u(0.04, 0.15))))
        for x in u(0, length, rng.poisson(length / 2)):
            kind, width = pick(rng, {"panel": 4, "pier": 1, "curtain": 1, "pipe": 1}), u(0.3, 1.8)
            if kind == "curtain":
                along = np.linspace(0, width, 40)
                folds = np.outer(0.1 + u(0.01, 0.05) * np.sin(along * u(15, 40)), (1, 1))
                parts.append(height_field(x + along, np.array([u(0, 1), 2.3]), folds)[..., [0, 2, 1]])
            else:
                z = u(0.1, 1.6)
                depth, bottom, top = (
                    (u(0.01, 0.1), z, z + u(0.3, 1.2)) if kind == "panel" else (u(0.05, 0.4), 0, height)
                )
                parts.append(slab((x, 0, bottom), (x + (width if kind == "panel" else depth * u(1, 2)), depth, top)))
        world.add(np.concatenate(parts), BACKGROUND, (*start, 0), quarter * math.pi / 2)
    for x, y in u(low, high, (int(size.prod() / 60), 2)):
        if world.claim(x, y, 0.5, 0.5):
            world.add(
                lathe([(radius := u(0.1, 0.3), 0), (radius, height)], 12, rng.choice([2, 10]).item()), at=(x, y, 0)
            )


def _furnish(world: World, catalogue: Catalogue, low: np.ndarray, high: np.ndarray, count: int) -> None:
    rng, u = world.rng, world.rng.uniform
    odds = {"furniture": 6, "desk": 1.5, "person": u(0, 2), "freight": u(0, 1.5) ** 3, "small": 1, "cycle": 0.05}
    odds["vehicle"] = 3 * ((high - low).min() > 12 and rng.random() < 0.3)
    for _ in range(count):
        kind = pick(rng, odds)
        material: Material | np.ndarray = Material(dark=u(0, 0.7) ** 3)
        if kind == "vehicle":
            corners, material = catalogue.vehicle(rng)
        elif kind == "desk":
            x, y, z = u(0.5, 1), u(0.3, 0.5), u(0.68, 0.9)
            legs = [slab((a * x, b * y, 0), (a * (x - 0.05), b * u(0, y - 0.04), z)) for a in (-1, 1) for b in (-1, 1)]
            corners = np.concatenate([slab((-x, -y, z - 0.03), (x, y, z)), *legs])
        elif kind == "small":
            corners = catalogue.household(rng, 0.5) * u(1, 3)
        else:
            corners = catalogue.cycle(rng, False) if kind == "cycle" else getattr(catalogue, kind)(rng)
        length, width, height = size_of(corners)
        place, quarter = u(low, high).clip(-10, 10), int(rng.integers(4))
        yaw = quarter * math.pi / 2
        if kind != "person" and rng.random() < 0.55:  # with its back to a wall
            axis, gap = 1 - quarter % 2, width / 2 + u(0.01, 0.1)
            place[axis] = high[axis] - gap if quarter in (0, 3) else low[axis] + gap
        elif rng.random() < 0.6:
            yaw = u(0, 2 * math.pi)
        reach = np.abs(yaw_rotation(yaw)[:2, :2]) @ (length, width) / 2
        place = np.clip(place, low + reach, high - reach)
        if world.claim(place[0], place[1], 0.95 * length, 0.95 * width, yaw):
            category = kind if kind in ("person", "cycle", "vehicle") else "object"
            world.add(corners, category, (*place, 0), yaw, material)
            if kind == "desk" and math.hypot(*place) < 6:
                HeightMap(world, (*place, height), (length / 2, width / 2), yaw).fill(
                    catalogue, int(rng.integers(7)), "crowded", u(1, 1.8)
                )
