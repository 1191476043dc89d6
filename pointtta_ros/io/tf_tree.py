"""A time-aware TF tree that needs no ROS."""

import bisect
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import inverse, rigid
from pointtta_ros.io.messages import frame_id, matrix, stamp_ns

MAX_FRAMES = 1000  # trackers name a new frame for every object
MAX_SAMPLES = 30_000  # of one edge, should its stamps creep
JUMP_BACK_NS = 1_000_000_000  # a sample this much older than its edge's newest means that time has started again


class MissingTransform(InputError):
    def __init__(self, message: str, late_s: float = math.inf) -> None:
        super().__init__(message)
        self.late_s = late_s  # how far the asked time lies outside what is known


@dataclass
class _Edge:
    parent: str
    static: bool
    stamps_ns: list[int] = field(default_factory=list)
    T_parent_child: list[np.ndarray] = field(default_factory=list)


class TfTree:
    """Transforms between frames over the last `keep_s` seconds. It interpolates and never extrapolates."""

    def __init__(self, keep_s: float = 30.0) -> None:
        self._keep_ns = keep_s * 1e9
        self._edges: dict[str, _Edge] = {}
        self._lock = threading.Lock()

    @property
    def frames(self) -> set[str]:
        with self._lock:
            return {*self._edges, *(edge.parent for edge in self._edges.values())}

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent and so on to the root."""
        frames = [frame]
        while (edge := self._edges.get(frames[-1])) and edge.parent not in frames:
            frames.append(edge.parent)
        return frames

    def nearest_named(self, name: str, start: str) -> list[str]:
        """The frames of that name, with any prefix, that the fewest edges part from `start`. An ancestor wins."""
        with self._lock:
            own = self.lineage(start)
            named = sorted(each for each in {*own, *self._edges} if each.rpartition("/")[2] == name)
            if above := [each for each in own if each in named]:
                return above[:1]
            lineages = {each: {*self.lineage(each)} for each in named}
        # Robots that share a map prefix their frames, and the sensor's own robot is the nearest.
        edges = {each: len(frames ^ {*own}) for each, frames in lineages.items() if frames & {*own}}
        return [each for each, count in edges.items() if count == min(edges.values())]

    def is_static(self, child: str) -> bool:
        return self._edges[child].static

    def add_message(self, message: Any, static: bool = False, unless: Callable[[str], bool] | None = None) -> None:
        """Takes a TFMessage, but for the child frames that `unless` names. Like tf2, it passes over invalid poses."""
        for each in message.transforms:
            if unless and unless(each.child_frame_id):
                continue
            try:
                T_parent_child = matrix(each.transform)
            except InputError:
                continue
            time_ns = None if static else stamp_ns(each.header)
            self.add(frame_id(each.header), each.child_frame_id.lstrip("/"), T_parent_child, time_ns)

    def add(self, parent: str, child: str, T_parent_child: np.ndarray, time_ns: int | None = None) -> None:
        """Without a time the transform is static."""
        if not parent or not child or parent == child:
            return
        with self._lock:
            edge = self._edges.get(child)
            if edge is None and len(self._edges) >= MAX_FRAMES:
                self._forget_stalest()
            if time_ns is None:
                self._edges[child] = _Edge(parent, True, [0], [T_parent_child])
                return
            if not edge or edge.static or edge.parent != parent or time_ns < edge.stamps_ns[-1] - JUMP_BACK_NS:
                edge = self._edges[child] = _Edge(parent, False)
            place = bisect.bisect_left(edge.stamps_ns, time_ns)
            replaced = slice(place, bisect.bisect_right(edge.stamps_ns, time_ns))
            edge.stamps_ns[replaced], edge.T_parent_child[replaced] = [time_ns], [T_parent_child]
            newest_ns = edge.stamps_ns[-1]
            old = max(bisect.bisect_left(edge.stamps_ns, newest_ns - self._keep_ns), len(edge.stamps_ns) - MAX_SAMPLES)
            del edge.stamps_ns[:old], edge.T_parent_child[:old]

    def clear(self, after_ns: float = -math.inf) -> None:
        """Forgets the moving frames that have samples later than `after_ns`. Static ones are sent once, and stay."""
        with self._lock:
            self._edges = {
                child: edge for child, edge in self._edges.items() if edge.static or edge.stamps_ns[-1] <= after_ns
            }

    def lookup(self, target: str, source: str, time_ns: int = 0) -> np.ndarray:
        """`T_target_source` at a time; 0 means the latest that the whole chain has."""
        with self._lock:
            from_target, from_source = self.lineage(target), self.lineage(source)
            common = next((frame for frame in from_source if frame in from_target), None)
            try:
                if common is None:
                    raise MissingTransform("TF does not connect them")
                chains = [frames[: frames.index(common)] for frames in (from_target, from_source)]
                edges = [self._edges[child] for chain in chains for child in chain]
                time_ns = time_ns or min((edge.stamps_ns[-1] for edge in edges if not edge.static), default=0)
                T_common_target, T_common_source = (self._along(chain, time_ns) for chain in chains)
            except MissingTransform as error:
                raise MissingTransform(f"no transform from {source!r} to {target!r}: {error}", error.late_s) from None
        return inverse(T_common_target) @ T_common_source

    def _forget_stalest(self) -> None:
        moving = {child: edge.stamps_ns[-1] for child, edge in self._edges.items() if not edge.static}
        if moving:
            del self._edges[min(moving, key=moving.__getitem__)]

    def _along(self, chain: list[str], time_ns: int) -> np.ndarray:
        T = np.eye(4)
        for child in chain:
            T = self._at(child, time_ns) @ T
        return T

    def _at(self, child: str, time_ns: int) -> np.ndarray:
        edge = self._edges[child]
        stamps_ns = edge.stamps_ns
        if edge.static:
            return edge.T_parent_child[0]
        if not stamps_ns[0] <= time_ns <= stamps_ns[-1]:
            span = f"{stamps_ns[0] / 1e9:.3f} to {stamps_ns[-1] / 1e9:.3f} s"
            raise MissingTransform(
                f"{edge.parent!r} -> {child!r} is known for {span}, not at {time_ns / 1e9:.3f} s",
                max(stamps_ns[0] - time_ns, time_ns - stamps_ns[-1]) / 1e9,
            )
        after = bisect.bisect_left(stamps_ns, time_ns)
        if stamps_ns[after] == time_ns:
            return edge.T_parent_child[after]
        share = (time_ns - stamps_ns[after - 1]) / (stamps_ns[after] - stamps_ns[after - 1])
        return _between(edge.T_parent_child[after - 1], edge.T_parent_child[after], share)


def _between(T_start: np.ndarray, T_end: np.ndarray, share: float) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_matrix(T_start[:3, :3].T @ T_end[:3, :3]).as_rotvec()
    R = T_start[:3, :3] @ Rotation.from_rotvec(share * turn).as_matrix()
    return rigid(R, (1 - share) * T_start[:3, 3] + share * T_end[:3, 3])
