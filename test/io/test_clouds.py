import struct

import numpy as np
import open3d
import pytest
from helpers.surfaces import rows, saved, text_ply

from pointtta_ros.errors import InputError
from pointtta_ros.io.clouds import WRITABLE_CLOUD_SUFFIXES, read_cloud, write_cloud

POINTS = np.round(np.random.default_rng(0).uniform(-9, 9, (40, 3)) * 64) / 64
XYZ = rows(POINTS)
CSV = "x,y,z\n" + XYZ.replace(" ", ",")


def pcd_header(count=40, fields="x y z", size="4 4 4", kind="F F F", counts="1 1 1", height=1, data="ascii"):
    return (
        f"# .PCD v0.7\nVERSION 0.7\nFIELDS {fields}\nSIZE {size}\nTYPE {kind}\nCOUNT {counts}\n"
        f"WIDTH {count // height}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA {data}\n"
    )


PCD = pcd_header() + XYZ
SAME_POINTS = {
    "plain.xyz": XYZ,
    "plain.csv": CSV,
    "windows.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac.csv": CSV.replace("\n", "\r"),
    "capitals.CSV": CSV.upper(),
    "german.csv": CSV.replace(",", ";").replace(".", ","),
    "german.xyz": XYZ.replace(".", ","),
    "tabs.tsv": CSV.replace(",", "\t"),
    "spaced.csv": CSV.replace(",", ", "),
    "quoted.csv": '"' + CSV.replace(",", '","').replace("\n", '"\n"')[:-1],
    "titled.csv": "Scan 3 of the yard,,\n,,\n" + CSV + ",,\n",
    "blank rows.xyz": "\n" + XYZ.replace("\n", "\n\n"),
    "trailing.csv": CSV.replace("\n", ",\n"),
    "cloudcompare.asc": "//X Y Z\n40\n" + XYZ,
    "counted.pts": "40\n" + XYZ.replace("\n", " 7 255 0 0\n"),
    "reordered.csv": "name,Z,X,Y\n" + rows(POINTS[:, [2, 0, 1]], "a ").replace(" ", ","),
    "units.csv": "x (mm),y [mm],z_mm\n" + rows(POINTS * 1000).replace(" ", ","),
    "pandas.csv": "x,y,z,label\n,,,0\n" + CSV[6:].replace("\n", ",1\n"),
    "plain.pcd": PCD,
    "titled.pcd": "Scan of the yard\n" + PCD,
    "windows.pcd": "\ufeff" + PCD.replace("\n", "\r\n"),
    "capitals.pcd": PCD.upper(),
    "lower.pcd": PCD.lower(),
    "tabs.pcd": PCD.replace(" ", "\t").replace("\n", " \n\n"),
    "old.pcd": PCD.replace("ION 0.7", "ION .5").replace("VIEWPOINT 0 0 0 1 0 0 0\n", "").replace("COUNT 1 1 1\n", ""),
    "organised.pcd": pcd_header(44, height=4) + "nan nan nan\n0 0 0\n" + XYZ + "inf 1 1\nNaN NaN NaN\n",
    "padded.pcd": pcd_header(40, "x y z _ rgb _", "4 4 4 1 4 1", "F F F U F U", "1 1 1 4 1 12", data="binary").encode()
    + np.hstack([POINTS, np.full((40, 5), np.nan)]).astype("<f4").tobytes(),
    "plain.ply": text_ply(POINTS),
    "mixed.ply": text_ply(np.vstack([POINTS, [np.inf, 0, 1]])).replace("double x", "float x"),
    "windows.ply": "\ufeff" + text_ply(POINTS).upper().replace("\n", "\r\n"),
    "big endian.ply": text_ply(POINTS).split("end_header")[0].replace("ascii", "binary_big_endian").encode()
    + b"end_header\n"
    + POINTS.astype(">f8").tobytes(),
    "kitti.bin": np.column_stack([POINTS, np.full(40, 0.5)]).astype("<f4").tobytes(),
    "nuscenes renamed.bin": np.column_stack([POINTS, np.full(40, 9), np.arange(40) % 32]).astype("<f4").tobytes(),
}


@pytest.mark.parametrize("name", SAME_POINTS)
def test_clouds_read_alike_however_saved(tmp_path, name):
    np.testing.assert_allclose(read_cloud(saved(tmp_path / name, SAME_POINTS[name])).points, POINTS, atol=1e-12)


@pytest.mark.parametrize("encoding", [{"write_ascii": True}, {}, {"compressed": True}])
def test_all_three_pcd_encodings_with_fields(tmp_path, encoding):
    cloud = open3d.t.geometry.PointCloud(np.tile(POINTS, (9, 1)).astype(np.float32))
    cloud.point["label"] = np.arange(360, dtype=np.uint16)[:, None]
    open3d.t.io.write_point_cloud(str(tmp_path / "a.pcd"), cloud, **encoding)
    read = read_cloud(tmp_path / "a.pcd", "mm", ["Label"])
    np.testing.assert_allclose(read.points[:40], POINTS / 1000)
    np.testing.assert_array_equal(read.fields["Label"], np.arange(360))


def test_ply_keeps_unsigned_labels_and_the_digits_of_text(tmp_path):
    text = text_ply([[4500000.125, 2, 3, 7]]).replace("double", "float").replace("end_", "property uint label\nend_")
    binary = text.split("4500")[0].replace("ascii", "binary_little_endian").encode() + struct.pack("<3fI", 1, 2, 3, 7)
    read = [read_cloud(saved(tmp_path / "a.ply", content)) for content in (text, binary)]
    assert [(each.points[0, 0], each.fields["label"][0]) for each in read] == [(4500000.125, 7), (1, 7)]


def test_a_pcd_viewpoint_is_kept(tmp_path):
    path = saved(tmp_path / "a.pcd", PCD.replace("VIEWPOINT 0 0 0", "VIEWPOINT 100 -2e2 0"))
    np.testing.assert_allclose(read_cloud(path, "cm").viewpoint, (1, -2, 0))


@pytest.mark.parametrize(
    "array",
    [POINTS.T, POINTS.reshape(5, 8, 3), np.hstack([POINTS, POINTS]), np.rec.fromarrays(POINTS.T, names="X,Y,Z")],
)
def test_npy_shapes(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.npy").points, POINTS)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"x": 1}]), allow_pickle=True)
    with pytest.raises(InputError):
        read_cloud(tmp_path / "a.npy")


@pytest.mark.parametrize("offset_m", [0.0, 4e6])
@pytest.mark.parametrize("suffix", [*WRITABLE_CLOUD_SUFFIXES, ".pcd.bin"])
def test_written_clouds_read_back(tmp_path, suffix, offset_m):
    path, points = tmp_path / f"Out{suffix}", POINTS + offset_m + 1e-4
    fields = {"object_id": np.arange(40), "inferred": POINTS[:, 0] > 0}
    fields |= {f"normal_{axis}": POINTS[:, 0] / 9 for axis in "xyz"}
    if offset_m and suffix.endswith(".bin"):
        with pytest.raises(InputError, match="far from the origin"):
            write_cloud(path, points, fields)
        assert not list(tmp_path.iterdir())
        return
    write_cloud(path, points, fields)
    read = read_cloud(path)
    np.testing.assert_allclose(read.points, points, rtol=0, atol=2e-6)
    for name in fields if suffix in (".ply", ".pcd", ".csv", ".tsv") else ():
        np.testing.assert_allclose(read.fields[name], fields[name], atol=1e-5)


BAD = {
    "short.pcd": (PCD[: PCD.rindex("\n", 0, -1) + 1], "39 points, and its header says 40"),
    "short binary.pcd": (pcd_header(data="binary").encode() + bytes(120), "10 points"),
    "word.pcd": (PCD + "1 a 2\n", "damaged"),
    "huge.pcd": (pcd_header(10**9), "limit is 20,000,000"),
    "no xyz.pcd": (pcd_header(fields="a b c") + XYZ, "no x, y and z"),
    "nan.pcd": (pcd_header(1) + "nan nan nan\n", "none of its 1 points"),
    "none.pcd": (pcd_header(0), "none of its 0 points"),
    "short.ply": (text_ply(POINTS)[:-100], "damaged"),
    "flat.ply": (text_ply(POINTS).replace("double z", "double intensity"), "need x, y and z"),
    "word.csv": (CSV + "1,two,3\n", "line 42"),
    "first row.csv": ("x,y,z\n1,2,\n" + CSV[6:], "line 2"),
    "commas.csv": (CSV.replace(".", ","), "decimals with a point"),
    "thousands.csv": ("x;y;z\n1.234,5;2,5;3,5\n", "line 2"),
    "unnamed.csv": ("id,a,b,c\n" + rows(POINTS, "1 ").replace(" ", ","), "has none of x"),
    "twice.csv": ("x,x,y,z\n" + rows(POINTS, "1 ").replace(" ", ","), "two columns are named x"),
    "prose.txt": ("no points here\n", "no rows"),
    "utf16.csv": (CSV.encode("utf-16"), "UTF-8"),
    "three wide.bin": (POINTS.astype("<f4").tobytes(), "neither KITTI"),
    "a.e57": ("ASTM-E57", "must end in"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_clouds_name_the_file_and_the_cause(tmp_path, name):
    content, cause = BAD[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_cloud(saved(tmp_path / name, content))


def test_a_missing_file_and_a_missing_field(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_cloud(tmp_path / "absent.ply")
    with pytest.raises(InputError, match="no field 'label'"):
        read_cloud(saved(tmp_path / "a.csv", CSV), fields=["label"])
