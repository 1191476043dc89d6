import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.bags import on, read_bag, write_bag
from helpers.messages import cloud, ns, tf

from pointtta_ros.evaluation.results.tables import VERDICTS
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.io.clouds import write_cloud
from pointtta_ros.io.meshes import read_mesh
from pointtta_ros.io.messages import Outgoing, header, matrix, pose
from pointtta_ros.io.pointcloud2 import decode
from pointtta_ros.streams.registration import RegistrationStream

QUICK = "--steps 0 --device cpu"


def rows(folder, title="Summary"):
    tables = json.loads((Path(folder) / "results.json").read_text())["tables"]
    return next(table["rows"] for table in tables if table["title"] == title)


@pytest.fixture
def organ(theatre):
    return f"{theatre}/theatre --mesh {theatre}/organ.ply --method search --device cpu"


@pytest.mark.parametrize(
    ("truth", "count"), [("--truth-topic true_boxes", 6), ("--truth-topic true_markers", 6), ("--truth-frame mug", 3)]
)
def test_completion_against_boxes_and_a_frame(pointtta, table, truth, count):
    assert pointtta(f"eval {table}/bag --topic points {truth} --hit-distance-m 0.06 -o out {QUICK}")[0] == 0
    (summary,) = rows("out")
    assert (summary["true_boxes"], summary["hit_share"], summary.get("id_switches", 0)) == (count, 1, 0)
    assert summary["jitter_mm"] < 10


def test_completion_against_true_surfaces_beats_the_scan(pointtta, table):
    assert pointtta(f"eval {table}/bag --truth-topic /true_surfaces --frames 1 -o out {QUICK}")[0] == 0
    assert 0 < rows("out")[0]["chamfer_mm"] < 0.7 * rows("out")[0]["scan_chamfer_mm"]


def test_completion_without_truth(pointtta, table):
    assert pointtta(f"eval {table}/scan.ply -o out {QUICK}")[0] == 0
    (summary,) = rows("out")
    assert 0 < summary["held_out_mm"] < summary["scan_held_out_mm"]
    assert summary["free_space_share"] < 0.2


def test_a_boxes_file_beside_the_scans_is_used_and_its_text_stays_text(pointtta, table):
    Path("scans").mkdir()
    shutil.copy(table / "scan.ply", "scans")
    x, y, z = np.load(table / "centres.npy")[0]
    Path("scans/boxes.csv").write_text(
        "Labels\nFile;Class;X;Y;Z;Length;Width;Height;Yaw (deg)\n"
        f"scan.ply;=cmd();{x};{y};{z};0.2;0.2;0.2;45\nscan.ply;<b>ghost;{x + 9};{y};{z};0.2;0.2;0.2;0\n"
    )
    assert pointtta(f"eval scans --min-truth-points 0 -o out --require '=cmd():hit_share>=1' {QUICK}")[0] == 0
    assert rows("out")[0]["hit_share"] == 0.5
    assert next(csv.DictReader(Path("out/boxes.csv").read_text().splitlines()))["class"] == "'=cmd()"
    assert "<b>ghost" not in Path("out/report.html").read_text()


def test_registration_against_a_frame_and_landmarks_side_by_side(pointtta, theatre, organ):
    truth = f"--truth-frame true_organ --landmarks {theatre}/landmarks.csv"
    code, printed = pointtta(f"eval {organ} {truth} --compare corruption=none,gaussian --severity 1 -o out")
    clean, noisy = rows("out")
    assert code == 0
    assert "corruption=gaussian" in printed
    assert (clean["corruption"], clean["accepted_share"], clean["wrong_accepted"]) == ("none", 1, 0)
    assert 0 < clean["tre_mm"] < 10
    assert 0 < clean["landmark_error_mm"] < 10
    assert noisy["tre_mm"] != clean["tre_mm"]
    assert len(list(csv.DictReader(Path("out/frames.csv").read_text().splitlines()))) == 12


def test_registration_against_a_pose_topic_and_a_map_in_a_ros1_bag(pointtta, theatre):
    topics, surface = read_bag(theatre / "theatre"), read_mesh(theatre / "organ.ply").vertices
    T_camera_organ, points = matrix(topics["/tf"][1].transforms[0].transform), decode(topics["/points"][0]).points
    off = {"header": header("camera", ns(1.01)), "pose": pose(rigid(np.eye(3), (0, 0, 0.03)) @ T_camera_organ)}
    messages = [
        (0.1, tf("camera", "ct", T_camera_organ)),
        (0.1, on("/ct", cloud(surface, 0.1, "ct"))),
        (1.0, cloud(points, 1.0, "camera")),
        (1.1, Outgoing("/tracker", "geometry_msgs/msg/PoseStamped", off)),
    ]
    line = f"eval {write_bag(Path('a.bag'), messages)} --mesh {theatre}/organ.ply --method search --topic points"
    assert pointtta(f"{line} --truth-topic ct -o map")[0] == pointtta(f"{line} --truth-topic tracker -o pose")[0] == 0
    assert 0 < rows("map")[0]["surface_error_mm"] < 5
    assert rows("pose")[0]["tre_mm"] == pytest.approx(30, abs=6)
    assert rows("pose")[0]["wrong_accepted"] == 1


def test_registration_without_truth_and_thresholds(pointtta, organ):
    assert pointtta(f"eval {organ} --require 'held_out_mm<2' --require 'accepted_share>=90%'")[0] == 0
    for failing in ("held_out_mm<0.0001", "tre_mm<100"):
        code, printed = pointtta(f"eval {organ} --frames 1 --require '{failing}'")
        assert code == 1
        assert "FAILED" in printed


def test_refused_frames_are_listed_and_fail_a_threshold(pointtta, organ):
    flags = "--truth-frame true_organ --max-error-m 0 --require 'tre_mm<100' -o out"
    assert pointtta(f"eval {organ} --frames 2 {flags}")[0] == 1
    (run,) = rows("out", "Refused and skipped frames")
    assert (run["first_frame"], run["last_frame"], run["state"]) == (0, 1, "refused")
    assert run["reason"]
    assert pointtta(f"eval {organ} --frames 1 -o out")[0] == 2
    assert pointtta(f"eval {organ} --frames 1 -o out --overwrite")[0] == 0
    assert {each.name for each in Path("out").glob("*.csv")} == {"summary.csv", "verdicts.csv", "frames.csv"}


def test_a_later_run_that_fails_keeps_the_earlier_ones(pointtta, organ):
    assert pointtta(f"eval {organ} --frames 1 --compare device=cpu,cuda:99 -o out")[0] == 2
    assert [row["device"] for row in rows("out")] == ["cpu"]


def test_an_interrupt_still_writes_the_results(pointtta, organ, monkeypatch):
    process, calls = RegistrationStream.process, iter(range(100))

    def interrupted(stream, inputs, budget):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return process(stream, inputs, budget)

    monkeypatch.setattr(RegistrationStream, "process", interrupted)
    assert pointtta(f"eval {organ} -o out")[0] == 130
    assert rows("out")[0]["frames"] == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--compare metod=a,b", "did you mean 'method'"),
        ("--compare method=search,guess", "must be one of"),
        ("--require tre_mm", "--require takes"),
        ("--truth-frame organ --frames 1", "true_organ"),
        ("--truth-topic points", "both"),
        ("-o mine", "no earlier result"),
        ("-o mine/labels.csv", "exists"),
        ("--landmarks mine/labels.csv", "far outside the organ"),
    ],
)
def test_mistakes_are_named(pointtta, organ, flags, message):
    Path("mine").mkdir()
    Path("mine/labels.csv").write_text("pre_x,pre_y,pre_z,post_x,post_y,post_z\n10,20,30,1,2,3\n")
    code, printed = pointtta(f"eval {organ} {flags}")
    assert code == 2
    assert re.search(message, printed)


def test_a_labelled_scan_is_scored_on_held_out_points_of_the_organ(pointtta, theatre):
    points = decode(read_bag(theatre / "theatre")["/points"][0]).points
    write_cloud("scan.pcd", np.vstack([points, points + 0.5]), {"organ": np.repeat([3, 0], len(points))})
    flags = "--label-field organ --method search --require 'held_out_mm<2'"
    assert pointtta(f"eval scan.pcd --mesh {theatre}/organ.ply {flags}")[0] == 0


def test_the_report_answers_in_plain_words_and_only_about_this_run(pointtta, table):
    assert pointtta(f"eval {table}/bag --topic points -o out {QUICK}")[0] == 0
    overall, *scores = rows("out", VERDICTS)
    assert overall["score"] == "Can I use this?" and overall["meaning"]
    assert {"Unexplained", "Doubtful objects"} <= {row["score"] for row in scores}
    assert all(row["meaning"] and row["verdict"] in ("good", "check", "poor") for row in scores)
    assert "Identity switches" not in Path("out/report.html").read_text()
