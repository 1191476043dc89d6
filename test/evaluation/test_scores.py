import numpy as np
import pytest

from pointtta_ros.evaluation.recordings.self_checks import Jitter, in_free_space
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.evaluation.results.thresholds import Requirement
from pointtta_ros.geometry.transforms import rigid


def test_only_what_the_sensor_saw_through_is_in_free_space():
    eye = np.array([1e6, 0, 0])
    wall = np.column_stack([np.full(10_000, 2.0), *np.mgrid[-1:1:100j, -1:1:100j].reshape(2, -1)])
    points = np.array([[1, 0, 0], [1.99, 0.5, 0], [3, 0, 0], [1, 3, 0]])  # before, on, behind and beside it
    assert in_free_space(points + eye, wall + eye, eye, 0.03).tolist() == [True, False, False, False]


def test_jitter_is_the_stray_from_steady_motion():
    jitter, found = Jitter(), []
    for time_s, stray_m in [(0, 0), (0.1, 0), (0.4, 0), (0.5, 0.02), (0.6, 0), (9, 0)]:
        T_world_cloud = rigid(np.eye(3), (0, time_s**2, 0))
        found.append(jitter.add(time_s, {7: np.array([3 * time_s, -(time_s**2), stray_m])}, T_world_cloud))
    np.testing.assert_allclose(found, [np.nan, np.nan, 0, 0.015, 0.02, np.nan], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("tre_mm<=7", "FAILED"),
        ("tre_mm <= 8", "passed"),
        ("View:TRE_mm<0.3", "passed"),
        ("crop:accepted_share>=90%", "passed"),
        ("accepted_share>=0", "FAILED"),
        ("tre<=100", "FAILED: not measured; did you mean tre_mm?"),
        ("theatre:tre_mm<=100", "FAILED: not measured; no such row"),
    ],
)
def test_requirements(text, verdict):
    rows = [
        {"set": "crop", "tre_mm": 7.5, "accepted_share": 0.9},
        {"set": "view", "tre_mm": 0.2, "accepted_share": np.nan},
    ]
    tables = [Table("Cases", [{"tre_mm": 99}], detail=True), Table("Summary", rows)]
    assert Requirement.parse(text).judge(tables)["verdict"] == verdict
