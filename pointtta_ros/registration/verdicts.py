"""Where a fit came from, and why it is refused if it is."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.guidance.terms import Term


class Source(Enum):
    SEARCH = "search"
    LEARNED = "learned"
    HINT = "hint"
    GUIDED = "guided"
    TRACKED = "tracked"
    SWEEP = "sweep"


class Cause(Enum):
    TOO_FEW_POINTS = "too_few_points"
    TOO_SMALL = "too_small"
    TOO_LARGE = "too_large"
    FROZEN = "frozen"
    NO_MATCH = "no_match"
    FREE_SPACE = "free_space"
    DEGENERATE = "degenerate"
    AMBIGUOUS = "ambiguous"
    UNCERTAIN = "uncertain"
    CONTRADICTED = "contradicted"


class Refusal(NamedTuple):
    cause: Cause
    sentence: str

    def __str__(self) -> str:
        return f"{self.cause.value}: {self.sentence}"


@dataclass(frozen=True)
class Verdict:
    posterior: Posterior
    source: Source
    margin: float
    refusal: Refusal | None
    viewpoint: np.ndarray | None  # in the caller's frame, if it was used
    guidance: tuple[Term, ...] = ()
    masks_itself: bool = False  # the organ is a part of the cloud, which its fit picks out

    @property
    def cause(self) -> Cause | None:
        return self.refusal.cause if self.refusal else None
