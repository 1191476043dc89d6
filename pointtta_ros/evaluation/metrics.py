"""Figures that several evaluations share."""

import numpy as np
from scipy.spatial import cKDTree

F_SCORE_DISTANCE = 0.01


def distances(points: np.ndarray, surface: np.ndarray) -> np.ndarray:
    return cKDTree(surface, balanced_tree=False, compact_nodes=False).query(points)[0]


def gap_scores(to_truth: np.ndarray, to_found: np.ndarray) -> dict[str, float]:
    """CD-L1, CD-L2 and the F-score, unscaled, from the gaps each way."""
    precision, recall = np.mean(to_truth < F_SCORE_DISTANCE), np.mean(to_found < F_SCORE_DISTANCE)
    return {
        "cd_l1": (to_truth.mean() + to_found.mean()) / 2,
        "cd_l2": np.mean(to_truth**2) + np.mean(to_found**2),
        "f_score": 2 * precision * recall / max(precision + recall, 1e-12),
    }


def half_interval(values: np.ndarray) -> float:
    return float(1.96 * np.std(values) / np.sqrt(max(len(values) - 1, 1)))


def gain(errors: np.ndarray, before: np.ndarray) -> dict[str, float]:
    """Of one method over another, on the same cases."""
    return {
        "gain_percent": 100 * (1 - errors.mean() / before.mean()),
        "gain_ci_percent": 100 * half_interval(before - errors) / before.mean(),
    }
