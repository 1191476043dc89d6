"""The public face of completion: one object, a whole scan, or a stream of scans."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from pointtta_ros.arguments import checked_array, checked_pose
from pointtta_ros.completion.inputs import checked_cloud
from pointtta_ros.completion.model import ObjectModel
from pointtta_ros.completion.objects import OUTPUT_POINTS, ObjectScan, Shape
from pointtta_ros.completion.results import CompletedObject, SceneSummary
from pointtta_ros.completion.scene.reading import ORIGIN, Scene, read_object, read_scene
from pointtta_ros.completion.scene.rough_boxes import rough_box
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.completion.scene.tracker import Tracker
from pointtta_ros.completion.scene.tracks import Track, scan_of
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.completion.surfaces import Surface, assemble, point_counts, uncompleted
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.sightlines import depth_map


class Completer:
    """Completes the hidden side of objects. Keywords are the fields of `CompletionSettings`.

    Points are N x 3, in metres; NaN, infinite and all-zero rows are ignored. Results are in the points' frame.
    `viewpoint` is where the sensor stood, or None if that is unknown. Use one `Completer` from one thread at a time.
    """

    def __init__(self, settings: CompletionSettings | None = None, **changes: Any) -> None:
        if not isinstance(settings, CompletionSettings | None):
            raise InputError(f"settings are given by name, as in Completer(device='cpu'), not as {settings!r}")
        self._settings = (settings or CompletionSettings()).replace(**changes)
        self.model = ObjectModel(self._settings)
        self.summary = SceneSummary()
        self._tracker = Tracker()

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def settings(self) -> CompletionSettings:
        return self._settings

    def configure(self, settings: CompletionSettings) -> None:
        """Takes new values of the settings that may change while running."""
        for name, spec in CompletionSettings.specs().items():
            if not spec.live and getattr(settings, name) != getattr(self._settings, name):
                raise InputError(f"{name} cannot change in a running Completer; make a new one")
        self.model.configure(settings)
        self._settings = settings

    def complete(
        self,
        points: ArrayLike,
        box: ArrayLike | None = None,
        *,
        viewpoint: ArrayLike | None = ORIGIN,
        up: ArrayLike | None = None,
    ) -> CompletedObject:
        """All of `points` are one object, with z up unless `up` or the box's quaternion says otherwise."""
        cloud = checked_cloud(points)
        segment, T_scan_level = read_object(cloud, box, viewpoint, up)
        (shape,) = self.model.complete([scan_of(segment)])
        return self._result(cloud, T_scan_level, segment, shape, OUTPUT_POINTS)

    def complete_scene(
        self,
        points: ArrayLike,
        boxes: ArrayLike | None = None,
        *,
        viewpoint: ArrayLike | None = ORIGIN,
        up: ArrayLike | None = None,
        T_base_sensor: ArrayLike | None = None,
    ) -> list[CompletedObject]:
        """Every object of a scan, nearest first. Without `boxes` they are found; without `up`, so is that."""
        cloud = checked_cloud(points)
        scene = read_scene(cloud, self._settings, boxes, viewpoint, up, T_base_sensor)
        shapes, network_s = self._run([scan_of(segment) for segment in scene.segments])
        counts = self._counts(scene, [segment.size_m for segment in scene.segments])
        self.summary = scene.summary(len(shapes), network_s, len(shapes))
        return [
            self._result(cloud, scene.scan.T_scan_level, segment, shapes[i], counts[i], id=i + 1)
            for i, segment in enumerate(scene.segments)
        ]

    def track(
        self,
        points: ArrayLike,
        stamp_s: float,
        T_world_sensor: ArrayLike | None = None,
        boxes: ArrayLike | None = None,
        *,
        viewpoint: ArrayLike | None = ORIGIN,
        up: ArrayLike | None = None,
        T_base_sensor: ArrayLike | None = None,
        refresh: float | None = None,
    ) -> list[CompletedObject]:
        """`complete_scene` for a stream: ids last, earlier scans are fused in, and completions are carried along.

        `refresh` takes the place of the setting `refresh_objects` for this frame. A jump in time ends all tracks.
        """
        settings, cloud = self._settings, checked_cloud(points)
        stamp_s = float(checked_array("stamp_s", stamp_s, ()))
        T_world_scan = None if T_world_sensor is None else checked_pose("T_world_sensor", T_world_sensor)
        if refresh is not None:
            refresh = settings.specs()["refresh_objects"].checked("refresh", refresh)
        scene = read_scene(cloud, settings, boxes, viewpoint, up, T_base_sensor, T_world_scan)
        depths = (
            depth_map(scene.scan.points)
            if scene.segments and scene.scan.sensor_known and not scene.segments[0].eye.any()
            else None
        )
        tracks = self._tracker.update(
            scene.scan, scene.segments, stamp_s, T_world_scan, depths, settings.track_timeout_s
        )

        budget = settings.refresh_objects if refresh is None else refresh
        chosen, adapt, spent = self._tracker.schedule(tracks, budget, settings.steps)
        scans = [track.scan(settings.fused_views) for track in chosen]
        shapes, network_s = self._run(scans, adapt)
        if settings.continual and adapt:
            network_s += self._learn(chosen, scans)
        for track, shape in zip(chosen, shapes, strict=True):
            track.take(shape, adapt and settings.steps > 0, settings.fused_views)
        for track in tracks:
            track.remember(settings.fused_views)

        self.summary = scene.summary(len(chosen), network_s, spent)
        counts = self._counts(scene, [track.size_m for track in tracks])
        return [
            self._tracked_result(cloud, scene.scan.T_scan_level, track, count)
            for track, count in zip(tracks, counts, strict=True)
        ]

    def reset(self) -> None:
        """Ends all tracks, and forgets what continual adaptation has learnt."""
        self._tracker.reset()
        self.model.reset()

    def save(self, path: str | Path) -> None:
        """Writes the weights, with what continual adaptation has learnt; the setting `weights` loads them."""
        self.model.save(path)

    def warm_up(self) -> None:
        """Compiles and captures now what the first frames would otherwise wait for."""
        from pointtta_ros.completion.simulation.scenes import street, table_top

        self.model.warm_up()
        kept = self._settings, self._tracker, self.summary
        self._settings, self._tracker = CompletionSettings(steps=kept[0].steps, mesh=kept[0].mesh), Tracker()
        try:
            scene = table_top(objects=1, points=8000)
            for index, dtype in enumerate((np.float32, np.float64)):
                frame = scene.frame(index)
                self.track(frame.points.astype(dtype), frame.stamp_s)
            road = street(objects=2, points=8000).frame(0)
            for boxes in (None, road.boxes):
                self.track(road.points, road.stamp_s, boxes=boxes, refresh=0)
        finally:
            self._settings, self._tracker, self.summary = kept

    def _run(self, scans: list[ObjectScan], adapt: bool = True) -> tuple[list[Shape], float]:
        began = time.perf_counter()
        shapes = self.model.complete(scans, steps=None if adapt else 0) if scans else []
        return shapes, time.perf_counter() - began

    def _learn(self, tracks: list[Track], scans: list[ObjectScan]) -> float:
        began = time.perf_counter()
        pairs = zip(tracks, scans, strict=True)
        lessons = [(track, earlier, later) for track, later in pairs if len(earlier := track.lesson(later)) > 1]
        if lessons:  # one a frame, shared out among the objects
            track, earlier, later = min(lessons, key=lambda lesson: lesson[0].lessons_given)
            self.model.learn(track.id, earlier, later)
            track.lessons_given += 1
        return time.perf_counter() - began

    def _counts(self, scene: Scene, diagonals_m: list[float]) -> list[int]:
        cap = self._settings.max_output_points
        return [min(cap, OUTPUT_POINTS)] if scene.whole else point_counts(scene.segments, diagonals_m, cap)

    def _result(
        self, cloud: np.ndarray, T_scan_level: np.ndarray, segment: Segment, shape: Shape, count: int, id: int = 0
    ) -> CompletedObject:
        surface = Surface.of(shape, segment)
        return assemble(cloud, segment, surface, T_scan_level, np.eye(4), count, self._settings.mesh, id=id)

    def _tracked_result(self, cloud: np.ndarray, T_scan_level: np.ndarray, track: Track, count: int) -> CompletedObject:
        segment, surface = track.segment, track.surface
        if surface is None:
            return uncompleted(cloud, segment, rough_box(segment), T_scan_level, count, track.id)
        T_level_shape = track.T_level_track @ track.T_track_shape
        return assemble(
            cloud,
            segment,
            surface,
            T_scan_level,
            T_level_shape,
            count,
            self._settings.mesh,
            id=track.id,
            refreshed=track.frames_carried == 0,
            views=track.views_used,
        )
