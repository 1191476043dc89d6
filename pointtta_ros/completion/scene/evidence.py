"""What the judge is shown of each proposal, and how its answer becomes a box. The scan is level."""

import math
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.completion.boxes import fit_boxes
from pointtta_ros.completion.scene.patches import NO_SUPPORT_M, Surfels
from pointtta_ros.completion.scene.planes import squashed
from pointtta_ros.kernels import kernel

f32: Any = np.float32
JUDGED_POINTS, POINT_FEATURES, FACTS = 48, 5, 22


class Evidence(NamedTuple):
    """A row for each proposal. Its frame is that of its box, turned so that the sensor looks most nearly along x."""

    points: np.ndarray  # N x JUDGED_POINTS x POINT_FEATURES
    facts: np.ndarray
    boxes: np.ndarray  # round its surfels
    mirrors: np.ndarray  # -1 where y is mirrored, which puts the sensor on one side always
    voxels: np.ndarray  # how many it has
    support_z_m: np.ndarray  # NO_SUPPORT_M where there is none


def gather_evidence(
    surfels: Surfels, members: np.ndarray, start: np.ndarray, patches: np.ndarray, ends: np.ndarray, borders: np.ndarray
) -> Evidence:
    """Patch `p` is the surfels `members[start[p] : start[p + 1]]`; proposal `n` is `patches[ends[n] : ends[n + 1]]`."""
    rows, first = surfels_of(members, start, patches, ends)
    boxes = fit_boxes(surfels.centres.take(rows, axis=0), first, False, 0.0)
    return Evidence(*_described(*surfels, rows, first, boxes, borders))


@kernel()
def surfels_of(
    members: np.ndarray, start: np.ndarray, patches: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    first = np.zeros(len(ends), np.int64)
    for n in range(len(ends) - 1):
        first[n + 1] = first[n]
        for patch in patches[ends[n] : ends[n + 1]]:
            first[n + 1] += start[patch + 1] - start[patch]
    rows, count = np.empty(first[-1], np.int64), 0
    for patch in patches:
        for at in range(start[patch], start[patch + 1]):
            rows[count], count = members[at], count + 1
    return rows, first


@kernel(fastmath=True, error_model="numpy")
def borders_of(
    neighbours: np.ndarray, affinities: np.ndarray, patch_objectness: np.ndarray, patches: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """How well each proposal holds together, and how well it parts from the patches round it."""
    borders, owner = np.empty((len(ends) - 1, 6), f32), np.full(len(neighbours), -1)
    for n in range(len(ends) - 1):
        own = patches[ends[n] : ends[n + 1]]
        for a in own:
            owner[a] = n
        inner = outer = within = without = strongest = company = doubt = 0.0
        for a in own:
            for k in range(neighbours.shape[1]):
                b, affinity = neighbours[a, k], affinities[a, k]
                if owner[b] == n:
                    inner, within, doubt = inner + 1, within + affinity, doubt + (affinity < 0.5)
                else:
                    outer, without, strongest = outer + 1, without + affinity, max(strongest, affinity)
                    company += patch_objectness[b]
        borders[n, 0], borders[n, 1] = (within + 0.5) / (inner + 1), math.sqrt(doubt / (inner + 1))
        borders[n, 2], borders[n, 3] = math.sqrt(without / (outer + 1)), strongest
        borders[n, 4], borders[n, 5] = company / (outer + 1), outer / (inner + outer)
    return borders


@kernel(fastmath=True, error_model="numpy")
def _described(
    centres: np.ndarray,
    sizes_m: np.ndarray,
    counts: np.ndarray,
    heights_m: np.ndarray,
    rows: np.ndarray,
    first: np.ndarray,
    boxes: np.ndarray,
    borders: np.ndarray,
) -> tuple[np.ndarray, ...]:
    count = len(boxes)
    points, facts = np.empty((count, JUDGED_POINTS, POINT_FEATURES), f32), np.empty((count, FACTS), f32)
    mirrors, voxels, support_z = np.empty(count), np.empty(count), np.empty(count)
    for n in range(count):
        box, own = boxes[n], rows[first[n] : first[n + 1]]
        bearing = math.atan2(box[1], box[0])
        quarters = round((bearing - box[6]) / (math.pi / 2))
        box[6] += quarters * math.pi / 2
        if quarters % 2:
            box[3], box[4] = box[4], box[3]
        for axis in range(3, 6):
            box[axis] += 0.5 * sizes_m[own[0]]
        mirror = mirrors[n] = 1.0 if bearing >= box[6] else -1.0
        returns, support, supported = 0, 0.0, 0
        for i in own:
            returns += counts[i]
            if heights_m[i] < NO_SUPPORT_M:
                support, supported = support + centres[i, 2] - heights_m[i], supported + 1
        size, cos, sin = math.sqrt(box[3] ** 2 + box[4] ** 2 + box[5] ** 2), math.cos(box[6]), math.sin(box[6])
        floor = support / supported if supported else box[2] - box[5] / 2
        voxels[n], support_z[n] = len(own), floor if supported else NO_SUPPORT_M
        for k in range(JUDGED_POINTS):
            i = own[int((k + 0.5) * len(own) / JUDGED_POINTS)]
            x, y, z = centres[i, 0] - box[0], centres[i, 1] - box[1], centres[i, 2] - box[2]
            points[n, k, 0], points[n, k, 1] = 4 * (cos * x + sin * y) / size, 4 * mirror * (cos * y - sin * x) / size
            points[n, k, 2], points[n, k, 3] = 4 * z / size, squashed(centres[i, 2] - floor)
            points[n, k, 4] = math.log(size) / 2
        level = math.hypot(box[0], box[1]) + 1e-9
        reach, clearance = math.hypot(level, box[2]), box[2] - box[5] / 2 - floor
        features = (
            math.log(size) / 1.5,
            3 * box[3] / size - 1.5,
            3 * box[4] / size - 1.5,
            3 * box[5] / size - 1.5,
            1.0 * squashed(box[3]),
            1.0 * squashed(box[4]),
            1.0 * squashed(box[5] + clearance),
            2 * math.tanh(clearance / size * 3),
            1.0 * squashed(clearance),
            1.0 * (supported == 0),
            math.log(len(own)) / 1.5 - 3,
            math.log(returns / len(own)) - 1,
            math.log(size / sizes_m[own[0]]) - 3,
            math.log(reach / size) - 2,
            4 * abs(bearing - box[6]) - 1.5,
            2 * box[2] / reach,
        )
        for column, feature in enumerate(features):
            facts[n, column] = feature
        for column in range(borders.shape[1]):
            facts[n, len(features) + column] = 4 * borders[n, column] - 2
    return points, facts, boxes, mirrors, voxels, support_z


def box_offsets(evidence: Evidence, boxes: np.ndarray) -> np.ndarray:
    """The whole `boxes` as the judge predicts them: each face's step outward, in diagonals, and a turn."""
    seen, quarters = evidence.boxes, np.round((boxes[:, 6] - evidence.boxes[:, 6]) / (math.pi / 2))
    yaw = boxes[:, 6] - quarters * math.pi / 2
    sizes = np.where(quarters[:, None] % 2 == 1, boxes[:, [4, 3, 5]], boxes[:, 3:6])
    shift, growth = _turned(boxes[:, :3] - seen[:, :3], -yaw), (sizes - seen[:, 3:6]) / 2
    shift[:, 1] *= evidence.mirrors
    steps = np.c_[growth - shift, growth + shift] / np.linalg.norm(seen[:, 3:6], axis=1, keepdims=True)
    return np.c_[steps, (yaw - seen[:, 6]) * evidence.mirrors]


def offset_boxes(evidence: Evidence, offsets: np.ndarray) -> np.ndarray:
    """Undoes `box_offsets`."""
    boxes = evidence.boxes.copy()
    steps = offsets[:, :6] * np.sqrt(np.square(boxes[:, 3:6]).sum(1, keepdims=True))
    shift = (steps[:, 3:] - steps[:, :3]) / 2
    shift[:, 1] *= evidence.mirrors
    boxes[:, 6] += offsets[:, 6] * evidence.mirrors
    boxes[:, :3] += _turned(shift, boxes[:, 6])
    boxes[:, 3:6] = np.maximum(boxes[:, 3:6] + steps[:, 3:] + steps[:, :3], boxes[:, 3:6] / 4)
    return boxes


def _turned(vectors: np.ndarray, yaws_rad: np.ndarray) -> np.ndarray:
    (x, y, z), cos, sin = vectors.T, np.cos(yaws_rad), np.sin(yaws_rad)
    return np.array([cos * x - sin * y, sin * x + cos * y, z]).T
