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
from pointtta_ros.registration.gate import Verdict, judged, too_uncertain
from pointtta_ros.registration.organ import Organ
from pointtta_ros.registration.posterior import centred_pose
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.search import PoseSearch
from pointtta_ros.registration.settings import RegistrationSettings

if TYPE_CHECKING:
    from pointtta_ros.registration.learned import LearnedMatcher

log = logging.getLogger(__name__)

FINAL = Stage(576, 64, (3.0, 2.0, 1.0, 0.0))
RIGID_POLISH = Stage(3072, 0, (0.0, 0.0))
SURE_MARGIN = 2.0
RETRIES = 2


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
            return self._by_matcher(scan, settings, hints)
        contest = self._searched(scan, hints)
        if contest.margin < SURE_MARGIN:
            for attempt in range(1, 1 + RETRIES):
                contest.enter(*self.search(contest.scan, attempt), "search")
        verdict = self._judged(contest, settings)
        if verdict.margin >= SURE_MARGIN and verdict.code in ("", "uncertain"):
            return verdict
        if scan.viewpoint is not None:
            # A cloud that is not in its sensor's frame has its viewpoint in the wrong place.
            blind = self._searched(replace(scan, viewpoint=None), hints)
            if blind.margin >= SURE_MARGIN and blind.best.score > contest.best.score + 0.1:
                found = self._judged(blind, settings)
                if not found.reason:
                    return found
        if may_learn and (matcher := self._matcher):
            before = contest.best
            self._offer(contest, self._proposed(matcher, scan), "learned")
            # The matcher's poses must win clearly, so that it never makes the search's answer worse.
            if contest.best is before or contest.margin >= settings.min_margin:
                verdict = self._judged(contest, settings)
            else:
                verdict = judged(self.organ, contest.scan, verdict.posterior.estimate, 0.0, verdict.source, settings)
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

    def _offer(self, contest: Contest, poses: Sequence[np.ndarray] | np.ndarray, source: str) -> None:
        if len(poses):
            centred = np.stack([centred_pose(self.organ, contest.scan, T) for T in poses])
            contest.enter(*self.search.polished(contest.scan, centred), source)

    def _judged(self, contest: Contest, settings: RegistrationSettings) -> Verdict:
        estimate = refined(self.organ, contest.scan, contest.best.estimate, FINAL)
        if not estimate.bend:
            estimate = refined(self.organ, contest.scan, estimate, RIGID_POLISH)
        return judged(self.organ, contest.scan, estimate, contest.margin, contest.best.source, settings)

    def _proposed(self, matcher: "LearnedMatcher", scan: Scan) -> np.ndarray:
        viewpoint = None if scan.viewpoint is None else transformed(scan.T_scan_centred, scan.viewpoint)
        poses = matcher.propose(transformed(scan.T_scan_centred, scan.points), viewpoint).poses
        return poses[np.isfinite(poses).all(axis=(1, 2))]

    def _by_matcher(self, scan: Scan, settings: RegistrationSettings, hints: Sequence[np.ndarray]) -> Verdict:
        """The matcher's own pose, unrefined. The search only serves the gate, as the witness of its error."""
        assert self._matcher is not None
        poses, contest = self._proposed(self._matcher, scan), self._searched(scan, hints)
        self._offer(contest, poses, "learned")
        witness = self._judged(contest, settings)
        if not len(poses):
            return replace(witness, reason="no_match: the matcher found no pose")
        posterior = replace(witness.posterior, T_reported=poses[0])
        apart = self.organ.apart(centred_pose(self.organ, scan, poses[0]), posterior.estimate.T)
        reason = witness.reason or too_uncertain(posterior, settings)
        if not witness.reason and apart > DIFFERENT:
            reason = f"contradicted: a pose {apart * self.organ.unit_m * 1000:.0f} mm from the matcher's fits better"
        if not reason:
            self._matcher.commit()
        return replace(witness, posterior=posterior, source="learned", reason=reason)
