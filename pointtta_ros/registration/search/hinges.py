"""Proposing lifted lobes: every likely section of the organ, turned every way, against the scan."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.sampling import even_directions, unit
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.elastic.hinge import Hinge
from pointtta_ros.registration.elastic.hinge_kernels import HINGE_COLUMNS, hinge_motions, turn_gains
from pointtta_ros.registration.elastic.solver import Estimate, distinct
from pointtta_ros.registration.organ.distance_field import f32
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.scan import Scan

DIRECTIONS, LOBE_SHARES, CUTS = 80, (0.07, 0.14, 0.22, 0.32, 0.42), 60
SECTION_HALF_WIDTH = 8.0
AXES, ANGLES_RAD = 10, np.radians([16, 33, 52])
POINTS = 96
DISTINCT = 2.5  # proposals that put the organ nearer to each other are twins


class HingeSearch:
    def __init__(self, organ: Organ) -> None:
        self._organ = organ

    def __call__(self, scan: Scan, T: np.ndarray, least_gain: float, most: int) -> list[Estimate]:
        """Starts for a fit, best first. The pose `T_organ_centred` may hold either the lobe or the rest."""
        return list(islice(distinct(self._organ, self._starts(scan, T, least_gain), DISTINCT), most))

    def _starts(self, scan: Scan, T: np.ndarray, least_gain: float) -> Iterator[Estimate]:
        field, (cuts, turns, matrices) = self._organ.field, self._tried
        eye = np.empty(0) if scan.viewpoint is None else transformed(T, scan.viewpoint)
        gains = turn_gains(field.planes, f32(field.cell), moved(T, scan.points[:POINTS]), eye, cuts, matrices)
        best = gains.argmax(1)
        for row in np.argsort(-gains.max(1), kind="stable"):
            if gains[row, best[row]] < least_gain:
                break
            holds_lobe = row >= CUTS
            turn = turns[row, best[row]] * (-1 if holds_lobe else 1)
            hinge = Hinge(cuts[row % CUTS].astype(float), np.pad(turn, (0, HINGE_COLUMNS - 3)))
            yield Estimate(hinge.turned(1.0) @ T if holds_lobe else T, hinge=hinge)

    def warm_up(self) -> None:
        """Also compiles what only a frame with a hinge needs."""
        hinge, probes = Hinge(self._tried[0][0].astype(float)), self._organ.probes
        hinge.undone(self._organ.field, hinge(probes).astype(f32))
        hinge_motions(hinge.numbers, probes)

    @cached_property
    def _tried(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cuts, then each again from its other side; their turns about axes in the section, also as matrices."""
        cuts = likely_cuts(self._organ.inner_points)
        cuts = np.concatenate([cuts, cuts * (1, 1, 1, -1, -1, -1)])
        first = unit(np.cross(cuts[:, 3:], (0.3, 0.5, 0.81)))
        phases = 2 * np.pi * (np.arange(AXES) + np.arange(len(ANGLES_RAD))[:, None] / 2) / AXES
        in_section = (np.stack([np.cos(phases), np.sin(phases)], 2) * ANGLES_RAD[:, None, None]).reshape(-1, 2)
        turns = in_section @ np.stack([first, np.cross(cuts[:, 3:], first)], 1)
        matrices = Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix().reshape(*turns.shape, 3)
        return cuts.astype(f32), turns, matrices.astype(f32)


def likely_cuts(interior: np.ndarray) -> np.ndarray:
    """The sections that bend most easily: small ones, beyond which the organ reaches far."""
    normals = even_directions(DIRECTIONS)
    heights, cuts = normals @ interior.T, []
    for levels in np.quantile(heights, 1 - np.array(LOBE_SHARES), axis=1):
        beyond = heights - levels[:, None]
        section = np.abs(beyond) < SECTION_HALF_WIDTH
        counts = section.sum(1).clip(1)
        easiest = np.argsort(-beyond.clip(0).sum(1) / counts**1.5, kind="stable")[: CUTS // len(LOBE_SHARES)]
        cuts.append(np.column_stack([section @ interior / counts[:, None], normals])[easiest])
    return np.concatenate(cuts)
