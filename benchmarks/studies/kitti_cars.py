"""Real cars have no true surface, but other frames of the same track saw more of it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pointtta_ros.completion.boxes import box_pose
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.metrics import distances, gain
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.transforms import inverse, transformed
from pointtta_ros.io.files import reading
from pointtta_ros.settings import setting

_GROUND_M = 0.2  # above a box's bottom
_LEAST_POINTS = 50
_POINTS_PER_OTHER_FRAME = 200
_NOTE = (
    "The mean distance from the same track's points in other frames to each result, all in the labelled box's frame. "
    "by_track weighs the vehicles equally; gains are against the plain completion, and ci is half of a 95% interval."
)


@dataclass(frozen=True)
class CarSettings(CompletionSettings):
    every: int = setting(1, "Score every nth crop.", low=1)


def evaluate(data: Path, options: CarSettings) -> list[Table]:
    """`data` is an .npz file of crops: points, start, box, track."""
    from pointtta_ros.completion.completer import Completer

    with reading(data), np.load(data) as file:
        crops, boxes, tracks = np.split(file["points"][:, :3], file["start"][1:-1]), file["box"], file["track"]
    crops = [crop[crop[:, 2] > box[2] - box[5] / 2 + _GROUND_M] for crop, box in zip(crops, boxes, strict=True)]
    T_box_scan, rng = [inverse(box_pose(box)) for box in boxes], np.random.default_rng(0)
    in_box = [transformed(T, crop) for T, crop in zip(T_box_scan, crops, strict=True)]
    thinned = [rng.permutation(points)[:_POINTS_PER_OTHER_FRAME] for points in in_box]
    scored = [i for i, crop in enumerate(crops) if len(crop) >= _LEAST_POINTS and (tracks == tracks[i]).sum() > 1]
    if not (scored := scored[:: options.every]):
        raise InputError(f"{data} holds no crop of {_LEAST_POINTS} points whose track has other frames")

    settings = CompletionSettings(**options.as_dict(CompletionSettings))
    completers = {"plain": Completer(settings, steps=0), "adapted": Completer(settings)}
    distances_mm: dict[tuple[str, str], list[float]] = {}
    for i in tqdm(scored, "cars", leave=False, disable=None):
        others = np.concatenate([thinned[j] for j in np.flatnonzero(tracks == tracks[i]) if j != i])
        mirrored = np.concatenate([in_box[i], in_box[i] * (1, -1, 1)])
        results = {
            ("the scan alone", "given"): in_box[i],
            ("mirrored across", "given"): mirrored,
            ("mirrored across and along", "given"): np.concatenate([mirrored, mirrored * (-1, 1, 1)]),
        }
        for given, box in (("given", boxes[i]), ("none", None)):
            for name, completer in completers.items():
                results[name, given] = transformed(T_box_scan[i], completer.complete(crops[i], box).points)
        for key, points in results.items():
            distances_mm.setdefault(key, []).append(1e3 * distances(others, points).mean())

    rows = []
    for (name, given), values in distances_mm.items():
        own, plain, track = np.array(values), np.array(distances_mm["plain", given]), tracks[scored]
        row = {"result": name, "box": given, "crops": len(own), "distance_mm": own.mean()}
        row["by_track_mm"] = np.mean([own[track == each].mean() for each in np.unique(track)])
        if name == "adapted":
            row |= gain(own, plain)
        rows.append(row)
    return [Table("Real cars", rows, _NOTE)]
