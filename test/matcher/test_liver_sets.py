"""The evaluations, on miniature copies of each data set."""

import random

import numpy as np
import pytest
import yaml
from helpers.matchers import case, specimen
from PIL import Image

from benchmarks.studies import registration_cases
from benchmarks.studies.case_files import write_cases
from benchmarks.studies.registration_cases import AdaptationCaseSettings, RegistrationCaseSettings
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.protocols import liver_sets
from pointtta_ros.evaluation.protocols.liver_sets import LiverSetSettings, picture_errors, pose_errors
from pointtta_ros.geometry.transforms import inverse, rigid, transformed, yaw_rotation
from pointtta_ros.io.clouds import write_cloud
from pointtta_ros.io.liver_sets import RealPair, read_p2ilreg_synthetic, read_p2p
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.registration.corruptions import CORRUPTIONS
from pointtta_ros.registration.simulation import procedural_organ

VERTICES, FACES = procedural_organ(1)
QUICK = LiverSetSettings(device="cpu", methods=("none",), severity=1)
NAMES = [f"liver_{number:05d}" for number in range(6, 11)]
CAMERA = np.array([[100.0, 0, 80], [0, 100, 45], [0, 0, 1]])


@pytest.fixture(scope="module")
def p2p(tmp_path_factory):
    root = tmp_path_factory.mktemp("p2p")
    folder = root / "P2P/in_silico/Deform_mesh_npz_test"
    (folder / "Test/1").mkdir(parents=True)
    R, t, part = yaw_rotation(0.7), np.array([[5.0], [-9], [20]]), 1000 * VERTICES[VERTICES[:, 1] < 0.02]
    turn = case("crop").T_scan_model[:3, :3]
    arrays = {"src_pcd": 1000 * VERTICES, "src_f": FACES, "tgt_pcd": part @ R.T + t.T, "R_gt": R, "t_gt": t}
    np.savez(folder / "Test/1/a.npz", **arrays, rot_tgt=turn)
    np.savez(folder / "list.npz", test=["1/a.npz"])
    return root


@pytest.fixture(scope="module")
def p2ilreg(tmp_path_factory):
    root, view = tmp_path_factory.mktemp("p2ilreg"), case("view")
    patient, T_model_camera = root / "Liver_regis/05", inverse(view.T_scan_model)
    write_mesh(patient / "model/reconstructed_mesh_world_m.obj", VERTICES, FACES)
    dense_mm = 1000 * view.points.repeat(8, 0)
    for name in NAMES:
        write_cloud(patient / f"syn/liverPcds/{name}.ply", dense_mm)
    pose = {"cam_R_c2w": T_model_camera[:3, :3].ravel().tolist(), "cam_t_c2w": (1000 * T_model_camera[:3, 3]).tolist()}
    (patient / "syn/camPose.yml").write_text("".join(f"{name[-5:]}:\n{yaml.dump([pose])}" for name in NAMES))
    (patient / "train_syn.txt").write_bytes("\r\n".join([*NAMES[:3], "", ""]).encode())
    (patient / "test_syn.txt").write_text("\n".join(NAMES[2:]))

    name, pivot = "v1_frame_12_json", (dense_mm.min(0) + dense_mm.max(0)) / 2
    write_cloud(patient / f"real/liverPcds/{name}.ply", dense_mm)
    (patient / "test_real.txt").write_text(name + "\n")
    (patient / "real/CAM_K.yml").write_text(yaml.dump({"00000": [{"cam_K": CAMERA.ravel().tolist()}]}))
    (patient / "real/scale").mkdir()
    (patient / f"real/scale/{name}.txt").write_text("1.25e+00\n")
    seen = ((1000 * transformed(view.T_scan_model, specimen().points) - pivot) / 1.25 + pivot) @ CAMERA.T
    mask = np.histogram2d(*(seen[:, 1::-1] / seen[:, 2:]).T, (90, 160), [[0, 90], [0, 160]])[0] > 0
    (patient / f"real/labels/{name}").mkdir(parents=True)
    Image.fromarray(mask.astype(np.uint8)).save(patient / f"real/labels/{name}/label.png")
    return root


def test_pose_errors():
    model = np.array([[0.1, 0, 0], [0, 0.1, 0]])
    errors = pose_errors(model, np.eye(4), np.zeros(3), rigid(yaw_rotation(np.pi / 3), (0, 0, 0.075)))
    assert errors == pytest.approx({"distance_mm": 125, "rre_deg": 60, "rte_mm": 75})


def test_picture_errors():
    mask = np.zeros((200, 300), bool)
    mask[45, 80:100] = True
    pair = RealPair("", None, np.array([[0, 0, 1.0]]), np.array([0, 0, 1.0]), 2.0, CAMERA, mask)
    # The point lands on column 85, as a disc of 13 pixels, 5 of them in the mask.
    errors = picture_errors(np.array([[0.1, 0, 1.0]]), pair, np.eye(4))
    assert errors == pytest.approx({"cd": 20, "dice_percent": 100 * 11 / 34})


def test_p2p_poses_compose_in_the_right_order(p2p):
    (pair,) = read_p2p(p2p)
    assert transformed(pair.T_scan_model, VERTICES[VERTICES[:, 1] < 0.02]) == pytest.approx(pair.points)


def test_p2p_table(p2p):
    (row,) = liver_sets.evaluate_p2p(p2p, QUICK)[0].rows
    assert all(row[name] < 10 for name in CORRUPTIONS)
    assert row["rre_deg"] < 5


def test_p2ilreg_has_the_papers_split_and_poses(p2ilreg):
    names = NAMES.copy()
    random.Random(47).shuffle(names)
    (pair,) = read_p2ilreg_synthetic(p2ilreg)
    assert pair.name == f"05/{names[4]}"
    assert pair.T_scan_model == pytest.approx(case("view").T_scan_model)


def test_p2ilreg_tables(p2ilreg):
    synthetic, real, _ = liver_sets.evaluate_p2ilreg(p2ilreg, QUICK)
    assert synthetic.rows[0]["distance_mm"] < 15
    assert real.rows[0]["dice_percent"] > 80


@pytest.mark.parametrize("evaluate", [liver_sets.evaluate_p2p, liver_sets.evaluate_p2ilreg])
def test_a_wrong_folder_is_named(evaluate, tmp_path):
    with pytest.raises(InputError, match="is not the P2"):
        evaluate(tmp_path, QUICK)


def test_frozen_cases(tmp_path):
    (tmp_path / "cases").mkdir()
    write_cases(tmp_path / "cases/crop.npz", {"organ.ply": specimen()}, "crop", repeats=1)
    options = AdaptationCaseSettings(device="cpu", every=20, methods=("none", "ln_continual"))
    with pytest.raises(InputError, match=r"need the mesh organ\.ply"):
        registration_cases.compare(tmp_path / "cases", options)
    write_mesh(tmp_path / "test/organ.ply", 1000 * VERTICES, FACES)
    table, cases = registration_cases.compare(tmp_path / "cases", options)
    assert [row["method"] for row in table.rows] == ["none", "ln_continual"]
    assert table.rows[0]["uniform"] == cases.rows[0]["tre_mm"] < 15
    whole = registration_cases.evaluate(
        tmp_path / "cases", RegistrationCaseSettings(device="cpu", method="search", every=20)
    )
    assert whole[0].rows[0]["cases"] == 2
    assert whole[0].rows[0]["tre_mm"] < 15
