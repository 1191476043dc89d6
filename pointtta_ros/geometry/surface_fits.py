"""How closely simple surfaces can fit a few hundred points of about unit spread."""

import math

import numpy as np

from pointtta_ros.geometry.measures import mean_of, quantile
from pointtta_ros.kernels import kernel

SHEET_DEGREE = 5


@kernel(fastmath=True)
def quadric_misfit(points: np.ndarray) -> float:
    """The RMS distance from the best quadric, by Taubin's fit: the least ratio of squared values to squared slopes."""
    terms, slopes = np.empty((len(points), 9)), np.zeros((len(points), 3, 9))
    column = 0
    for a in range(3):
        for b in range(a, 4):  # the last is the coordinate alone
            mean = 0.0
            for n in range(len(points)):
                other = points[n, b] if b < 3 else 1.0
                terms[n, column], slopes[n, a, column] = points[n, a] * other, other
                slopes[n, min(b, 2), column] += points[n, a] * (b < 3)
                mean += terms[n, column] / len(points)
            for n in range(len(points)):
                terms[n, column] -= mean
            column += 1
    factor = np.linalg.cholesky(_damped_gram(slopes.reshape(-1, 9)))
    whitened = _forward(factor, _forward(factor, terms.T @ terms).T.copy())
    return math.sqrt(max(np.linalg.eigh(whitened)[0][0], 0.0))


@kernel(fastmath=True)
def sheet_misfit(points: np.ndarray) -> float:
    """The median distance from the best polynomial height field over the points' own plane."""
    centred, middle = np.empty((len(points), 3)), mean_of(points)
    for n in range(len(points)):
        for axis in range(3):
            centred[n, axis] = points[n, axis] - middle[axis]
    local = centred @ np.linalg.eigh(centred.T @ centred)[1].copy()
    count = (SHEET_DEGREE + 1) * (SHEET_DEGREE + 2) // 2
    terms = np.empty((len(points), count + 1))
    for n in range(len(points)):
        column, along = 0, 1.0
        for i in range(SHEET_DEGREE + 1):
            term = along
            for _ in range(SHEET_DEGREE + 1 - i):
                terms[n, column], column, term = term, column + 1, term * local[n, 2]
            along *= local[n, 1]
        terms[n, count] = local[n, 0]
    # The heights come last, so the last of the orthogonalised columns is what the others leave of them.
    factor = np.linalg.cholesky(_damped_gram(terms))
    return quantile(np.abs(_forward(factor, terms.T.copy())[count]), 0.5) * factor[count, count]


@kernel()
def _damped_gram(rows: np.ndarray) -> np.ndarray:
    gram = rows.T @ rows
    for i in range(len(gram)):
        gram[i, i] += 1e-9 + 1e-12 * gram[i, i]
    return gram


@kernel(fastmath=True)
def _forward(factor: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Divides `values` in place by a lower triangular matrix, from the left."""
    for i in range(len(factor)):
        for k in range(i):
            for n in range(values.shape[1]):
                values[i, n] -= factor[i, k] * values[k, n]
        for n in range(values.shape[1]):
            values[i, n] /= factor[i, i]
    return values
