import json

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from helpers.surfaces import binary_stl, ellipsoid, saved
from pydicom.sr.codedict import codes
from scipy.spatial.transform import Rotation

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.io.itk_transforms import read_pose, write_displacement_field, write_transform
from pointtta_ros.io.landmarks import paired, read_curve, read_landmarks
from pointtta_ros.io.markups import write_markups
from pointtta_ros.io.meshes import read_organ
from pointtta_ros.io.structures import read_structures
from pointtta_ros.registration.settings import RegistrationSettings

NAMES = {1: "liver", 2: "liver_tumor", 3: "kidney_right"}
T_LPS_INDEX = rigid(Rotation.from_euler("z", 20, degrees=True).as_matrix() * (2, 2, 3), (100, -50, 300))
TUMOUR_M = transformed(T_LPS_INDEX, np.array([45, 62, 25])) / 1000
T = rigid(Rotation.from_rotvec((1.0, -2, 0.5)).as_matrix(), (0.03, -0.2, 0.15))


def voxels():
    """A liver, a tumour that reaches its surface, and a kidney that touches it."""
    x, y, z = np.indices((120, 74, 50)) - np.reshape([45, 35, 25], (3, 1, 1, 1))
    labels = ((x / 42) ** 2 + (y / 32) ** 2 + (z / 20) ** 2 < 1).astype(np.uint8)
    labels[x**2 + (y - 27) ** 2 + (1.5 * z) ** 2 < 49] = 2
    labels[((x - 54) ** 2 + y**2 + (1.5 * z) ** 2 < 225) & (labels == 0)] = 3
    return labels


def nifti(path):
    image = nibabel.Nifti1Image(voxels(), np.diag([-1, -1, 1, 1]) @ T_LPS_INDEX)
    labels = "".join(f'<Label Key="{key}"><![CDATA[{name}]]></Label>' for key, name in NAMES.items())
    table = f'<?xml version="1.0"?> <CaretExtension><LabelTable>{labels}</LabelTable></CaretExtension>\n  '
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    nibabel.save(image, path)


def metaimage(path):
    image = sitk.GetImageFromArray(voxels().T)
    image.SetSpacing((2, 2, 3))
    image.SetOrigin(T_LPS_INDEX[:3, 3].tolist())
    image.SetDirection((T_LPS_INDEX[:3, :3] / (2, 2, 3)).ravel().tolist())
    sitk.WriteImage(image, str(path), True)


def dicom(path):
    ct = pydicom.examples.ct
    volume = highdicom.Volume(voxels(), T_LPS_INDEX, "PATIENT", ct.FrameOfReferenceUID)
    segments = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Organ, codes.SCT.Liver, "MANUAL")
        for number, name in NAMES.items()
    ]
    maker = {"manufacturer": "a", "manufacturer_model_name": "b", "software_versions": "1", "device_serial_number": "1"}
    uids = highdicom.UID(), 1, highdicom.UID(), 1
    highdicom.seg.Segmentation([ct], volume, "BINARY", segments, *uids, **maker).save_as(path)


@pytest.mark.parametrize(("name", "save"), [("a.nii.gz", nifti), ("a.mha", metaimage), ("a.dcm", dicom)])
def test_each_format_gives_the_tumour_in_lps_and_leaves_the_kidney_out(tmp_path, caplog, name, save):
    save(path := tmp_path / name)
    organ = read_organ(path, label=1)
    (tumour,) = read_structures([path], organ)
    np.testing.assert_allclose(tumour.centre, TUMOUR_M, atol=3e-4)
    kidney = "a_3" if name == "a.mha" else "kidney_right"
    assert kidney in caplog.text
    assert [each.name for each in read_structures([path], organ, [kidney])] == [tumour.name, kidney]


def test_labels_are_joined_by_number_name_or_pattern(tmp_path):
    nifti(path := tmp_path / "a.nii")
    whole = read_organ(path, label="1,2")
    assert whole.area_m2 != read_organ(path, label="Liver").area_m2 == read_organ(path, label=1).area_m2
    for label in ("liver*", "liver, Liver Tumor", RegistrationSettings(mesh_label=[2, "liver"]).mesh_label):
        assert np.array_equal(read_organ(path, label=label).vertices, whole.vertices)
    with pytest.raises(InputError, match=r"no label spleen.*1 \(liver"):
        read_organ(path, label="liver,spleen")


def test_a_neighbour_given_as_a_mesh_and_a_ct_slice_are_refused(tmp_path):
    organ = read_organ(saved(tmp_path / "organ.stl", binary_stl(*ellipsoid(centre=(0, 0, 0)))))
    vertices, faces = ellipsoid(centre=(0, 0, 0))
    with pytest.raises(InputError, match="beside the organ"):
        read_structures([saved(tmp_path / "kidney.stl", binary_stl(0.3 * vertices + (0, 0, 70), faces))], organ)
    pydicom.examples.ct.save_as(tmp_path / "ct.dcm")
    with pytest.raises(InputError, match="DICOM CT, not a segmentation"):
        read_organ(tmp_path / "ct.dcm")


@pytest.mark.parametrize("name", ["a.tfm", "a.h5"])
def test_itk_takes_scan_points_to_the_model_and_the_pose_reads_back(tmp_path, name):
    write_transform(tmp_path / name, T)
    point = np.array([0.1, 0.2, -0.3])
    found = sitk.ReadTransform(str(tmp_path / name)).TransformPoint((1000 * transformed(T, point)).tolist())
    np.testing.assert_allclose(found, 1000 * point, atol=1e-6)
    np.testing.assert_allclose(read_pose(tmp_path / name), T, atol=1e-9)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii.gz"])
def test_itk_undoes_the_deformation_by_the_field(tmp_path, name):
    def apply(points):
        return transformed(T, points + 0.01 * np.sin(30 * points[:, ::-1]))

    model = np.random.default_rng(0).uniform(0.2, 0.35, (50, 3))
    write_displacement_field(tmp_path / name, apply, model)
    field = sitk.DisplacementFieldTransform(sitk.ReadImage(str(tmp_path / name), sitk.sitkVectorFloat64))
    np.testing.assert_allclose(
        [field.TransformPoint(each) for each in (1000 * apply(model)).tolist()], 1000 * model, atol=0.1
    )


def test_markups_read_back_without_their_unplaced_points(tmp_path):
    write_markups(path := tmp_path / "a.mrk.json", ['"é"', "lost"], np.array([[0.1, -0.2, 0.3], [np.nan] * 3]))
    ((name, point),) = read_landmarks(path)
    assert (name, point.tolist()) == ('"é"', [0.1, -0.2, 0.3])
    assert json.loads(path.read_text())["markups"][0]["controlPoints"][0]["position"] == [100, -200, 300]


def test_a_curve_is_a_spline_and_a_table_may_hold_pixels(tmp_path):
    turns = np.linspace(0, np.pi, 7)
    points = [{"position": [50 * np.cos(each), 50 * np.sin(each), 7]} for each in turns]
    curve = {"markups": [{"type": "Curve", "coordinateSystem": "RAS", "controlPoints": points}]}
    line = read_curve(saved(tmp_path / "ridge.mrk.json", json.dumps(curve)))
    assert len(line) > 50 and line[:, 1].max() < 1e-9
    np.testing.assert_allclose(np.linalg.norm(line[:, :2], axis=1), 0.05, atol=8e-4)
    assert read_curve(saved(tmp_path / "ridge.csv", "v,u\n1,2\n3,4\n")).tolist() == [[2, 1], [4, 3]]


def test_landmarks_pair_by_name_or_else_in_order():
    model = [("a", np.zeros(3)), ("b", np.ones(3))]
    assert paired(model, [("b", np.ones(3))])[0].tolist() == [[1, 1, 1]]
    assert paired(model, [("F-1", np.ones(3)), ("F-2", np.ones(3))])[0][:, 0].tolist() == [0, 1]
    for seen in (["x"], ["b", "x"]):
        with pytest.raises(InputError, match="do not pair up"):
            paired(model, [(name, np.ones(3)) for name in seen])
