"""Scoring a replay: a row for each frame, a summary, the reasons for refusals, and the best and worst frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.recordings.self_checks import Jitter
from pointtta_ros.evaluation.recordings.truth import GroundTruth
from pointtta_ros.evaluation.recordings.verdicts import Score, verdicts
from pointtta_ros.evaluation.results.comparison import Interrupted
from pointtta_ros.evaluation.results.tables import Table, as_text
from pointtta_ros.io.pointcloud2 import Cloud
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.registration.corruptions import corrupt
from pointtta_ros.streams.inputs import Inputs
from pointtta_ros.streams.replay.run import Step, replay
from pointtta_ros.streams.replay.sources import Source
from pointtta_ros.streams.synchroniser import Arrival
from pointtta_ros.streams.views import View

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream


def known(values: Iterable[Any]) -> np.ndarray:
    numbers = np.array(list(values), float)
    return numbers[~np.isnan(numbers)]


def mean(values: Iterable[Any]) -> float:
    return float(numbers.mean()) if len(numbers := known(values)) else np.nan


def percentile(values: Iterable[Any], percent: float) -> float:
    return float(np.percentile(numbers, percent)) if len(numbers := known(values)) else np.nan


class Scorer(ABC):
    errors: tuple[str, ...]  # columns that need truth, the most telling first
    checks: tuple[str, ...]  # columns that need none
    scores: Mapping[str, Score]

    def __init__(self, source: Source, stream: "Stream", truth: GroundTruth, has_truth: bool) -> None:
        self.source, self.stream, self.settings, self.truth = source, stream, stream.settings, truth
        self.has_truth = has_truth
        self.rows: list[dict[str, Any]] = []
        self.jitter = Jitter()
        self._ranked_by: list[str] = []
        self._shown: dict[str, tuple[tuple[float, ...], View]] = {}
        self._start_ns: int | None = None

    @abstractmethod
    def score(self, step: Step) -> dict[str, Any]: ...

    @abstractmethod
    def view(self, title: str, step: Step) -> View:
        """Of the step that was scored last."""

    @abstractmethod
    def summary(self) -> dict[str, Any]: ...

    def more_tables(self) -> list[Table]:
        return []

    def alter(self, cloud: Cloud, index: int) -> Cloud:
        if self.settings.corruption == "none":
            return cloud
        scale = METRES_PER[self.settings.cloud_units]
        columns = np.column_stack([cloud.points * scale, *cloud.fields.values()])
        spoilt = corrupt(columns, self.settings.corruption, self.settings.severity, seed=index)
        return replace(cloud, points=spoilt[:, :3] / scale, fields=dict(zip(cloud.fields, spoilt.T[3:], strict=True)))

    def column(self, name: str) -> np.ndarray:
        """Over the frames that gave a result."""
        return known(row.get(name, np.nan) for row in self.rows if row["state"] == "ok")

    def run(self) -> list[Table | View]:
        self.stream.warm_up()
        try:
            replay(self.source, self.stream, self._consume, self._altered, self.truth)
        except KeyboardInterrupt:
            raise Interrupted(self._results() if self.rows else []) from None
        if self.has_truth and not any(name in row for row in self.rows for name in self.errors):
            raise InputError(f"the truth covers none of the frames: {self.truth.gap or 'check its stamps and frame'}")
        return self._results()

    def _altered(self, inputs: Inputs, arrival: Arrival) -> Inputs:
        return replace(inputs, cloud=self.alter(inputs.cloud, arrival.index))

    def _consume(self, step: Step) -> None:
        self._start_ns = step.arrival.time_ns if self._start_ns is None else self._start_ns
        row = step.row() | {"time_s": (step.arrival.time_ns - self._start_ns) / 1e9}
        if step.frame is not None:
            row |= self.score(step) | {"latency_ms": step.latency_s * 1000}
            self._keep_if_extreme(step, row)
        self.rows.append(row)

    def _keep_if_extreme(self, step: Step, row: dict[str, Any]) -> None:
        name = step.arrival.name or f"frame {step.arrival.index}"
        if step.state == "refused":
            if "refused" not in self._shown:
                self._shown["refused"] = (), self.view(f"First refused: {name}", step)
            return
        columns = self.errors if self.has_truth else self.checks
        self._ranked_by = self._ranked_by or [each for each in columns if each in row][:2]
        if not self._ranked_by or self._ranked_by[0] not in row:
            return
        values = {each: row.get(each, np.nan) for each in self._ranked_by}
        badness = np.nan_to_num(
            [-value if each == "hit_share" else value for each, value in values.items()], nan=np.inf
        )
        scores = ", ".join(f"{each} {as_text(value)}" for each, value in values.items())
        for kind, rank in (("Best", tuple(badness)), ("Worst", tuple(-badness))):
            if kind not in self._shown or rank < self._shown[kind][0]:
                self._shown[kind] = rank, self.view(f"{kind}: {name}, {scores}", step)

    def _results(self) -> list[Table | View]:
        states = [row["state"] for row in self.rows]
        latencies = [row.get("latency_ms", np.nan) for row in self.rows]
        summary = {"frames": len(states), "skipped": states.count("skipped"), **self.summary()}
        summary |= {"latency_p50_ms": percentile(latencies, 50), "latency_p99_ms": percentile(latencies, 99)}
        if self.source.is_sequence and len(self.rows) > 1:
            summary["period_ms"] = 1000 * percentile(np.diff([row["time_s"] for row in self.rows]), 50)
        if states.count("ok") == 1 and "Worst" in self._shown:
            del self._shown["Worst"]
            view = self._shown["Best"][1]
            self._shown["Best"] = (), replace(view, title=view.title.removeprefix("Best: "))
        return [
            Table("Summary", [summary]),
            verdicts(self.scores, summary, self.has_truth),
            *self.more_tables(),
            *self._refusals(),
            Table("Frames", self.rows, detail=True, plot_against="time_s"),
            *(view for _, (_, view) in sorted(self._shown.items())),
        ]

    def _refusals(self) -> list[Table]:
        """Runs of frames with one state and one kind of reason."""
        runs: list[dict[str, Any]] = []
        earlier = None
        for row in self.rows:
            kind = row["state"], "".join(filter(str.isalpha, row["reason"].partition(":")[0]))
            if row["state"] != "ok" and kind == earlier:
                runs[-1]["last_frame"] = row["frame"]
            elif row["state"] != "ok":
                frames = {"first_frame": row["frame"], "last_frame": row["frame"]}
                runs.append({**frames, "state": row["state"], "reason": row["reason"]})
            earlier = kind
        return [Table("Refused and skipped frames", runs, "The reason is the first frame's.")] if runs else []
