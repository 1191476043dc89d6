import json

import nibabel
import nrrd
import numpy as np
import pytest
from helpers.surfaces import binary_stl, ellipsoid, saved

from pointtta_ros.errors import InputError
from pointtta_ros.io.meshes import read_organ
from pointtta_ros.io.structures import read_structures

VERTICES, FACES = ellipsoid(centre=(200, -240, 300))
PLACES_M = np.array([[0.2105, -0.25, 0.3], [0.18, -0.22, 0.31]])
FCSV = (
    "# Markups fiducial file version = 4.11\n# CoordinateSystem = {}\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    "1,{},300,0,0,0,1,1,1,0,tumour,,,2,0\n2,{},310,0,0,0,1,1,1,0,vein,,,2,0\n"
)


def markups(space, units, positions):
    points = [{"label": name, "position": each} for name, each in zip(("tumour", "vein"), positions, strict=True)]
    points.append({"label": "later", "position": [0, 0, 0], "positionStatus": "undefined"})
    return json.dumps({"markups": [{"coordinateSystem": space, "coordinateUnits": units, "controlPoints": points}]})


LANDMARKS = {
    "lps.mrk.json": markups("LPS", "mm", (PLACES_M * 1000).tolist()),
    "ras.mrk.json": markups("RAS", ["um", "UCUM", "micrometer"], (PLACES_M * (-1e6, -1e6, 1e6)).tolist()),
    "lps.fcsv": FCSV.format("LPS", "210.5,-250", "180,-220"),
    "old.fcsv": FCSV.format("0", "-210.5,250", "-180,220").replace("\n", "\r\n"),
    "slicer.csv": "label,r,a,s,defined\ntumour,-210.5,250,300,1\nvein,-180,220,310,1\n",
    "sheet.csv": "\ufeffPatient 7\n\nName;X (cm);Y (cm);Z (cm)\ntumour;21,05;-25;30\n;;;\nvein;18;-22;31\n",
    "noted.csv": 'name,note,x,y,z\ntumour,"two\nlines",210.5,-250,300\n# gone,,1,2,3\nvein,2" long,180,-220,310\n',
    "unplaced.csv": "label,l,p,s,defined\ntumour,210.5,-250,300,1\nlater,0,0,0,0\nvein,180,-220,310,1\n",
    "unplaced.fcsv": FCSV.format("LPS", "210.5,-250", "180,-220") + "3,0,0,0,0,0,0,1,1,1,0,later,,,0,0\n",
    "total.csv": "name,x,y,z\ntumour,210.5,-250,300\nvein,180,-220,310\nTotal,390.5,-470,610\n",
    "bare.txt": "tumour 210.5 -250 300\nvein 180 -220 310\n",
}


@pytest.fixture
def organ(tmp_path):
    return read_organ(saved(tmp_path / "organ.stl", binary_stl(VERTICES, FACES)))


@pytest.mark.parametrize("name", LANDMARKS)
def test_landmarks_land_in_the_model_frame(tmp_path, organ, name):
    found = read_structures([saved(tmp_path / name, LANDMARKS[name])], organ)
    assert [each.name for each in found] == ["tumour", "vein"]
    np.testing.assert_allclose([each.centre for each in found], PLACES_M)


def test_undeclared_files_share_the_axes_of_an_ras_organ(tmp_path):
    organ = read_organ(saved(tmp_path / "organ.stl", binary_stl(VERTICES * (-1, -1, 1), FACES, b"SPACE=RAS")))
    mesh = saved(tmp_path / "tumour.stl", binary_stl(*ellipsoid((9, 9, 9), (-210.5, 250, 300))))
    table = saved(tmp_path / "points.csv", "x,y,z,name\n-210.5,250,300,tumour\n")
    found = read_structures([mesh, table], organ)
    assert [each.name for each in found] == ["tumour", "tumour_2"]
    np.testing.assert_allclose([each.centre for each in found], PLACES_M[[0, 0]], atol=1e-4)


def test_separate_lesions_are_separate_targets_and_a_cavity_is_none(tmp_path, organ):
    parts = [ellipsoid((6, 6, 6), (180, -220, 310)), ellipsoid((9, 9, 9), (210.5, -250, 300))]
    parts.append(ellipsoid((3, 3, 3), (210.5, -250, 300)))
    triangles = np.concatenate([vertices[faces] for vertices, faces in parts]).reshape(-1, 3)
    path = saved(tmp_path / "tumours.stl", binary_stl(triangles, np.arange(len(triangles)).reshape(-1, 3)))
    found = read_structures([path], organ)
    assert [each.name for each in found] == ["tumours_1", "tumours_2"]
    np.testing.assert_allclose([each.centre for each in found], PLACES_M, atol=1e-4)


def test_a_mask_gives_each_lesion_a_whole_vessel_and_not_the_organ(tmp_path):
    x, y, z = np.indices((90, 70, 60)) - np.reshape([45, 35, 30], (3, 1, 1, 1))
    voxels = ((x / 42) ** 2 + (y / 32) ** 2 + (z / 27) ** 2 < 1).astype(np.uint8)
    voxels[((x - 20) ** 2 + y**2 + z**2 < 36) | ((x + 20) ** 2 + y**2 + z**2 < 16)] = 2
    voxels[20:60, 45, 30] = voxels[64:67, 45, 30] = 3
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-2.0, -2, 2, 1])), path := tmp_path / "liver.nii.gz")
    found = read_structures([path], read_organ(path, label=1))
    assert [each.name for each in found] == ["liver_2_1", "liver_2_2", "liver_3"]
    np.testing.assert_allclose([each.centre for each in found[:2]], [[0.13, 0.07, 0.06], [0.05, 0.07, 0.06]], atol=1e-4)


def test_each_label_of_a_mask_is_a_structure_however_thin(tmp_path, organ):
    voxels = np.zeros((40, 40, 40), np.uint8)
    voxels[8:13, 8:13, 8:13], voxels[20, 20, 5:36] = 1, 4
    T_ras_index = np.array([[1, 0, 0, -220.0], [0, 1, 0, 230], [0, 0, 1, 280], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(voxels, T_ras_index), tmp_path / "parts.nii.gz")
    found = read_structures([tmp_path / "parts.nii.gz"], organ)
    assert [each.name for each in found] == ["parts_1", "parts_4"]
    np.testing.assert_allclose([each.centre for each in found], [[0.21, -0.24, 0.29], [0.2, -0.25, 0.3]], atol=1e-4)


@pytest.mark.parametrize(("space", "sign"), [("left-posterior-superior", 1), ("right-anterior-superior", -1)])
def test_a_slicer_segmentation_brings_its_names(tmp_path, organ, space, sign):
    voxels = np.zeros((20, 30, 40), np.uint8)
    voxels[3:8, 8:13, 18:23] = 2
    header = {"space": space, "space origin": (200 * sign, -250 * sign, 280), "Segment0_Name": "tumour"}
    header |= {"space directions": [(0, 2 * sign, 0), (sign, 0, 0), (0, 0, 1)], "Segment0_LabelValue": "2"}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), voxels, header)
    saved(path := tmp_path / "a.seg.nrrd", path.read_bytes().replace(b"tumour", "Läsion 肿瘤".encode()))
    (found,) = read_structures([path], organ)
    assert found.name == "Läsion 肿瘤"
    np.testing.assert_allclose(found.centre, (0.21, -0.24, 0.3), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("metres.csv", "x,y,z\n0.21,-0.25,0.3\n", "read in mm.*speck"),
        ("centimetres.csv", "x,y,z\n21,-25,30\n", "far outside the organ.*mm and LPS"),
        ("radius.csv", "210,-250,300,12\n180,-220,310,8\n", "needs a header"),
        ("summe.csv", "x,y,z,name\n210,-250,300,a\n180,-220,310,b\n390,-470,610,Summe\n", "line 4 is the sum"),
        ("ras.csv", "x,y,z\n-210,250,300\n", "far outside the organ"),
        ("nan.csv", "x,y,z\n210,nan,300\n", "not a finite"),
        ("gap.csv", "name,x,y,z\ntumour,n/a,-250,300\nvein,180,-220,310\n", "line 2"),
        ("sheet.csv", "x,y,z\n180,-220,310\n#N/A,-250,300\n", "line 3"),
        ("voxels.fcsv", FCSV.format("IJK", "1,2", "3,4"), "coordinate system is IJK"),
        ("other.json", "[]", "not a 3D Slicer"),
        ("none.mrk.json", '{"markups": []}', "no placed points"),
    ],
)
def test_what_would_misplace_a_target_is_refused(tmp_path, organ, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_structures([saved(tmp_path / name, content)], organ)


def test_a_tumour_in_metres_is_no_speck_in_an_organ_at_the_origin(tmp_path):
    organ = read_organ(saved(tmp_path / "organ.stl", binary_stl(*ellipsoid(centre=(0, 0, 0)))))
    vertices, faces = ellipsoid((9, 9, 9), (-36, -18, 6))
    with pytest.raises(InputError, match="speck"):
        read_structures([saved(tmp_path / "tumour.stl", binary_stl(vertices / 1000, faces))], organ)


@pytest.mark.parametrize("slicer", ["4.10", "5"])
def test_overlapping_segments_give_the_organ_and_its_tumour(tmp_path, slicer):
    x, y, z = np.indices((60, 50, 40)) - np.reshape([30, 25, 20], (3, 1, 1, 1))
    layers = np.uint8([(x - 10) ** 2 + y**2 + z**2 < 16, (x / 27) ** 2 + (y / 22) ** 2 + (z / 17) ** 2 < 1])
    header = {"space": "LPS", "space directions": np.vstack([[np.nan] * 3, 3 * np.eye(3)])}
    for layer, name in enumerate(["tumour", "liver"]):
        header[f"Segment{layer}_Name"] = name
        header |= {f"Segment{layer}_Layer": str(layer), f"Segment{layer}_LabelValue": "1"} if slicer == "5" else {}
    nrrd.write(path := str(tmp_path / "a.seg.nrrd"), layers, header)
    with pytest.raises(InputError, match=r"one of 2 \(liver .*1 \(tumour"):
        read_organ(path)
    organ = read_organ(path, label=2)
    (found,) = read_structures([path], organ)
    assert (found.name, organ.extent_m) == ("tumour", pytest.approx(0.16, abs=0.004))
    np.testing.assert_allclose(found.centre, (0.12, 0.075, 0.06), atol=1e-4)
