"""Procedural household things, people and soft organs, in metres."""

import numpy as np
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from pointtta_ros.completion.simulation.parts import Assembly, block, lathe, tube


def _profile(heights: list[float], radii: list[float], count: int = 14) -> np.ndarray:
    levels = np.unique(np.r_[heights, np.linspace(heights[0], heights[-1], count)])
    return np.c_[PchipInterpolator(heights, radii)(levels), levels]


def _hollow(profile: np.ndarray, wall: float) -> np.ndarray:
    inner = np.c_[(profile[:, 0] - wall).clip(1e-4), profile[:, 1].clip(wall)]
    return np.concatenate([profile, inner[::-1]])


def _section(rng: Generator) -> tuple[int, float]:
    return [(24, 2.0), (24, 2.0), (32, 2.0), (8, 2.0), (12, 2.0), (32, 6.0)][rng.integers(6)]


def _handle(rng: Generator, radius: float, height: float) -> np.ndarray:
    angle, reach = np.linspace(-1.65, 1.65, 10), rng.uniform(0.5, 0.9) * radius
    path = np.c_[
        radius * 0.97 + reach * np.cos(angle), 0 * angle, height * (0.53 + rng.uniform(0.22, 0.36) * np.sin(angle))
    ]
    return tube(path, radius * rng.uniform(0.08, 0.16))


def bottle(rng: Generator) -> np.ndarray:
    u = rng.uniform
    radius, shoulder, neck = u(0.025, 0.055), u(0.45, 0.88), u(0.25, 0.9)
    heights = np.array([0, 0.03, shoulder / 2, shoulder, shoulder + (1 - shoulder) * u(0.3, 0.8), 1]) * radius * u(2, 8)
    radii = radius * np.array([u(0.8, 1), 1, rng.choice([1, 1, u(0.85, 1.2)]), 1, neck, neck * u(0.9, 1.15)])
    return lathe(_profile(list(heights), list(radii)), *_section(rng)) * (1, rng.choice([1, 1, u(0.45, 1)]), 1)


def mug(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    radius, height, foot = u(0.033, 0.05), u(0.06, 0.13), rng.choice([1, u(0.55, 1)])
    profile = _profile([0, 0.4 * height, height], [radius * foot, radius * u(0.6 + 0.4 * foot, 1.0001), radius], 8)
    parts.add(lathe(_hollow(profile, u(0.002, 0.006))))
    if rng.random() < 0.75:
        parts.add(_handle(rng, radius * (0.6 + 0.4 * foot), height))
    return parts.surface()


def bowl(rng: Generator) -> np.ndarray:
    """Also plates, pots, vases and bins."""
    u, radius = rng.uniform, rng.uniform(0.06, 0.15)
    height = radius * np.exp(u(-2, 1.2))
    radii = [u(0.4, 0.9), u(0.8, 1), 1] if height < radius or rng.random() < 0.5 else list(u(0.35, 1, 5))
    profile = _profile(list(np.linspace(0, height, len(radii))), list(radius * np.array(radii)))
    return lathe(_hollow(profile, min(radius * u(0.02, 0.08), height / 2)), *_section(rng))


def carton(rng: Generator) -> np.ndarray:
    return block((0, 0, 0), 0.13 * np.exp(rng.uniform(-0.9, 0.7, 3)), rng.choice([0, rng.uniform(0.05, 1)]).item())


def lamp(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    height, shade, stem = u(0.3, 1.6), u(0.1, 0.24), u(0.007, 0.02)
    depth, foot, reach = min(shade * u(0.8, 1.8), 0.6 * height), shade * u(0.4, 0.9), rng.choice([0, 0, u(0.1, 0.35)])
    parts.add(lathe([(foot, 0), (foot, u(0.01, 0.03)), (stem, u(0.03, 0.1))]))
    rise = np.linspace(0, 1, 9)
    parts.add(tube(np.c_[reach * rise**3, 0 * rise, rise * (height - depth * 0.3 * (not reach))], stem))
    narrow = shade * u(0.2, 1)
    rings = [(shade, 0), (narrow, depth), (narrow - 0.003, depth), (shade - 0.003, 0), (shade, 0)]
    parts.add(_shade(rings, _section(rng)) + np.array([reach, 0, height - depth]))
    return parts.surface()


def _shade(rings: list[tuple[float, float]], section: tuple[int, float]) -> np.ndarray:
    corners = lathe(rings, *section)
    return corners[np.hypot(corners[..., 0], corners[..., 1]).min(1) > 1e-4]  # without the caps


def gadget(rng: Generator) -> np.ndarray:
    """A body with parts stuck on, as appliances, tools and machines are."""
    u, parts = rng.uniform, Assembly()
    half = 0.1 * np.exp(u(-0.9, 0.7, 3))
    mirrors = str(rng.choice(["", "y", "y", "y", "xy"]))
    for number in range(rng.integers(2, 8)):
        size = half * np.exp(u(-2.2, 0.1, 3)) if number else half
        centre = u(-1, 1, 3) * half * (rng.random(3) < 0.5) * bool(number)
        axis = rng.integers(3)
        centre[axis] = rng.choice([-1, 1]) * (half[axis] + size[axis] * u(0, 0.95)) * bool(number)
        own = "".join(name for name in mirrors if abs(centre["xyz".index(name)]) > size["xyz".index(name)])
        centre[:2] *= [name in own or name not in mirrors for name in "xy"]
        if rng.random() < 0.6:
            parts.box(centre - size, centre + size, own, rng.choice([0, u(0.1, 1)]).item())
        else:
            drum = np.roll(lathe([(1, -1), (1, u(0, 0.9)), (u(0.5, 1), 1)], 16), axis + 1, 2)
            parts.add(centre + drum * np.where(np.arange(3) == axis, size, np.delete(size, axis).mean()), own, 0.65)
    return parts.surface()


def person(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    stride, girth = u(-0.3, 0.3), u(0.85, 1.3)
    trunk = _profile([0.8, 0.92, 1.1, 1.35, 1.45, 1.5], [0.12, 0.18, 0.16, 0.2, 0.16, 0.05], 8)
    parts.add(lathe(trunk, 14) * (0.65 * girth, girth, 1), solid=0.6)
    parts.add(lathe(_profile([1.48, 1.55, 1.65, 1.72, 1.75], [0.05, 0.08, 0.1, 0.07, 0.02], 6), 12) * (1, 0.85, 1))
    for side in (-1, 1):
        swing, y = side * stride, side * girth
        leg = [(0, 0.09 * y, 0.9), (swing * 0.6 + 0.03, 0.1 * y, 0.48), (swing, 0.11 * y, 0.06)]
        parts.add(tube(leg, np.array([0.095, 0.065, 0.045]) * girth, 10))
        parts.box((swing - 0.07, 0.11 * y - 0.045, 0), (swing + 0.18, 0.11 * y + 0.045, 0.08), rounding=0.9)
        hand = (u(0, 0.25) - swing, u(0.2, 0.33) * y, u(0.78, 1.0))
        parts.add(tube([(0, 0.2 * y, 1.42), (-swing / 2, 0.26 * y, 1.1), hand], np.array([0.055, 0.045, 0.03]) * girth))
    return parts.surface() * u(0.85, 1.1)


def blob(rng: Generator, lumpiness: float = 0.12) -> np.ndarray:
    """Fruit, stones and bags: a smooth random warp of an ellipsoid."""
    tilt = np.linspace(-1.5, 1.5, 22)
    corners = lathe(np.c_[np.cos(tilt), np.sin(tilt)], 36)
    for waves in (1.0, 1.0, 1.6, 1.6, 2.5, 4.0):
        phase = corners @ rng.normal(size=(3, 3)) * waves * 0.7 + rng.uniform(0, 2 * np.pi, 3)
        corners = corners + np.sin(phase) * lumpiness * rng.uniform(0, 1.6) / waves
    return corners * 0.05 * np.exp(rng.uniform(-0.3, 0.3, 3))


def organ(rng: Generator) -> np.ndarray:
    """A soft lobe that thins to an edge, is hollowed on one side and lies any way up."""
    u = rng.uniform
    x, y, z = np.moveaxis(blob(rng, 0.2) / 0.05, 2, 0)
    thinning = np.exp(-u(0, 0.75) * x)
    dent = u(0, 0.9) * np.exp(-((x - u(-0.4, 0.5)) ** 2 + (y - u(-0.5, 0.5)) ** 2) / u(0.25, 0.8)) / (1 + np.exp(3 * z))
    z = (z + dent) * thinning * u(0.4, 0.85) - u(0, 0.4) * x**2 - u(0, 0.3) * y**2 + u(0, 0.5) * x
    corners = 0.08 * np.stack([x * u(1, 1.4), y * thinning**0.5 * u(0.7, 1) + u(0, 0.3) * x**2, z], 2)
    return corners @ Rotation.from_quat(rng.normal(size=4)).as_matrix()
