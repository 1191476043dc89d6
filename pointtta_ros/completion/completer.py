"""The public face of completion: one object, a whole scan, or a stream of scans."""

import copy
import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from pointtta_ros.arguments import checked_array, checked_pose
from pointtta_ros.completion.extent import with_adapted_extents
from pointtta_ros.completion.inputs import checked_cloud
from pointtta_ros.completion.model.networks.network import SHIPPED_SMALL_WEIGHTS
from pointtta_ros.completion.model.object_model import ObjectModel
from pointtta_ros.completion.model.settings import ModelSettings
from pointtta_ros.completion.objects import OUTPUT_POINTS, ObjectScan, Shape
from pointtta_ros.completion.results import CATEGORIES, CompletedObject, SceneSummary
from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.scene.reading import ORIGIN, Scene, SceneReader, read_object
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.completion.scene.unexplained import unexplained_rows
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.completion.surfaces import Surface, assemble, point_counts
from pointtta_ros.completion.tracking.sightlines import depth_map
from pointtta_ros.completion.tracking.tracker import ObjectTracker
from pointtta_ros.completion.tracking.tracks import Track, scan_of
from pointtta_ros.completion.ways import Way, WayChoice
from pointtta_ros.errors import InputError

log = logging.getLogger(__name__)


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
        small_weights = self._settings.small_weights or str(SHIPPED_SMALL_WEIGHTS)
        self._small = ObjectModel(ModelSettings(device=str(self.device), weights=small_weights, steps=0))
        self.summary = SceneSummary()
        self._warned = {""}
        self._networks = SceneNetworks.load(self._settings.scene_weights)
        self._reader, self._tracker = SceneReader(self._networks, tracking=True), ObjectTracker()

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
        labels: ArrayLike | None = None,
        viewpoint: ArrayLike | None = ORIGIN,
        up: ArrayLike | None = None,
        T_base_sensor: ArrayLike | None = None,
    ) -> list[CompletedObject]:
        """Every object of a scan, nearest first. What is not given is found: `boxes` or `labels`, and `up`."""
        cloud = checked_cloud(points)
        scene = SceneReader(self._networks).read(cloud, self._settings, boxes, labels, viewpoint, up, T_base_sensor)
        choice = self._way_choice()
        ways = [choice.way(segment, segment.categories, budgeted=False) for segment in scene.segments]
        depths = _depths(scene) if Way.EXTENT in ways else None
        shapes, network_s = self._run([scan_of(segment) for segment in scene.segments], ways, depths)
        counts = self._counts(scene, scene.segments, [segment.size_m for segment in scene.segments])
        objects = [
            self._result(cloud, scene.scan.T_scan_level, segment, shapes[i], counts[i], id=i + 1)
            for i, segment in enumerate(scene.segments)
        ]
        self._summarise(cloud, scene, objects, ways, network_s)
        return objects

    def track(
        self,
        points: ArrayLike,
        stamp_s: float,
        T_world_sensor: ArrayLike | None = None,
        boxes: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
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
        if up is None and T_base_sensor is None and T_world_scan is not None:
            self._reader.expect_up(T_world_scan[2, :3])
        scene = self._reader.read(cloud, settings, boxes, labels, viewpoint, up, T_base_sensor)
        depths = _depths(scene)
        searched = boxes is None and labels is None
        tracks = self._tracker.update(
            scene.scan, scene.segments, stamp_s, T_world_scan, depths, settings.track_timeout_s, searched
        )

        choice = self._way_choice()
        wanted = {track: choice.way(track.segment, track.categories, budgeted=True) for track in tracks}
        ways = self._tracker.schedule(wanted, settings.refresh_objects if refresh is None else refresh)
        scans = {track: track.scan(settings.fused_views) for track in ways}
        shapes, network_s = self._run(list(scans.values()), list(ways.values()), depths)
        if settings.continual:
            network_s += self._learn({track: scans[track] for track, way in ways.items() if way is not Way.SMALL})
        for (track, way), shape in zip(ways.items(), shapes, strict=True):
            track.take(shape, way is not Way.SMALL, settings.fused_views)
        for track in self._tracker.tracks:
            if not track.missed:
                track.remember(settings.fused_views)

        if searched:
            coasting = self._tracker.coasting(tracks, settings.track_timeout_s, settings.min_score)
            tracks += coasting[: settings.max_objects - len(tracks)]
            tracks.sort(key=lambda track: track.segment.range_m)
        counts = self._counts(scene, [track.segment for track in tracks], [track.size_m for track in tracks])
        objects = [
            self._tracked_result(cloud, scene.scan.T_scan_level, track, count)
            for track, count in zip(tracks, counts, strict=True)
        ]
        self._summarise(cloud, scene, objects, list(ways.values()), network_s)
        return objects

    def reset(self) -> None:
        """Ends all tracks, and forgets the sensor's mount and what continual adaptation has learnt."""
        self._reader = SceneReader(self._networks, tracking=True)
        self._tracker.reset()
        self.model.reset()

    def save(self, path: str | Path) -> None:
        """Writes the weights, with what continual adaptation has learnt; the setting `weights` loads them."""
        self.model.save(path)

    def warm_up(self) -> None:
        """Compiles and captures now what the first frames would otherwise wait for."""
        from pointtta_ros.completion.simulation.scenes import street, table_top

        self.model.warm_up()
        self._small.warm_up()
        trial = copy.copy(self)
        trial._settings = CompletionSettings(steps=self._settings.steps, mesh=self._settings.mesh)
        table, road = table_top(objects=1, points=8000), street(objects=2, points=8000).frame(0)
        trial._reader, trial._tracker = SceneReader(self._networks, tracking=True), ObjectTracker()
        for index, dtype in enumerate((np.float32, np.float64)):
            frame = table.frame(index)
            for each in trial.track(frame.points.astype(dtype), frame.stamp_s):
                _ = each.collision_shape.faces, each.covariance, each.carried(frame.labels)
        for given in ({}, {"boxes": road.boxes}, {"labels": road.labels + 1}, {"viewpoint": None}):
            trial._reader = SceneReader(self._networks, tracking=True)
            trial.track(road.points, road.stamp_s, refresh=0, **given)

    def _way_choice(self) -> WayChoice:
        return WayChoice.of(self._settings, self.device.type == "cuda", self.model.may_adapt_extent)

    def _run(self, scans: list[ObjectScan], ways: list[Way], depths: np.ndarray | None) -> tuple[list[Shape], float]:
        began = time.perf_counter()
        of_way = {way: [scan for scan, own in zip(scans, ways, strict=True) if own is way] for way in Way}
        shapes = {
            Way.SMALL: iter(self._small.complete(of_way[Way.SMALL])),
            Way.LARGE: iter(self.model.complete(of_way[Way.LARGE])),
            Way.EXTENT: iter(with_adapted_extents(self.model, of_way[Way.EXTENT], depths)),
        }
        return [next(shapes[way]) for way in ways], time.perf_counter() - began

    def _learn(self, scans: dict[Track, ObjectScan]) -> float:
        began = time.perf_counter()
        lessons = [(track, views, later) for track, later in scans.items() if len(views := track.lesson(later)) > 1]
        if lessons:  # one a frame, shared out among the objects
            track, earlier, later = min(lessons, key=lambda lesson: lesson[0].lessons_given)
            self.model.learn(track.id, earlier, later)
            track.lessons_given += 1
        return time.perf_counter() - began

    def _counts(self, scene: Scene, segments: list[Segment], diagonals_m: list[float]) -> list[int]:
        cap = self._settings.max_output_points
        return [min(cap, OUTPUT_POINTS)] if scene.whole and segments else point_counts(segments, diagonals_m, cap)

    def _summarise(
        self, cloud: np.ndarray, scene: Scene, objects: list[CompletedObject], ways: list[Way], network_s: float
    ) -> None:
        if scene.warning not in self._warned:
            self._warned.add(scene.warning)
            log.warning("%s", scene.warning)
        support, up = "ground" if scene.supported else "none", tuple(scene.scan.T_scan_level[:3, 2].tolist())
        rows, spent = unexplained_rows(len(cloud), scene, objects), sum(way.cost for way in ways)
        self.summary = SceneSummary(
            len(objects),
            len(ways),
            dict(scene.skipped),
            support,
            up,
            network_s,
            spent,
            scene.warning,
            rows,
            scene.tables,
        )

    def _result(
        self, cloud: np.ndarray, T_scan_level: np.ndarray, segment: Segment, shape: Shape, count: int, id: int = 0
    ) -> CompletedObject:
        surface, mesh, category = (
            Surface.of(shape, segment),
            self._settings.mesh,
            CATEGORIES[segment.categories.argmax()],
        )
        return assemble(
            cloud,
            segment,
            surface,
            surface.box,
            T_scan_level,
            np.eye(4),
            count,
            mesh,
            segment.score,
            id=id,
            category=category,
        )

    def _tracked_result(self, cloud: np.ndarray, T_scan_level: np.ndarray, track: Track, count: int) -> CompletedObject:
        segment, surface, score = track.segment, track.surface, track.score
        assert surface is not None
        if track.missed:
            segment = replace(segment, points=segment.points[:0], rows=segment.rows[:0], all_rows=segment.all_rows[:0])
            score = track.faded_score(self._tracker.clock_s, self._settings.track_timeout_s)
        velocity_m_s, velocity_sigma_m_s = self._tracker.velocity_of(track)
        return assemble(
            cloud,
            segment,
            surface,
            track.headed_box(),
            T_scan_level,
            track.coasted(self._tracker.clock_s) @ track.T_track_shape,
            count,
            self._settings.mesh,
            score,
            id=track.id,
            category=track.category,
            refreshed=track.frames_carried == 0 and not track.missed,
            views=track.views_used,
            velocity_m_s=velocity_m_s,
            velocity_sigma_m_s=velocity_sigma_m_s,
        )


def _depths(scene: Scene) -> np.ndarray | None:
    return depth_map(scene.scan.points) if scene.scan.sensor_known and not scene.whole else None
