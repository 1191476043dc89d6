"""Scoring completion on a user's recording."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.metrics import distances
from pointtta_ros.evaluation.recordings.scoring import Scorer, mean, percentile
from pointtta_ros.evaluation.recordings.self_checks import Churn, in_free_space
from pointtta_ros.evaluation.recordings.settings import CompletionScoringSettings
from pointtta_ros.evaluation.recordings.truth import BOX_TYPES, GroundTruth
from pointtta_ros.evaluation.recordings.verdicts import COMPLETION
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.transforms import inverse, transformed
from pointtta_ros.streams.replay.label_files import TrueBox, read_boxes
from pointtta_ros.streams.replay.run import Step
from pointtta_ros.streams.replay.sources import Source, open_source
from pointtta_ros.streams.views import TRUTH, Layer, View, box_layer, completion_view, thinning

if TYPE_CHECKING:
    from pointtta_ros.completion.results import CompletedObject
    from pointtta_ros.streams.completion import CompletionStream
    from pointtta_ros.streams.completion_frame import CompletionFrame

FREE_SPACE_TOLERANCE = 0.03  # of an object's longest side
CHECKED_POINTS = 500  # of each object
HELD_OUT_SHARE, HELD_OUT_MIN_POINTS = 0.3, 100
LOW_SCORE = 0.5
SCENE_SHARES = ("unexplained_share", "low_score_share", "free_space_share", "new_id_share")
TRUTH_REACH = 1.5  # true surface counts as an object's within its box grown this much

log = logging.getLogger(__name__)


def evaluate(data: Path, options: CompletionScoringSettings) -> list[Table | View]:
    from pointtta_ros.streams.completion import CompletionStream

    is_given = options.boxes or options.truth_frame or options.truth_topic or options.truth_cloud
    if not is_given and (data / "boxes.csv").is_file():
        options = options.replace(boxes=data / "boxes.csv")
        log.info("scoring against %s", options.boxes)
    with open_source(data, options) as source:
        return CompletionScorer(source, CompletionStream(options), options).run()


class CompletionScorer(Scorer):
    errors = ("hit_share", "centre_error_m", "chamfer_mm")
    checks = ("scene_doubt",)
    scores = COMPLETION

    def __init__(self, source: Source, stream: "CompletionStream", settings: CompletionScoringSettings) -> None:
        truth = GroundTruth(settings, source, BOX_TYPES)
        super().__init__(source, stream, truth, truth.is_given or bool(settings.boxes))
        self._completer = stream.completer
        self._labels = read_boxes(settings.boxes, settings.cloud_units) if settings.boxes else None
        self._box_rows: list[dict[str, Any]] = []
        self._ids_of_tracks: dict[str, int] = {}
        self._churn, self._sizes_m = Churn(), list[float]()
        self._boxes: list[TrueBox] = []
        self._surface: np.ndarray | None = None

    def score(self, step: Step) -> dict[str, Any]:
        frame: CompletionFrame = step.frame
        objects = [each for each in frame.objects if each.inferred.any()]
        row: dict[str, Any] = {"objects": len(frame.objects)} | _scene_shares(frame)
        self._sizes_m += [each.box[3:6].max() for each in objects]
        self._boxes = self._scored_boxes(step)
        if self._boxes:
            row |= self._score_boxes(step)
        self._surface = self.truth.surface(step.inputs)
        if self._surface is not None:
            row |= _score_surface(objects, self._surface)
        if objects and not self.has_truth:
            row |= self._held_out(frame, objects, step.arrival.index)
        if objects and frame.viewpoint is not None:
            row["free_space_share"] = _free_space_share(objects, frame.cloud.points, frame.viewpoint)
        if self.source.is_sequence:
            centres = {each.id: each.T_scan_object[:3, 3] for each in objects}
            row["jitter_mm"] = 1000 * self.jitter.add(step.arrival.stamp_ns / 1e9, centres, frame.T_world_cloud)
            row["new_id_share"] = self._churn.add(centres)
        doubt = np.nan_to_num([row.get(name, 0.0) for name in SCENE_SHARES]).mean() if objects else 1.0
        return row | {"scene_doubt": float(doubt)}

    def view(self, title: str, step: Step) -> View:
        view, layers = completion_view(title, step.frame), []
        if sized := [(box.T_cloud_box, box.size) for box in self._boxes if box.size is not None]:
            layers.append(box_layer("true boxes", [T for T, _ in sized], [size for _, size in sized], TRUTH))
        if self._surface is not None:
            layers.append(Layer("truth", self._surface[thinning(len(self._surface), 15_000)], TRUTH, size=0.7))
        return replace(view, layers=[*view.layers, *layers], focus=layers[0].vertices if sized else view.focus)

    def summary(self) -> dict[str, Any]:
        names = ["objects", "chamfer_mm", "scan_chamfer_mm", "accuracy_mm", "completeness_mm"]
        names += ["held_out_mm", "scan_held_out_mm", "free_space_share", "jitter_mm"]
        names += ["unexplained_points", "unexplained_share", "low_score_share"]
        means = {name: mean(self.column(name)) for name in names if len(self.column(name))}
        means |= {"object_size_m": percentile(self._sizes_m, 50)} if self._sizes_m else {}
        means |= {} if np.isnan(churn := self._churn.share) else {"track_churn_share": churn}
        return (_box_summary(self._box_rows) if self._box_rows else {}) | means

    def more_tables(self) -> list[Table]:
        kinds = sorted({row["class"] for row in self._box_rows})
        by_class = [{"class": kind} | _box_summary([r for r in self._box_rows if r["class"] == kind]) for kind in kinds]
        tables = [Table("By class", by_class)] if len(kinds) > 1 else []
        return [*tables, Table("Boxes", self._box_rows, detail=True)] if kinds else []

    def _scored_boxes(self, step: Step) -> list[TrueBox]:
        cloud, settings = step.frame.cloud, self.settings
        boxes = self.truth.boxes(step.inputs) + (
            [self._labels[0][row] for row in self._labels[1](step.arrival)] if self._labels else []
        )
        classes = {kind.strip().lower() for each in settings.classes for kind in each.split(",")}
        kept = [
            box
            for box in boxes
            if not classes or box.kind.lower() in classes
            if box.size is None or _inside(cloud.points, box.T_cloud_box, box.size).sum() >= settings.min_truth_points
        ]
        if boxes and not kept:
            kinds = ", ".join(sorted({box.kind for box in boxes}))
            self.truth.gap = f"no true box ({kinds}) is among classes and holds min_truth_points measured points"
        return kept

    def _score_boxes(self, step: Step) -> dict[str, Any]:
        from scipy.optimize import linear_sum_assignment

        objects, boxes = step.frame.objects, self._boxes
        centres = np.reshape([each.T_scan_object[:3, 3] for each in objects], (-1, 3))
        apart_m = np.array([np.linalg.norm(centres - box.T_cloud_box[:3, 3], axis=1) for box in boxes])
        own_reach_m = np.array([np.linalg.norm(each.box[3:6]) / 2 for each in objects])
        reach_m = [
            own_reach_m if box.size is None else np.full(len(objects), np.linalg.norm(box.size) / 2) for box in boxes
        ]
        is_near = apart_m <= np.maximum(reach_m, self.settings.hit_distance_m)
        pairs = dict(zip(*linear_sum_assignment(np.where(is_near, apart_m, 1e9)), strict=True))
        rows = []
        for index, box in enumerate(boxes):
            row = {"frame": step.arrival.index, "class": box.kind, "track": box.track, "found": 0, "hit": 0}
            if index in pairs and is_near[index, pairs[index]]:
                row |= self._compare(box, objects[pairs[index]], apart_m[index, pairs[index]])
            rows.append(row)
        self._box_rows += rows
        errors_m = [row.get("centre_error_m", np.nan) for row in rows]
        return {
            "true_boxes": len(rows),
            "hit_share": mean(row["hit"] for row in rows),
            "centre_error_m": mean(errors_m),
        }

    def _compare(self, box: TrueBox, found: "CompletedObject", apart_m: float) -> dict[str, Any]:
        row = {"found": 1, "hit": int(apart_m <= self.settings.hit_distance_m), "centre_error_m": apart_m}
        if box.track and self.source.is_sequence:
            row["id_switch"] = int(self._ids_of_tracks.get(box.track, found.id) != found.id)
            self._ids_of_tracks[box.track] = found.id
        if box.size is not None:
            # A box is the same after a half turn, and after a quarter turn that swaps length and width.
            x, y = box.T_cloud_box[:3, :2].T @ found.T_scan_object[:3, 0]
            is_swapped = (box.size[0] >= box.size[1]) != (found.box[3] >= found.box[4])
            row["size_error_m"] = np.abs(found.box[[4, 3, 5] if is_swapped else [3, 4, 5]] - box.size).mean()
            row["yaw_error_deg"] = np.degrees(np.arctan2(*np.abs([x, y] if is_swapped else [y, x])))
        return row

    def _held_out(self, frame: "CompletionFrame", objects: list["CompletedObject"], index: int) -> dict[str, float]:
        """One object a frame is completed again without one side of its scan, which the result should then cover."""
        objects = [each for each in objects if len(each.scan_rows) >= HELD_OUT_MIN_POINTS]
        if not objects:
            return {}
        rng = np.random.default_rng(index)
        chosen = objects[rng.integers(len(objects))]
        scan, R_scan_object, angle = (
            frame.cloud.points[chosen.scan_rows],
            chosen.T_scan_object[:3, :3],
            rng.uniform(0, 7),
        )
        along = scan @ (R_scan_object @ [np.cos(angle), np.sin(angle), 0])
        is_held = along >= np.quantile(along, 1 - HELD_OUT_SHARE)
        eye = np.zeros(3) if frame.viewpoint is None else frame.viewpoint
        try:
            again = self._completer.complete(scan[~is_held], viewpoint=eye, up=R_scan_object[:, 2])
        except InputError:
            return {}
        return {
            "held_out_mm": 1000 * distances(scan[is_held], again.points).mean(),
            "scan_held_out_mm": 1000 * distances(scan[is_held], scan[~is_held]).mean(),
        }


def _scene_shares(frame: "CompletionFrame") -> dict[str, float]:
    left, explained = len(frame.summary.unexplained_rows), sum(int(each.in_box.sum()) for each in frame.objects)
    return {
        "unexplained_points": left,
        "unexplained_share": left / max(left + explained, 1),
        "low_score_share": mean(each.score < LOW_SCORE for each in frame.objects),
    }


def _inside(points: np.ndarray, T_cloud_box: np.ndarray, size: np.ndarray) -> np.ndarray:
    inside = np.abs(points[:, 0] - T_cloud_box[0, 3]) <= np.linalg.norm(size) / 2
    inside[inside] = (np.abs(transformed(inverse(T_cloud_box), points[inside])) <= size / 2).all(axis=1)
    return inside


def _box_summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    summary = {
        "true_boxes": len(rows),
        **{f"{name}_share": mean(row[name] for row in rows) for name in ("found", "hit")},
    }
    for name in ("centre_error_m", "size_error_m", "yaw_error_deg"):
        summary[name] = percentile((row.get(name, np.nan) for row in rows), 50)
    if any("id_switch" in row for row in rows):
        summary["id_switches"] = sum(row.get("id_switch", 0) for row in rows)
    return summary


def _score_surface(objects: list["CompletedObject"], surface: np.ndarray) -> dict[str, float]:
    """Against the true surface near the objects, so that the truth may be a map with the ground in it."""
    if not objects:
        return {"chamfer_mm": np.nan}
    is_near = np.any([_inside(surface, each.T_scan_object, TRUTH_REACH * each.box[3:6]) for each in objects], axis=0)
    near = surface[is_near] if is_near.any() else surface
    near = near[thinning(len(near))]
    points, inferred = (np.concatenate([getattr(each, name) for each in objects]) for name in ("points", "inferred"))
    apart_mm = 1000 * distances(points, surface)
    accuracy_mm, completeness_mm = apart_mm.mean(), 1000 * distances(near, points).mean()
    row = {
        "chamfer_mm": (accuracy_mm + completeness_mm) / 2,
        "accuracy_mm": accuracy_mm,
        "completeness_mm": completeness_mm,
    }
    if not inferred.all():
        row["scan_chamfer_mm"] = (apart_mm[~inferred].mean() + 1000 * distances(near, points[~inferred]).mean()) / 2
    return row


def _free_space_share(objects: list["CompletedObject"], scan: np.ndarray, eye: np.ndarray) -> float:
    samples = [(points := each.points[each.inferred])[thinning(len(points), CHECKED_POINTS)] for each in objects]
    tolerances_m = np.repeat([FREE_SPACE_TOLERANCE * each.box[3:6].max() for each in objects], list(map(len, samples)))
    return float(in_free_space(np.concatenate(samples), scan, eye, tolerances_m).mean())
