import numpy as np
import pytest
from helpers.object_scans import object_scan

from benchmarks.studies import ablation, completion_cases, continual_gain
from pointtta_ros import InputError
from pointtta_ros.completion.simulation.shapes import procedural_shape
from pointtta_ros.completion.training import task


@pytest.fixture
def cases(tmp_path):
    """Two scans of objects 3 m across, as a frozen case file."""
    scans, truths = zip(*(object_scan("car", seed, boxed=True) for seed in (1, 2)), strict=True)
    T_sensor_object = np.stack([np.diag([3.0, 3, 3, 1])] * 2)
    T_sensor_object[:, :3, 3] = [-3 * scan.eye for scan in scans]
    np.savez(
        tmp_path / "test_vehicles.npz",
        points=np.concatenate([3 * (scan.points - scan.eye) for scan in scans]),
        start=[0, 2048, 4096],
        box=[[*(-3 * scan.eye), *(3 * scan.box[3:6]), 0] for scan in scans],
        shape=[0, 1],
        complete_x1024=np.round(np.stack(truths) * 1024).astype(np.int16),
        T_sensor_object=T_sensor_object,
    )
    return tmp_path


def test_cases_are_scored_in_the_objects_own_units(cases):
    summary, *_, details = completion_cases.evaluate(cases, completion_cases.CompletionCaseSettings(boxes="given"))
    (row,) = summary.rows
    assert 3 < row["cd_l1"] < 7 and row["f_score"] > 0.8 and row["confidence_rank"] > 0
    assert row["gain_percent"] == pytest.approx(100 * (1 - row["cd_l1"] / row["unadapted_cd_l1"]))
    assert len(details.rows) == 2


def test_a_folder_without_cases_is_named(tmp_path):
    with pytest.raises(InputError, match="holds neither"):
        completion_cases.read_case_sets(tmp_path, 1)


def write_pack(path, kinds):
    shapes = [procedural_shape(kind, np.random.default_rng(0)).reshape(-1, 3) for kind in kinds]
    start = np.cumsum([0, *map(len, shapes)])
    faces = np.concatenate([np.arange(len(shape)).reshape(-1, 3) for shape in shapes])
    np.savez(path, name=kinds, vertices=np.concatenate(shapes), faces=faces, vertex_start=start, face_start=start // 3)


def test_the_ablation_trains_a_variant_once(cases, monkeypatch):
    monkeypatch.setattr(task, "VALIDATION_BATCHES", 1)
    monkeypatch.setattr(ablation, "VARIANTS", {"joint": ablation.VARIANTS["joint"]})
    monkeypatch.setattr(ablation, "ROWS", [ablation.ROWS[0], ablation.ROWS[2]])
    write_pack(cases / "train.npz", ["mug", "carton"])
    options = ablation.AblationSettings(boxes="none", variants=cases / "made", max_steps=1, batch=1, procedural=0)
    baseline, joint = ablation.evaluate(cases, options)[0].rows
    assert baseline["gain_percent"] == 0 and 0 < abs(joint["gain_percent"]) < 5
    (cases / "train.npz").unlink()
    assert ablation.evaluate(cases, options)[0].rows[1]["cd_l1"] == joint["cd_l1"]


def test_too_few_views_leave_the_weights_alone(tmp_path):
    write_pack(tmp_path / "family.npz", ["blob", "organ"])
    options = continual_gain.ContinualSettings(views=3, cases=2, steps=0)
    (row,) = continual_gain.evaluate(tmp_path / "family.npz", options)[0].rows
    assert row["cd_l1"] == row["before_cd_l1"] < 20
