"""The objects of a scan for which no boxes or labels are given."""

from collections import Counter

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.proposals import best_cut, propose
from pointtta_ros.completion.scene.scoring import ProposalScorer
from pointtta_ros.completion.scene.segments import Segment, part_of
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.geometry.ordering import grouped

_LEAST_PATCH_OBJECTNESS = 0.15  # of a patch, to be part of a proposal
_FAINT_SHARE = 0.4  # of `min_points` and of `min_score`, down to which a track is continued


def found_segments(
    scan: LevelScan, scorer: ProposalScorer, settings: SceneSettings, with_faint: bool
) -> tuple[list[Segment], Counter[str]]:
    """Also counts the proposals that were left out, by reason."""
    foreground, affinities = scorer.foreground, scorer.affinities
    if settings.cluster_gap_m:
        affinities = np.where(foreground.graph.gaps_m < settings.cluster_gap_m, np.float32(1), np.float32(-1))
    share, least = _FAINT_SHARE if with_faint else 1.0, settings.min_score * settings.skip_background
    wanted, points = (
        scorer.patch_objectness >= _LEAST_PATCH_OBJECTNESS * settings.skip_background,
        foreground.patch_points,
    )
    proposals = propose(foreground.graph.neighbours, affinities, wanted, points, round(share * settings.min_points))
    skipped = Counter[str]()
    if not len(proposals.parents):
        return [], skipped
    judged = scorer(proposals)
    too_long = judged.seen_boxes[:, 3:5].max(1) > settings.max_size_m
    of_patch, chosen = np.full(len(wanted), -1), list[int]()
    for row in best_cut(proposals.parents, np.where(too_long, 0, judged.objectness + 0.02), judged.voxels):
        if too_long[row] or judged.scores[row] < share * least:
            skipped["over max_size_m" if too_long[row] else "low score"] += 1
        else:
            of_patch[proposals.patches[proposals.start[row] : proposals.start[row + 1]]] = len(chosen)
            chosen.append(row)

    members, start = grouped(foreground.of_points(of_patch), len(chosen))
    segments = []
    for index, row in enumerate(chosen):
        own = members[start[index] : start[index + 1]]
        faint = bool(len(own) < settings.min_points or judged.scores[row] < least)
        if (with_faint or not faint) and (segment := part_of(scan, own, judged, row, faint=faint)):
            segments.append(segment)
        else:
            skipped["scrap"] += 1
    return segments, skipped
