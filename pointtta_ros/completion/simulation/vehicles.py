"""Procedural road vehicles, in metres, length along x."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from pointtta_ros.completion.simulation.parts import Assembly, block, lathe, skin

STATIONS = 36
# Length and height ranges; then, as shares of the length from the nose: windscreen foot, roof start, roof end and rear
# window foot; then, as shares of the height: the belt line and the tail.
BODIES = {
    "saloon": ((4.3, 5.2), (1.40, 1.54), (0.26, 0.44, 0.70, 0.88), (0.66, 0.72)),
    "coupe": ((4.1, 4.8), (1.22, 1.42), (0.29, 0.47, 0.66, 0.92), (0.68, 0.74)),
    "hatchback": ((3.5, 4.4), (1.43, 1.60), (0.22, 0.43, 0.85, 0.97), (0.64, 0.66)),
    "estate": ((4.4, 5.0), (1.44, 1.58), (0.26, 0.43, 0.88, 0.98), (0.65, 0.68)),
    "suv": ((4.2, 5.1), (1.60, 1.92), (0.25, 0.41, 0.89, 0.98), (0.66, 0.68)),
    "minivan": ((4.2, 5.2), (1.62, 1.95), (0.17, 0.37, 0.93, 0.99), (0.60, 0.62)),
    "van": ((4.4, 6.4), (1.90, 2.70), (0.13, 0.27, 0.975, 0.995), (0.52, 0.55)),
    "pickup": ((4.9, 5.9), (1.70, 1.98), (0.24, 0.37, 0.62, 0.67), (0.66, 0.69)),
    "bus": ((7.0, 12.5), (2.70, 3.50), (0.005, 0.04, 0.985, 0.997), (0.42, 0.45)),
}
CARS = ("saloon", "saloon", "saloon", "coupe", "hatchback", "hatchback", "estate", "suv", "suv", "suv", "minivan")


def car(rng: Generator) -> np.ndarray:
    return vehicle(str(rng.choice(CARS)), rng)


def vehicle(body: str, rng: Generator) -> np.ndarray:
    lengths, heights, knots, levels = BODIES[body]
    u = rng.uniform
    length, height = u(*lengths), u(*heights)
    half_width = min(0.56 + 0.075 * length + u(-0.04, 0.05), 1.27)
    foot, roof_start, roof_end, rear = np.sort(
        np.array(knots) + u(-1, 1, 4) * np.minimum(0.03, 0.8 * np.minimum(knots, np.subtract(1, knots)))
    )
    belt, tail = (np.array(levels) + u(-0.035, 0.035) + u(-0.015, 0.015, 2)) * height
    wheel = 0.2 + 0.085 * height + u(-0.025, 0.025)
    axles, floor = np.array([u(0.17, 0.22), u(0.76, 0.83)]) * length, wheel * u(0.45, 0.85)

    fine = np.linspace(0, 1, 200)
    bonnet = belt * u(0.76, 0.95)
    marks = [
        0,
        foot * u(0.15, 0.3),
        foot,
        roof_start,
        (roof_start + roof_end) / 2,
        roof_end,
        rear,
        1 - (1 - rear) * 0.25,
        1,
    ]
    tops = [
        bonnet * u(0.7, 0.92),
        bonnet,
        belt * 1.04,
        height * 0.975,
        height,
        height * u(0.93, 0.99),
        tail * 1.03,
        tail,
        tail * u(0.65, 0.95),
    ]
    top = gaussian_filter1d(np.interp(fine, marks, tops), u(1, 5), mode="nearest")
    even = np.linspace(0, 1, STATIONS)
    along = 0.45 * even + 0.55 * (1 - np.cos(np.pi * even)) / 2  # denser at the bumpers
    x, top = along * length, np.interp(along, fine, top)
    overhang = np.maximum(
        (axles[0] - wheel - x) / axles[0] * u(0.3, 1), (x - axles[1] - wheel) / (length - axles[1]) * u(0.6, 1.6)
    ).clip(0)
    bottom = floor + overhang * u(0.08, 0.3) + 0.1 * u() * np.abs(2 * along - 1) ** 40
    waist = np.minimum(np.interp(along, [foot, rear], [belt, tail]) * 0.97, top - u(0.04, 0.09))
    power = np.where(along < 0.5, u(4.5, 9), u(6, 14)) * (length / 4.5) ** 2
    width = half_width * (1 - u(0.75, 0.97) * np.abs(2 * along - 1) ** power) ** u(0.22, 0.36)
    eaves = width * 0.93 - (top - waist).clip(max=0.6) * u(0.25, 0.5) * (1.5 / height) ** 2
    crown, side = np.minimum(u(0.04, 0.1), (top - waist) * 0.7), waist - bottom

    # Some bodies have wheel wells, some a flat floor, and some are one shell that bulges down to the tyres.
    style, to_axle = rng.choice(3, p=(0.35, 0.3, 0.35)), np.abs(x[:, None] - axles).min(1)
    reach = np.sqrt(((wheel * 1.12) ** 2 - to_axle**2).clip(0))
    sill = np.where(
        reach > 0,
        [np.minimum(wheel + reach, waist - 0.08), bottom, np.minimum(bottom, (wheel - reach).clip(0))][style],
        bottom,
    )
    tyre = u(0.2, 0.3)
    half = [  # of each cross-section, as (y, z), from the floor's middle to the roof's
        (0 * width, bottom),
        ((width - tyre - u(0.05, 0.15)).clip(width * 0.4), bottom),
        ((width - tyre - 0.03).clip(width * 0.5), sill),
        (width * u(0.93, 0.98), sill),
        (width * u(0.98, 1), np.maximum(sill, bottom + side * 0.2)),
        (width, np.maximum(sill + 0.02, bottom + side * u(0.5, 0.7))),
        (width * u(0.96, 0.995), waist - 0.05),
        (width * 0.94, waist),
        ((width * 0.94 + eaves) / 2 + 0.01, (waist + top - crown) / 2),
        (eaves, top - crown),
        (eaves * 0.8, top - crown * 0.35),
        (eaves * 0.45, top - crown * 0.08),
        (0 * width, top),
    ]
    ring = half + [(-y, z) for y, z in half[-2:0:-1]]
    parts = Assembly()
    if style == 1:
        parts.solids.append(
            np.array(
                [[0.08 * length, -half_width * 0.97, floor + 0.02], [0.92 * length, half_width * 0.97, bonnet * 0.98]]
            )
        )
    for axle in axles if style < 2 else []:
        parts.add(_wheel(wheel, tyre, (axle, half_width * u(0.96, 1.0), wheel)), "y")
    at, stand_off = (foot + 0.35 * (roof_start - foot)) * length, rng.choice([-0.1, u(0.03, 0.14)], p=(0.35, 0.65))
    parts.add(block((at, half_width * 0.88, belt), (at + 0.1, half_width + stand_off, belt + 0.12)), "y")
    return np.concatenate([skin(np.stack([np.stack([x, y, z], 1) for y, z in ring], 1)), parts.surface()])


def _wheel(radius: float, width: float, outer_hub: tuple[float, float, float]) -> np.ndarray:
    profile = [
        (0.6 * radius, -width),
        (0.93 * radius, -width),
        (radius, -0.8 * width),
        (radius, -0.2 * width),
        (0.93 * radius, 0),
        (0.6 * radius, -0.01),
    ]
    return lathe(profile, 14)[:, ::-1, [0, 2, 1]] + outer_hub


def truck(rng: Generator) -> np.ndarray:
    u, parts = rng.uniform, Assembly()
    length, half_width, wheel, cab, cab_top = u(5.5, 10), u(1.0, 1.27), u(0.4, 0.52), u(1.5, 2.2), u(2.1, 3.0)
    parts.box((0, -half_width * 0.95, wheel), (cab, half_width * 0.95, cab_top), rounding=u(0.15, 0.4))
    load_top = cab_top + u(0, 0.9) if rng.random() < 0.75 else u(1.3, 1.9)
    parts.box((cab + u(0.05, 0.3), -half_width, 2.1 * wheel), (length, half_width, load_top))
    parts.box((cab, -half_width * 0.45, wheel), (length - 0.2, half_width * 0.45, 2.1 * wheel))
    for axle in [cab * 0.6, length * 0.72, length * 0.72 + 2.3 * wheel][: rng.integers(2, 4)]:
        parts.add(_wheel(wheel, 0.35, (axle, half_width * 0.98, wheel)), "y")
    return parts.surface()
