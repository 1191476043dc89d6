"""Poses competing to explain one scan, and by how much the winner beats every different one."""

import math
from typing import NamedTuple

import numpy as np

from pointtta_ros.registration.elastic.solver import (
    DEPTH_BIAS,
    LOG_RELIEF_DEVIATION,
    Estimate,
    Stage,
    distinct,
    refined,
    without_hinge,
)
from pointtta_ros.registration.gate import hidden_share
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.scan import SCORE_DEVIATION, Scan, size_of
from pointtta_ros.registration.search.hinges import HingeSearch
from pointtta_ros.registration.verdicts import Source

TRIAL = Stage(384, 32, (3.0, 2.0, 1.5, 1.0))
RETRIAL = Stage(1024, 96, (2.0, 1.5, 1.0, 0.7, 0.5))
LOOSE = (Stage(128, 24, (10.0, 7.0, 5.0)), Stage(256, 32, (5.0, 3.5, 2.5)), Stage(384, 64, (3.0, 2.0, 1.5)))
LOOSE_BEND, LOOSE_TRIALS = 12.0, 4
UNBENT = Stage(192, 0, (5.0, 4.0, 3.0, 2.5, 2.0))
SAME, DIFFERENT = 6.0, 20.0  # mean distance between two poses, over the organ's volume
CONTENDING = 0.14  # a pose that holds this much less of the scan than the best is beaten without a trial
FINALISTS = 6
MOST_TRIALS = 6  # for each batch of poses
# A score is the mean log likelihood of the bent organ, with these terms added.
SHARE_WEIGHT, BEND_WEIGHT, HIDDEN_WEIGHT = 1.5, 0.1, 3.0
UNTRIED_WEIGHT = 4.0  # a low estimate of the score that a unit of share is worth
UNIT_MARGIN = 0.25  # wrong poses hardly ever won by this much on validation scans
HINGE_COST, USUAL_SHARE = 0.15, 0.85
HINGED_POSES, HINGE_STARTS, HINGE_TRIALS = 3, 6, 2
HINGE_PROSPECT = 0.8  # the most that a hinge is hoped to add to a score
COVER_WEIGHT, MOST_COVER = 5.0, 0.1  # a turned lobe can fit a small patch of fat or of a swab, but no large one
CLOSE_SCORE = 0.12
# Only a few of a pose's hinges are tried, so they count for more.
HINGE_SCORE_DEVIATION, HINGE_VARIANCE_WEIGHT = 0.1, 1.5
SHARE_WIDTH = 2.5
FAVOUR = 0.15


class Hypothesis(NamedTuple):
    estimate: Estimate
    share: float
    score: float
    source: Source
    start: np.ndarray  # the rigid pose that it came from
    penalty: float = 0.0  # of its score
    hinge_made: bool = False  # its share is that of two rigid parts
    retried: bool = False


class Hypotheses:
    def __init__(self, organ: Organ, scan: Scan) -> None:
        self.organ, self.scan = organ, scan
        self._tried: list[Hypothesis] = []
        self._starts = np.zeros((0, 4, 4))  # where those began
        self._untried, self._untried_shares = np.zeros((0, 4, 4)), np.zeros(0)
        self._hinged: set[tuple[bytes, float]] = set()  # the starts from which hinges were tried, and how keenly
        self.margin = 0.0

    @property
    def best(self) -> Hypothesis:
        return max(self._tried, key=lambda entry: entry.score)

    @property
    def ranked(self) -> list[Hypothesis]:
        return sorted(self._tried, key=lambda entry: -entry.score)

    @property
    def size(self) -> float:
        return size_of(self.best.estimate.patches_held)

    @property
    def tried_margin(self) -> float:
        """Over the different poses that had a trial."""
        return min(self._leads(), default=math.inf) * self.size / UNIT_MARGIN

    def add_rigid(self, poses: np.ndarray, shares: np.ndarray, source: Source, log_relief: float = 0.0) -> None:
        """Rigid poses `T_organ_centred` and the share of the scan that each holds, at that relief."""
        # A share that a hinge won is no measure for rigid poses.
        rigid_shares = [entry.share for entry in self._tried if not entry.hinge_made]
        least = max([shares.max(), *rigid_shares]) - CONTENDING
        trials, waiting = 0, []
        for index in np.argsort(-shares, kind="stable"):
            if shares[index] < least or trials == MOST_TRIALS:
                waiting.append(index)
            elif (self.organ.apart(poses[index], self._starts) > SAME).all():
                start = Estimate(poses[index], np.append(0 * DEPTH_BIAS, log_relief))
                entry = Hypothesis(start, float(shares[index]), 0.0, source, poses[index])
                self._tried.append(self._scored(entry, TRIAL))
                self._starts, trials = np.concatenate([self._starts, poses[index, None]]), trials + 1
        self._untried = np.concatenate([self._untried, poses[waiting]])
        self._untried_shares = np.concatenate([self._untried_shares, shares[waiting]])
        self.margin = self._margin()

    def add_loose(self, poses: np.ndarray) -> None:
        """Poses that may fit only once the organ is much bent, so that their rigid shares say nothing."""
        fits = [Estimate(T, noise=LOOSE[0].floors[-1], bend=LOOSE_BEND) for T in (*self._starts, *poses)]
        for stage in LOOSE:  # the better half goes on
            fits = [refined(self.organ, self.scan, each, stage) for each in fits]
            fits.sort(key=lambda fit: -fit.likelihood)
            fits = list(distinct(self.organ, fits, SAME))[: max(len(fits) // 2, LOOSE_TRIALS)]
        for fit in fits[:LOOSE_TRIALS]:
            self.add_bent(fit, Source.SEARCH)

    def add_bent(self, estimate: Estimate, source: Source) -> None:
        """A fit that has a shape already, and maybe a hinge."""
        unbent = refined(self.organ, self.scan, estimate, UNBENT)
        entry = Hypothesis(estimate, _share(unbent), 0.0, source, unbent.T, hinge_made=bool(estimate.hinge))
        if estimate.hinge:
            self._add_hinged(entry, self.best.estimate)
        else:
            self._tried.append(self._scored(entry, TRIAL))
        self.margin = self._margin()

    def try_hinges(self, search: HingeSearch, least_gain: float, poses: int = HINGED_POSES) -> bool:
        """Lets the best few poses, right or wrong, turn a lobe. Returns whether a new fit contends."""
        known = len(self._tried)
        unhinged = sorted((each for each in self._tried if not each.estimate.hinge), key=lambda entry: -entry.score)
        for entry in unhinged[:poses]:
            attempt = entry.start.tobytes(), least_gain
            if entry.score + HINGE_PROSPECT < self.best.score or attempt in self._hinged:
                continue
            self._hinged.add(attempt)
            starts = search(self.scan, entry.start, least_gain, HINGE_STARTS)
            fits = [refined(self.organ, self.scan, start, UNBENT) for start in starts]
            entries = [entry._replace(estimate=fit, share=_share(fit), hinge_made=True, retried=False) for fit in fits]
            entries = [each for each in entries if each.share > entry.share + least_gain]
            for each in self._distinct(sorted(entries, key=lambda each: -each.share), SAME / 2)[:HINGE_TRIALS]:
                self._add_hinged(each, entry.estimate)
        self.margin = self._margin()
        return any(self._contends(each) for each in self._tried[known:])

    @property
    def hinge_contends(self) -> bool:
        return any(each.estimate.hinge and self._contends(each) for each in self._tried)

    def retry(self) -> None:
        """Fits the best few different poses again, with more points and modes, and drops the rest."""
        ranked = self.ranked
        plain = self._distinct([each for each in ranked if not each.estimate.hinge], 2 * SAME)[:FINALISTS]
        hinged = self._distinct([each for each in ranked if each.estimate.hinge], SAME / 2)[: FINALISTS // 2]
        self._tried = [each if each.retried else self._scored(each, RETRIAL) for each in plain + hinged]
        self.margin = self._margin()

    def favour(self, T: np.ndarray) -> None:
        """Lets poses near `T` win a near tie. That can change the best guess, but never widens the margin."""
        near = [self.organ.apart(T, _poses(entry.estimate)).min() < 1.5 * DIFFERENT for entry in self._tried]
        self._tried = [
            each._replace(score=each.score + FAVOUR * won) for each, won in zip(self._tried, near, strict=True)
        ]
        self.margin = min(self.margin, self._margin())

    def ambiguity(self) -> np.ndarray:
        """A variance at each probe, from how far the other fits are and their chance of being the right one."""
        best, probes, modes = self.best, self.organ.probes, self.organ.probe_modes
        apart, own = self._distances(), best.estimate.bent(probes, modes)
        hinged = np.array([bool(best.estimate.hinge or entry.estimate.hinge) for entry in self._tried])
        akin = hinged & (apart <= DIFFERENT)  # the same pose, with another hinge or with none
        # What a handicap decided is not known.
        penalties = akin * np.array([max(entry.penalty - best.penalty, 0) for entry in self._tried])
        leads = (best.score - np.array([entry.score for entry in self._tried]) - penalties).clip(0)
        odds = np.exp(-leads * self.size / np.where(akin, HINGE_SCORE_DEVIATION, SCORE_DEVIATION))
        variances = np.full(len(probes), (odds @ (apart * ~akin) / odds.sum()) ** 2)
        for index in np.flatnonzero(akin):
            squares = ((self._tried[index].estimate.bent(probes, modes) - own) ** 2).sum(1)
            variances += HINGE_VARIANCE_WEIGHT * odds[index] / odds.sum() * squares
        return variances

    def _add_hinged(self, entry: Hypothesis, plain: Estimate) -> None:
        """It gets little credit for explaining what the `plain` fit has lying on the organ."""
        entry = self._scored(entry, TRIAL)
        covering = ((plain.distances > 0) & (plain.inlier_chances < 0.5))[: TRIAL.points]
        extra = COVER_WEIGHT * min(float(np.mean(entry.estimate.inlier_chances * covering)), MOST_COVER)
        self._tried.append(entry := entry._replace(score=entry.score - extra, penalty=entry.penalty + extra))
        # From so good a start the modes alone may do as well.
        if entry.score + _hinge_cost(entry.estimate) > self.best.score - CLOSE_SCORE:
            self._tried.append(self._scored(entry._replace(estimate=without_hinge(self.organ, entry.estimate)), TRIAL))

    def _contends(self, entry: Hypothesis) -> bool:
        """A retrial scores higher than a trial does, so against a retried best there is no telling."""
        return (self.best.retried and not entry.retried) or entry.score + entry.penalty > self.best.score - CLOSE_SCORE

    def _distinct(self, entries: list[Hypothesis], least: float) -> list[Hypothesis]:
        kept = {id(each) for each in distinct(self.organ, (entry.estimate for entry in entries), least)}
        return [entry for entry in entries if id(entry.estimate) in kept]

    def _distances(self) -> np.ndarray:
        """From the best. Two fits hold the scan in the same place if any part of one lies like any of the other."""
        own, others = _poses(self.best.estimate), (_poses(entry.estimate) for entry in self._tried)
        return np.array([float(min(self.organ.apart(T, poses).min() for T in own)) for poses in others])

    def _scored(self, entry: Hypothesis, stage: Stage) -> Hypothesis:
        estimate = refined(self.organ, self.scan, entry.estimate, stage)
        score = estimate.likelihood + SHARE_WEIGHT * entry.share - BEND_WEIGHT * math.log1p(estimate.bend)
        score -= HIDDEN_WEIGHT * hidden_share(self.organ, self.scan, estimate)
        score -= entry.penalty + _hinge_cost(estimate)
        # A flatter scan has less noise, and so a higher likelihood, which its own depths do not.
        score += estimate.inlier_share * estimate.log_relief
        score -= self.scan.score_per_nat * (
            estimate.guidance_nats + (estimate.log_relief / LOG_RELIEF_DEVIATION) ** 2 / 2
        )
        return entry._replace(
            estimate=estimate, score=score if math.isfinite(score) else -1e9, retried=stage is RETRIAL
        )

    def _leads(self) -> list[float]:
        best, apart = self.best, self._distances()
        return [best.score - entry.score for entry, far in zip(self._tried, apart > DIFFERENT, strict=True) if far]

    def _margin(self) -> float:
        best, leads = self.best, self._leads()
        untried_apart = np.min([self.organ.apart(T, self._untried) for T in _poses(best.estimate)], axis=0)
        rivals = self._untried_shares[untried_apart > DIFFERENT]
        lead = best.share - max(rivals, default=-1.0 if leads else best.share - CONTENDING)
        if not leads or lead > CONTENDING:
            leads.append(UNTRIED_WEIGHT * lead)
        return max(0.0, float(min(leads)) * self.size / UNIT_MARGIN)


def _poses(estimate: Estimate) -> np.ndarray:
    """`T_organ_centred` of the body; with a hinge, of its middle and of the lobe too."""
    if not estimate.hinge:
        return estimate.T[None]
    return np.linalg.solve([np.eye(4), estimate.hinge.turned(0.5), estimate.hinge.turned(1.0)], estimate.T[None])


def _hinge_cost(estimate: Estimate) -> float:
    """A hinge can always gain a little, and more where there is much clutter to turn a lobe onto."""
    return HINGE_COST + max(USUAL_SHARE - estimate.inlier_share, 0.0) if estimate.hinge else 0.0


def _share(estimate: Estimate) -> float:
    """As the search counts it."""
    return float(np.mean(SHARE_WIDTH**2 / (SHARE_WIDTH**2 + estimate.distances**2)))
