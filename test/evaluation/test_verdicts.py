import math

import pytest

from pointtta_ros.evaluation.recordings.self_checks import Churn
from pointtta_ros.evaluation.recordings.verdicts import COMPLETION, REGISTRATION, verdicts


@pytest.mark.parametrize(
    ("summary", "has_truth", "verdict", "words"),
    [
        ({"accepted_share": 1.0, "tre_mm": 3.0}, True, "good", "Yes"),
        ({"accepted_share": 1.0}, False, "good", "no truth"),
        ({"accepted_share": 0.7, "tre_mm": 3.0}, True, "check", "accepted"),
        ({"accepted_share": 0.7, "wrong_accepted": 1}, True, "poor", "wrong and accepted"),
    ],
)
def test_the_worst_score_gives_the_answer(summary, has_truth, verdict, words):
    overall, *rows = verdicts(REGISTRATION, summary, has_truth).rows
    assert overall["verdict"] == verdict and words in overall["meaning"]
    assert {row["column"] for row in rows} == summary.keys()


@pytest.mark.parametrize(("size_m", "verdict"), [(4.0, "good"), (0.2, "poor")])
def test_lengths_are_judged_by_the_objects_size(size_m, verdict):
    assert verdicts(COMPLETION, {"centre_error_m": 0.1, "object_size_m": size_m}, True).rows[0]["verdict"] == verdict


def test_churn_counts_ids_that_ended_early_and_not_those_just_born():
    churn = Churn()
    assert math.isnan(churn.add([1, 2])) and math.isnan(churn.share)
    assert [churn.add(ids) for ids in ([1], [1], [1], [1, 3])] == [0, 0, 0, 0.5]
    assert churn.share == pytest.approx(1 / 3)
