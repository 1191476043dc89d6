"""Procedural furniture, in metres, facing negative y."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import Assembly, block, lathe, tube


def _slab(rng: Generator, x: float, y: float, low: float, high: float, round_chance: float) -> np.ndarray:
    if rng.random() < round_chance:
        return lathe([(1, low), (1, high)], 28, rng.choice([2, 2, 3, 6]).item()) * (x, y, 1)
    return block((-x, -y, low), (x, y, high), rng.choice([0, 0, 0.8]).item())


def _legs(parts: Assembly, rng: Generator, x: float, y: float, height: float, thickness: float) -> None:
    u, style = rng.uniform, rng.choice(5, p=(0.4, 0.25, 0.14, 0.11, 0.1))
    if style == 0:
        parts.box((x - thickness, y - thickness, 0), (x, y, height), "xy")
    elif style == 1:
        splay, radii = u(0.65, 1), thickness / 2 * np.array([u(0.5, 1), 1])
        parts.add(tube([(x, y, 0), (x * splay, y * splay, height)], radii, rng.choice([4, 8]).item()), "xy")
    elif style == 2:
        foot = min(x, y) * u(0.6, 1)
        star = rng.choice([0, 3, 4, 5]).item()
        parts.add(
            lathe(
                [
                    (thickness if star else foot, 0),
                    (thickness if star else foot, 0.02),
                    (thickness * 0.7, u(0.03, 0.15) * height),
                    (thickness * 0.7, height),
                ],
                16,
            )
        )
        for angle in np.arange(star) * 2 * np.pi / max(star, 1):
            parts.add(
                tube([(0, 0, 0.15 * height), (foot * np.sin(angle), foot * np.cos(angle), 0.02)], thickness / 2, 6)
            )
    elif style == 3:
        parts.box((x - thickness * 0.6, -y, 0), (x, y, height), "x")
    else:
        parts.add(
            tube(
                [(x, -y, height), (x, -y, 0.03), (x, -y * 0.9, 0), (x, y * 0.9, 0), (x, y, 0.03), (x, y, height)],
                thickness / 3,
            ),
            "x",
        )
    if style == 0 and rng.random() < 0.7:
        for level, depth in [(height, u(0.04, 0.1)), (height * u(0.25, 0.5), 0.03)][: rng.integers(1, 3)]:
            parts.box((-x, y - thickness * 0.7, level - depth), (x, y - thickness * 0.2, level), "y")
            parts.box((x - thickness * 0.7, -y, level - depth), (x - thickness * 0.2, y, level), "x")


def table(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    y, height, top, inset = u(0.22, 0.55), u(0.35, 0.85), u(0.015, 0.07), u(0.7, 1)
    x = y * rng.choice([1, u(1.2, 2.4), u(1.2, 2.4)])
    parts.add(_slab(rng, x, y, height - top, height, 0.25), solid=0.7)
    _legs(parts, rng, x * inset, y * inset, height - top, u(0.03, 0.09))
    if rng.random() < 0.2:
        level = height * u(0.15, 0.6)
        parts.box((-x * inset, -y * inset, level), (x * inset, y * inset, level + 0.02))
    elif rng.random() < 0.25:
        parts.box(
            (x * u(0.2, 0.6), -y * inset, height * u(0, 0.7)),
            (x * inset, y * inset, height - top),
            str(rng.choice(["", "x"])),
        )
    return parts.surface()


def chair(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    x = u(0.19, 0.3) if rng.random() < 0.85 else u(0.5, 1.0)  # or a bench
    y, seat, pad, post = u(0.19, 0.27), u(0.38, 0.5) + 0.25 * (rng.random() < 0.15), u(0.02, 0.1), u(0.022, 0.05)
    parts.add(_slab(rng, x, y, seat - pad, seat, 0.3), solid=0.7)
    _legs(parts, rng, x * 0.95, y * 0.95, seat - pad, post)
    if rng.random() < 0.15:
        return parts.surface()
    top, lean, curve, back = seat + u(0.25, 0.65), u(0, 0.28), rng.choice([0, u(0, 0.06)]), Assembly()
    back.box((x - post, y - post, seat), (x, y, top), "x")
    style = rng.integers(3)
    if style == 0:
        back.box(
            (-x, y - u(0.02, 0.09), seat + rng.choice([0, u(0.08, 0.2)]).item()),
            (x, y, top),
            rounding=rng.choice([0, 0.9]).item(),
        )
    for level in np.linspace(top, seat + 0.12, rng.integers(1, 5) if style == 1 else 2) if style else []:
        back.box((-x, y - 0.02, level - u(0.03, 0.09)), (x, y, level))
    for at in np.linspace(-x, x, rng.integers(3, 8))[1:-1] if style == 2 else []:
        back.box((at - 0.015, y - 0.018, seat + 0.1), (at + 0.015, y - 0.003, top))
    bent = back.surface()
    bent[..., 1] += lean * (bent[..., 2] - seat) + curve * (1 - (bent[..., 0] / x) ** 2)
    parts.add(bent)
    if rng.random() < 0.35:
        arm = seat + u(0.16, 0.24)
        parts.box((x - 0.02, -y * 0.8, arm), (x + 0.035, y + lean * 0.2, arm + 0.03), "x")
        parts.box((x - 0.015, -y * 0.8, seat - pad), (x + 0.015, -y * 0.8 + post, arm), "x")
    return parts.surface()


def sofa(rng: Generator) -> np.ndarray:
    u, parts, seats = rng.uniform, Assembly(), rng.integers(1, 4)
    x, y, feet, arm, back = seats * u(0.26, 0.38), u(0.36, 0.5), u(0, 0.16), u(0.07, 0.26), u(0.12, 0.26)
    seat, top, soft = u(0.38, 0.48), u(0.65, 1.05), rng.choice([0, u(0.3, 1), u(0.3, 1)]).item()
    parts.box((-x, -y, feet), (x, y, seat - 0.12))
    parts.box((-x, y - back, feet), (x, y, top), rounding=soft)
    if rng.random() < 0.85:
        parts.box((x, -y, feet), (x + arm, y, min(top, seat + u(0.1, 0.35))), "x", soft)
    pillows = rng.random() < 0.5
    for left in np.linspace(-x, x, seats + 1)[:-1]:
        parts.box((left, -y - 0.02, seat - 0.13), (left + 2 * x / seats, y - back, seat), rounding=soft)
        if pillows:
            parts.box((left, y - back - 0.15, seat), (left + 2 * x / seats, y - back + 0.03, top + 0.04), rounding=soft)
    parts.box((x - 0.06, y - 0.1, 0), (x, y - 0.04, feet + 0.01), "xy")
    return parts.surface()


def bed(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    x, y, feet, top = u(0.42, 0.95), u(0.95, 1.05), u(0, 0.25), u(0.42, 0.62)
    parts.box((-x, -y, feet), (x, y, top - 0.15))
    parts.box((-x + 0.02, -y + 0.02, top - 0.2), (x - 0.02, y, top), rounding=u(0.3, 0.9))
    parts.box((-x, y, feet), (x, y + u(0.03, 0.12), top + u(0.15, 0.65)))
    if rng.random() < 0.4:
        parts.box((-x, -y - 0.04, feet), (x, -y, top + u(0, 0.25)))
    parts.box((x - 0.07, y - 0.07, 0), (x, y, feet + 0.01), "xy")
    parts.box(
        (0.05 if x > 0.6 else -0.8 * x, y - 0.45, top - 0.02), (0.8 * x, y - 0.05, top + 0.11), "x" * (x > 0.6), 1
    )
    return parts.surface()


def cabinet(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    x, y, feet = u(0.2, 0.9), u(0.17, 0.33), rng.choice([0, u(0.03, 0.2)]).item()
    top, brim = feet + rng.choice([u(0.35, 0.9), u(0.7, 2.1)]).item(), rng.choice([0, u(0.01, 0.03)])
    parts.box((-x, -y, feet), (x, y, top), rounding=rng.choice([0, 0, u(0.05, 0.2)]).item())
    parts.box((-x - brim, -y - brim, top - 0.01), (x + brim, y, top + 0.02))
    parts.box((x - 0.06, y - 0.06, 0), (x - 0.01, y - 0.01, feet + 0.01), "xy")
    rows, columns = np.linspace(feet, top, rng.integers(2, 6)), np.linspace(-x, x, rng.integers(2, 4))
    grip, proud = u(0.015, 0.09), u(0.004, 0.02)
    for low, high in pairwise(rows):
        for left, right in pairwise(columns):
            middle, level = (left + right) / 2, 0.35 * low + 0.65 * high
            parts.box((left + 0.008, -y - proud, low + 0.008), (right - 0.008, -y, high - 0.008))
            parts.box((middle - grip, -y - proud - 0.025, level), (middle + grip, -y - proud, level + 0.02))
    return parts.surface()


def shelf(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    x, y, top, board = u(0.2, 0.9), u(0.12, 0.3), u(0.4, 2.1), u(0.015, 0.045)
    for level in np.linspace(rng.choice([0, 0.08]), top - board, max(2, round(top / u(0.25, 0.5)) + 1)):
        parts.box((-x, -y, level), (x, y, level + board))
    if rng.random() < 0.25:
        parts.box((x - 0.03, y - 0.03, 0), (x + 0.005, y + 0.005, top), "xy")
        return parts.surface()
    for at in np.linspace(-x, x, 2 + rng.integers(1 + int(x / 0.3))):
        parts.box((at - board / 2, -y, 0), (at + board / 2, y, top))
    if rng.random() < 0.65:
        parts.box((-x, y, 0), (x, y + 0.01, top))
    return parts.surface()
