"""Shifting the elastic prior toward the kind of deformation that one scan shows."""

import numpy as np
from scipy.linalg import lapack

OWN_SHARE = 0.9  # of a leaning prior; the rest stays the mixture
SIZES = (1.0, 1.6)
NATS = 3.0  # the evidence that makes one prior e times as likely as another


class PriorMixture:
    """The mixture and each of its parts, at two sizes, as priors on the modes' weights."""

    def __init__(self, parts: np.ndarray) -> None:
        self._unit = np.eye(parts.shape[1])
        shapes = [self._unit, *(OWN_SHARE * parts + (1 - OWN_SHARE) * self._unit)]
        self._covariances = np.array([shape * size**2 for shape in shapes for size in SIZES])
        self._extra_precisions = np.linalg.inv(self._covariances) - self._unit
        self._log_widths = np.linalg.slogdet(self._covariances)[1] / 2

    def likeliest(self, H: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """What to add to the modes' unit precision, the last block of `H`, to average the priors by their evidence."""
        count, evidences = len(self._unit), -self._log_widths
        for index, extra in enumerate(self._extra_precisions):
            tried = H.copy()
            tried[-count:, -count:] += extra
            factor, found, _ = lapack.dposv(tried.T, pull, lower=1, overwrite_a=1)
            evidences[index] += pull @ found / 2 - np.log(factor.diagonal()).sum()
        odds = np.exp((evidences - evidences.max()) / NATS)
        return np.linalg.inv(np.tensordot(odds / odds.sum(), self._covariances, 1)) - self._unit
