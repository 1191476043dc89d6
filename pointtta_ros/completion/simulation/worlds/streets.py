"""A random road, car park or square, on ground that slopes and has kerbs. The sensor is over the origin."""

import math

import numpy as np
from numpy.random import Generator
from scipy.interpolate import RegularGridInterpolator

from pointtta_ros.completion.simulation.worlds import roadside
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.world import (
    BACKGROUND,
    GROUND,
    Material,
    World,
    height_field,
    log_uniform,
    pick,
    size_of,
    waves,
)
from pointtta_ros.geometry.transforms import yaw_rotation

_REACH_M = 55.0


class _Street:
    """The road runs along x between `kerbs`, and the pavements from there to `edges`."""

    def __init__(self, rng: Generator, catalogue: Catalogue) -> None:
        self.rng, self.catalogue, self.world = rng, catalogue, World(rng)
        u, self.layout = rng.uniform, pick(rng, {"road": 6, "car park": 1.5, "square": 2, "yard": 1})
        self.kerbs = np.array([-1, 1]) * (u(1.8, 9, 2) if self.layout == "road" else u(5, 22, 2))
        self.edges = self.kerbs + np.array([-1, 1]) * u(1, 6, 2)
        self.crossing_x = u(-30, 30) if rng.random() < 0.4 else math.inf
        self._lay_ground()
        self.world.claim(0, 0, 4.6, 2.2)

    def _lay_ground(self) -> None:
        rng, u = self.rng, self.rng.uniform
        xs, beyond = np.sinh(np.linspace(-2.5, 2.5, 45)) * 22, np.array([0.5, 1.5, 3, 5, 8, 12, 18, 26, 40, 70, 130])
        sides = []
        for sign, kerb, edge in zip((-1, 1), self.kerbs, self.edges, strict=True):
            step = pick(rng, {0.0: 1, u(0.05, 0.18): 3})
            bank = pick(rng, {0.0: 5, u(-0.4, 0.6): 2}) * np.minimum(beyond, u(1, 8)) + rng.normal(0, 0.02) * beyond
            ys = np.r_[kerb / 2, kerb, kerb + sign * 0.03, edge, edge + sign * beyond]
            sides.append((ys, np.r_[0, 0, step, step, step + bank] - u(0, 0.025) * np.abs(ys).clip(max=abs(kerb))))
        ys, profile = (np.r_[left[::-1], 0, right] for left, right in zip(*sides, strict=True))
        hill = pick(rng, {0.0: 3, rng.normal(0, 0.03): 3, u(-0.13, 0.16): 1}) * (xs - u(3, 30)).clip(0, 60)
        grid = np.stack(np.meshgrid(xs, ys, indexing="ij"), 2)
        wild = (ys < self.edges[0]) | (ys > self.edges[1])
        z = hill[:, None] + profile * (np.abs(xs - self.crossing_x) > 5)[:, None]
        z += u(0, 0.25) * waves(rng, grid, 150) + u(0, 0.1) * waves(rng, grid, 15) * wild
        z *= self.layout != "yard" or rng.choice([0, 0.3])
        self._z = RegularGridInterpolator((xs, ys), z - z[len(xs) // 2, len(ys) // 2])
        corners = height_field(xs, ys, self._z.values)
        across = corners[:, :, 1].mean(1)
        grass = (across < self.edges[0]) | (across > self.edges[1])
        materials = np.where(grass[:, None], Material(depth_m=u(0, 0.3)), Material(dark=u(0, 0.6) ** 2))
        self.world.add(corners, GROUND, material=materials)

    def z_at(self, places: np.ndarray) -> np.ndarray:
        return self._z(np.clip(places, -120, 120))

    def put(self, kind: str, x: float, y: float, yaw: float, ridden: bool = False) -> float:
        """An object, if there is room for it. Returns its length."""
        rng, catalogue = self.rng, self.catalogue
        material: Material | np.ndarray = Material(dark=rng.uniform(0, 0.6) ** 2)
        if kind == "vehicle":
            corners, material = catalogue.vehicle(rng)
        elif kind == "cycle":
            corners = catalogue.cycle(rng, ridden)
        else:
            corners = catalogue.person(rng) if kind == "person" else catalogue.freight(rng)
        length, width, _ = size_of(corners)
        snug = 0.7 if kind in ("person", "cycle") else 1.03
        if self.world.claim(x, y, snug * length, snug * width, yaw):
            ends = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) @ yaw_rotation(yaw)[:2, :2].T + (x, y)
            front, back, left, right = self.z_at(ends)
            if kind == "vehicle":
                corners = corners + (corners[..., :2] @ [(front - back) / 2, (left - right) / 2])[..., None] * (0, 0, 1)
            self.world.add(corners, kind, (x, y, self.z_at(np.array([x, y]))[0]), yaw, material)
        return length

    def plant(self, parts: roadside.Parts, x: float, y: float, yaw: float, mirrored: bool = False) -> None:
        corners = np.concatenate([each for each, _ in parts]) * (1, -1 if mirrored else 1, 1)
        materials = np.repeat([material for _, material in parts], [len(each) for each, _ in parts], axis=0)
        self.world.add(corners, BACKGROUND, (x, y, self.z_at(np.array([x, y]))[0]), yaw, materials)

    def line_side(self, sign: int, kerb: float, edge: float) -> None:
        """Plots along one side, each with a building, a boundary or greenery."""
        rng, u, x = self.rng, self.rng.uniform, -_REACH_M - 15
        built, fenced, green = rng.choice([0, 0.6, 1], p=(0.2, 0.3, 0.5)), u(0, 1), u(0, 1) ** 2
        while x < _REACH_M + 15:
            length, garden = u(5, 25), pick(rng, {0.0: 1, u(2, 12): 1.5})
            if abs(x + length / 2 - self.crossing_x) > length / 2 + 5:
                if rng.random() < built:
                    yaw = rng.normal(0, 0.03) + sign * u(0, 0.7) * (rng.random() < 0.2)
                    self.plant(roadside.building(rng, length), x, edge + sign * garden, yaw, sign < 0)
                    self.world.claim(x + length / 2, edge + sign * (garden + 6), length, 12)
                if garden and rng.random() < fenced:
                    self.plant(roadside.boundary(rng, length * u(0.15, 1)), x, edge, 0, sign < 0)
                if garden and rng.random() < fenced / 2:
                    self.plant(roadside.boundary(rng, garden), x, edge, sign * math.pi / 2)
                if garden > 4.5 and rng.random() < 0.4:
                    self.put(
                        "vehicle", x + u(0, length), edge + sign * u(2.6, garden - 1.8), math.pi / 2 + u(-0.2, 0.2)
                    )
                for _ in range(rng.poisson(green * length / 2)):
                    self.scatter(
                        pick(rng, {roadside.bush: 3, roadside.tree: 2, roadside.fixture: 1}),
                        x + u(0, length),
                        edge + sign * u(0, 12),
                    )
                for _ in range(rng.poisson(length / 25)):
                    self.scatter(roadside.fixture, x + u(0, length), edge + sign * u(0, garden))
            x += length + pick(rng, {0.0: 1, u(1, 8): 1})
        for make, chance in (
            (roadside.tree, 0.5),
            (roadside.pole, 0.9),
            (roadside.pole, 0.5),
            (roadside.bush, 0.3),
            (roadside.fixture, 0.25),
        ):
            for x in np.arange(-_REACH_M, _REACH_M, u(5, 25)) if rng.random() < chance else ():
                self.scatter(make, x + u(-2, 2), kerb + (edge - kerb) * u(0.1, 0.9))

    def scatter(self, make: roadside.Maker, x: float, y: float) -> None:
        room = 1.5 if make is roadside.bush else 2.5 if make is roadside.fixture else 0.3
        if self.world.claim(x, y, room, room):
            squared = self.rng.integers(4) * math.pi / 2
            self.plant(make(self.rng), x, y, pick(self.rng, {squared: 1, self.rng.uniform(0, 2 * math.pi): 1}))

    def park(self, y: float, yaw: float, taken: float, reach_m: float = _REACH_M) -> None:
        rng, x = self.rng, -reach_m
        pitch, gap = rng.uniform(2.3, 2.9) / max(abs(math.sin(yaw)), 0.1), log_uniform(rng, 0.4, 2.5)
        while x < reach_m:
            length = 4.5
            if rng.random() < taken and abs(x - self.crossing_x) > 6:
                turn = yaw + rng.normal(0, 0.04) + math.pi * (rng.random() < 0.3)
                length = self.put("vehicle", x, y + rng.normal(0, 0.15), turn)
            x += min(pitch, length + gap * rng.uniform(0.6, 1.6))

    def close_end(self, sign: int) -> None:
        """A building or a boundary across the view, where the road ends or bends."""
        rng, half_m = self.rng, 18.0
        x, yaw = sign * rng.uniform(15, 45), -sign * math.pi / 2 + rng.normal(0, 0.25)
        make = roadside.building if rng.random() < 0.7 else roadside.boundary
        self.world.claim(x + sign * 8, 0, 24, 2 * half_m)
        self.plant(make(rng, 2 * half_m), x - half_m * math.cos(yaw), -half_m * math.sin(yaw), yaw)

    def fill(self) -> None:
        rng, u = self.rng, self.rng.uniform
        for sign in (-1, 1):
            if rng.random() < 0.25:
                self.close_end(sign)
        for sign, kerb, edge in zip((-1, 1), self.kerbs, self.edges, strict=True):
            self.line_side(sign, kerb, edge)
            if rng.random() < 0.7:
                yaw = pick(rng, {0.0: 4, math.pi / 2: 1, u(0.6, 1.1): 0.6})
                self.park(kerb + sign * (u(-1.1, 0.6) if yaw == 0 else u(-1, 2)), yaw, u(0.2, 1))
        if self.layout == "car park":
            for y in np.arange(self.kerbs[0] + 6, self.kerbs[1] - 5, u(5, 9)):
                self.park(y, math.pi / 2, u(0.2, 0.9), 25)
        for _ in range(rng.poisson(u(0, 10))):
            yaw = rng.normal(0, 0.06) if rng.random() < 0.7 else u(0, math.pi)
            self.put("vehicle", rng.normal(0, 22), u(*self.kerbs), yaw + math.pi * rng.integers(2))
        busy = log_uniform(rng, 1, 8) * (2 if self.layout == "square" else 1)
        for kind, often in (("person", 1.5), ("cycle", 0.9), ("object", 0.8)):
            for _ in range(rng.poisson(busy * often)):
                self._gather(kind)
        for _ in range(rng.poisson(8 if self.layout == "square" else 1)):
            self.scatter(pick(rng, {roadside.tree: 2, roadside.pole: 2, roadside.bush: 1}), u(-30, 30), u(*self.kerbs))

    def fill_yard(self) -> None:
        """A few things on bare ground, as on a test track or in a simulator."""
        rng, u = self.rng, self.rng.uniform
        for _ in range(round(log_uniform(rng, 1, 15))):
            kind = pick(rng, {"vehicle": 4, "person": 2, "cycle": 1, "object": 2.5, "wall": 1, "pole": 1})
            (x, y, _), yaw = yaw_rotation(u(0, 7))[0] * log_uniform(rng, 3, 30), u(0, 2 * math.pi)
            if kind == "pole":
                self.scatter(roadside.pole, x, y)
            elif kind != "wall":
                self.put(kind, x, y, yaw, rng.random() < 0.6)
            elif self.world.claim(x, y, 2 * (half := u(1.5, 10)), 2 * (depth := log_uniform(rng, 0.1, 4)), yaw):
                height = u(4.3, 9) if depth > 0.3 else log_uniform(rng, 1, 7)
                self.world.add(roadside.slab((-half, -depth, -1), (half, depth, height)), BACKGROUND, (x, y, 0), yaw)

    def _gather(self, kind: str) -> None:
        """One of a kind, or several close together."""
        rng, u, side = self.rng, self.rng.uniform, self.rng.integers(2)
        in_the_open = rng.random() < (0.7 if self.layout == "square" else 0.3)
        x, y = rng.normal(0, 16), u(*self.kerbs) if in_the_open else u(*sorted((self.kerbs[side], self.edges[side])))
        yaw, ridden = rng.normal(0, 0.2) if rng.random() < 0.5 else u(0, 2 * math.pi), rng.random() < 0.6
        for _ in range(pick(rng, {1: 5, 2: 2.5, 3: 1, 6: 0.6})):
            self.put(kind, x, y, yaw + rng.normal(0, 0.2), ridden)
            heading, apart = yaw + math.pi / 2 + rng.normal(0, 0.6), log_uniform(rng, 0.5, 1.4)
            x, y = x + apart * math.cos(heading), y + apart * math.sin(heading)


def street(rng: Generator, catalogue: Catalogue) -> World:
    made = _Street(rng, catalogue)
    (made.fill_yard if made.layout == "yard" else made.fill)()
    return made.world
