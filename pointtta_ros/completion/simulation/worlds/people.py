"""People who walk, sit and ride, and their cycles, in metres, facing x."""

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.parts import block, lathe, tube

_HEAD = lathe([(0.05, 0), (0.09, 0.08), (0.1, 0.16), (0.06, 0.24)], 8)
_TRUNK = lathe([(0.15, -0.08), (0.19, 0.03), (0.17, 0.22), (0.21, 0.46), (0.17, 0.55), (0.06, 0.6)], 10)


def _figure(rng: Generator, hip: tuple, lean: float, knees: list, feet: list, hands: list) -> np.ndarray:
    """Limbs are given as (x, z), left then right."""
    u, girth, (x, z) = rng.uniform, rng.uniform(0.85, 1.35), hip
    c, s = np.cos(lean), np.sin(lean)
    upper = [_TRUNK * (u(0.6, 0.85) * girth, girth, 1), _HEAD + np.array([0.02, 0, 0.6])]
    if rng.random() < 0.2:  # a rucksack
        upper.append(block((-u(0.25, 0.38), -0.16, u(0, 0.2)), (-0.1, 0.16, 0.55), 0.8))
    parts = [np.concatenate(upper) @ np.array([[c, 0, -s], [0, 1, 0], [s, 0, c]]) + (x, 0, z)]
    for side, knee, foot, hand in zip((-girth, girth), knees, feet, hands, strict=True):
        apart = side * u(0.08, 0.18)
        leg = [(x, 0.09 * side, z), (knee[0], apart, knee[1]), (foot[0], apart, foot[1] + 0.05)]
        parts.append(tube(leg, np.array([0.1, 0.075, 0.055]) * girth, 6))
        parts.append(block((foot[0] - 0.08, apart - 0.05, foot[1]), (foot[0] + 0.19, apart + 0.05, foot[1] + 0.09)))
        shoulder, wrist = np.array([x + 0.5 * s, 0.2 * side, z + 0.5 * c]), (hand[0], side * u(0.2, 0.33), hand[1])
        elbow = (shoulder + wrist) / 2 + (-0.04, 0.04 * side, -0.04)
        parts.append(tube([shoulder, elbow, wrist], np.array([0.06, 0.05, 0.04]) * girth, 6))
    return np.concatenate(parts)


def walker(rng: Generator) -> np.ndarray:
    u = rng.uniform
    step = u(-0.42, 0.42) if rng.random() < 0.8 else u(-0.1, 0.1)
    knees, feet = [(0.6 * each + 0.05, 0.5) for each in (step, -step)], [(step, 0), (-step, u(0, 0.12))]
    hands = [(u(0, 0.2) - 0.8 * each, u(0.78, 1.15)) for each in (step, -step)]
    parts = [_figure(rng, (0, 0.92), u(-0.03, 0.18), knees, feet, hands)]
    if rng.random() < 0.2:  # a coat or a skirt
        parts.append(lathe([(u(0.2, 0.3), u(0.3, 0.65)), (0.2, 1.05)], 10) * (0.85, 1, 1))
    if rng.random() < 0.2:  # a bag
        parts.append(block((-0.18, 0.25, u(0.35, 0.7)), (0.18, u(0.33, 0.42), u(0.8, 1.05)), 0.6))
    return np.concatenate(parts) * (u(0.87, 1.1) if rng.random() < 0.93 else u(0.6, 0.87))


def sitter(rng: Generator) -> np.ndarray:
    u = rng.uniform
    feet, hands = [(u(0.3, 0.65), 0) for _ in range(2)], [(u(0.2, 0.45), u(0.6, 0.9)) for _ in range(2)]
    return _figure(rng, (0, 0.52), u(-0.2, 0.4), [(0.43, 0.53)] * 2, feet, hands) * u(0.88, 1.08)


def _wheel(x: float, radius: float, tyre: float) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, 13)
    return tube(np.c_[x + (radius - tyre) * np.cos(turn), 0 * turn, radius + (radius - tyre) * np.sin(turn)], tyre, 4)


def cycle(rng: Generator, ridden: bool) -> np.ndarray:
    """A bicycle, a scooter or a motorcycle."""
    u, motor = rng.uniform, rng.random() < 0.4
    axle, radius, tyre = (u(0.58, 0.75), u(0.22, 0.32), 0.08) if motor else (u(0.5, 0.58), u(0.3, 0.36), 0.035)
    saddle, bar = (-0.25, u(0.72, 0.85) if motor else u(0.88, 1.02)), (axle - 0.2, u(0.95, 1.15))
    frame = [(-axle, 0, radius), (saddle[0], 0, saddle[1]), (-0.08, 0, 0.3), (bar[0], 0, bar[1] - 0.15)]
    parts = [_wheel(-axle, radius, tyre), _wheel(axle, radius, tyre), tube(frame, 0.03, 4)]
    parts.append(tube([(axle, 0, radius), (bar[0], 0, bar[1])], 0.03, 4))
    parts.append(tube([(bar[0], -0.3, bar[1]), (bar[0], 0.3, bar[1])], 0.025, 4))
    if motor:
        parts.append(block((-axle - 0.2, -0.19, 0.28), (u(-0.1, 0.4), 0.19, saddle[1]), 0.7))
        parts.append(block((axle - 0.3, -0.2, 0.3), (axle, 0.2, bar[1] - u(0, 0.2)), 0.7))
    if rng.random() < 0.3:  # luggage
        parts.append(block((-axle - 0.3, -0.2, u(0.4, 0.8)), (-axle + 0.1, 0.2, u(0.85, 1.2)), 0.4))
    if ridden:
        crank = (0.0, 0.0) if motor else (u(-0.16, 0.16), u(-0.16, 0.16))
        feet = [(sign * crank[0], 0.3 + sign * crank[1]) for sign in (1, -1)]
        knees = [(0.14 + 0.3 * x, z + 0.45) for x, z in feet]
        parts.append(_figure(rng, (saddle[0], saddle[1] + 0.05), u(0.05, 0.75), knees, feet, [bar] * 2))
    return np.concatenate(parts) * u(0.92, 1.05)
