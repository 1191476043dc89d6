"""Following the organ from frame to frame, and finding it again when it is lost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from pointtta_ros.geometry.measures import mean_moves
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.registration.elastic.excess_variance import free_space_variance
from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.elastic.solver import Stage, refined
from pointtta_ros.registration.finding import OrganFinder
from pointtta_ros.registration.gate import LEAST_INLIER_SHARE, judged, too_uncertain, unusable
from pointtta_ros.registration.guidance.terms import pin_pose
from pointtta_ros.registration.locator import SURE_EXCESS, SURE_MARGIN, Effort, Locator
from pointtta_ros.registration.observation import Observation
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.search.hypotheses import SAME
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.tracking.carrying import CarriedGuidance, without_carried
from pointtta_ros.registration.tracking.history import History
from pointtta_ros.registration.tracking.sweep import Sweep
from pointtta_ros.registration.verdicts import Cause, Refusal, Source, Verdict
from pointtta_ros.stamps import jumped_back

# One step a frame is enough: each frame carries on from the last.
CATCH_UP = Stage(128, 64, (3.0, 1.0), pose_only=True)
FOLLOW = Stage(512, 64, (0.0,))
FOLLOW_CLOSELY = Stage(2048, 64, (0.0, 0.0))  # before giving up, since a search costs ten times as much
STEADINESS = 6.0
MOST_SURPRISE = 10.0  # between the predicted pose and the fitted one
MOST_SHARE_LOST, MOST_RESHAPING = 0.1, 4.0  # since the last search; the second is an RMS over the organ
MOST_NOISE_GROWTH = 1.4
FULL_EFFORT_FRAMES = 10  # while lost, the frames in between get a glance, so that the stream keeps flowing
SWEPT = (Cause.TOO_SMALL, Cause.AMBIGUOUS, Cause.DEGENERATE, Cause.UNCERTAIN)  # what a larger view could settle


class State(Enum):
    """Each with the frames from one search to the next."""

    LOST = 1
    TENTATIVE = 8  # the last search was won narrowly, or left doubt
    LOCKED = 50


@dataclass
class _Lock:
    """What the last search vouched for."""

    searched: Verdict
    best_share: float  # of inliers, in any frame since
    least_noise: float = math.inf
    frames: int = 0

    def covers(self, followed: Verdict) -> bool:
        """Whether the fit is still the one that was searched. A slow change is never a surprise to one frame."""
        now, then = followed.posterior, self.searched.posterior
        share, noise = now.estimate.inlier_share, now.estimate.noise
        self.best_share, self.least_noise = max(self.best_share, share), min(self.least_noise, noise)
        reshaping = np.sqrt(((now.probe_displacements - then.probe_displacements) ** 2).sum(1).mean())
        return (
            share > self.best_share - MOST_SHARE_LOST
            and noise < MOST_NOISE_GROWTH * self.least_noise
            and reshaping < MOST_RESHAPING
        )


class OrganTracker:
    def __init__(self, locator: Locator, finder: OrganFinder) -> None:
        self._locator, self._finder, self._organ = locator, finder, locator.organ
        self._sweep = Sweep(self._organ.unit_m)
        self.reset()

    def reset(self) -> None:
        self._last: Verdict | None = None  # the last accepted frame
        self._lock: _Lock | None = None
        self._last_s, self._stamp_s = -np.inf, -np.inf
        self._T_now_model = np.eye(4)  # its pose, carried along by odometry
        self._T_world_scan: np.ndarray | None = None
        self._carried: CarriedGuidance | None = None
        self._lost_frames = 0
        self._history = History()
        self._sweep.clear()

    @property
    def state(self) -> State:
        if self._lock is None:
            return State.LOST
        searched = self._lock.searched
        sure = searched.margin >= SURE_MARGIN and searched.posterior.excess_variance.mean() < SURE_EXCESS**2
        return State.LOCKED if sure else State.TENTATIVE

    @property
    def scale(self) -> float | None:
        """The scale of the last frame, if that was accepted."""
        return self._last.posterior.scale if self._last and not self._lost_frames else None

    def advance(
        self, stamp_s: float, T_world_scan: np.ndarray | None, settings: RegistrationSettings
    ) -> np.ndarray | None:
        """Moves on to a new frame, and returns the camera's motion `T_now_before` if odometry gives it."""
        if jumped_back(stamp_s, self._stamp_s):
            self.reset()
            self._locator.reset()
        elif stamp_s - self._stamp_s > settings.max_gap_s and T_world_scan is None:
            self._sweep.clear()
        if stamp_s - self._last_s > settings.max_gap_s:
            self._lock = self._carried = None
        before, self._stamp_s, self._T_world_scan = self._T_world_scan, max(stamp_s, self._stamp_s), T_world_scan
        if before is None or T_world_scan is None:
            return None
        T_now_before = inverse(T_world_scan) @ before
        if settings.scale == "relative":  # odometry is in metres, and the scan is not
            T_now_before[:3, 3] *= math.hypot(*self._T_now_model[:3, 0])
        self._T_now_model = T_now_before @ self._T_now_model
        return T_now_before

    def lose(self) -> None:
        self._lock, self._lost_frames = None, self._lost_frames + 1

    def track(
        self, given: Observation, T_now_before: np.ndarray | None, settings: RegistrationSettings
    ) -> Verdict | Refusal | None:
        """The verdict on this frame, or why no pose was fitted to it."""
        may_find = not self._lock and not self._lost_frames % FULL_EFFORT_FRAMES
        if pin_pose(given.terms):
            self._lock = self._lock if self._carried else None  # a first guidance is weighed by a search
        elif self._carried:
            elapsed_s = 0.0 if T_now_before is not None else self._stamp_s - self._last_s
            given = replace(given, terms=(*given.terms, self._carried.term(self._T_now_model, elapsed_s)))
        masks = self._lock and self._last and self._last.masks_itself and self._last.posterior
        scan = (masks and self._finder.masked(given, masks, self._T_now_model)) or given.scan(self.scale)
        verdict = self._tracked(scan, given.hints, T_now_before, settings)
        if may_find and not self._lock and (found := self._finder.found(given, verdict, settings)):
            scan, verdict = found[0], self._locked(self._with_history(*found, settings))
        if verdict and self._lock and self._lock.frames == 1:
            self._carried = CarriedGuidance.of(scan, verdict.posterior) if scan.is_pinned else None
        return verdict or unusable(scan, self._organ)

    def _tracked(
        self, scan: Scan, hints: Sequence[np.ndarray], T_now_before: np.ndarray | None, settings: RegistrationSettings
    ) -> Verdict | None:
        """None if the scan is too small to fit alone and no sweep helps."""
        lock, alone = None if settings.method == "learned" else self._lock, not unusable(scan, self._organ)
        followed = self._follow(scan, lock, Source.TRACKED, settings) if lock and alone else None
        if followed:
            self._sweep.clear()
            if not hints and self._lock_covers(followed):
                return self._kept(followed)
            return self._checked_by_search(followed, scan, hints, settings)

        sweeps = not scan.free_scale and settings.method != "learned"
        swept = self._sweep.add(scan, self._stamp_s, T_now_before) if sweeps else None
        joined = self._confirmed(self._follow(swept, lock, Source.SWEEP, settings), scan) if lock and swept else None
        if joined and self._lock_covers(joined):
            return self._kept(joined)
        hints = [*hints, self._T_now_model] if self._last else hints
        effort = Effort.QUICK if self._lost_frames % FULL_EFFORT_FRAMES else Effort.FULL
        found = self._searched(scan, settings, hints, effort) if alone else None
        if swept and (found is None or found.cause in SWEPT) and self._worth_searching(swept, lock):
            wider = replace(self._searched(swept, settings, hints, Effort.SEARCH), source=Source.SWEEP)
            found = self._confirmed(wider, scan) or found
        return self._locked(found)

    def _searched(
        self,
        scan: Scan,
        settings: RegistrationSettings,
        hints: Sequence[np.ndarray],
        effort: Effort,
        followed: Posterior | None = None,
    ) -> Verdict:
        # Guidance eases the gate, so a carried pose is only for what the scan cannot settle alone.
        found = self._locator.locate(alone := without_carried(scan), settings, hints, effort, followed)
        if alone is not scan and found.refusal and (found.cause in SWEPT or self._was_guided):
            found = self._locator.locate(scan, settings, hints, effort, followed)
        if found.refusal and not (followed and found.cause is Cause.UNCERTAIN):  # it may not be the organ at all
            return found
        return self._with_history(scan, found, settings)

    def _with_history(self, scan: Scan, found: Verdict, settings: RegistrationSettings) -> Verdict:
        last = self._last.posterior if self._last and self._lock else None
        excess_variance = self._history.excess_variance(self._stamp_s, scan, found.posterior, last)
        posterior = replace(found.posterior, excess_variance=excess_variance)
        return replace(found, posterior=posterior, refusal=too_uncertain(posterior, settings))

    @property
    def _was_guided(self) -> bool:
        return self._last is not None and pin_pose(self._last.guidance)

    def _lock_covers(self, followed: Verdict) -> bool:
        return self._lock is not None and self._lock.frames < self.state.value and self._lock.covers(followed)

    def _worth_searching(self, swept: Scan, lock: _Lock | None) -> bool:
        return not unusable(swept, self._organ) and (self._sweep.has_grown() or lock is not None)

    def _kept(self, verdict: Verdict) -> Verdict:
        assert self._lock
        self._last, self._last_s, self._T_now_model = verdict, self._stamp_s, verdict.posterior.T_scan_model
        self._lock.frames, self._lost_frames = self._lock.frames + 1, 0
        return verdict

    def _locked(self, found: Verdict | None) -> Verdict | None:
        """A search's verdict starts a new lock, or ends the one that there was."""
        if found is None or found.refusal:
            self.lose()
            return found
        self._lock = _Lock(found, found.posterior.estimate.inlier_share)
        return self._kept(found)

    def _follow(self, scan: Scan, lock: _Lock, source: Source, settings: RegistrationSettings) -> Verdict | None:
        """The last frame's fit carried on to this one, if it fits as it did and passes the whole gate."""
        assert self._last
        before, searched = self._last.posterior, lock.searched.posterior
        scan = scan if self._was_guided else without_carried(scan)
        if self._last.viewpoint is None and self._last.source != Source.SWEEP:
            scan = replace(scan, viewpoint=None)
        start = before.start_for(scan, self._T_now_model).flexible()
        estimate = start
        for stages in ((CATCH_UP, FOLLOW), (FOLLOW_CLOSELY,)):
            whole = (each._replace(modes=max(each.modes, len(start.weights))) for each in stages)
            estimate = refined(self._organ, scan, estimate, *whole, steadiness=STEADINESS)
            surprise = mean_moves((estimate.T - start.T)[None], scan.points[:32])[0]
            if not (surprise < MOST_SURPRISE and estimate.fits_like(before.estimate)):
                continue
            excess_variance = np.maximum(searched.excess_variance, free_space_variance(self._organ, scan, estimate))
            posterior = Posterior.of(self._organ, estimate, scan, settings.min_error_m, excess_variance)
            if not (verdict := judged(scan, posterior, lock.searched.margin, source, settings)).refusal:
                return verdict
        return None

    def _checked_by_search(
        self, followed: Verdict, scan: Scan, hints: Sequence[np.ndarray], settings: RegistrationSettings
    ) -> Verdict | None:
        """A search that is offered the followed fit too has the last word. If it agrees, the pose need not jump."""
        own = followed.posterior
        found = self._searched(scan, settings, hints, Effort.SEARCH, own)
        apart = np.linalg.norm(found.posterior.placed_probes - own.placed_probes, axis=1) / own.scale
        better = found.posterior.estimate.inlier_share > own.estimate.inlier_share + MOST_SHARE_LOST / 2
        if found.refusal or better or apart.max() > SAME * self._organ.unit_m:
            return self._locked(found)
        return self._locked(
            replace(
                followed, posterior=replace(own, excess_variance=found.posterior.excess_variance), margin=found.margin
            )
        )

    def _confirmed(self, verdict: Verdict | None, scan: Scan) -> Verdict | None:
        """A sweep's accepted pose, if the newest view lies on the organ too."""
        if verdict is None or verdict.refusal:
            return None
        start = verdict.posterior.start_for(scan, verdict.posterior.T_scan_model)
        share = refined(self._organ, scan, start, CATCH_UP._replace(floors=(1.0,))).inlier_share
        return verdict if share >= LEAST_INLIER_SHARE else None
