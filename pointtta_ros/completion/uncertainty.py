"""How far a box and a surface may be from the truth. The constants were fitted to real scans; see docs/results.md."""

import math

import numpy as np

UNKNOWN_SPEED_M_S = 15.0  # one sigma, before an object is seen to move

_NOISE_M, _PADDING_SHARE = 0.002, 0.025  # the second is of the diagonal, as is the next
_MOST_ERROR_SHARE = 0.03  # a point that is less sure has been scattered already

# Parts of one sigma of the centre, along a side: of the diagonal, of the side at a score of 0, and of its hidden part.
_LEAST_SHARE, _DOUBTED_SHARE, _HIDDEN_SHARE = 0.025, 0.3, 0.16
_TILT_RAD = 0.03
_DOUBTED_YAW_RAD, _SQUARE_YAW_RAD = 0.3, 0.4


def padding_m(error_shares: np.ndarray, diagonal_m: float) -> np.ndarray:
    """Around points with these expected errors, as shares of the diagonal."""
    return _NOISE_M + diagonal_m * (_PADDING_SHARE + error_shares.clip(max=_MOST_ERROR_SHARE) / 2)


def box_covariance(size_m: np.ndarray, R_scan_box: np.ndarray, seen: np.ndarray, score: float | None) -> np.ndarray:
    """`seen` points are in the box's frame. With no `score` the box was given, so its hidden side is no guess."""
    sigmas_m, yaw_rad = np.full(3, _LEAST_SHARE * math.hypot(*size_m)), _TILT_RAD
    if score is not None:
        hidden_m = (size_m - (np.ptp(seen.T.copy(), axis=1) if len(seen) else 0)).clip(0)
        sigmas_m += _DOUBTED_SHARE * (1 - score) * size_m + _HIDDEN_SHARE * hidden_m
        squareness = min(size_m[:2]) / max(*size_m[:2], 1e-9)
        yaw_rad = _DOUBTED_YAW_RAD * (1 - score) + _SQUARE_YAW_RAD * squareness**2 + _TILT_RAD / 3
    root = np.zeros((6, 6))
    root[:3, :3], root[3:, 3:] = R_scan_box * sigmas_m, R_scan_box * (_TILT_RAD, _TILT_RAD, yaw_rad)
    return root @ root.T
