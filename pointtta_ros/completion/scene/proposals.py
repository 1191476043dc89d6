"""Groups of patches that may be objects: a tree of them, and its best cut."""

from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.completion.scene.patches import root
from pointtta_ros.geometry.ordering import grouped
from pointtta_ros.kernels import kernel

f32: Any = np.float32
LEVELS = np.array([0.8, 0.55, 0.3, 0.1], f32)  # of the mean affinity at which groups join
_ROUNDS = 12  # at most, in a level; each at least halves the groups that can still join
_SPLIT_COST = 0.03  # of a group's score, so that parts must be clearly better than their whole
_SIZE_POWER = 0.5  # or a large object would gain nothing by parting from a small one on top of it


class Proposals(NamedTuple):
    """Proposal `n` is the patches `patches[start[n] : start[n + 1]]`. Children come before their parents."""

    patches: np.ndarray
    start: np.ndarray
    parents: np.ndarray  # -1 for a root

    @classmethod
    def of_groups(cls, groups: np.ndarray, count: int) -> "Proposals":
        """From each patch's group, or -1."""
        return cls(*grouped(groups.astype(np.int32), count), np.full(count, -1))


@kernel(fastmath=True)
def _join(parents: np.ndarray, pairs: np.ndarray, sums: np.ndarray, count: int, least: float) -> tuple[int, int]:
    """A round of average linkage: each group joins its best neighbour. Returns the edges left and the joins made."""
    size = len(parents)
    order, start = grouped(pairs[:count, 0].copy(), size)
    others, totals = pairs[:count, 1][order], sums[:count][order]
    slots, best, best_mean = np.full(size, -1), np.full(size, -1), np.full(size, least)
    kept = joins = 0
    for a in range(size):
        first = kept
        for at in range(start[a], start[a + 1]):
            b = others[at]
            if slots[b] < first:
                slots[b], pairs[kept, 0], pairs[kept, 1], sums[kept, 0], sums[kept, 1] = kept, a, b, 0, 0
                kept += 1
            sums[slots[b], 0] += totals[at, 0]
            sums[slots[b], 1] += totals[at, 1]
        for edge in range(first, kept):
            b, mean = pairs[edge, 1], sums[edge, 0] / sums[edge, 1]
            for own, other in ((np.int64(a), np.int64(b)), (np.int64(b), np.int64(a))):
                if mean > best_mean[own]:
                    best[own], best_mean[own] = other, mean
    for a in range(size):
        if best[a] >= 0:
            parents[root(parents, np.uint32(a))], joins = root(parents, np.uint32(best[a])), joins + 1
    count = 0
    for edge in range(kept):
        u, v = root(parents, np.uint32(pairs[edge, 0])), root(parents, np.uint32(pairs[edge, 1]))
        pairs[count, 0], pairs[count, 1] = min(u, v), max(u, v)
        sums[count, 0], sums[count, 1] = sums[edge, 0], sums[edge, 1]
        count += u != v
    return count, joins


@kernel(fastmath=True)
def joined_groups(neighbours: np.ndarray, affinities: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each level, each patch's group, named by one of its patches."""
    pairs, sums, count = np.empty((neighbours.size, 2), np.int32), np.empty((neighbours.size, 2), f32), 0
    for a in range(len(neighbours)):
        for k in range(neighbours.shape[1]):
            b = neighbours[a, k]
            pairs[count, 0], pairs[count, 1], sums[count, 0], sums[count, 1] = min(a, b), max(a, b), affinities[a, k], 1
            count += (a != b) & wanted[a] & wanted[b] & (affinities[a, k] >= 0)
    parents, groups = np.arange(len(neighbours)).astype(np.uint32), np.empty((len(LEVELS), len(neighbours)), np.int32)
    for level in range(len(LEVELS)):
        for _ in range(_ROUNDS):
            count, joins = _join(parents, pairs, sums, count, LEVELS[level])
            if not joins:
                break
        for a in range(len(neighbours)):
            groups[level, a] = root(parents, np.uint32(a)) if wanted[a] else -1
    return groups


@kernel(fastmath=True)
def _distinct(groups: np.ndarray, points: np.ndarray, min_points: int) -> tuple[np.ndarray, ...]:
    size = groups.shape[1]
    patches, start, parents = (
        np.empty(groups.size, np.int64),
        np.zeros(groups.size + 1, np.int64),
        np.full(groups.size, -1),
    )
    latest, count = np.full(size, -1), 0  # each patch's largest proposal so far
    for level in range(len(groups)):
        rows, ends = grouped(groups[level], size)
        for group in range(size):
            own, total = rows[ends[group] : ends[group + 1]], 0
            for patch in own:
                total += points[patch]
            if total < min_points:
                continue
            last = latest[own[0]]
            if last >= 0 and start[last + 1] - start[last] == len(own):
                continue
            start[count + 1] = start[count] + len(own)
            for at in range(len(own)):
                patch = own[at]
                if latest[patch] >= 0:
                    parents[latest[patch]] = count
                patches[start[count] + at], latest[patch] = patch, count
            count += 1
    return patches[: start[count]], start[: count + 1], parents[:count]


def propose(
    neighbours: np.ndarray, affinities: np.ndarray, wanted: np.ndarray, points: np.ndarray, min_points: int
) -> Proposals:
    """The groups of `wanted` patches at every level that hold enough `points`. A negative affinity is no edge."""
    return Proposals(*_distinct(joined_groups(neighbours, affinities, wanted), points, min_points))


def best_cut(parents: np.ndarray, scores: np.ndarray, sizes: np.ndarray) -> list[int]:
    """The proposals, none within another, that explain the most: each counts by its score and its size."""
    own, of_children = (scores * sizes**_SIZE_POWER).tolist(), [0.0] * (len(parents) + 1)
    for index, parent in enumerate(parents.tolist()):
        of_children[parent] += max(own[index], of_children[index]) * (1 - _SPLIT_COST)
    chosen, covered = [], [False] * (len(parents) + 1)
    for index, parent in reversed(list(enumerate(parents.tolist()))):
        covered[index] = covered[parent] or own[index] >= of_children[index]
        if covered[index] and not covered[parent]:
            chosen.append(index)
    return chosen
