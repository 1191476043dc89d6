"""Running the graph network and the judge over what stands in a scan."""

from typing import NamedTuple

import numpy as np
import torch

from pointtta_ros.completion.scene.evidence import borders_of, gather_evidence, offset_boxes
from pointtta_ros.completion.scene.foreground import Foreground
from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.scene.proposals import Proposals


class ProposalScores(NamedTuple):
    """A row for each proposal, in the level frame."""

    objectness: np.ndarray  # the chance that it is one whole object
    scores: np.ndarray  # the chance that it is, and that its box is about right
    categories: np.ndarray  # the chance of each
    seen_boxes: np.ndarray
    boxes: np.ndarray  # with the hidden side
    voxels: np.ndarray
    support_z_m: np.ndarray


class ProposalScorer:
    """One scan's patches as the graph network reads them."""

    def __init__(self, networks: SceneNetworks, foreground: Foreground) -> None:
        self._judge, self.foreground, graph = networks.judge, foreground, foreground.graph
        arrays = graph.nodes, graph.edges, graph.neighbours, graph.centres, graph.pitches_m
        reading = networks.graph(*map(torch.from_numpy, arrays))
        self._features = reading.features
        self.affinities = reading.affinities.sigmoid().numpy()
        self.patch_objectness = 1 - reading.classes.softmax(1).numpy()[:, 0]  # the chance that a patch is of an object

    def __call__(self, proposals: Proposals) -> ProposalScores:
        foreground, (patches, start, _) = self.foreground, proposals
        borders = borders_of(foreground.graph.neighbours, self.affinities, self.patch_objectness, patches, start)
        seen = gather_evidence(
            foreground.surfels, foreground.patches.members, foreground.patches.start, patches, start, borders
        )
        points, facts, members, ends = map(torch.from_numpy, (seen.points, seen.facts, patches, start))
        verdicts = self._judge(points, facts, self._features, members, ends)
        objectness, categories = verdicts.whole.sigmoid().numpy(), verdicts.categories.softmax(1).numpy()
        scores, boxes = objectness * verdicts.placed.sigmoid().numpy(), offset_boxes(seen, verdicts.offsets.numpy())
        return ProposalScores(objectness, scores, categories, seen.boxes, boxes, seen.voxels, seen.support_z_m)
