import csv
import json
from pathlib import Path

import numpy as np
import pytest
from helpers.bags import on, read_bag, write_bag
from helpers.messages import camera_info, cloud, image
from helpers.surfaces import binary_stl, saved, text_vtk

from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.clouds import write_cloud
from pointtta_ros.io.meshes import read_mesh
from pointtta_ros.io.messages import matrix
from pointtta_ros.io.pointcloud2 import decode

QUICK = "--method search --device cpu"


@pytest.fixture
def first(theatre, pointtta):
    """The first scan as scan.ply, and its true pose."""
    topics = read_bag(theatre / "theatre")
    write_cloud("scan.ply", points := decode(topics["/points"][0]).points)
    return points, matrix(topics["/tf"][1].transforms[0].transform)


def frames(path):
    return json.loads(Path(path).read_text())["frames"]


def test_a_scan_gives_the_pose_the_targets_and_the_organ_in_place(pointtta, theatre, first):
    outputs = "-o fit.json -o fit.csv -o organ.stl -o fit.png"
    assert (
        pointtta(f"register {theatre}/organ.ply scan.ply --structures {theatre}/tumour.ply {outputs} {QUICK}")[0] == 0
    )
    (fit,), model = frames("fit.json"), read_mesh(theatre / "organ.ply").vertices
    true = transformed(first[1], model)
    assert np.linalg.norm(transformed(np.array(fit["T_scan_model"]), model) - true, axis=1).mean() < 0.01
    assert np.linalg.norm(read_mesh("organ.stl").vertices.mean(axis=0) - true.mean(axis=0)) < 0.01
    assert [target["name"] for target in fit["targets"]] == ["tumour"]
    (row,) = csv.DictReader(Path("fit.csv").read_text().splitlines())
    assert float(row["z_m"]) == pytest.approx(fit["T_scan_model"][2][3])


def test_one_organ_in_three_formats_gives_one_pose(pointtta, theatre, first):
    organ = read_mesh(theatre / "organ.ply")
    saved(Path("ras.stl"), binary_stl(organ.vertices * (-1000, -1000, 1000), organ.faces, b"SPACE=RAS"))
    saved(Path("inward.vtk"), text_vtk(organ.vertices * 1000, organ.faces[:, ::-1]))
    placed = []
    for mesh in (theatre / "organ.ply", "ras.stl", "inward.vtk"):
        assert pointtta(f"register {mesh} scan.ply -o fit.json --overwrite {QUICK}")[0] == 0
        placed.append(transformed(np.array(frames("fit.json")[0]["T_scan_model"]), organ.vertices))
    assert np.abs(np.array(placed[1:]) - placed[0]).max() < 0.001


def test_a_refusal_fails_and_leaves_no_pose(pointtta, theatre, first):
    write_cloud("mm.ply", first[0] * 1000)
    Path("organ.stl").write_text("an earlier result")
    code, printed = pointtta(
        f"register {theatre}/organ.ply mm.ply -o fit.json -o organ.stl -o a.mcap --overwrite {QUICK}"
    )
    assert code == 1
    assert "add --cloud-units mm" in printed
    assert not frames("fit.json")[0]["accepted"]
    assert "T_scan_model" not in frames("fit.json")[0]
    assert not Path("organ.stl").exists()
    assert set(read_bag("a.mcap")) == {"/points", "/markers", "/diagnostics"}


def test_images_that_come_after_their_clouds_are_drawn_on(pointtta, theatre, first):
    messages = [(0.9, on("/scope/info", camera_info(160, 120, 100.0)))]
    for time_s in (1.0, 1.5, 2.0):
        picture = on("/scope/rgb", image(np.zeros((120, 160, 3), np.uint8), time_s))
        messages += [(time_s, cloud(first[0], time_s)), (time_s + 0.2, picture)]
    topics = "--image-topic /scope/rgb --camera-info-topic /scope/info"
    assert pointtta(f"register {theatre}/organ.ply {write_bag(Path('in'), messages)} {topics} -o out {QUICK}")[0] == 0
    assert [each.data.any() for each in read_bag("out")["/overlay"]] == [True] * 3


@pytest.mark.parametrize("name", ["out", "out.bag"])
def test_a_bag_gives_the_nodes_topics(pointtta, theatre, name):
    assert pointtta(f"register {theatre}/organ.ply {theatre}/theatre -o {name} {QUICK}")[0] == 0
    written = read_bag(name)
    assert set(written) == {"/tf", "/pose", "/registered", "/markers", "/diagnostics"}
    assert [each.transforms[0].child_frame_id for each in written["/tf"]] == ["liver"] * 6
