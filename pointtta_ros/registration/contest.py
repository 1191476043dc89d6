"""Poses competing to explain one scan, and by how much the winner beats every different one."""

import math
from typing import NamedTuple

import numpy as np

from pointtta_ros.registration.elastic import Estimate, Stage, refined
from pointtta_ros.registration.gate import hidden_share
from pointtta_ros.registration.organ import Organ
from pointtta_ros.registration.scan import Scan

TRIAL = Stage(384, 32, (3.0, 2.0, 1.5, 1.0))
RETRIAL = Stage(1536, 64, (2.0, 1.0, 0.7))
SAME, DIFFERENT = 6.0, 20.0  # mean distance between two poses, over the organ's volume
CONTENDING = 0.14  # a pose that holds this much less of the scan than the best is beaten without a trial
SCORE_DEVIATION = 0.07  # a pose that scores this much less is e times less likely to be the right one
FINALISTS = 6
MOST_TRIALS = 6  # for each batch of poses
# A score is the mean log likelihood of the bent organ, with these terms added.
SHARE_WEIGHT, BEND_WEIGHT, HIDDEN_WEIGHT = 1.5, 0.1, 3.0
UNTRIED_WEIGHT = 4.0  # a low estimate of the score that a unit of share is worth
UNIT_MARGIN = 0.25  # wrong poses hardly ever won by this much on validation scans
FAVOUR = 0.15
FULL_PATCHES = 150  # a scan with fewer patches on the organ wins by chance more easily


class Entry(NamedTuple):
    estimate: Estimate
    share: float
    score: float
    source: str
    retried: bool = False


class Contest:
    def __init__(self, organ: Organ, scan: Scan) -> None:
        self.organ, self.scan = organ, scan
        self._tried: list[Entry] = []
        self._starts = np.zeros((0, 4, 4))  # where those began
        self._untried, self._untried_shares = np.zeros((0, 4, 4)), np.zeros(0)
        self.margin = 0.0

    @property
    def best(self) -> Entry:
        return max(self._tried, key=lambda entry: entry.score)

    def enter(self, poses: np.ndarray, shares: np.ndarray, source: str) -> None:
        """Rigid poses `T_organ_centred` and the share of the scan that each holds."""
        least = max(shares.max(), max((entry.share for entry in self._tried), default=0.0)) - CONTENDING
        trials, waiting = 0, []
        for index in np.argsort(-shares, kind="stable"):
            if shares[index] < least or trials == MOST_TRIALS:
                waiting.append(index)
            elif (self.organ.apart(poses[index], self._starts) > SAME).all():
                self._tried.append(self._scored(Estimate(poses[index]), TRIAL, float(shares[index]), source))
                self._starts, trials = np.concatenate([self._starts, poses[index, None]]), trials + 1
        self._untried = np.concatenate([self._untried, poses[waiting]])
        self._untried_shares = np.concatenate([self._untried_shares, shares[waiting]])
        self.margin = self._margin()

    def retry(self) -> None:
        """Fits the best few different poses again, with more points and modes, and drops the rest."""
        finalists: list[Entry] = []
        for entry in sorted(self._tried, key=lambda entry: -entry.score):
            if all(self.organ.apart(entry.estimate.T, other.estimate.T) > 2 * SAME for other in finalists):
                finalists.append(entry)
        self._tried = [
            each if each.retried else self._scored(each.estimate, RETRIAL, each.share, each.source)
            for each in finalists[:FINALISTS]
        ]
        self.margin = self._margin()

    def favour(self, T: np.ndarray) -> None:
        """Lets poses near `T` win a near tie. That can change the best guess, but never widens the margin."""
        near = self.organ.apart(T, np.stack([entry.estimate.T for entry in self._tried])) < 1.5 * DIFFERENT
        self._tried = [
            each._replace(score=each.score + FAVOUR * won) for each, won in zip(self._tried, near, strict=True)
        ]
        self.margin = min(self.margin, self._margin())

    def rivalry(self) -> float:
        """The mean distance from the best pose to all, by their chance of being the right one."""
        best = self.best
        odds = np.exp([(entry.score - best.score) * self._size() / SCORE_DEVIATION for entry in self._tried])
        return float(odds @ self._distances() / odds.sum())

    def _distances(self) -> np.ndarray:
        return self.organ.apart(self.best.estimate.T, np.stack([entry.estimate.T for entry in self._tried]))

    def _size(self) -> float:
        return min(1.0, self.best.estimate.patches_held / FULL_PATCHES) ** 0.75

    def _scored(self, start: Estimate, stage: Stage, share: float, source: str) -> Entry:
        estimate = refined(self.organ, self.scan, start, stage)
        score = estimate.likelihood + SHARE_WEIGHT * share - BEND_WEIGHT * math.log1p(estimate.bend)
        score -= HIDDEN_WEIGHT * hidden_share(self.organ, self.scan, estimate)
        return Entry(estimate, share, score if math.isfinite(score) else -1e9, source, stage is RETRIAL)

    def _margin(self) -> float:
        best, apart = self.best, self._distances()
        leads = [best.score - entry.score for entry, far in zip(self._tried, apart > DIFFERENT, strict=True) if far]
        rivals = self._untried_shares[self.organ.apart(best.estimate.T, self._untried) > DIFFERENT]
        lead = best.share - max(rivals, default=-1.0 if leads else best.share - CONTENDING)
        if not leads or lead > CONTENDING:
            leads.append(UNTRIED_WEIGHT * lead)
        return max(0.0, float(min(leads)) * self._size() / UNIT_MARGIN)
