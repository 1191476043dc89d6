"""How closely simple surfaces can fit a few hundred points of about unit spread."""

import math

import numpy as np
from scipy.linalg import lapack

from pointtta_ros.geometry.measures import quantile

SHEET_DEGREE = 5
_ALONG, _ACROSS = np.array([(i, j) for i in range(SHEET_DEGREE + 1) for j in range(SHEET_DEGREE + 1 - i)]).T
_FIRST, _SECOND = (each[:9] for each in np.triu_indices(4))  # of x, y, z and 1, in each term of a quadric
_SLOPES = (
    np.eye(4)[_FIRST, :3, None] * np.eye(4)[_SECOND, None] + np.eye(4)[_SECOND, :3, None] * np.eye(4)[_FIRST, None]
)


def quadric_misfit(points: np.ndarray) -> float:
    """The RMS distance from the best quadric, by Taubin's fit: the least ratio of squared values to squared slopes."""
    lifted = np.vstack([points.T, np.ones(len(points))])
    terms = lifted[_FIRST] * lifted[_SECOND]
    terms -= terms.mean(1, keepdims=True)
    slopes = (_SLOPES @ (lifted @ lifted.T)).reshape(9, -1) @ _SLOPES.reshape(9, -1).T
    return math.sqrt(max(lapack.dsygv(terms @ terms.T, _damped(slopes), jobz="N")[0][0], 0.0))


def sheet_misfit(points: np.ndarray) -> float:
    """The median distance from the best polynomial height field over the points' own plane."""
    centred = points.T - points.T @ np.full((len(points), 1), 1 / len(points))
    local = lapack.dsyev(centred @ centred.T)[1].T @ centred
    powers = np.ones((SHEET_DEGREE + 1, 2, len(points)))
    for degree in range(SHEET_DEGREE):
        np.multiply(powers[degree], local[1:], out=powers[degree + 1])
    terms = powers[_ALONG, 0] * powers[_ACROSS, 1]
    weights = lapack.dposv(_damped(terms @ terms.T), terms @ local[0])[1]
    return float(quantile(np.abs(local[0] - weights @ terms), 0.5))


def _damped(gram: np.ndarray) -> np.ndarray:
    return gram + np.diag(1e-9 + 1e-12 * gram.diagonal())
