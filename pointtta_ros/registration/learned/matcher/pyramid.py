"""A cloud as four levels of voxel means with their neighbours, and many clouds packed into fixed shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial import cKDTree

from pointtta_ros.geometry.sampling import unit, voxel_means
from pointtta_ros.registration.learned.matcher.config import MatcherConfig

FINE, MIDDLE, TOKENS = 1, 2, 3
NORMAL_NEIGHBOURS = 12
ORIENTING_STEPS = 40


@dataclass(frozen=True)
class Pyramid:
    points: list[np.ndarray]  # for each level
    normals: np.ndarray  # of the fine points: outward, and shorter where the side is in doubt
    extras: np.ndarray  # the fine points' means of any further columns
    links: dict[tuple[int, int], np.ndarray]  # (level, other): each point's nearest rows of the other level
    patches: np.ndarray  # for each token, the fine rows nearest to it; -1 pads


def build_pyramid(
    points: np.ndarray, facing: np.ndarray | None, config: MatcherConfig, extras: np.ndarray | None = None
) -> Pyramid:
    """`facing` gives each point a direction out of the organ, such as towards the camera, where one is known."""
    rows = np.concatenate([each for each in (points, facing, extras) if each is not None], 1)
    weights, levels = np.ones(len(rows)), []
    for level, (voxel, most) in enumerate(zip(config.voxels, config.most, strict=True)):
        if not level or voxel > config.voxels[level - 1]:
            rows, weights = voxel_means(rows[:, :3] if level > FINE else rows, voxel, weights)
        if len(rows) > most:  # the emptiest voxels are the likeliest strays
            kept = np.sort(np.argsort(-weights, kind="stable")[:most])
            rows, weights = rows[kept], weights[kept]
        levels.append(rows)
    first = 0 if config.published else FINE
    xyz = [np.ascontiguousarray(each[:, :3]) for each in levels]
    trees = {level: cKDTree(xyz[level], balanced_tree=False) for level in range(first, TOKENS + 1)}
    links = {}
    for level in (FINE, MIDDLE, TOKENS):
        for other in range(max(first, level - 1), min(level + 1, TOKENS) + 1):
            found = trees[other].query(xyz[level], config.neighbours if other <= level else [1])[1]
            links[level, other] = np.where(found < len(xyz[other]), found, found[:, :1])
    known = None if facing is None else levels[FINE][:, 3:6]
    normals = _normals(xyz[FINE], links[FINE, FINE][:, :NORMAL_NEIGHBOURS], known)
    distances, owners = trees[TOKENS].query(xyz[FINE])
    patches = _patches(distances, owners, len(xyz[TOKENS]), config.patch_size)
    return Pyramid(xyz, normals, levels[FINE][:, 3 if facing is None else 6 :], links, patches)


def _normals(points: np.ndarray, near: np.ndarray, facing: np.ndarray | None) -> np.ndarray:
    around = points.take(near, 0) - points[:, None]
    centred = around - np.einsum("nki->ni", around)[:, None] / near.shape[1]
    normals = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)[1][:, :, 0]
    if facing is not None:
        return normals * np.tanh(8 * np.einsum("ni,ni->n", normals, facing))[:, None]
    # Guess that the surface is convex, then let neighbours agree. Mirroring a normal across the gap to a
    # neighbour predicts that neighbour's, both along one sheet and between the two sides of a thin lobe.
    others = normals.take(near, 0)
    across = (around @ normals[:, :, None])[..., 0] * np.einsum("nki,nki->nk", around, others)
    agreement = (others @ normals[:, :, None])[..., 0] - 2 * across / (np.einsum("nki,nki->nk", around, around) + 1e-30)
    agreement *= agreement * agreement
    agreement /= np.abs(agreement).sum(1, keepdims=True)
    spread = csr_matrix((agreement.ravel(), near.ravel(), np.arange(0, near.size + 1, near.shape[1])), (len(near),) * 2)
    side = np.einsum("ni,ni->n", normals, unit(points - points.mean(0)))
    for _ in range(ORIENTING_STEPS):
        side = spread @ side
    return normals * np.tanh(5 * side / (np.abs(side).mean() + 1e-12))[:, None]


def _patches(distances: np.ndarray, owners: np.ndarray, tokens: int, size: int) -> np.ndarray:
    order = np.lexsort((distances, owners))
    rank = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    patches, kept = np.full((tokens, size), -1), order[rank < size]
    patches[owners[kept], rank[rank < size]] = kept
    return patches


def pack(
    pyramids: Sequence[Pyramid], config: MatcherConfig, capacity: Sequence[int] | None = None
) -> dict[str, np.ndarray]:
    """Flat arrays for the encoder. With `capacity`, the rows of each level in all, shapes do not depend on the data.

    `fine_rows`, `token_rows` and `patches` lay the flat rows out by cloud. Their padding is negative, and
    differs from slot to slot, because gradients that pile up on one row are slow on a GPU.
    """
    counts = np.array([[len(level) for level in each.points] for each in pyramids])
    starts = counts.cumsum(0) - counts
    totals, widest = (counts.sum(0), counts.max(0)) if capacity is None else (capacity, config.most)

    def flat(parts: list[np.ndarray], rows: int) -> np.ndarray:
        padding = np.zeros((rows - sum(map(len, parts)), 3))
        return np.concatenate([*parts, padding], dtype=np.float32)

    packed = {"normals": flat([each.normals for each in pyramids], totals[FINE])}
    for level in range(0 if config.published else FINE, TOKENS + 1):
        packed[f"points{level}"] = flat([each.points[level] for each in pyramids], totals[level])
    for (level, other), sample in pyramids[0].links.items():
        parts = [each.links[level, other] + start for each, start in zip(pyramids, starts[:, other], strict=True)]
        idle = np.arange(counts[:, level].sum(), totals[level]) % totals[other]
        packed[f"links{level}{other}"] = np.concatenate([*parts, idle[:, None].repeat(sample.shape[1], 1)], dtype="i4")
    for name, level in [("fine_rows", FINE), ("token_rows", TOKENS)]:
        slots = np.arange(widest[level])
        packed[name] = np.where(slots < counts[:, level, None], starts[:, level, None] + slots, -1 - slots).astype("i4")
    idle = -1 - np.arange(widest[TOKENS] * config.patch_size, dtype="i4").reshape(-1, config.patch_size)
    packed["patches"] = idle[None].repeat(len(pyramids), 0)
    for slots, each in zip(packed["patches"], pyramids, strict=True):
        np.copyto(slots[: len(each.patches)], each.patches, where=each.patches >= 0)
    return packed
