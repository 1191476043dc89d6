"""Each score of a recording in plain words, and whether it is good enough. The bounds are rules of thumb."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from pointtta_ros.evaluation.results.tables import VERDICTS, Table, as_text

GOOD, CHECK, POOR = "good", "check", "poor"


class Score(NamedTuple):
    name: str
    meaning: str
    good: float
    poor: float  # on its other side from `good`; infinite where no value is a failure
    times: str = ""  # the summary's column that both bounds are multiples of

    def judged(self, value: float, summary: Mapping[str, Any]) -> tuple[str, str]:
        """The verdict, and the range that is good."""
        scale, sign = summary.get(self.times, math.nan) if self.times else 1, 1 if self.poor > self.good else -1
        if not scale > 0:
            return CHECK, ""
        verdict = POOR if sign * value > sign * self.poor * scale else CHECK
        verdict = GOOD if sign * value <= sign * self.good * scale else verdict
        return verdict, f"{'at most' if sign > 0 else 'at least'} {as_text(self.good * scale)}"


_SHARED = {
    "skipped": Score("Skipped frames", "Clouds that could not be used", 0, 0.2, "frames"),
    "latency_p50_ms": Score("Time a frame", "The median; good if within the sensor's period", 1, math.inf, "period_ms"),
    "latency_p99_ms": Score("Slowest frames", "The 99th percentile, with the first frame", 5, math.inf, "period_ms"),
}
COMPLETION = {
    "objects": Score("Objects", "Completed in a frame, on average", 0.5, 1e-9),
    "found_share": Score("Found", "True boxes that have an object", 0.9, 0.7),
    "hit_share": Score("Well placed", "True boxes with an object's centre close by", 0.85, 0.6),
    "centre_error_m": Score("Centre error", "From the true centre, as a median", 0.1, 0.25, "object_size_m"),
    "size_error_m": Score("Size error", "Of a box's sides, as a median", 0.1, 0.25, "object_size_m"),
    "yaw_error_deg": Score("Heading error", "Of a box's long side, as a median", 5, 20),
    "id_switches": Score("Identity switches", "Times that a true object changed its id", 0.01, 0.05, "true_boxes"),
    "chamfer_mm": Score("Surface error", "Both ways; good if under the scan's own", 0.8, 1, "scan_chamfer_mm"),
    "accuracy_mm": Score("Invented surface", "Mean distance to the true surface", 30, 80, "object_size_m"),
    "completeness_mm": Score("Missing surface", "Mean distance from the true surface", 30, 80, "object_size_m"),
    "held_out_mm": Score(
        "Withheld side", "From points kept back, to the shape made without", 0.8, 1, "scan_held_out_mm"
    ),
    "free_space_share": Score("Seen through", "Inferred points where rays passed; glass counts", 0.1, 0.25),
    "unexplained_share": Score("Unexplained", "Obstacle points of no object; walls and tables count", 0.8, 0.99),
    "low_score_share": Score("Doubtful objects", "Objects with a score under 0.5", 0.25, 0.6),
    "track_churn_share": Score("Track churn", "Ids that were gone again within three frames", 0.15, 0.4),
    "jitter_mm": Score("Jitter", "How far centres stray from steady motion", 30, 100, "object_size_m"),
    **_SHARED,
}
REGISTRATION = {
    "accepted_share": Score("Accepted", "Frames that got a pose; errors cover only these", 0.9, 0.5),
    "wrong_accepted": Score("Wrong and accepted", "Frames with a pose and a gross error", 0, 0.5),
    "landmark_error_mm": Score("Landmark error", "At the true landmarks, as published", 5, 10),
    "landmark_error_max_mm": Score("Worst landmark error", "The same, in the worst frame", 10, 20),
    "landmark_rigid_error_mm": Score("Rigid landmark error", "The same, before any elastic fit", 10, math.inf),
    "tre_mm": Score("Target error", "Of the rigid pose, inside the organ", 7, 15),
    "tre_max_mm": Score("Worst target error", "The same, in the worst frame", 10, 20),
    "rotation_error_deg": Score("Rotation error", "Of the rigid pose", 5, 15),
    "surface_error_mm": Score("Surface error", "From the true surface to the organ", 3, 8),
    "surface_error_max_mm": Score("Worst surface error", "The same, in the worst frame", 6, 15),
    "held_out_mm": Score("Withheld patches", "From points kept back, to the organ", 3, 8),
    "expected_error_mm": Score("Stated error", "What the registration expects of its rigid pose", 8, 15),
    "free_space_share": Score("Seen through", "Organ surface where rays passed", 0.05, 0.2),
    "jitter_mm": Score("Jitter", "How far the organ strays from steady motion", 1.5, 5),
    **_SHARED,
}


def verdicts(scores: Mapping[str, Score], summary: Mapping[str, Any], has_truth: bool) -> Table:
    """An answer, then a row for each score that the run has."""
    rows = []
    for column, score in scores.items():
        if not math.isnan(value := summary.get(column, math.nan)) and (
            score.times != "period_ms" or score.times in summary
        ):
            verdict, good = score.judged(value, summary)
            row = {"score": score.name, "verdict": verdict, "value": value, "good": good}
            rows.append(row | {"meaning": score.meaning, "column": column})
    worst = next(each for each in (POOR, CHECK, GOOD) if any(row["verdict"] == each for row in rows))
    names = ", ".join(row["score"].lower() for row in rows if row["verdict"] == worst)
    answer = {POOR: f"Not as it is. See: {names}", CHECK: f"With care. See: {names}"}.get(worst)
    answer = answer or ("Yes" if has_truth else "Nothing speaks against it, but no truth was given")
    overall = {"score": "Can I use this?", "verdict": worst, "value": math.nan, "good": "", "meaning": answer}
    return Table(
        VERDICTS, [overall | {"column": ""}, *rows], "The bounds are rules of thumb; set your own with --require."
    )
