"""The labels of a segmentation, and their surfaces."""

import fnmatch
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pointtta_ros.errors import InputError

SMOOTHING_VOXELS = 0.7
CELLS_ACROSS = 160  # finer masks are thinned to about this many cells along their longest side
MARGIN = 3


@dataclass(frozen=True)
class Mask:
    layers: list[np.ndarray]  # several, where segments overlap
    places: dict[int, tuple[int, int]]  # of each label: its layer, and its value there
    T_lps_index: np.ndarray  # affine, in metres
    counts: dict[int, int]  # voxels of each label but the background
    names: dict[int, str]  # of labels, where the file has them

    def __post_init__(self) -> None:
        if not self.counts:
            raise InputError("the mask is empty")

    def volume_ml(self, label: int) -> float:
        return self.counts[label] * abs(float(np.linalg.det(self.T_lps_index[:3, :3]))) * 1e6

    def chosen_labels(self, wanted: int | str) -> list[int]:
        """Numbers or names with commas between; `*` is any text in a name. Nothing, or 0, asks for the only one."""
        if str(wanted).strip() in ("", "0"):
            return list(self.counts) if len(self.counts) == 1 else self._refuse("it has several labels")
        if whole := self._named(str(wanted)):  # a name may hold a comma
            return whole
        parts = [part.strip() for part in str(wanted).split(",")]
        return sorted({each for part in parts for each in self._named(part) or self._refuse(f"it has no label {part}")})

    def _named(self, wanted: str) -> list[int]:
        if not wanted.strip():
            return []
        if wanted.strip().isdecimal() and int(wanted) in self.counts:
            return [int(wanted)]
        pattern = _plain(wanted).replace("[", "[[]")
        return [each for each in self.counts if fnmatch.fnmatchcase(_plain(self.names.get(each, "")), pattern)]

    def _refuse(self, problem: str) -> list[int]:
        by_size = sorted(self.counts, key=self.volume_ml, reverse=True)[:20]
        choices = ", ".join(
            f"{each} ({self.names.get(each, '')} {self.volume_ml(each):.0f} ml)".replace("( ", "(") for each in by_size
        )
        raise InputError(f"{problem}; set mesh_label to one of {choices}, or to several with commas between")

    def surface(self, labels: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Of all those labels together."""
        from skimage.measure import marching_cubes

        places = [self.places[label] for label in labels]
        inside = functools.reduce(np.logical_or, (self.layers[layer] == value for layer, value in places))
        spans = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        inside = inside[tuple(slice(span[0], span[-1] + 1) for span in spans)]
        spacing_m = np.linalg.norm(self.T_lps_index[:3, :3], axis=0)
        steps = np.maximum((spacing_m * inside.shape).max() / CELLS_ACROSS / spacing_m + 0.5, 1).astype(int)
        sharp = np.pad(inside, [(MARGIN * step,) * 2 for step in steps]).astype(np.float32)
        field = ndimage.gaussian_filter(sharp, SMOOTHING_VOXELS * steps)
        # Smoothing takes the stairs off, but must not take a thin vessel or a small tumour with them.
        if (field > 0.5).sum() < 0.95 * inside.sum():
            field, steps_taken = sharp, np.ones(3, int)
        else:
            field, steps_taken = field[:: steps[0], :: steps[1], :: steps[2]], steps
        cells, faces, _, _ = marching_cubes(field, 0.5)
        index = cells.astype(np.float64) * steps_taken - MARGIN * steps + [span[0] for span in spans]
        # Faces come out wound inward, unless the affine mirrors them.
        mirrored = np.linalg.det(self.T_lps_index[:3, :3]) < 0
        return index @ self.T_lps_index[:3, :3].T + self.T_lps_index[:3, 3], faces if mirrored else faces[:, ::-1]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
