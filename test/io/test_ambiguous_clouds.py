"""Clouds as other programs export them: read right, or refused with the setting that settles it."""

import laspy
import numpy as np
import pyproj
import pytest
from helpers.surfaces import rows, saved

from pointtta_ros.errors import InputError
from pointtta_ros.io.clouds import read_cloud, write_cloud

RNG = np.random.default_rng(0)
POINTS = np.round(RNG.uniform(-20, 20, (1200, 3)) * (1, 1, 0.1) * 64) / 64
IDS, SHADES = np.arange(1, 1201)[:, None], RNG.random((1200, 3))


def table(header, *columns, separator=","):
    return header + rows(np.hstack(columns)).replace(" ", separator)


COLMAP = "# 3D point list:\n#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n# Number: 9\n"
NEED_NAMES = {
    "row names.tsv": (table("x\ty\tz\n", IDS, POINTS, separator="\t"), "id x y z"),
    "row names.txt": (table('"x" "y" "z"\n', IDS, POINTS, separator=" "), "id x y z"),
    "points3D.txt": (table(COLMAP, 7 * IDS, POINTS, SHADES, SHADES, SHADES, separator=" "), "id x y z"),
    "ids.csv": (table("", IDS, POINTS), "id,x,y,z"),
    "shuffled ids.xyz": (table("", RNG.permutation(IDS), POINTS, separator=" "), "id x y z"),
    "stamps.txt": (table("", IDS * 1e-3, POINTS, separator=" "), "t x y z"),
    "unsorted stamps.csv": (table("", 2e8 * SHADES[:, :1], POINTS), "t x y z"),
    "ned.csv": (table("up,east,north\n", POINTS[:, [2, 0, 1]]), "z x y"),
    "comment.txt": (table("# up east north\n", POINTS[:, [2, 0, 1]], separator=" "), "z x y"),
    "own names.csv": (table("a (mm),b (mm),c (mm)\n", 1000 * POINTS), "x y z"),
    "scannet.bin": (np.hstack([POINTS, 255 * SHADES]).astype("<f4").tobytes(), "x y z r g b"),
    "waymo.bin": (np.hstack([POINTS, SHADES[:, :2], -np.ones((1200, 1))]).astype("<f4").tobytes(), "x y z i e t"),
    "timed.bin": (np.hstack([POINTS, SHADES[:, :2]]).astype("<f4").tobytes(), "x y z i t"),
}


@pytest.mark.parametrize("name", NEED_NAMES)
def test_what_can_be_read_in_two_ways_needs_its_columns_named(tmp_path, name):
    content, columns = NEED_NAMES[name]
    with pytest.raises(InputError, match="set columns"):
        read_cloud(path := saved(tmp_path / name, content))
    np.testing.assert_allclose(read_cloud(path, columns=[columns]).points, POINTS, atol=1e-9)


@pytest.mark.parametrize("colours", [1, 255])
@pytest.mark.parametrize("width", [3, 5, 6, 7, 8, 9, 10, 12])
def test_a_room_with_no_negative_coordinate_is_not_taken_for_kitti(tmp_path, width, colours):
    values = np.hstack([RNG.random((1200, 3)) * (6, 4, 2.5), colours * RNG.random((1200, width - 3))])
    with pytest.raises(InputError, match="set columns"):
        read_cloud(saved(tmp_path / "room.bin", values.astype("<f4").tobytes()))


def test_float64_is_not_taken_for_kitti(tmp_path):
    with pytest.raises(InputError, match="float32"):
        read_cloud(saved(tmp_path / "a.bin", RNG.random((1200, 4)).tobytes()))


@pytest.mark.parametrize("beams", [16, 32, 40])
def test_beams_that_take_turns_are_kitti_all_the_same(tmp_path, beams):
    azimuth, beam = np.divmod(np.arange(420 * beams), beams)
    pitch = np.radians(np.where(beam % 2, beam, beam - beams) * 15 / beams)
    reach = np.where(pitch < 0, np.minimum(1.8 / np.abs(np.tan(pitch)), 40), 40)
    points = reach[:, None] * np.column_stack([np.cos(azimuth / 66.8), np.sin(azimuth / 66.8), np.tan(pitch)])
    path = saved(tmp_path / "a.bin", np.column_stack([points, beam / 99]).astype("<f4").tobytes())
    np.testing.assert_allclose(read_cloud(path).points, points, atol=1e-4)


def test_an_array_with_a_batch_index_needs_its_columns_named(tmp_path):
    np.save(tmp_path / "a.npy", np.hstack([0 * IDS, POINTS]))
    with pytest.raises(InputError, match="set columns"):
        read_cloud(tmp_path / "a.npy")
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.npy", columns="bxyz").points, POINTS)


def pcd(fields, sizes, kinds, counts, *columns):
    head = f"FIELDS {fields}\nSIZE {sizes}\nTYPE {kinds}\nCOUNT {counts}\nWIDTH 1200\nHEIGHT 1\nPOINTS 1200\n"
    return f"{head}DATA binary\n".encode() + np.hstack(columns).astype("<f4").tobytes()


PLAIN = {
    "ouster.csv": table("# TIMESTAMP (ns), RANGE (mm), X1 (m), Y1 (m), Z1 (m)\n", IDS, IDS, POINTS),
    "veloview.csv": table('"Points_m_XYZ:0","Points_m_XYZ:1","Points_m_XYZ:2","intensity"\n', POINTS, IDS),
    "feet.csv": table("x (ft),y (ft),z (ft)\n", POINTS / 0.3048),
    "words.csv": table("X [millimeters],Y [millimeters],Z [millimeters]\n", POINTS * 1000),
    "pandas.csv": table(",x,y,z\n", IDS, POINTS),
    "commas in the header.txt": table("# z, x, y\n", POINTS[:, [2, 0, 1]], separator=" "),
    "colours.txt": table("", POINTS, np.round(255 * SHADES), separator=" "),
    "total.csv": "name,x,y,z\n" + rows(POINTS, "a ").replace(" ", ",") + "Total,1,2,3\n",
    "zero count.pcd": pcd("x y z _ ring _", "4 4 4 1 4 1", "F F F U F U", "1 1 1 0 1 4", POINTS, IDS, IDS),
    "brackets.pcd": pcd("Illuminance_(PCV) x y z", "4 4 4 4", "F F F F", "1 1 1 1", IDS, POINTS),
    "histogram.pcd": pcd("fpfh x y z", "4 4 4 4", "F F F F", "3 1 1 1", SHADES, POINTS),
}


@pytest.mark.parametrize("name", PLAIN)
def test_exports_of_other_programs(tmp_path, name):
    np.testing.assert_allclose(read_cloud(saved(tmp_path / name, PLAIN[name])).points, POINTS, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pts", "1200\n" + rows(POINTS[:600]), "600 points, and its header says 1,200"),
        ("a.csv", table("x (deg),y (deg),z (m)\n", POINTS), "in 'deg'"),
        ("a.csv", table("x,y,z\nmm,mm,mm\n", POINTS), "line 2"),
        ("a.txt", "x y z i\n1.5 2 3 4\n1.5 3 4\n", "line 3"),
    ],
    ids=["cut short", "no length", "a row of units", "a cell is missing"],
)
def test_what_would_be_misread_is_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_cloud(saved(tmp_path / name, content))


def test_a_written_pts_starts_with_its_count(tmp_path):
    write_cloud(tmp_path / "a.pts", POINTS)
    assert (tmp_path / "a.pts").read_text().startswith("1200\n")


def las(path, points, crs=None, version="1.4"):
    header = laspy.LasHeader(point_format=6 if version == "1.4" else 1, version=version)
    header.offsets, header.scales = points.mean(axis=0), [1e-4] * 3
    if crs:
        header.add_crs(pyproj.CRS(crs))
    data = laspy.LasData(header)
    data.xyz, data.classification, data.withheld = points, np.arange(1200) % 9, np.arange(1200) == 0
    data.write(path)
    return path


@pytest.mark.parametrize("name", ["a.las", "a.LAZ"])
@pytest.mark.parametrize("version", ["1.2", "1.4"])
@pytest.mark.parametrize(("crs", "unit_m"), [(None, 1), ("EPSG:25832", 1), ("EPSG:2227", 1200 / 3937)])
def test_las_in_map_coordinates_and_its_own_units(tmp_path, name, version, crs, unit_m):
    points = POINTS + (4e5, 5e6, 300)
    read = read_cloud(las(tmp_path / name, points / unit_m, crs, version), fields=["classification"])
    np.testing.assert_allclose(read.points, points[1:], rtol=0, atol=1e-4)
    np.testing.assert_array_equal(read.fields["classification"], np.arange(1, 1200) % 9)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_in_degrees_or_cut_short_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="degrees"):
        read_cloud(las(tmp_path / name, POINTS, "EPSG:4326"))
    path = las(tmp_path / name, POINTS)
    with pytest.raises(InputError, match=r"header says|damaged"):
        read_cloud(saved(path, path.read_bytes()[:-3000]))
