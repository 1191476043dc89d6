"""A lobe that an instrument lifts, folds or twists."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.sampling import unit

LEFT = np.array([1.0, 0.0, 0.0])  # in LPS


@dataclass(frozen=True)
class Lift:
    """The turn builds up across a band, along an arc, or by blending the two rigid motions as skinning does."""

    middle: np.ndarray
    normal: np.ndarray  # into the lobe
    width_m: float
    pivot: np.ndarray
    turn: np.ndarray  # a rotation vector
    blended: bool

    @classmethod
    def random(cls, interior: np.ndarray, rng: np.random.Generator) -> "Lift":
        """Mostly of the left lobe, else of whichever end of the organ reaches far."""
        arms = interior - interior.mean(0)
        far = unit(arms[np.argsort((arms**2).sum(1))[-1 - rng.integers(len(arms) // 20)]])
        normal = unit((LEFT if rng.random() < 0.7 else far) + rng.normal(0, 0.2, 3))
        heights = interior @ normal
        level = np.quantile(heights, 1 - rng.uniform(0.1, 0.33))
        middle = interior[np.argsort(np.abs(heights - level))[: len(interior) // 10]].mean(0)
        middle += (level - middle @ normal) * normal
        axis = unit(unit(np.cross(normal, rng.normal(size=3))) + rng.normal(0, 0.2) * normal)
        size_m, turn = np.sqrt(arms.var(0).sum()), axis * np.radians(rng.uniform(20, 60))
        pivot = middle + rng.normal(0, 0.08 * size_m, 3)
        return cls(middle, normal, size_m * rng.uniform(0.4, 1.2), pivot, turn, rng.random() < 0.5)

    def shares(self, points: np.ndarray) -> np.ndarray:
        """How much of the turn each point takes."""
        return 1 / (1 + np.exp(-6 * (points - self.middle) @ self.normal / self.width_m))

    def __call__(self, points: np.ndarray, progress: float = 1.0) -> np.ndarray:
        arms, shares = points - self.pivot, self.shares(points)[:, None]
        if self.blended:
            return points + shares * (Rotation.from_rotvec(progress * self.turn).apply(arms) - arms)
        return self.pivot + Rotation.from_rotvec(progress * shares * self.turn).apply(arms)
