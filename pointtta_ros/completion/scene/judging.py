"""Running the graph network and the judge over what stands in a scan."""

from typing import NamedTuple

import numpy as np
import torch

from pointtta_ros.completion.scene.evidence import borders_of, gather_evidence, offset_boxes
from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.scene.proposals import Proposals
from pointtta_ros.completion.scene.standing import Standing


class Judged(NamedTuple):
    """A row for each proposal, in the level frame."""

    objectness: np.ndarray  # the chance that it is one whole object
    scores: np.ndarray  # the chance that it is, and that its box is about right
    categories: np.ndarray  # the chance of each
    seen_boxes: np.ndarray
    boxes: np.ndarray  # with the hidden side
    voxels: np.ndarray
    support_z_m: np.ndarray


class Judging:
    """One scan's patches as the graph network reads them."""

    def __init__(self, networks: SceneNetworks, standing: Standing) -> None:
        self._judge, self.standing, graph = networks.judge, standing, standing.graph
        arrays = graph.nodes, graph.edges, graph.neighbours, graph.centres, graph.pitches_m
        reading = networks.graph(*map(torch.from_numpy, arrays))
        self._features = reading.features
        self.affinities = reading.affinities.sigmoid().numpy()
        self.thingness = 1 - reading.classes.softmax(1).numpy()[:, 0]  # the chance that a patch is of an object

    def __call__(self, proposals: Proposals) -> Judged:
        standing, (patches, start, _) = self.standing, proposals
        borders = borders_of(standing.graph.neighbours, self.affinities, self.thingness, patches, start)
        seen = gather_evidence(
            standing.surfels, standing.patches.members, standing.patches.start, patches, start, borders
        )
        points, facts, members, ends = map(torch.from_numpy, (seen.points, seen.facts, patches, start))
        verdicts = self._judge(points, facts, self._features, members, ends)
        objectness, categories = verdicts.whole.sigmoid().numpy(), verdicts.categories.softmax(1).numpy()
        scores, boxes = objectness * verdicts.placed.sigmoid().numpy(), offset_boxes(seen, verdicts.offsets.numpy())
        return Judged(objectness, scores, categories, seen.boxes, boxes, seen.voxels, seen.support_z_m)
