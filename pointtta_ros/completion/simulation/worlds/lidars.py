"""Random LiDARs: spinning with 16 to 128 beams, two stacked, or solid-state. x is ahead and z up."""

import math

import numpy as np
from numpy.random import Generator

from pointtta_ros.completion.simulation.worlds.world import STRAY, World, log_uniform, pick, waves
from pointtta_ros.geometry.sampling import unit

_STEPS_M = {"vehicle": 0.6, "cycle": 0.3, "person": 0.08}  # in half a turn, at most
_FANS_DEG = {  # beams, lowest, highest: the odds
    (16, -15, 15): 2,
    (32, -30.7, 10.7): 2,
    (32, -25, 15): 2,
    (32, -16, 15): 1,
    (40, -25, 15): 1,
    (64, -24.8, 2): 4,
    (64, -22, 22): 1,
    (64, -45, 45): 0.5,
    (128, -25, 15): 1,
    (128, -22, 22): 0.5,
}


def _spinning(rng: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each ray's azimuth, elevation and beam."""
    beams, low, high = pick(rng, _FANS_DEG)
    even = np.linspace(-1, 1, beams)
    if low == -25:  # these bunch their beams at the horizon
        even = 0.25 * even + 0.75 * even**5
        elevations = np.where(even < 0, -low * even, high * even) - 1
    else:
        elevations = low + (even + 1) / 2 * (high - low)
    steps = min(pick(rng, {512: 1, 1024: 2, 1800: 5, 2048: 2}), 135_000 // beams)
    beam = np.repeat(np.arange(beams), steps)
    azimuths = (np.tile(np.arange(steps), beams) + rng.random(beams)[beam]) * 2 * math.pi / steps
    return azimuths, np.radians(elevations + rng.normal(0, 0.04, beams))[beam], beam


def _solid_state(rng: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    time: np.ndarray = np.arange(round(log_uniform(rng, 12_000, 90_000)))
    kind, beam = pick(rng, {"rosette": 1, "raster": 1.5, "dome": 1}), time % 6
    if kind == "rosette":
        rays = (np.exp(0.00731j * time) + np.exp(-0.00467j * time)) * rng.uniform(0.17, 0.35)
        return rays.real, rays.imag + 0.004 * beam, beam
    if kind == "dome":
        return time * 0.01013, np.radians(rng.uniform(10, 22) + 30 * np.sin(time * 0.000737 + beam)), beam
    lines, width, height = rng.integers(40, 130), rng.uniform(0.6, 1.05), rng.uniform(0.17, 0.3)
    line, along = np.divmod(time * lines / len(time), 1)
    return (2 * along - 1) * width, (2 * line / lines - 1) * height - 0.04, beam


def lidar_scan(world: World, T_world_sensor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points in the sensor's frame, and each one's body."""
    rng, u = world.rng, world.rng.uniform
    azimuths, elevations, beams = _spinning(rng) if rng.random() < 0.82 else _solid_state(rng)
    rays = np.c_[np.cos(elevations) * np.cos(azimuths), np.cos(elevations) * np.sin(azimuths), np.sin(elevations)]
    mounts = [(np.zeros(3), rays)]
    if len(rays) < 70_000 and rng.random() < 0.2:  # a second one, hung upside down beneath the first
        mounts.append((np.array([0, 0, -u(0.1, 0.25)]), rays * (1, -1, rng.choice([-1, 1]))))
    noise_m, reach_m, R = log_uniform(rng, 0.004, 0.03), u(50, 130), T_world_sensor[:3, :3]
    scans, flaws = [], rng.random() < 0.9  # without them it is as clean as a robot simulator's
    for origin, rays in mounts:
        cast = unit(rays + rng.normal(0, u(0, 0.001), rays.shape))  # a beam's width blurs edges
        ranges, bodies, facing, dark = world.cast(T_world_sensor[:3, 3] + R @ origin, cast @ R.T)
        ranges = ranges.clip(max=1e3) + noise_m * (rng.normal(size=len(rays)) + u() * rng.normal(size=128)[beams])
        step = np.diff(ranges, append=0)
        mixed = (np.abs(step) < 1.5) & (rng.random(len(rays)) < u(0, 0.5) ** 2)
        mirrored = (rng.random(len(rays)) < 0.001 * rng.integers(2)) * u(0, 0.8, len(rays)) * ranges
        errors = flaws * (mixed * step * rng.random(len(rays)) + mirrored)
        points, bodies = origin + rays * (ranges + errors)[:, None], np.where(np.abs(errors) > 0.3, STRAY, bodies)
        if origin.any():  # it sweeps a place half a turn later, when some road users have moved on
            points += _travelled(world)[bodies] @ R
        patches = 1 + 0.6 * waves(rng, points.astype(np.float32), 2.0)
        lost = dark * patches * (1.4 - facing) + (ranges / reach_m) ** 2 / (facing + 0.15) * 0.5
        kept = (rng.random(len(rays)) >= flaws * lost) & (ranges < reach_m) & (ranges > 0.3)
        scans.append((points[kept], bodies[kept]))
    return np.concatenate([points for points, _ in scans]), np.concatenate([bodies for _, bodies in scans])


def _travelled(world: World) -> np.ndarray:
    """For each body, and last for strays."""
    reach_m = np.array([_STEPS_M.get(body.kind, 0.0) for body in world.bodies] + [0.0])
    yaws = np.array([body.box[6] for body in world.bodies] + [0.0])
    moved_m = reach_m * world.rng.uniform(-1.5, 1, len(yaws)).clip(0)
    return moved_m[:, None] * np.c_[np.cos(yaws), np.sin(yaws), 0 * yaws]
