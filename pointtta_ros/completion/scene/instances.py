"""The objects of a scan that a segmenter's labels or a detector's boxes point out."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.completion.boxes import inside_box
from pointtta_ros.completion.inputs import GivenBox
from pointtta_ros.completion.scene.foreground import STRAY
from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.proposals import Proposals, joined_groups
from pointtta_ros.completion.scene.scoring import ProposalScorer
from pointtta_ros.completion.scene.segments import Segment, level_box, part_of
from pointtta_ros.geometry.ordering import grouped
from pointtta_ros.geometry.transforms import inverse

_BOX_MARGIN = 0.02  # of its diagonal: detectors' boxes are inexact
_FLAT_SHARE = 0.1  # of a mask: with less clear of the support, it marks something flat, such as a card
_PIECE_GAP_SHARE = 0.5  # of the diagonal of an object's main piece: what lies farther from it is a leak

_Instance = tuple[np.ndarray, np.ndarray, dict[str, Any]]  # its points, its patches, and what the caller said of it


def labelled_segments(
    scan: LevelScan, scorer: ProposalScorer, labels: np.ndarray
) -> tuple[list[Segment], Counter[str]]:
    """`labels` has a number for each of the scan's points."""
    (marked,) = labels.nonzero()
    numbers, index = np.unique(labels[marked], return_inverse=True)
    order, start = grouped(index.astype(np.int32), len(numbers))
    masks = _Masks(scorer)
    instances = [
        (*masks.cleaned(marked[order[first:end]]), {"label": number})
        for number, first, end in zip(numbers.tolist(), start[:-1], start[1:], strict=True)
    ]
    return _judged(scan, scorer, instances, "empty label")


def boxed_segments(
    scan: LevelScan, scorer: ProposalScorer, boxes: list[GivenBox]
) -> tuple[list[Segment], Counter[str]]:
    (clear,) = (scorer.foreground.of_point >= STRAY).nonzero()
    clear = clear[np.argsort(scan.points[clear, 0])]
    points, masks, instances = scan.points.take(clear, axis=0), _Masks(scorer), list[_Instance]()
    xs = points[:, 0].copy()
    for index, given in enumerate(boxes):
        box, diagonal_m = level_box(given, scan.T_scan_level), np.linalg.norm(given.size)
        first, end = np.searchsorted(xs, (box[0] + 0.6 * diagonal_m * np.array([-1, 1])).astype(np.float32))
        T_box_level = inverse(given.T_scan_box) @ scan.T_scan_level
        inside = inside_box(points[first:end], T_box_level, given.size / 2 + _BOX_MARGIN * diagonal_m)
        members = np.sort(clear[first:end][inside])
        instances.append((members, masks.patches_of(members), {"bounds": box, "box": box, "box_index": index}))
    return _judged(scan, scorer, instances, "empty box")


class _Masks:
    def __init__(self, scorer: ProposalScorer) -> None:
        self._scorer, self._graph = scorer, scorer.foreground.graph
        self._of_point = scorer.foreground.of_points(np.arange(len(self._graph.centres)))
        self._sizes = np.bincount(self._of_point + 1, minlength=len(self._graph.centres) + 1)[1:].clip(1)

    def patches_of(self, members: np.ndarray) -> np.ndarray:
        """Those that the mask holds most of. A mask's rim takes only a little of the patches that it leaks onto."""
        shares = np.bincount(self._of_point[members] + 1, minlength=len(self._sizes) + 1)[1:] / self._sizes
        return np.flatnonzero(shares > shares.max(initial=0) / 2)

    def cleaned(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mask's points and patches, less what leaked onto the support, the background or a neighbour."""
        of_point = self._of_point[members]
        if np.count_nonzero(of_point >= 0) < _FLAT_SHARE * len(members):
            return members[of_point < 0], np.empty(0, np.int64)
        graph, patch_objectness, patches = self._graph, self._scorer.patch_objectness, self.patches_of(members)
        wanted = np.zeros(len(self._sizes) + 1, bool)  # the last is for points of no patch
        wanted[patches] = True
        groups = joined_groups(graph.neighbours, self._scorer.affinities, wanted[:-1])[-1, patches]
        weights = np.bincount(groups, self._sizes[patches] * (patch_objectness[patches] + 0.1))
        main = patches[groups == weights.argmax()]
        reach_m = _PIECE_GAP_SHARE * np.linalg.norm(np.ptp(graph.centres[main], axis=0)) + graph.pitches_m[main[0]]
        for group in np.unique(groups):
            piece = patches[groups == group]
            near = cdist(graph.centres[piece], graph.centres[main]).min() < reach_m
            wanted[piece] = near and patch_objectness[piece].mean() >= patch_objectness[main].mean() / 2
        return members[wanted[of_point]], np.flatnonzero(wanted)


def _judged(
    scan: LevelScan, scorer: ProposalScorer, instances: list[_Instance], empty: str
) -> tuple[list[Segment], Counter[str]]:
    groups = [patches for _, patches, _ in instances if len(patches)]
    start = np.cumsum([0, *map(len, groups)])
    judged = scorer(Proposals(np.concatenate(groups), start, np.full(len(groups), -1))) if groups else None
    rows = np.cumsum([len(patches) > 0 for _, patches, _ in instances]) - 1
    made = [
        part_of(scan, members, judged if len(patches) else None, row, **facts)
        for (members, patches, facts), row in zip(instances, rows, strict=True)
    ]
    segments = [each for each in made if each is not None]
    return segments, +Counter({empty: len(made) - len(segments)})
