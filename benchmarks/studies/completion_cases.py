"""Completion on frozen cases: simulated scans whose whole surface is known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from tqdm import tqdm

from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.metrics import distances, gain, gap_scores, half_interval
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.files import reading
from pointtta_ros.settings import Settings, setting

CASE_FILES = ("test_objects.npz", "test_vehicles.npz")
WORSE_RATIO = 1.1
NOTE = (
    "cd_l1 is 1000 x the mean of the two mean nearest distances, with the object one unit across. "
    "Gains are against no adaptation on the same cases; ci is half of a 95% interval."
)


@dataclass(frozen=True)
class CaseSettings(Settings):
    every: int = setting(1, "Score every nth case.", low=1)
    boxes: str = setting("both", "Whether the box is given.", choices=("both", "given", "none"))

    @property
    def boxed(self) -> list[bool]:
        return {"both": [True, False], "given": [True], "none": [False]}[self.boxes]


@dataclass(frozen=True)
class CompletionCaseSettings(CaseSettings, CompletionSettings):
    pass


@dataclass(frozen=True)
class CompletionCase:
    """In the sensor's frame, except the truth, which is one unit across."""

    points: np.ndarray
    box: np.ndarray
    truth: np.ndarray
    T_object_sensor: np.ndarray  # with scale
    corrupted: bool = False  # with noise, strays, an occluder and an inexact box

    def gaps(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each of `points` to the truth, and back."""
        found = transformed(self.T_object_sensor, points)
        return distances(found, self.truth), distances(self.truth, found)

    def cd_l1(self, points: np.ndarray) -> float:
        return 1e3 * gap_scores(*self.gaps(points))["cd_l1"]


def read_case_sets(data: Path, every: int) -> dict[str, list[CompletionCase]]:
    paths = [data / name for name in CASE_FILES if (data / name).exists()] if data.is_dir() else [data]
    if not paths:
        raise InputError(f"{data} holds neither {' nor '.join(CASE_FILES)}")
    sets = {}
    for path in paths:
        with reading(path), np.load(path) as file:
            scans, truths = np.split(file["points"], file["start"][1:-1]), file["complete_x1024"] / 1024
            columns = (
                scans,
                file["box"],
                [truths[each] for each in file["shape"]],
                np.linalg.inv(file["T_sensor_object"]),
            )
            sets[path.stem] = list(map(CompletionCase, *columns, file.get("shifted", [False] * len(scans))))[::every]
    return sets


def compared(errors: np.ndarray, before: np.ndarray) -> dict[str, float]:
    """Paired figures of two methods on the same cases."""
    return {
        "cd_l1": errors.mean(),
        "cd_l1_ci": half_interval(errors),
        **gain(errors, before),
        "much_worse_share": (errors > WORSE_RATIO * before).mean(),
    }


def evaluate(data: Path, options: CompletionCaseSettings) -> list[Table]:
    from pointtta_ros.completion.completer import Completer

    settings = CompletionSettings(**options.as_dict(CompletionSettings))
    sets, adapting, plain = read_case_sets(data, options.every), Completer(settings), Completer(settings, steps=0)
    summary, details = [], []
    for name, cases in sets.items():
        for boxed in options.boxed:
            rows: list[dict[str, Any]] = []
            for case in tqdm(cases, name, leave=False, disable=None):
                box = case.box if boxed else None
                done = adapting.complete(case.points, box)
                astray, missed = case.gaps(done.points)
                scores = gap_scores(astray, missed)
                row = {"cd_l1": 1e3 * scores["cd_l1"]}
                row["unadapted_cd_l1"] = case.cd_l1(plain.complete(case.points, box).points)
                row["corrupted"] = bool(case.corrupted)
                row["f_score"] = scores["f_score"]
                row["confidence_rank"] = -spearmanr(done.confidence[done.inferred], astray[done.inferred])[0]
                rows.append(row)
            label = {"set": name, "box": "given" if boxed else "none"}
            columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
            means = {key: values.mean() for key, values in columns.items() if key != "corrupted"}
            summary.append(label | means | compared(columns["cd_l1"], columns["unadapted_cd_l1"]))
            details += [label | {"case": number * options.every} | row for number, row in enumerate(rows)]
    note = f"{NOTE} confidence_rank is Spearman's correlation of low confidence with error, within an object."
    by_scan = []
    for corrupted in sorted({row["corrupted"] for row in details}):
        after, before = np.array([(r["cd_l1"], r["unadapted_cd_l1"]) for r in details if r["corrupted"] == corrupted]).T
        by_scan.append(
            {"scans": "corrupted" if corrupted else "clean", "unadapted": before.mean()} | compared(after, before)
        )
    return [Table("Completion", summary, note), Table("By scan", by_scan), Table("Cases", details, detail=True)]
