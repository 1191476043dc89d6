from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from helpers.organ_scans import MESH, patch, rim, shifted
from helpers.surfaces import ellipsoid

from pointtta_ros.io.clouds import write_cloud
from pointtta_ros.io.itk_transforms import write_transform
from pointtta_ros.io.landmarks import read_landmarks
from pointtta_ros.io.markups import write_markups
from pointtta_ros.io.meshes import read_mesh, write_mesh

TRUTH = patch(2)
NEAREST = np.linalg.norm(TRUTH.targets_scan - TRUTH.points.mean(0), axis=1).argmin()
COMMAND = "register organ.ply scan.ply --cloud-units mm --method search --device cpu --structures tumour.ply "


@pytest.fixture
def run(pointtta):
    vertices, faces = ellipsoid(centre=(0, 0, 0))
    write_mesh("organ.ply", 1000 * MESH[0], MESH[1])
    write_mesh("tumour.ply", 0.05 * vertices + 1000 * TRUTH.targets_model[NEAREST], faces)
    write_cloud("scan.ply", 1000 * TRUTH.points)
    rough, picked, traced = shifted(TRUTH.T_scan_model, (0.005, 0, 0.005)), rim(TRUTH, 4), rim(TRUTH)
    write_transform("rough.tfm", rough)
    np.savetxt("rough.txt", np.column_stack([rough[:, :3], rough[:, 3] * (1000, 1000, 1000, 1)]))
    write_markups("model.mrk.json", "abcd", TRUTH.rest[picked])
    write_markups("seen.mrk.json", "dcba", TRUTH.points[picked[::-1]])
    write_markups("ridge.mrk.json", [""] * 12, TRUTH.rest[traced])
    pixels = 900 * TRUTH.points[traced, :2] / TRUTH.points[traced, 2:] + (640, 360)
    np.savetxt("drawn.csv", pixels, delimiter=",", header="u,v", comments="")
    for name in ("swab.ply", "swab.xyz"):
        write_cloud(name, 1000 * TRUTH.points[traced])
    return lambda flags: pointtta(COMMAND + flags)


@pytest.mark.parametrize(
    "flags",
    [
        "--initial-pose rough.tfm --initial-pose-error 0.01 0.17",
        "--initial-pose rough.txt --initial-pose-error 0.01 0.17",
        "--model-landmarks model.mrk.json --scan-landmarks seen.mrk.json",
        "--model-curves ridge.mrk.json --scan-curves swab.ply",
        "--model-curves ridge.mrk.json --scan-curves drawn.csv --intrinsics 900 900 640 360 --curve-error-m 0.001",
    ],
)
def test_files_guide_a_patch_and_targets_come_back_as_markups(run, flags):
    assert run(f"{flags} -o targets.mrk.json")[0] == 0
    ((name, point),) = read_landmarks("targets.mrk.json")
    assert name == "tumour" and np.linalg.norm(point - TRUTH.targets_scan[NEAREST]) < 0.008


def test_a_slicer_folder_agrees_with_itself_under_itk_and_is_not_replaced_unasked(run):
    flags = "--model-landmarks model.mrk.json --scan-landmarks seen.mrk.json --slicer out"
    assert run(flags)[0] == 0
    field = sitk.DisplacementFieldTransform(sitk.ReadImage("out/deformation.nrrd"))
    for before, after in [("tumour.ply", "out/1_tumour.ply"), ("organ.ply", "out/organ.ply")]:
        model, placed = (read_mesh(each).vertices.mean(0) for each in (before, after))
        undone = np.mean([field.TransformPoint(each) for each in read_mesh(after).vertices.tolist()], axis=0)
        np.testing.assert_allclose(undone, model, atol=0.2)
        assert np.linalg.norm(sitk.ReadTransform("out/pose.tfm").TransformPoint(placed.tolist()) - model) < 10
    assert "add --overwrite" in run(flags)[1]
    assert run("--slicer out --overwrite")[0] == 1 and not list(Path("out").iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "name an output"),
        ("-o a.json --scan-landmarks seen.mrk.json", "needs model_landmarks"),
        ("-o a.json --model-curves ridge.mrk.json --scan-curves drawn.csv", "intrinsics"),
        ("-o a.json --initial-pose swab.xyz", "four rows of four"),
        ("-o seen.mrk.json --overwrite --model-landmarks model.mrk.json --scan-landmarks seen.mrk.json", "an input"),
    ],
)
def test_mistakes_are_named(run, flags, message):
    code, printed = run(flags)
    assert code and message in printed
