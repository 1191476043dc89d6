"""One object over time: where it is, what was seen of it, and its latest completion."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pointtta_ros.completion.boxes import yaw_of
from pointtta_ros.completion.objects import INPUT_POINTS, ObjectScan, Shape
from pointtta_ros.completion.results import CATEGORIES
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.completion.surfaces import Surface
from pointtta_ros.completion.tracking.fusion import NEW_VIEW_RAD, FreeSpace, Memory, Presence, TrackView, angle_between
from pointtta_ros.completion.tracking.motion import Heading, Step, VelocityFilter
from pointtta_ros.completion.tracking.sizes import SteadySize, grown_to
from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation

SAME_MOMENT_S = 0.01  # clouds this close together, as of two sensors, show no motion
_VIEW_POINTS, _PROBE_POINTS = 1536, 256
_FASTEST_OBJECT_M_S = 30.0
_STALE_FRAMES = 20
_LESSON_RAD = math.radians(12)
_RESTING_SHARE = 0.1  # of its diagonal: an object this near the support stands on it
_ALIGNED_SHARE, _SPARSE_SHARE = 0.004, 0.15  # of the diagonal: an alignment's error, and that from one point alone
_BELIEF_GAIN = 0.3  # of each sighting, in the score and the category


@dataclass(eq=False)
class Track:
    """Its own frame starts at the middle of its first points and moves with the object."""

    segment: Segment  # the latest
    seen_s: float
    T_level_track: np.ndarray
    centre: np.ndarray  # of the latest points, carried into the present level frame
    yaw_rad: float  # of their box, likewise
    categories: np.ndarray  # the chance of each
    score: float | None
    credit: float  # the objectness of its sightings, summed
    id: int = 0  # until it is confirmed
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))  # against the scene, in the level frame
    motion: VelocityFilter = field(default_factory=VelocityFilter)  # the same velocity, smoothed for the caller
    heading: Heading = field(default_factory=Heading)
    sightings: int = 1
    missed: int = 0
    doubted: int = 0  # frames since it was plainly seen, less those in which something hid it
    presence: Presence = Presence.SEEN
    box: np.ndarray = field(init=False)  # the latest segment's, at its steady size
    size: SteadySize = field(default_factory=SteadySize)
    lessons_given: int = 0
    memory: Memory = field(default_factory=Memory)
    free_space: FreeSpace | None = None  # of the scan that last showed it, from the track's frame

    surface: Surface | None = None
    T_track_shape: np.ndarray = field(default_factory=lambda: np.eye(4))
    by_large: bool = False  # which network made the surface
    views_used: int = 0
    eye_used: list[float] = field(default_factory=list)
    points_used: int = 0
    frames_carried: int = 0
    lost_hold: bool = False  # the completion no longer fits the points

    def __post_init__(self) -> None:
        self._steady()

    @classmethod
    def begin(cls, segment: Segment, stamp_s: float) -> "Track":
        centre, belief = segment.bounds[:3], (segment.categories, segment.score, segment.objectness)
        return cls(segment, stamp_s, rigid(np.eye(3), centre), centre, segment.bounds[6], *belief)

    @property
    def category(self) -> str:
        return CATEGORIES[self.categories.argmax()]

    @property
    def size_m(self) -> float:
        return max(self.segment.size_m, self.surface.diagonal_m if self.surface else 0.0)

    @property
    def eye(self) -> list[float]:
        return ((self.segment.eye - self.T_level_track[:3, 3]) @ self.T_level_track[:3, :3]).tolist()

    def gate_m(self, now_s: float) -> float:
        """How far from where it is expected the object may turn up; farther while its speed is unknown."""
        if self.sightings > 1:
            return 0.6 * self.size_m
        return self.size_m + min(_FASTEST_OBJECT_M_S * (now_s - self.seen_s), self.size_m / 2)

    def carry(self, T_now_before: np.ndarray) -> None:
        """Follows the sensor's own motion."""
        self.T_level_track = T_now_before @ self.T_level_track
        self.yaw_rad += (turn_rad := yaw_of(T_now_before))
        self.heading.carry(turn_rad)
        self.motion.velocity_m_s = T_now_before[:3, :3] @ self.motion.velocity_m_s
        self.centre, self.velocity = transformed(T_now_before, self.centre), T_now_before[:3, :3] @ self.velocity

    def observe(self, segment: Segment, stamp_s: float, odometry: bool, depths: np.ndarray | None) -> Step | None:
        elapsed_s, still = stamp_s - self.seen_s, self.T_level_track
        placed, sure, step = still, False, None
        if self.memory.views:
            guesses = self._guesses(segment, elapsed_s)
            resting = odometry and math.hypot(*self.velocity) * elapsed_s < 0.03 * self.size_m
            size_m = max(self.size_m, segment.size_m)
            placed, sure = self.memory.locate(
                segment.points, guesses, still if resting else None, size_m, depths, self.free_space
            )
        if not sure:
            self.memory.views.clear()
            self.lost_hold = True
            placed = _shifted(still, segment.bounds[:3] - self.centre)
        if elapsed_s >= SAME_MOMENT_S:
            gain = 1.0 if sure else max(0.4, 1 / self.sightings)
            self.velocity += gain * ((placed[:3, 3] - still[:3, 3]) / elapsed_s - self.velocity)
            before = transformed(still @ inverse(placed), segment.box[:3])
            sigma_m = self.size_m * (_ALIGNED_SHARE + _SPARSE_SHARE / math.sqrt(len(segment.points)))
            step = Step(before, segment.box[:3], elapsed_s, sigma_m, self.size_m, sure)
        self.T_level_track, self.centre, self.segment = placed, segment.bounds[:3], segment
        self.yaw_rad, self.seen_s, self.missed = segment.bounds[6], stamp_s, 0
        self.presence, self.doubted = Presence.SEEN, (self.doubted + 1) * segment.faint
        self.categories = self.categories + _BELIEF_GAIN * (segment.score or 0.0) * (
            segment.categories - self.categories
        )
        if self.score is None or segment.score is None:
            self.score = segment.score
        else:
            self.score += _BELIEF_GAIN * (segment.score - self.score)
        self.credit += segment.objectness
        self._steady()
        self.sightings += 1
        self.frames_carried += 1
        return step

    def miss(self, now_s: float, depths: np.ndarray | None) -> None:
        self.presence = Presence.GONE
        if depths is not None and self.memory.views:
            near_side = self.memory.views[-1].points[:_PROBE_POINTS]
            self.presence = FreeSpace(depths, self.coasted(now_s)).presence(near_side, self.size_m)
        self.missed, self.doubted = self.missed + 1, self.doubted + (self.presence != Presence.HIDDEN)

    def coasted(self, now_s: float) -> np.ndarray:
        """T_level_track, had it kept its velocity since it was seen."""
        return _shifted(self.T_level_track, self.velocity * (now_s - self.seen_s))

    def faded_score(self, now_s: float, timeout_s: float) -> float:
        """While it is not seen."""
        return (self.score or 0.0) * (1 - (now_s - self.seen_s) / timeout_s)

    def _steady(self) -> None:
        segment = self.segment
        self.box = self.size.steadied(segment, yaw_of(self.T_level_track)) if segment.box_index is None else segment.box

    def _guesses(self, segment: Segment, elapsed_s: float) -> Iterator[np.ndarray]:
        yield _shifted(self.T_level_track, self.velocity * elapsed_s)
        yield _shifted(self.T_level_track, segment.bounds[:3] - self.centre)
        yield self._by_corner(segment)

    def _by_corner(self, segment: Segment) -> np.ndarray:
        """The pose that makes the sides of the two boxes parallel and their nearest corners meet."""
        before, now = self.segment.bounds, segment.bounds
        R_box = yaw_rotation(self.yaw_rad)
        turn = (now[6] - self.yaw_rad + math.pi / 4) % (math.pi / 2) - math.pi / 4
        R_turn = yaw_rotation(turn)
        towards = segment.eye - now[:3]
        corner_now = now[:3] + _corner(yaw_rotation(now[6]), now[3:6], towards)
        corner_before = self.centre + _corner(R_box, before[3:6], towards @ R_turn)
        return rigid(R_turn, corner_now - R_turn @ corner_before) @ self.T_level_track

    def staleness(self, wants_large: bool) -> float:
        """1 or more if completing the object anew would tell something new."""
        if self.surface is None:
            return math.inf
        return (
            angle_between(self.eye, self.eye_used) / NEW_VIEW_RAD
            + 4 * max(len(self.segment.all_rows) / self.points_used - 1, 0)
            + self.frames_carried / _STALE_FRAMES
            + 2 * self.lost_hold
            + (wants_large and not self.by_large)
        )

    def scan(self, view_limit: int) -> ObjectScan:
        """All that is known of the object, in the level frame."""
        scan = scan_of(replace(self.segment, box=self.box))
        if not self._other_views(view_limit):
            return scan
        fused = self.memory.fused(moved(inverse(self.T_level_track), scan.points), self.size_m, self.free_space)
        points = moved(self.T_level_track, fused)
        box = scan.box if scan.box is None or self.segment.box_index is not None else grown_to(scan.box, points)
        return replace(scan, points=points, box=box, fused=True)

    def lesson(self, later: ObjectScan) -> list[ObjectScan]:
        """The earlier views from which the `later` scan shows much that was hidden, in the same frame."""
        T = self.T_level_track
        return [
            ObjectScan(moved(T, view.points), transformed(T, np.array(view.eye)), later.box, later.support_z_m)
            for view in self.memory.views
            if later.fused and angle_between(view.eye, self.eye) > _LESSON_RAD
        ]

    def take(self, shape: Shape, by_large: bool, view_limit: int) -> None:
        self.surface, self.by_large = Surface.of(shape, self.segment), by_large
        self.T_track_shape = inverse(self.T_level_track)
        self.views_used = 1 + self._other_views(view_limit)
        self.eye_used, self.points_used = self.eye, len(self.segment.all_rows)
        self.frames_carried, self.lost_hold = 0, False

    def headed_box(self) -> np.ndarray:
        """The surface's box, pointing the way that the object does. A given box has its own heading."""
        assert self.surface is not None
        if self.segment.box_index is not None:
            return self.surface.box
        shape_yaw_rad = yaw_of(self.T_level_track @ self.T_track_shape)
        return self.heading.turned(self.surface, shape_yaw_rad, self.motion, self.category == "person")

    def remember(self, view_limit: int) -> None:
        self.memory.add(
            TrackView(moved(inverse(self.T_level_track), self.segment.points[:_VIEW_POINTS]), self.eye), view_limit
        )

    def _other_views(self, view_limit: int) -> int:
        eye = self.eye
        return min(view_limit - 1, sum(angle_between(view.eye, eye) > NEW_VIEW_RAD / 10 for view in self.memory.views))


def scan_of(segment: Segment) -> ObjectScan:
    box = None if segment.score is None and segment.box_index is None else segment.box
    support_z_m = segment.support_z_m
    if support_z_m is not None and segment.box[2] - segment.box[5] / 2 - support_z_m > _RESTING_SHARE * segment.size_m:
        support_z_m = None  # it lies on something else
    return ObjectScan(segment.points[:INPUT_POINTS], segment.eye, box, support_z_m, estimated=segment.box_is_estimate)


def _shifted(T: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return rigid(T[:3, :3], T[:3, 3] + shift)


def _corner(R_level_box: np.ndarray, size: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """From a box's centre to its upper corner on the side of `towards`."""
    return R_level_box @ (np.append(np.sign(towards @ R_level_box[:, :2]), 1) * size / 2)
