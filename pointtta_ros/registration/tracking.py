"""Following the organ from frame to frame, and finding it again when it is lost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointtta_ros.geometry.measures import mean_moves
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.registration.contest import DIFFERENT
from pointtta_ros.registration.elastic import Stage, refined
from pointtta_ros.registration.gate import LEAST_INLIER_SHARE, Verdict, judged, unusable
from pointtta_ros.registration.locator import SURE_MARGIN, Locator
from pointtta_ros.registration.posterior import Posterior
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.sweep import Sweep

# One step a frame is enough: each frame carries on from the last.
CATCH_UP = Stage(128, 64, (3.0, 1.0), pose_only=True)
FOLLOW = Stage(512, 64, (0.0,))
STEADINESS = 6.0
MOST_SURPRISE = 10.0  # between the predicted pose and the fitted one
AUDIT_FRAMES, EARLY_AUDIT_FRAMES = 50, 8  # full searches keep a wrong lock from lasting; sooner if it won narrowly
MATCHER_FRAMES = 10  # while lost, only every so many frames may wait for the network
SWEPT = ("too_small", "ambiguous", "degenerate", "uncertain")


class Tracker:
    def __init__(self, locator: Locator) -> None:
        self._locator, self._organ = locator, locator.organ
        self._sweep = Sweep(self._organ.unit_m)
        self.reset()

    def reset(self) -> None:
        self._last: Verdict | None = None  # the last accepted frame
        self._last_s, self._stamp_s = -np.inf, -np.inf
        self._T_now_model = np.eye(4)  # its pose, carried along by odometry
        self._T_world_scan: np.ndarray | None = None
        self._followed = self._lost = 0
        self._sweep.clear()

    @property
    def scale(self) -> float | None:
        """The scale of the last frame, if that was accepted."""
        return self._last.posterior.scale if self._last and not self._lost else None

    def advance(self, stamp_s: float, T_world_scan: np.ndarray | None, max_gap_s: float) -> np.ndarray | None:
        """Moves on to a new frame, and returns the camera's motion `T_now_before` if odometry gives it."""
        if stamp_s < self._stamp_s:
            self.reset()
            self._locator.reset()
        elif stamp_s - self._stamp_s > max_gap_s and T_world_scan is None:
            self._sweep.clear()
        before, self._stamp_s, self._T_world_scan = self._T_world_scan, stamp_s, T_world_scan
        if before is None or T_world_scan is None:
            return None
        T_now_before = inverse(T_world_scan) @ before
        self._T_now_model = T_now_before @ self._T_now_model
        return T_now_before

    def lose(self) -> None:
        """Notes a frame with nothing to fit."""
        self._lost += 1

    def track(
        self, scan: Scan, hints: Sequence[np.ndarray], T_now_before: np.ndarray | None, settings: RegistrationSettings
    ) -> Verdict | None:
        """The verdict on this frame, or None if it is too small to fit alone and no sweep helps."""
        hints = [*hints, self._T_now_model] if self._last else list(hints)
        locked = self._stamp_s - self._last_s <= settings.max_gap_s and not self._lost and settings.method != "learned"
        alone = not unusable(scan, self._organ)
        verdict = self._follow(scan, "tracked", settings) if locked and alone else None
        if verdict and not verdict.reason:
            self._sweep.clear()
            period = AUDIT_FRAMES if verdict.margin >= SURE_MARGIN else EARLY_AUDIT_FRAMES
            if len(hints) > 1 or self._followed % period == 0:
                verdict = self._audited(verdict, scan, hints, settings)
            return self._keep(verdict)
        swept = (
            None
            if scan.free_scale or settings.method == "learned"
            else self._sweep.add(scan, self._stamp_s, T_now_before)
        )
        if swept and locked and (joined := self._confirmed(self._follow(swept, "sweep", settings), scan)):
            return self._keep(joined)
        if alone:
            verdict = self._locator.locate(scan, settings, hints, may_learn=self._lost % MATCHER_FRAMES == 0)
        if swept and (verdict is None or verdict.code in SWEPT) and self._worth_searching(swept):
            found = self._locator.locate(swept, settings, hints, may_learn=False)
            verdict = self._confirmed(replace(found, source="sweep"), scan) or verdict
        return self._keep(verdict)

    def _worth_searching(self, swept: Scan) -> bool:
        return not unusable(swept, self._organ) and self._sweep.has_grown()

    def _keep(self, verdict: Verdict | None) -> Verdict | None:
        if verdict is None or verdict.reason:
            self.lose()
        else:
            self._last, self._last_s, self._T_now_model = verdict, self._stamp_s, verdict.posterior.T_scan_model
            self._followed, self._lost = 1 + self._followed * (verdict.source == "tracked"), 0
        return verdict

    def _follow(self, scan: Scan, source: str, settings: RegistrationSettings) -> Verdict | None:
        """The last frame's fit carried on to this one, unless it fits too differently to be the same place."""
        assert self._last is not None
        before = self._last.posterior.estimate
        if self._last.viewpoint is None and self._last.source != "sweep":
            scan = replace(scan, viewpoint=None)
        start = self._last.posterior.start_for(scan, self._T_now_model).woken()
        estimate = refined(self._organ, scan, start, CATCH_UP, FOLLOW, steadiness=STEADINESS)
        surprise = mean_moves((estimate.T - start.T)[None], scan.points[:32])[0]
        if not (surprise < MOST_SURPRISE and estimate.fits_like(before)):
            return None
        posterior = Posterior(self._organ, estimate, scan.T_scan_centred)
        return judged(scan, posterior, self._last.margin, source, settings)

    def _audited(
        self, followed: Verdict, scan: Scan, hints: Sequence[np.ndarray], settings: RegistrationSettings
    ) -> Verdict:
        """The followed pose, checked by a search that is offered it too. A narrow win must be repeated."""
        found = self._locator.locate(scan, settings, [*hints[:-1], followed.posterior.T_scan_model], may_learn=False)
        apart = self._organ.apart(found.posterior.estimate.T, followed.posterior.estimate.T)
        if apart > DIFFERENT:
            return found if not found.reason or followed.margin < SURE_MARGIN else followed
        if not found.reason and apart > DIFFERENT / 2:
            return found
        confirmed = min(SURE_MARGIN, followed.margin + found.margin / 2)
        return replace(followed, margin=max(followed.margin, found.margin, confirmed))

    def _confirmed(self, verdict: Verdict | None, scan: Scan) -> Verdict | None:
        """A sweep's accepted pose, if the newest view lies on the organ too."""
        if verdict is None or verdict.reason:
            return None
        start = verdict.posterior.start_for(scan, verdict.posterior.T_scan_model)
        share = refined(self._organ, scan, start, CATCH_UP._replace(floors=(1.0,))).inlier_share
        return verdict if share >= LEAST_INLIER_SHARE else None
