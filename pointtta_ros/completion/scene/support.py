"""What objects stand on: the ground, which may bend, and tables above it. The scan is level."""

from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.geometry.measures import median_distance
from pointtta_ros.geometry.nearby import MAX_POINTS, by_axis, nearest_rows
from pointtta_ros.kernels import kernel

f32: Any = np.float32
_SIDE = 48  # of the grid of heights, whose cells grow with range
_CELLS_PER_RANGE = 7.3  # near the sensor, in the typical range of the plane
_BEND_PER_M, _STEEPEST = 0.02, 0.22  # the slope against the plane that is believed, by range and at most
_FEWEST_VETOES = 2  # one low return may be a reflection
_TOLERANCE_SHARE, _ROUGH_RANGE_M, _USUAL_ROAD_M = 0.0075, 7.0, 0.11  # roads are rougher than floors
_NOISE_SIGMAS, _THICKEST_M = 3.0, 0.18  # with range and noise the tolerance grows, up to this
_GROUND_EVIDENCE, _TABLE_EVIDENCE = 0.05, 0.5  # in cells nearby that show it, for a support to reach a place
BANDS_BENEATH = 3.0  # of the tolerance: nothing stands in a support's underside, so its band is thicker there
_BLURS = np.exp(-0.5 * (np.subtract.outer(*[np.arange(_SIDE)] * 2) / np.reshape([8, 3.5, 1.6, 0.7], (-1, 1, 1))) ** 2)
_BLURS = np.where(_BLURS > 1e-6, _BLURS, 0).astype(f32)


class SupportPlane(NamedTuple):
    normal: np.ndarray
    offset_m: float  # the origin's height above it
    inliers: np.ndarray  # a few points


class Support(NamedTuple):
    """For each of some points."""

    z_m: np.ndarray  # of the support beneath it; NaN where there is none
    tolerance_m: np.ndarray
    raised: np.ndarray  # that support is a table, which itself stands on a lower one


def support_under(points: np.ndarray, planes: list[SupportPlane], tolerance_m: float) -> Support:
    """`planes` come largest first. A `tolerance_m` of 0 is chosen here."""
    layers: list[tuple[float, np.ndarray, np.ndarray, np.ndarray]] = []
    for plane in planes:
        # A hillside is a plane of its own, and yet the same ground.
        if not any(_lies_on(plane.inliers, points, z, band) for _, z, band, _ in layers):
            typical_m = median_distance(plane.inliers) + 1e-6
            surface = _surface(points, plane.inliers, plane.normal, plane.offset_m, typical_m, tolerance_m)
            layers.append((float(plane.inliers[:, 2].mean()), *surface))
    raised = np.zeros(len(points), bool)
    if not layers:
        return Support(np.full(len(points), np.nan, f32), np.zeros(len(points), f32), raised)
    layers.sort(key=lambda layer: layer[0])
    _, z_m, tolerances_m, evidence = layers[0]
    tolerances_m[evidence < _GROUND_EVIDENCE] = 0  # a wall far from any ground keeps its foot
    for _, z, band, evidence in layers[1:]:
        over = (evidence > _TABLE_EVIDENCE) & (points[:, 2] > z - BANDS_BENEATH * band) & (z > z_m)
        z_m, tolerances_m, raised = np.where(over, z, z_m), np.where(over, band, tolerances_m), raised | over
    return Support(z_m, tolerances_m, raised)


def _lies_on(inliers: np.ndarray, points: np.ndarray, z_m: np.ndarray, tolerances_m: np.ndarray) -> bool:
    stride, probes = 1 + len(points) // MAX_POINTS, inliers[:15].copy()
    near = stride * nearest_rows(probes, by_axis(points[::stride].copy()))[0]
    return bool(np.mean(np.abs(probes[:, 2] - z_m[near]) < 3 * tolerances_m[near]) > 0.5)


@kernel(fastmath=True, error_model="numpy")
def _surface(
    points: np.ndarray, inliers: np.ndarray, normal: np.ndarray, offset_m: float, typical_m: float, fixed_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Under each point: the z of a smooth surface through the lowest points, its tolerance, and the evidence of it."""
    least_m = min(_TOLERANCE_SHARE * typical_m * (1 + typical_m / _ROUGH_RANGE_M), _USUAL_ROAD_M)
    least_m, most_m = f32(fixed_m or least_m), f32(fixed_m or _THICKEST_M)
    a, b, lift = f32(normal[0] / normal[2]), f32(normal[1] / normal[2]), f32(offset_m / normal[2])
    count, flat, per_m = len(points), points.reshape(-1), f32(1 / typical_m)
    us, vs, rises = np.empty(count, f32), np.empty(count, f32), np.empty(count, f32)
    slopes, sways, bands = np.empty(count, f32), np.empty(count, f32), np.empty(count, f32)
    for i in range(count):
        x, y = flat[3 * i], flat[3 * i + 1]
        rises[i], reach = flat[3 * i + 2] + a * x + b * y + lift, np.sqrt(x * x + y * y + lift * lift)
        bands[i] = min(least_m * min(max(np.sqrt(reach * per_m), f32(1)), f32(2)), most_m)
        slopes[i] = min(f32(_BEND_PER_M) * reach, f32(_STEEPEST))
        sways[i] = f32(2) * bands[i] + reach * slopes[i] / f32(2)  # how far the ground may have left the plane
        squeeze = per_m * f32(_CELLS_PER_RANGE) / np.sqrt(f32(1) + np.sqrt(x * x + y * y) * per_m)
        us[i] = min(max(x * squeeze + f32(_SIDE / 2), f32(0.5)), f32(_SIDE - 0.51))
        vs[i] = min(max(y * squeeze + f32(_SIDE / 2), f32(0.5)), f32(_SIDE - 0.51))

    # The fit is in sways, so that the far ground's freedom cannot drag the near ground along.
    heights, weights, flat_shares, allowed = _seeds(points, us, vs, rises, slopes, sways, bands)
    rough = _smoothed(heights, weights, 3)
    for cell in range(_SIDE * _SIDE):
        weights.flat[cell] *= -BANDS_BENEATH < (heights.flat[cell] - rough.flat[cell]) / allowed[cell] < 0.8
    # On a crowded table hardly a cell is bare, so there a cell counts by how much of it is level.
    grid, evidence = _smoothed(heights, weights, 4), _BLURS[2] @ (flat_shares * (weights > 0)) @ _BLURS[2]

    z_m, seen, dips, dipping = np.empty(count, f32), np.empty(count, f32), np.empty(count), 0
    for i in range(count):
        u, v = np.uint32(us[i] - f32(0.5)), np.uint32(vs[i] - f32(0.5))
        s, t = us[i] - f32(0.5) - f32(u), vs[i] - f32(0.5) - f32(v)
        near = grid[u, v] + t * (grid[u, v + 1] - grid[u, v])
        far = grid[u + 1, v] + t * (grid[u + 1, v + 1] - grid[u + 1, v])
        above = rises[i] - sways[i] * (near + s * (far - near))
        z_m[i], seen[i] = flat[3 * i + 2] - above, evidence[np.uint32(us[i]), np.uint32(vs[i])]
        dips[dipping] = -above / bands[i]
        dipping += (i % 8 == 0) & (0 < dips[dipping] < BANDS_BENEATH) & (seen[i] > _TABLE_EVIDENCE)
    if dipping > 16:  # what lies beneath the surface is noise alone
        widening = f32(min(max(_NOISE_SIGMAS * np.sort(dips[:dipping])[int(0.68 * dipping)], 1.0), 2.0))
        for i in range(count):
            bands[i] = min(bands[i] * widening, most_m)
    return z_m, bands, seen


@kernel(fastmath=True, error_model="numpy")
def _seeds(
    points: np.ndarray,
    us: np.ndarray,
    vs: np.ndarray,
    rises: np.ndarray,
    slopes: np.ndarray,
    sways: np.ndarray,
    bands: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's lowest level above the plane, its weight in the fit, its share of the cell, and its tolerance."""
    cells, lowest = np.empty(len(points), np.uint32), np.full(_SIDE * _SIDE + 1, -1, np.int32)
    for i in range(len(points)):
        cell = cells[i] = int(us[i]) * _SIDE + int(vs[i]) if rises[i] > -sways[i] else _SIDE * _SIDE
        if rises[i] < sways[i] and (lowest[cell] < 0 or rises[i] < rises[lowest[cell]]):
            lowest[cell] = i
    sums, level, over = np.zeros(len(lowest), f32), np.zeros(len(lowest), f32), np.zeros(len(lowest), f32)
    for i in range(len(points)):
        cell = cells[i]
        above = (rises[i] - rises[lowest[cell]]) / bands[i]
        sums[cell], level[cell] = sums[cell] + rises[i] * (above < 1), level[cell] + (above < 1)
        over[cell] += 1 <= above < 8

    found, owners, count = np.empty((4, _SIDE * _SIDE), f32), np.empty(_SIDE * _SIDE, np.int64), 0
    xs, ys, zs, steepest = found[0], found[1], found[2], found[3]
    for cell in range(_SIDE * _SIDE):
        row = lowest[cell]
        if row >= 0:
            xs[count], ys[count], zs[count] = points[row, 0], points[row, 1], sums[cell] / level[cell]
            steepest[count], owners[count], count = slopes[row], cell, count + 1
    heights, weights, allowed = np.zeros((_SIDE, _SIDE), f32), np.zeros((_SIDE, _SIDE), f32), np.ones(len(owners), f32)
    for k in range(count):
        cell, vetoes = owners[k], f32(0)
        x, y, z, sway = xs[k], ys[k], zs[k] - bands[lowest[cell]], sways[lowest[cell]]
        for other in range(count):  # a roof lies too steeply above what is round it
            drop, slope = max(z - zs[other], f32(0)), max(steepest[k], steepest[other])
            vetoes += f32(drop * drop > slope * slope * ((x - xs[other]) ** 2 + (y - ys[other]) ** 2))
        vetoes *= abs(zs[k]) > bands[lowest[cell]]  # a table's own edge must not veto the plane itself
        # The foot of a wall or of a car may be well above the ground.
        weight = (vetoes < _FEWEST_VETOES) * (1.0 if over[cell] == 0 else 0.1 * (level[cell] > over[cell]))
        heights.flat[cell], weights.flat[cell], allowed[cell] = zs[k] / sway, weight, bands[lowest[cell]] / sway
    return heights, weights, (level / (level + over + f32(1e-6)))[:-1].reshape(_SIDE, _SIDE), allowed


@kernel(fastmath=True, error_model="numpy")
def _smoothed(heights: np.ndarray, weights: np.ndarray, levels: int) -> np.ndarray:
    """Normalised convolution from coarse to fine, so that gaps are bridged by the coarser levels."""
    grid, misfit = np.zeros((_SIDE, _SIDE), f32), np.empty((_SIDE, _SIDE), f32)
    for level in range(levels):
        for cell in range(_SIDE * _SIDE):
            misfit.flat[cell] = (heights.flat[cell] - grid.flat[cell]) * weights.flat[cell]
        change, total = _BLURS[level] @ misfit @ _BLURS[level], _BLURS[level] @ weights @ _BLURS[level]
        for cell in range(_SIDE * _SIDE):
            grid.flat[cell] += change.flat[cell] / (total.flat[cell] + f32(0.1))
    return grid
