"""Which points lie on a surface, when what does not comes in lumps and mostly stands proud of it."""

import numpy as np

from pointtta_ros.kernels import kernel
from pointtta_ros.registration.organ.distance_field import f32


@kernel(fastmath=True, error_model="numpy")
def weigh_inliers(
    distances: np.ndarray,
    cosines: np.ndarray,
    patches: np.ndarray,
    crowds: np.ndarray,
    clutter: np.ndarray,
    shape: tuple[float, float, float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """One EM step: each point's chance of being an inlier, weight and likelihood, and the inliers' new deviation.

    Inliers follow Student's t with 4 degrees and face the sensor. `clutter` is the share of outliers in each patch,
    updated in place; `crowds` counts each patch's points.
    shape: the inliers' width; clutter's odds under the surface and its reach; the points a patch borrows from all.
    """
    width, sunk, reach, pool = f32(shape[0]), f32(shape[1]), f32(shape[2]), f32(shape[3])
    inlier_chances, weights, likelihoods = np.empty_like(distances), np.empty_like(distances), np.empty_like(distances)
    for n in range(len(distances)):
        inlier_chances[n] = clutter[patches[n]]
    squares, total = f32(0), f32(1e-9)
    for n in range(len(distances)):
        r, share = distances[n], inlier_chances[n]
        near = f32(1) / (f32(1) + f32(0.25) * (r / width) * (r / width))
        facing = min(max(f32(1.5) + f32(5) * cosines[n], f32(0.01)), f32(1))
        on = (f32(1) - share) * facing * f32(0.375) / width * near * near * np.sqrt(near)
        off = share * (f32(0.5) if r > 0 else f32(0.5) * sunk) / (reach + abs(r)) + f32(1e-4)
        inlier_chances[n], likelihoods[n] = on / (on + off), on + off
        weights[n] = f32(1.25) * inlier_chances[n] * near
        squares, total = squares + weights[n] * r * r, total + weights[n]
    clutter[:] = pool * (1 - inlier_chances.mean())
    for n in range(len(distances)):
        clutter[patches[n]] += 1 - inlier_chances[n]
    for patch in range(len(clutter)):
        clutter[patch] = min(max(clutter[patch] / (crowds[patch] + pool), 0.02), 0.95)
    return inlier_chances, weights, likelihoods, np.sqrt(squares / total)


@kernel(fastmath=True, error_model="numpy")
def roughness(distances: np.ndarray, weights: np.ndarray, patches: np.ndarray, crowds: np.ndarray) -> float:
    """The part of the distances' variance that the points of a patch share."""
    totals, sums, squares = np.zeros(len(crowds)), np.zeros(len(crowds)), 0.0
    for n in range(len(distances)):
        totals[patches[n]] += weights[n]
        sums[patches[n]] += weights[n] * distances[n]
        squares += weights[n] * distances[n] ** 2
    within, total, free = squares, 1e-9, 0.0
    for patch in range(len(crowds)):
        if totals[patch] > 0:
            within -= sums[patch] ** 2 / totals[patch]
            total, free = total + totals[patch], free + totals[patch] * (1 - 1 / crowds[patch])
    return max(0.0, squares / total - within / free) if free > 8 else 0.0
