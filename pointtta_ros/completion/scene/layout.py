"""Which way is up, where the sensor stood, and which planes things stand on."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.networks import LayoutNetwork
from pointtta_ros.completion.scene.planes import Planes, described, find_planes, usual_up
from pointtta_ros.completion.scene.support import SupportPlane
from pointtta_ros.completion.scene.viewpoints import sensor_above
from pointtta_ros.geometry.transforms import transformed

_SLOPE_COS = math.cos(math.radians(4))  # a plane that is this nearly level is a slope under a level sensor
_PARALLEL_COS = math.cos(math.radians(14))
_SAME_UP_COS = math.cos(math.radians(30))  # from one frame to the next, as a camera on an arm turns
_MOST_MEMORY = 8.0  # in log odds: what earlier frames count for, so that a plainly changed mount is still noticed
_RIVAL_FRAMES = 4  # in which a plane that faces another way wears that down by its own log odds
_SCENE_PRIOR = np.array([1.0, 0.0, 0.0])  # log odds beyond the training's, where many clouds are no scenes
_Z_UP_PRIOR = 4.0  # log odds that a map's z is up
_HINT_ODDS = 1.0
_MOVED_SHARE = 0.25  # of the scan's spread: an estimated viewpoint that moves less is noise


class Layout(NamedTuple):
    scan: LevelScan
    supports: list[SupportPlane]  # largest first
    up_known: bool = True  # if not, it is only the frame's convention
    one_object: bool = False


class _View(NamedTuple):
    """The scan about one origin, and what the network makes of it."""

    scan: LevelScan
    planes: Planes
    supports: np.ndarray  # log odds, for each plane
    kinds: np.ndarray  # log probabilities


def levelled(scan: LevelScan, planes: Planes, chosen: list[int], up: np.ndarray) -> Layout:
    """With those `chosen` planes as supports that lie across `up`."""
    level = scan.with_up(up)
    R = level.T_scan_level[:3, :3]
    supports = [
        SupportPlane(planes.normals[k] @ R, planes.offsets_m[k], level.sample[planes.of_sample == k])
        for k in chosen
        if planes.normals[k] @ up > _PARALLEL_COS
    ]
    return Layout(level, sorted(supports, key=lambda plane: -len(plane.inliers)))


def snapped(up: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return usual if up @ usual > _SLOPE_COS else -usual + 0.0 if up @ usual < -_SLOPE_COS else up


class LayoutFinder:
    """One that is kept through a stream settles on a mount, and holds it through frames that do not show it."""

    def __init__(self, network: LayoutNetwork) -> None:
        self._network = network
        self._kinds = np.zeros(3)
        self._up: np.ndarray | None = None
        self._up_odds = 0.0
        self._viewpoint: np.ndarray | None = None

    def expect_up(self, up: np.ndarray) -> None:
        """A first guess, which a support that faces another way overrules."""
        if self._up is None:
            self._up, self._up_odds = up, _HINT_ODDS

    def find(
        self,
        scan: LevelScan,
        about: Callable[[np.ndarray], LevelScan],
        up: np.ndarray | None,
        viewpoint_given: bool,
        may_be_one_object: bool,
    ) -> Layout:
        """`about` gives the scan anew about another viewpoint. `up` is None unless the caller knows it."""
        likely_up = up if up is not None else self._up
        view = self._viewed(scan, likely_up)
        may_be_one_object &= view.kinds.argmax() == LayoutNetwork.ONE_OBJECT  # never on earlier frames' word alone
        allowed = (scan.sensor_known, not (viewpoint_given and scan.sensor_known), may_be_one_object)
        kind = np.where(allowed, view.kinds + self._kinds + _SCENE_PRIOR, -np.inf).argmax()
        self._kinds = (self._kinds + view.kinds - (self._kinds + view.kinds).max()).clip(-_MOST_MEMORY)
        if kind == LayoutNetwork.ONE_OBJECT:
            return Layout(scan.with_up(usual_up(scan.sample) if up is None else up), [], one_object=True)
        if kind == LayoutNetwork.DISPLACED:
            view = self._relocated(view, about, likely_up)
        return self._stood(view, up)

    def _viewed(self, scan: LevelScan, likely_up: np.ndarray | None) -> _View:
        planes = find_planes(scan, usual_up(scan.sample) if likely_up is None else likely_up)
        supports, kinds = self._network(*(torch.from_numpy(each)[None] for each in described(scan, planes)))
        return _View(scan, planes, supports[0].numpy(), kinds[0].log_softmax(0).numpy())

    def _stood(self, view: _View, up: np.ndarray | None) -> Layout:
        scan, planes, odds, _ = view
        if up is not None:
            return levelled(scan, planes, np.flatnonzero(odds > 0).tolist(), up)
        agrees = planes.normals @ (np.zeros(3) if self._up is None else self._up) > _SAME_UP_COS
        belief = np.where(agrees, odds, odds - self._up_odds)
        if not (belief > 0).any():
            self._up_odds -= odds.max(initial=0) / _RIVAL_FRAMES
            known = self._up is not None
            return levelled(scan, planes, [], usual_up(scan.sample) if self._up is None else self._up)._replace(
                up_known=known
            )
        # Of the planes that the surest one agrees with, the largest gives the best normal.
        chosen = np.flatnonzero((odds > 0) & (planes.normals @ planes.normals[belief.argmax()] > _PARALLEL_COS))
        best = max(chosen, key=lambda k: np.count_nonzero(planes.of_sample == k))
        self._up_odds = min(self._up_odds * agrees[best] + odds[best], _MOST_MEMORY)
        self._up = snapped(planes.normals[best], usual_up(scan.sample))
        return levelled(scan, planes, chosen.tolist(), self._up)

    def _relocated(self, view: _View, about: Callable[[np.ndarray], LevelScan], up: np.ndarray | None) -> _View:
        """The view from where the sensor most likely stood."""
        best, best_odds = view, -math.inf
        centred = about(transformed(view.scan.T_scan_level, view.scan.sample.mean(0)))
        for normal, offset_m in _floors(centred, up) if len(centred.sample) else ():
            viewpoint = transformed(centred.T_scan_level, sensor_above(centred, normal, offset_m))
            if self._viewpoint is not None and math.dist(viewpoint, self._viewpoint) < _MOVED_SHARE * centred.spread_m:
                viewpoint = self._viewpoint
            if len((scan := about(viewpoint)).sample):
                other = self._viewed(scan, normal)
                priors = _Z_UP_PRIOR * (other.planes.normals[:, 2] > _PARALLEL_COS)
                odds = (other.supports + priors).max(initial=-_MOST_MEMORY) + other.kinds[LayoutNetwork.SCENE]
                if odds > best_odds:
                    best, best_odds = other._replace(supports=other.supports + priors / 2), odds
        self._viewpoint = best.scan.T_scan_level[:3, 3]
        return best


def _floors(scan: LevelScan, up: np.ndarray | None) -> Iterator[tuple[np.ndarray, float]]:
    """Planes that the sensor may have been above: a level one, and unless up is known the largest, either way up."""
    likely = np.array([0.0, 0.0, 1.0]) if up is None else up
    planes = find_planes(scan, likely)
    level = next((k for k, normal in enumerate(planes.normals) if abs(normal @ likely) > _SAME_UP_COS), None)
    if level is None:
        yield likely, -float(np.quantile(scan.sample @ likely, 0.05))
    else:
        sign = math.copysign(1, planes.normals[level] @ likely)
        yield sign * planes.normals[level], sign * planes.offsets_m[level]
    for sign in (1, -1) if up is None and len(planes.normals) else ():
        if level != 0 or sign * planes.normals[0] @ likely < 0:
            yield sign * planes.normals[0], sign * planes.offsets_m[0]
