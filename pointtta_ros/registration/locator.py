"""Finding the organ in one scan: propose poses, bend the organ to the best few, and judge the winner."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.elastic.excess_variance import free_space_variance, unexplained_variance
from pointtta_ros.registration.elastic.posterior import Posterior, centred_pose
from pointtta_ros.registration.elastic.solver import Stage, refined
from pointtta_ros.registration.gate import LEAST_POINTS, hidden_share, judged, too_uncertain
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.organ.modes import MODE_COUNT
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.search.guided import add_rivals, guided_hypotheses, unguided, weighed
from pointtta_ros.registration.search.hinges import HingeSearch
from pointtta_ros.registration.search.hypotheses import DIFFERENT, Hypotheses
from pointtta_ros.registration.search.poses import PoseSearch
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.verdicts import Cause, Refusal, Source, Verdict

if TYPE_CHECKING:
    from pointtta_ros.registration.learned.proposer import LearnedMatcher, PoseProposals

log = logging.getLogger(__name__)

FINAL = Stage(576, 64, (3.0, 2.0, 1.0, 0.0))
RELIEF = Stage(384, 32, (1.0,) * 14)  # the shift of relative depth and a bend look alike, and part slowly
BENT = Stage(2048, 64, (0.5, 0.0, 0.0))
STIFF = Stage(3072, 32, (0.0, 0.0, 0.0))  # when the organ is rigid, or may be
MUCH_BENT = Stage(1536, MODE_COUNT, (2.0, 1.5, 1.0, 0.5, 0.0, 0.0))
MUCH_BEND = 7.0
CLEAR_HINGE_GAIN, FAINT_HINGE_GAIN = 0.06, 0.015  # of the share of the scan
CLEAR_EVIDENCE = 5.0
SURE_MARGIN, SURE_HIDDEN_SHARE = 2.0, 0.05
SURE_BEND = 10.0  # a wrong pose can fit by bending a lot, so such a fit earns a second search
SURE_EXCESS = 3.0  # and so does one that the scan speaks against by this RMS
FAINT_EXCESS = 1.0  # the modes can hide most of a lifted lobe, so even this earns a closer look for a hinge
RETRIES = 2
LOG_RELIEFS = (-0.4, 0.45, -1.0)  # at which relative depth is searched again
LOOSE_WIDTH = 12.0  # a much bent organ lies about this far from its best rigid pose
LEAST_LOOSE_SHARE = 0.5  # in a scan that is mostly clutter, a loose fit finds only clutter
ASKED_ABOUT = (Cause.AMBIGUOUS, Cause.NO_MATCH, Cause.FREE_SPACE, Cause.UNCERTAIN)  # another pose could lift these
BLIND_GAIN = 0.25  # the score that setting the viewpoint aside must gain


class Effort(Enum):
    """How much is tried before a frame is refused. What is accepted is checked alike."""

    QUICK = auto()  # one search
    SEARCH = auto()  # also from other patches, and without the viewpoint
    FULL = auto()  # also loosely, and by the matcher


class Locator:
    def __init__(self, organ: Organ, device: torch.device, settings: RegistrationSettings) -> None:
        self.organ, self.search = organ, PoseSearch(organ, device)
        self._hinges, self._device, self._settings = HingeSearch(organ), device, settings
        if settings.method == "learned" or settings.weights:
            _ = self._matcher

    def locate(
        self,
        scan: Scan,
        settings: RegistrationSettings,
        hints: Sequence[np.ndarray] = (),
        effort: Effort = Effort.FULL,
        followed: Posterior | None = None,
    ) -> Verdict:
        """`hints` are poses `T_scan_model`. They and a `followed` fit compete with the search's on equal terms."""
        if settings.method == "learned":
            found = self._by_matcher(scan, settings, hints)
            if found.refusal and scan.viewpoint is not None:
                again = self._by_matcher(replace(scan, viewpoint=None), settings, hints)
                return found if again.refusal else again
            return found
        if scan.is_pinned:
            return self._guided(scan, settings, hints, followed)
        hypotheses = self._searched(scan, hints, followed)
        if effort is Effort.QUICK and hypotheses.margin < settings.min_margin:
            return self._judged(hypotheses, settings)
        if hypotheses.hinge_contends:
            hypotheses.retry()
        if hypotheses.margin >= SURE_MARGIN:
            verdict = self._judged(hypotheses, settings)
            if verdict.posterior.excess_variance.mean() > FAINT_EXCESS**2 and hypotheses.try_hinges(
                self._hinges, FAINT_HINGE_GAIN, 1
            ):
                hypotheses.retry()
                verdict = self._judged(hypotheses, settings)
            if _is_sure(verdict, searched_before=followed is not None):
                return verdict
        self._search_again(hypotheses)
        hides = hidden_share(self.organ, hypotheses.scan, hypotheses.best.estimate) > SURE_HIDDEN_SHARE
        if scan.viewpoint is not None and not scan.free_shift and (hypotheses.margin < SURE_MARGIN or hides):
            # A cloud that is not in its sensor's frame has its viewpoint in the wrong place.
            blind = self._searched(replace(scan, viewpoint=None), hints, followed)
            if blind.best.score > hypotheses.best.score + BLIND_GAIN:
                hypotheses = blind
                self._search_again(hypotheses)
        hypotheses.retry()
        verdict = self._judged(hypotheses, settings)
        hopeful = verdict.cause in ASKED_ABOUT and verdict.posterior.estimate.inlier_share > LEAST_LOOSE_SHARE
        # A much bent winner must beat rivals that are as free to bend.
        if (effort is Effort.FULL and hopeful) or (not verdict.refusal and _is_much_bent(verdict)):
            self._search_loosely(hypotheses)
            verdict = self._judged(hypotheses, settings)
        if effort is Effort.FULL and verdict.cause in ASKED_ABOUT and (matcher := self._matcher):
            self._ask(matcher, hypotheses)
            verdict = self._judged(hypotheses, settings)
            if not verdict.refusal:
                matcher.commit()
        return verdict

    def bent_from(self, scan: Scan, T_scan_model: np.ndarray, settings: RegistrationSettings) -> Posterior:
        """The best fit that starts at one pose."""
        hypotheses = Hypotheses(self.organ, scan)
        self._offer(hypotheses, [T_scan_model], Source.HINT)
        hypotheses.try_hinges(self._hinges, FAINT_HINGE_GAIN)
        hypotheses.retry()
        return self._finished(hypotheses, settings)

    def reset(self) -> None:
        if matcher := self.__dict__.get("_matcher"):
            matcher.reset()

    def warm_up(self) -> None:
        self._hinges.warm_up()
        if self._matcher:
            self._matcher.warm_up()

    @cached_property
    def _matcher(self) -> "LearnedMatcher | None":
        settings = self._settings
        if settings.method == "search" or settings.scale != "metric":
            return None
        from pointtta_ros.registration.learned.proposer import LearnedMatcher

        try:
            return LearnedMatcher(self.organ.surface, self.organ.surface_normals, settings, self._device)
        except InputError as error:
            if settings.method == "learned" or settings.weights:
                raise
            log.warning("method=auto only searches, as the matcher cannot be loaded: %s", error)
            return None

    def _searched(self, scan: Scan, hints: Sequence[np.ndarray], followed: Posterior | None = None) -> Hypotheses:
        poses, shares = self.search(scan)
        if scan.free_scale:  # from here on the scan is about the organ's size, as all widths assume
            scale = float(np.linalg.norm(poses[0, :3, 0]))
            scan, poses = scan.scaled(scale), poses @ np.diag([1 / scale] * 3 + [1.0])
            poses, shares = self.search.polished(scan, poses)
        hypotheses = Hypotheses(self.organ, scan)
        hypotheses.add_rigid(poses, shares, Source.SEARCH)
        self._offer(hypotheses, hints, Source.HINT)
        if followed:
            hypotheses.add_bent(followed.start_for(scan, followed.T_scan_model).flexible(), Source.TRACKED)
        hypotheses.try_hinges(self._hinges, CLEAR_HINGE_GAIN)
        return hypotheses

    def _guided(
        self, scan: Scan, settings: RegistrationSettings, hints: Sequence[np.ndarray], followed: Posterior | None
    ) -> Verdict:
        guided = guided_hypotheses(self.organ, self.search, scan)
        free = Hypotheses(self.organ, unguided(guided.scan))
        free.add_rigid(*self.search(free.scan), Source.SEARCH)
        self._offer(free, hints, Source.HINT)
        self._search_again(free, hinges=False)
        add_rivals(guided, free)
        if followed:
            guided.add_bent(followed.start_for(guided.scan, followed.T_scan_model).flexible(), Source.TRACKED)
        guided.try_hinges(self._hinges, CLEAR_HINGE_GAIN, 1)
        for each in (guided, free):
            each.retry()
        margin, refusal = weighed(guided, free)
        verdict = judged(guided.scan, self._finished(guided, settings), margin, guided.best.source, settings)
        if refusal:  # the best guess is then the scan's own
            return replace(self._judged(free, settings), refusal=refusal)
        return verdict

    def _search_again(self, hypotheses: Hypotheses, hinges: bool = True) -> None:
        for attempt, log_relief in enumerate(LOG_RELIEFS if hypotheses.scan.free_shift else [0.0] * RETRIES, 1):
            found = self.search(hypotheses.scan.with_relief(log_relief), attempt)
            hypotheses.add_rigid(*found, Source.SEARCH, log_relief)
        if hinges:
            hypotheses.try_hinges(self._hinges, FAINT_HINGE_GAIN)

    def _search_loosely(self, hypotheses: Hypotheses) -> None:
        found = [self.search(hypotheses.scan, attempt, LOOSE_WIDTH)[0] for attempt in range(1 + RETRIES)]
        hypotheses.add_loose(np.concatenate(found))
        hypotheses.retry()

    def _ask(self, matcher: "LearnedMatcher", hypotheses: Hypotheses) -> None:
        """Enters the matcher's poses, and those of a search among the points that it takes for organ."""
        scan, proposals = hypotheses.scan, _proposed(matcher, hypotheses.scan)
        self._offer(hypotheses, proposals.poses, Source.LEARNED)
        likely = proposals.inlier_weights > 0.5
        if LEAST_POINTS <= likely.sum() < 0.9 * len(likely):
            poses, _ = self.search(replace(scan, points=scan.points[likely]))
            hypotheses.add_rigid(*self.search.polished(scan, poses), Source.LEARNED)
        hypotheses.retry()
        hypotheses.favour(centred_pose(self.organ, scan, proposals.poses[0]))

    def _offer(self, hypotheses: Hypotheses, poses: Sequence[np.ndarray] | np.ndarray, source: Source) -> None:
        if len(poses):
            centred = np.stack([centred_pose(self.organ, hypotheses.scan, T) for T in poses])
            hypotheses.add_rigid(*self.search.polished(hypotheses.scan, centred), source)

    def _judged(self, hypotheses: Hypotheses, settings: RegistrationSettings) -> Verdict:
        return judged(
            hypotheses.scan, self._finished(hypotheses, settings), hypotheses.margin, hypotheses.best.source, settings
        )

    def _finished(self, hypotheses: Hypotheses, settings: RegistrationSettings) -> Posterior:
        stages = (RELIEF, FINAL) if hypotheses.scan.free_shift else (FINAL,)
        estimate = refined(self.organ, hypotheses.scan, hypotheses.best.estimate, *stages)
        last = MUCH_BENT if estimate.bend > MUCH_BEND else BENT if estimate.evidence > CLEAR_EVIDENCE else STIFF
        estimate = refined(self.organ, hypotheses.scan, estimate, last)
        against = (find(self.organ, hypotheses.scan, estimate) for find in (free_space_variance, unexplained_variance))
        excess_variance = sum(against, hypotheses.ambiguity())
        return Posterior.of(self.organ, estimate, hypotheses.scan, settings.min_error_m, excess_variance)

    def _by_matcher(self, scan: Scan, settings: RegistrationSettings, hints: Sequence[np.ndarray]) -> Verdict:
        """The matcher's own pose, unrefined. The search only serves the gate, as the witness of its error."""
        assert self._matcher is not None
        poses, hypotheses = _proposed(self._matcher, scan).poses, self._searched(scan, hints)
        self._offer(hypotheses, poses, Source.LEARNED)
        if hypotheses.margin < SURE_MARGIN:
            self._search_again(hypotheses)
            hypotheses.retry()
        witness = self._judged(hypotheses, settings)
        posterior = replace(witness.posterior, T_reported=poses[0])
        apart = self.organ.apart(
            *(centred_pose(self.organ, scan, T) for T in (poses[0], witness.posterior.T_scan_model))
        )
        refusal = witness.refusal or too_uncertain(posterior, settings)
        if not witness.refusal and apart > DIFFERENT:
            apart_mm = apart * self.organ.unit_m * 1000
            refusal = Refusal(Cause.CONTRADICTED, f"a pose {apart_mm:.0f} mm from the matcher's fits better")
        if not refusal:
            self._matcher.commit()
        return replace(witness, posterior=posterior, source=Source.LEARNED, refusal=refusal)


def _is_sure(verdict: Verdict, searched_before: bool) -> bool:
    """Whether searching on would be a waste."""
    clear = verdict.cause in (None, Cause.UNCERTAIN) and verdict.margin >= SURE_MARGIN and not _is_much_bent(verdict)
    return clear and (searched_before or verdict.posterior.excess_variance.mean() < SURE_EXCESS**2)


def _is_much_bent(verdict: Verdict) -> bool:
    return verdict.posterior.estimate.bend >= SURE_BEND


def _proposed(matcher: "LearnedMatcher", scan: Scan) -> "PoseProposals":
    viewpoint = None if scan.viewpoint is None else transformed(scan.T_scan_centred, scan.viewpoint)
    return matcher.propose(transformed(scan.T_scan_centred, scan.points), viewpoint)
