"""Which network completes an object, and how it adapts."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.results import CATEGORIES
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.completion.settings import CompletionSettings

DENSE_POINTS = 1024  # four times what the small network reads
SMALL_COST = 1 / 32


class Way(Enum):
    SMALL = auto()
    LARGE = auto()
    EXTENT = auto()  # the large network, adapting only the extent

    @property
    def cost(self) -> float:
        """In the unit of `refresh_objects`."""
        return SMALL_COST if self is Way.SMALL else 1.0


class WayChoice(NamedTuple):
    large_for: str  # all, dense or none
    may_adapt_extent: bool

    @classmethod
    def of(cls, settings: CompletionSettings, on_gpu: bool, may_adapt_extent: bool) -> "WayChoice":
        customised = settings.weights or settings.mesh or settings.continual or settings.adaptation != "auto"
        usual = "all" if customised or on_gpu else "dense"
        return cls(usual if settings.large_for == "auto" else settings.large_for, may_adapt_extent)

    def way(self, segment: Segment, categories: np.ndarray, budgeted: bool) -> Way:
        """Without a budget, a street's many road users must all be cheap."""
        road_user = segment.box_is_estimate and CATEGORIES[categories.argmax()] != "object"
        alone = segment.score is None and segment.box_index is None and segment.label is None
        dense = alone or (len(segment.all_rows) >= DENSE_POINTS and (budgeted or not road_user))
        if self.large_for == "none" or (self.large_for == "dense" and not dense):
            return Way.SMALL
        # Feedback trusts its box. On real scans that suits the estimated boxes of road users, and harms other things.
        return Way.EXTENT if segment.box_is_estimate and not road_user and self.may_adapt_extent else Way.LARGE
