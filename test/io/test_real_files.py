"""Real exports and recordings. They are not part of the repository, so these tests skip where they are absent."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers.surfaces import volume

from pointtta_ros.io.bag_reader import Bag
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.meshes import read_mesh
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the real data beside the repository")


def listed(folder):
    index = DATA / folder / "index.csv"
    rows = list(csv.DictReader(index.read_text().splitlines())) if index.exists() else []
    return [pytest.param(DATA / folder / row["file"], row, id=row["file"]) for row in rows]


@pytest.mark.parametrize(("path", "row"), listed("liver/formats"))
def test_each_export_lies_where_its_index_says(path, row):
    mesh = read_mesh(path, "m" if row["units"] == "m" else "mm", label=5 * ("organs" in path.name))
    corners = np.array([[float(row[f"{end}_{axis}"]) for axis in "xyz"] for end in ("min", "max")])
    corners *= (1000 if row["units"] == "m" else 1) * np.array((-1, -1, 1) if row["axes"].startswith("RAS") else 1)
    found = 1000 * np.array([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)])
    np.testing.assert_allclose(found, np.sort(corners, axis=0), atol=3 if "mask" in path.name else 0.1)
    assert volume(mesh.vertices, mesh.faces) > 0


@pytest.mark.parametrize(("path", "row"), listed("scans/sensors"))
def test_each_sensor_file_gives_its_points(path, row):
    if path.suffix == ".mcap":
        with Bag(path) as bag:
            points = decode(bag.message(next(bag.records([bag.find("", [POINT_CLOUD], "--topic")])))).points
    else:
        points = read_cloud(path).points
    if "(0 0 0)" in row["particular"]:
        assert 0.2 * int(row["points"]) < len(points) < 0.5 * int(row["points"])
    else:
        assert len(points) == int(row["points"])
    assert np.abs(points).max() < 200
