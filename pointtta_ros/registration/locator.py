"""Finding the organ in one scan: propose poses, bend the organ to the best few, and judge the winner."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.contest import DIFFERENT, Contest
from pointtta_ros.registration.elastic import Stage, refined
from pointtta_ros.registration.gate import LEAST_POINTS, Verdict, judged, too_uncertain
from pointtta_ros.registration.organ import Organ
from pointtta_ros.registration.posterior import Posterior, centred_pose
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.search import PoseSearch
from pointtta_ros.registration.settings import RegistrationSettings

if TYPE_CHECKING:
    from pointtta_ros.registration.learned import LearnedMatcher, Proposals

log = logging.getLogger(__name__)

FINAL = Stage(576, 64, (3.0, 2.0, 1.0, 0.0))
BENT = Stage(2048, 64, (0.5, 0.0, 0.0))
STIFF = Stage(3072, 32, (0.0, 0.0, 0.0))  # when the organ is rigid, or may be
CLEAR_EVIDENCE = 5.0
SURE_MARGIN = 2.0
SURE_BEND = 11.0  # a wrong pose can fit by bending a lot, so such a fit earns a second search
RETRIES = 2
ASKED_ABOUT = ("ambiguous", "no_match", "free_space", "uncertain")  # the refusals that another pose could lift
BLIND_GAIN = 0.25  # the score that setting the viewpoint aside must gain


class Locator:
    def __init__(self, organ: Organ, device: torch.device, settings: RegistrationSettings) -> None:
        self.organ, self.search = organ, PoseSearch(organ, device)
        self._device, self._settings = device, settings
        if settings.method == "learned" or settings.weights:
            _ = self._matcher

    def locate(
        self, scan: Scan, settings: RegistrationSettings, hints: Sequence[np.ndarray] = (), may_learn: bool = True
    ) -> Verdict:
        """`hints` are poses `T_scan_model`. They compete with the search's on equal terms."""
        if settings.method == "learned":
            found = self._by_matcher(scan, settings, hints)
            if found.reason and scan.viewpoint is not None:
                again = self._by_matcher(replace(scan, viewpoint=None), settings, hints)
                return found if again.reason else again
            return found
        contest = self._searched(scan, hints)
        verdict = self._judged(contest, settings) if contest.margin >= SURE_MARGIN else None
        if verdict and verdict.code in ("", "uncertain") and verdict.posterior.estimate.bend < SURE_BEND:
            return verdict
        self._search_again(contest)
        if scan.viewpoint is not None:
            # A cloud that is not in its sensor's frame has its viewpoint in the wrong place.
            blind = self._searched(replace(scan, viewpoint=None), hints)
            if blind.best.score > contest.best.score + BLIND_GAIN:
                contest = blind
                self._search_again(contest)
        contest.retry()
        verdict = self._judged(contest, settings)
        if may_learn and verdict.code in ASKED_ABOUT and (matcher := self._matcher):
            self._ask(matcher, contest)
            verdict = self._judged(contest, settings)
            if not verdict.reason:
                matcher.commit()
        return verdict

    def reset(self) -> None:
        if matcher := self.__dict__.get("_matcher"):
            matcher.reset()

    def warm_up(self) -> None:
        if self._matcher:
            self._matcher.warm_up()

    @cached_property
    def _matcher(self) -> "LearnedMatcher | None":
        settings = self._settings
        if settings.method == "search" or settings.scale == "unknown":
            return None
        from pointtta_ros.registration.learned import LearnedMatcher

        try:
            return LearnedMatcher(self.organ.surface, self.organ.surface_normals, settings, self._device)
        except InputError as error:
            if settings.method == "learned" or settings.weights:
                raise
            log.warning("method=auto only searches, as the matcher cannot be loaded: %s", error)
            return None

    def _searched(self, scan: Scan, hints: Sequence[np.ndarray]) -> Contest:
        poses, shares = self.search(scan)
        if scan.free_scale:  # from here on the scan is about the organ's size, as all widths assume
            scale = float(np.linalg.norm(poses[0, :3, 0]))
            scan, poses = scan.scaled(scale), poses @ np.diag([1 / scale] * 3 + [1.0])
            poses, shares = self.search.polished(scan, poses)
        contest = Contest(self.organ, scan)
        contest.enter(poses, shares, "search")
        self._offer(contest, hints, "hint")
        return contest

    def _search_again(self, contest: Contest) -> None:
        for attempt in range(1, 1 + RETRIES):
            contest.enter(*self.search(contest.scan, attempt), "search")

    def _ask(self, matcher: "LearnedMatcher", contest: Contest) -> None:
        """Enters the matcher's poses, and those of a search among the points that it takes for organ."""
        scan, proposals = contest.scan, _proposed(matcher, contest.scan)
        self._offer(contest, proposals.poses, "learned")
        likely = proposals.inlier_weights > 0.5
        if LEAST_POINTS <= likely.sum() < 0.9 * len(likely):
            poses, _ = self.search(replace(scan, points=scan.points[likely]))
            contest.enter(*self.search.polished(scan, poses), "learned")
        contest.retry()
        contest.favour(centred_pose(self.organ, scan, proposals.poses[0]))

    def _offer(self, contest: Contest, poses: Sequence[np.ndarray] | np.ndarray, source: str) -> None:
        if len(poses):
            centred = np.stack([centred_pose(self.organ, contest.scan, T) for T in poses])
            contest.enter(*self.search.polished(contest.scan, centred), source)

    def _judged(self, contest: Contest, settings: RegistrationSettings) -> Verdict:
        estimate = refined(self.organ, contest.scan, contest.best.estimate, FINAL)
        estimate = refined(self.organ, contest.scan, estimate, BENT if estimate.evidence > CLEAR_EVIDENCE else STIFF)
        posterior = Posterior(self.organ, estimate, contest.scan.T_scan_centred, contest.rivalry())
        return judged(contest.scan, posterior, contest.margin, contest.best.source, settings)

    def _by_matcher(self, scan: Scan, settings: RegistrationSettings, hints: Sequence[np.ndarray]) -> Verdict:
        """The matcher's own pose, unrefined. The search only serves the gate, as the witness of its error."""
        assert self._matcher is not None
        poses, contest = _proposed(self._matcher, scan).poses, self._searched(scan, hints)
        self._offer(contest, poses, "learned")
        if contest.margin < SURE_MARGIN:
            self._search_again(contest)
            contest.retry()
        witness = self._judged(contest, settings)
        posterior = replace(witness.posterior, T_reported=poses[0])
        apart = self.organ.apart(centred_pose(self.organ, scan, poses[0]), posterior.estimate.T)
        reason = witness.reason or too_uncertain(posterior, settings)
        if not witness.reason and apart > DIFFERENT:
            reason = f"contradicted: a pose {apart * self.organ.unit_m * 1000:.0f} mm from the matcher's fits better"
        if not reason:
            self._matcher.commit()
        return replace(witness, posterior=posterior, source="learned", reason=reason)


def _proposed(matcher: "LearnedMatcher", scan: Scan) -> "Proposals":
    viewpoint = None if scan.viewpoint is None else transformed(scan.T_scan_centred, scan.viewpoint)
    return matcher.propose(transformed(scan.T_scan_centred, scan.points), viewpoint)
