"""Completion of real depth frames whose objects have masks and true meshes.

Each .npz has `depth_mm`, `K`, `instance` (i + 1 on object i), `object` and `T_camera_object`, and `meshes/` beside it
has a PLY file for each name in `object`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from benchmarks.studies.completion_cases import WORSE_RATIO
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.evaluation.metrics import distances, gain
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.meshes import read_mesh

F_SCORE_M = 0.005
PILES = "icbin"


class DepthFrame(NamedTuple):
    kind: str
    depth_mm: np.ndarray
    K: np.ndarray
    mask: np.ndarray
    surfaces: list[np.ndarray]

    def cloud(self) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.nonzero(self.depth_mm)
        rays = np.c_[columns, rows, np.ones(len(rows))] @ np.linalg.inv(self.K).T
        return rays * self.depth_mm[rows, columns, None] / 1000, self.mask[rows, columns]


def read_frames(data: Path) -> Iterator[DepthFrame]:
    for path in sorted(data.rglob("*.npz")):
        with np.load(path) as file:
            meshes = [read_mesh(path.parent / "meshes" / f"{name}.ply", "m") for name in file["object"]]
            samples = [sample_surface(each.vertices, each.faces, 16384, np.random.default_rng(0))[0] for each in meshes]
            surfaces = list(map(transformed, file["T_camera_object"], samples))
            kind = "pile" if path.parent.name == PILES else "table"
            yield DepthFrame(kind, file["depth_mm"], file["K"], file["instance"], surfaces)


def surface_scores(points: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    astray, missed = distances(points, truth), distances(truth, points)
    precision, recall = (astray < F_SCORE_M).mean(), (missed < F_SCORE_M).mean()
    return {
        "chamfer_mm": 500 * (astray.mean() + missed.mean()),
        "f_score": 2 * precision * recall / (precision + recall + 1e-9),
    }


def evaluate(data: Path, options: CompletionSettings) -> list[Table]:
    from pointtta_ros.completion.completer import Completer

    completers, rows = (Completer(options), Completer(options, steps=0)), list[dict[str, Any]]()
    for frame in read_frames(data):
        points, labels = frame.cloud()
        for done, plain in zip(*(each.complete_scene(points, labels=labels) for each in completers), strict=True):
            assert done.label is not None
            truth, shape = frame.surfaces[done.label - 1], done.collision_shape
            row = surface_scores(done.points, truth) | {
                "unadapted_mm": surface_scores(plain.points, truth)["chamfer_mm"]
            }
            row["held_share"] = shape.contains(truth).mean()
            row["volume_ratio"] = ConvexHull(shape.vertices).volume / ConvexHull(truth).volume
            rows.append({"kind": frame.kind, **row})
    summary = []
    for kind in sorted({row["kind"] for row in rows}):
        columns = {name: np.array([row[name] for row in rows if row["kind"] == kind]) for name in list(rows[0])[1:]}
        after, before = columns["chamfer_mm"], columns["unadapted_mm"]
        means = {name: values.mean() for name, values in columns.items()} | gain(after, before)
        summary.append(
            {"kind": kind, "objects": len(after), **means, "much_worse": (after > WORSE_RATIO * before).sum()}
        )
    note = "Means over objects. A collision shape holds that share of the true surface, in that many true convex hulls."
    return [Table("Depth frames", summary, note), Table("Objects", rows, detail=True)]
