"""Following the objects of a stream, and choosing which of them the network gets to see."""

import itertools
import math

import numpy as np

from pointtta_ros.completion.boxes import yaw_of
from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.completion.tracking.association import common_motion, common_shift, match
from pointtta_ros.completion.tracking.fusion import FreeSpace, Presence
from pointtta_ros.completion.tracking.motion import Step, scene_step, velocity_field
from pointtta_ros.completion.tracking.tracks import SAME_MOMENT_S, Track
from pointtta_ros.completion.ways import Way
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation
from pointtta_ros.stamps import jumped_back

_ASSUMED_STEP_S = 0.1  # between frames whose stamps repeat
_FASTEST_SENSOR_M_S = 40.0
_MOST_DOUBTED_FRAMES = 10
_SMALL_SHARE = 0.5  # of the budget, which small shapes may take from a large one that waits for it
_CONFIRMING_CREDIT = 1.7  # two sure sightings in a row, or more doubtful ones
_LONGEST_WAIT_S = 0.5  # between frames; in a slower stream no object waits for the next to be confirmed


class ObjectTracker:
    def __init__(self) -> None:
        self._ids = itertools.count(1)  # never reused, so that no listener mistakes a new object for an old one
        self.reset()

    def reset(self) -> None:
        self.tracks: list[Track] = []
        self._stamp_s, self.clock_s, self._fresh = -math.inf, 0.0, True
        self._T_scan_level = np.eye(4)
        self._T_world_scan: np.ndarray | None = None
        self._drift_per_s = np.zeros(4)  # the scene's last motion past the sensor: x, y, z, yaw
        # The same as a velocity field in the level frame: as the association has it, and as the alignments do.
        self._assumed_flow, self._flow, self._flow_sigma_m_s = np.zeros((4, 4)), np.zeros((4, 4)), 0.0
        self._credit = 0.0

    def update(
        self,
        scan: LevelScan,
        segments: list[Segment],
        stamp_s: float,
        T_world_scan: np.ndarray | None,
        depths: np.ndarray | None,
        timeout_s: float,
        searched: bool,
    ) -> list[Track]:
        """The confirmed tracks that were seen, in the order of their segments, which were `searched` for or given."""
        if jumped_back(stamp_s, self._stamp_s) or stamp_s - self._stamp_s > timeout_s:
            self.reset()
        step_s = stamp_s - self._stamp_s
        step_s = max(step_s, 1e-6) if 1e-6 < abs(step_s) < math.inf else _ASSUMED_STEP_S  # a late frame takes no time
        self._stamp_s, self.clock_s = max(stamp_s, self._stamp_s), self.clock_s + step_s
        self.tracks = [
            track
            for track in self.tracks
            if not track.missed
            or (track.id and self.clock_s - track.seen_s <= timeout_s)
            or self.clock_s - track.seen_s < step_s + SAME_MOMENT_S  # it is another sensor's cloud that lacked it
            or step_s < SAME_MOMENT_S
            if track.doubted <= _MOST_DOUBTED_FRAMES
        ]
        odometry = T_world_scan is not None and self._T_world_scan is not None
        pairs = self._associate(scan, segments, step_s, T_world_scan if odometry else None)
        self._T_scan_level, self._T_world_scan = scan.T_scan_level, T_world_scan

        # With no history to go by, as in the first search or after a cut to another scene, a scan stands alone.
        alone = (
            self._fresh
            or step_s > _LONGEST_WAIT_S
            or (not pairs and any(track.id and not track.missed for track in self.tracks))
        )
        self._fresh = not searched
        for track in set(self.tracks) - set(pairs.values()):
            track.miss(self.clock_s, depths)
        current, steps = [], dict[Track, Step]()
        for index, segment in enumerate(segments):
            if (seen := pairs.get(index)) is not None:
                if step := seen.observe(segment, self.clock_s, odometry, depths):
                    steps[seen] = step
            elif segment.faint:
                continue
            else:
                self.tracks.append(seen := Track.begin(segment, self.clock_s))
            if not seen.id and (alone or segment.is_given or seen.credit >= _CONFIRMING_CREDIT):
                seen.id = next(self._ids)
            current += [seen] * bool(seen.id)
        self._follow(steps, odometry)
        for track in self.tracks:
            track.free_space = None if track.missed or depths is None else FreeSpace(depths, track.T_level_track)
        return current

    def coasting(self, seen: list[Track], timeout_s: float, min_score: float) -> list[Track]:
        """The completed tracks that were not found and may well be there still, unless a seen one is in their place."""
        return [
            track
            for track in self.tracks
            if track.presence in (Presence.HIDDEN, Presence.OVERLOOKED) and track.surface is not None
            if track.faded_score(self.clock_s, timeout_s) >= min_score
            if all(
                math.dist(track.coasted(self.clock_s)[:3, 3], each.centre) > min(track.size_m, each.size_m) / 2
                for each in seen
            )
        ]

    def velocity_of(self, track: Track) -> tuple[np.ndarray, float]:
        """Along the scan's axes, and its standard deviation."""
        velocity_m_s, sigma_m_s = track.motion.likely_m_s, track.motion.sigma_m_s(self.clock_s - track.seen_s)
        if track.category != "object":  # it keeps to the ground, though beams that step across it suggest otherwise
            velocity_m_s = velocity_m_s * (1, 1, 0)
        if self._T_world_scan is None:
            velocity_m_s = velocity_m_s + transformed(self._flow, track.coasted(self.clock_s)[:3, 3])
            sigma_m_s = math.hypot(sigma_m_s, self._flow_sigma_m_s)
        return self._T_scan_level[:3, :3] @ velocity_m_s, sigma_m_s

    def schedule(self, wanted: dict[Track, Way], budget: float) -> dict[Track, Way]:
        """The tracks to complete now. Those that the budget does not reach may get the small network instead.

        New objects come first, and never wait. Then come those that are near and have changed most.
        """
        self._credit = min(self._credit + budget, max(budget, 1.0) if budget else 0.0)
        staleness = {track: track.staleness(way is not Way.SMALL) for track, way in wanted.items()}
        stale = [track for track in wanted if staleness[track] >= 1]
        stale.sort(key=lambda each: (each.surface is not None, -min(staleness[each], 1e3) * _prominence(each.segment)))
        chosen, reached, spare = {}, True, _SMALL_SHARE * budget
        for track in stale:
            reached &= wanted[track].cost <= self._credit + 1e-9  # or cheap ones would keep credit from building up
            if reached:
                chosen[track], self._credit = wanted[track], self._credit - wanted[track].cost
            elif track.surface is None:
                chosen[track] = Way.SMALL
            elif not track.by_large and track.staleness(False) >= 1 and (spare := spare - Way.SMALL.cost) >= 0:
                chosen[track], self._credit = Way.SMALL, self._credit - Way.SMALL.cost
        return chosen

    def _follow(self, steps: dict[Track, Step], odometry: bool) -> None:
        """Feeds the filters. Without odometry, aligned objects tell the sensor's motion better than their boxes did."""
        T_true_assumed, least_s = np.eye(4), min((step.elapsed_s for step in steps.values()), default=0.0)
        if steps and not odometry:
            steps = {track: step for track, step in steps.items() if step.elapsed_s < least_s + SAME_MOMENT_S}
            T_true_assumed, sigma_m = scene_step(list(steps.values()))
            self._flow = self._assumed_flow + velocity_field(T_true_assumed, least_s)
            self._flow_sigma_m_s = sigma_m / least_s
        for track, step in steps.items():
            moved_m = step.after - transformed(T_true_assumed, step.before)
            track.motion.observe(moved_m, step.elapsed_s, step.sigma_m, step.aligned)

    def _associate(
        self, scan: LevelScan, segments: list[Segment], step_s: float, T_world_scan: np.ndarray | None
    ) -> dict[int, Track]:
        """Carries the tracks into the new level frame, and pairs segments with them."""
        recentring = (self._T_scan_level[:3, 3] - scan.T_scan_level[:3, 3]) @ scan.T_scan_level[:3, :3]
        if T_world_scan is not None and self._T_world_scan is not None:
            T_now_before = inverse(T_world_scan @ scan.T_scan_level) @ self._T_world_scan @ self._T_scan_level
        else:
            drift = self._drift_per_s * step_s
            T_now_before = rigid(yaw_rotation(drift[3]), drift[:3] + recentring)

        pairs = {}
        if self.tracks and segments:
            before = np.array([track.centre + track.velocity * (self.clock_s - track.seen_s) for track in self.tracks])
            centres = np.array([segment.bounds[:3] for segment in segments])
            sizes_m = np.array([track.segment.size_m for track in self.tracks])
            leeway_m = 0.0 if T_world_scan is not None else min(_FASTEST_SENSOR_M_S * step_s, scan.range_m)
            rows, found = self._match(transformed(T_now_before, before), sizes_m, centres, segments, leeway_m)
            pairs = {int(index): self.tracks[row] for row, index in zip(rows, found, strict=True)}
            pairs = {index: track for index, track in pairs.items() if track.id or not segments[index].faint}
            if T_world_scan is None and pairs:
                T_now_before = common_motion(before[rows], centres[found], sizes_m[rows])
                if step_s >= SAME_MOMENT_S:
                    self._drift_per_s = np.append(T_now_before[:3, 3] - recentring, yaw_of(T_now_before)) / step_s
                    T_before_now = inverse(self._T_scan_level) @ scan.T_scan_level
                    self._assumed_flow = velocity_field(T_now_before @ T_before_now, step_s)
        for track in self.tracks:
            track.carry(T_now_before)
        return pairs

    def _match(
        self, expected: np.ndarray, sizes_m: np.ndarray, centres: np.ndarray, segments: list[Segment], leeway_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """`leeway_m` is how far the whole scene may have shifted unforeseen."""
        new_sizes_m = np.array([segment.size_m for segment in segments])
        gates_m = np.array([track.gate_m(self.clock_s) for track in self.tracks])
        gates_m += 0.03 * np.linalg.norm(expected, axis=1)
        rows, found, merit = match(expected, sizes_m, gates_m, centres, new_sizes_m)
        if leeway_m and merit < 1.5 * min(len(expected), len(centres)):
            shift = common_shift(expected, sizes_m, centres, new_sizes_m, leeway_m)
            shifted = match(expected + shift, sizes_m, gates_m, centres, new_sizes_m)
            if shifted[2] > 1.1 * merit:
                return shifted[:2]
        return rows, found


def _prominence(segment: Segment) -> float:
    return math.sqrt(segment.bounds[3] * segment.size_m) * len(segment.all_rows) ** 0.25 / (segment.range_m + 1e-6)
