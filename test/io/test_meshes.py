import base64
import json
import struct

import nibabel
import numpy as np
import pytest
from helpers.surfaces import (
    binary_stl,
    ellipsoid,
    rows,
    saved,
    text_obj,
    text_ply,
    text_stl,
    text_vtk,
    text_vtp,
    volume,
)

from pointtta_ros.errors import InputError
from pointtta_ros.io.mesh_repair import repaired
from pointtta_ros.io.meshes import read_mesh, read_organ, write_mesh

VERTICES, FACES = ellipsoid()
CLEAN = repaired(VERTICES / 1000, FACES)
RAS = VERTICES * (-1, -1, 1)
TEXTS = {
    "a.stl": text_stl(VERTICES, FACES),
    "a.obj": text_obj(VERTICES, FACES),
    "a.ply": text_ply(VERTICES, FACES),
    "a.vtk": text_vtk(VERTICES, FACES),
    "a.off": f"OFF\n{len(VERTICES)} {len(FACES)} 0\n{rows(VERTICES)}{rows(FACES, '3 ')}",
}
RESAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "capitals": str.upper,
    "blank rows": lambda text: "\n" + text.replace("\n", " \n\n"),
    "tabs": lambda text: text[:40] + text[40:].replace(" ", "\t"),
}


def assert_clean(mesh):
    np.testing.assert_allclose(mesh.vertices, CLEAN.vertices, atol=1e-9)
    np.testing.assert_array_equal(mesh.faces, CLEAN.faces)


@pytest.mark.parametrize("resave", RESAVED)
@pytest.mark.parametrize("name", TEXTS)
def test_text_meshes_read_alike_however_saved(tmp_path, name, resave):
    assert_clean(read_organ(saved(tmp_path / name, RESAVED[resave](TEXTS[name]))))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("Leber ä.STL", binary_stl(VERTICES, FACES, b"solid though binary")),
        ("a.stl", binary_stl(RAS, FACES, b"3D Slicer output. SPACE=RAS")),
        ("a.stl", binary_stl(VERTICES, FACES, b"3D Slicer output. SPACE=LPS")),
        ("a.stl", text_stl(RAS, FACES, "3D Slicer output. SPACE=RAS")),
        ("a.obj", "# 3D Slicer output. SPACE=RAS\n" + text_obj(RAS, FACES)),
        ("a.ply", text_ply(RAS, FACES).replace("element", "comment SPACE=RAS\nelement", 1)),
        ("a.vtk", text_vtk(RAS, FACES, "3D Slicer output. SPACE=RAS")),
        ("a.vtk", text_vtk(VERTICES, FACES, "")),
        ("a.vtp", text_vtp(RAS, FACES, "RAS")),
        ("a.vtp", text_vtp(VERTICES, FACES)),
        *((name, "Final liver, version 2\n" + TEXTS[name]) for name in ("a.stl", "a.obj", "a.ply", "a.vtk")),
        ("a.ply", text_ply(VERTICES / 1000, FACES)),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_axes_and_units_come_from_the_file(tmp_path, name, content):
    assert_clean(read_organ(saved(tmp_path / name, content)))


def test_axes_can_be_overridden(tmp_path):
    assert_clean(read_organ(saved(tmp_path / "a.stl", binary_stl(RAS, FACES, b"SPACE=LPS")), space="RAS"))


@pytest.mark.parametrize("suffix", [".ply", ".stl", ".obj", ".off"])
def test_written_meshes_read_back(tmp_path, suffix):
    write_mesh(tmp_path / f"a{suffix}", VERTICES, FACES)
    assert_clean(read_organ(tmp_path / f"a{suffix}", "mm"))


def test_gltf_node_transforms_apply(tmp_path):
    positions, indices = VERTICES.astype("<f4").tobytes(), FACES.astype("<u4").tobytes()
    bounds = {"min": VERTICES.min(axis=0).tolist(), "max": VERTICES.max(axis=0).tolist()}
    data = base64.b64encode(positions + indices).decode()
    scene = {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "scale": [0.001] * 3, "translation": [1, 0, 0]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(VERTICES), "type": "VEC3", **bounds},
            {"bufferView": 1, "componentType": 5125, "count": FACES.size, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": len(positions)},
            {"buffer": 0, "byteOffset": len(positions), "byteLength": len(indices)},
        ],
        "buffers": [{"byteLength": len(positions + indices), "uri": f"data:application/octet-stream;base64,{data}"}],
    }
    mesh = read_organ(saved(tmp_path / "a.gltf", json.dumps(scene)))
    np.testing.assert_allclose(mesh.vertices.min(axis=0), np.add(CLEAN.vertices.min(axis=0), (1, 0, 0)), atol=1e-6)


def test_quads_become_triangles(tmp_path):
    corners = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)])
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    for name, text in {
        "a.obj": text_obj(corners, quads),
        "a.ply": text_ply(corners, quads).replace("\n3 ", "\n4 "),
    }.items():
        mesh = read_mesh(saved(tmp_path / name, text))
        assert mesh.closed
        assert volume(mesh.vertices, mesh.faces) == pytest.approx(1)


@pytest.mark.parametrize("share", [1.0, 0.5, 0.1])
def test_inward_faces_are_turned(share):
    turned = np.random.default_rng(0).random(len(FACES)) < share
    assert_clean(repaired(VERTICES / 1000, np.where(turned[:, None], FACES[:, ::-1], FACES)))


def test_an_open_inward_mesh_is_reported_and_turned():
    mesh = repaired(VERTICES, FACES[VERTICES[FACES, 2].mean(axis=1) < 330, ::-1])
    assert not mesh.closed
    assert "holes: 1" in mesh.notes[-1]
    assert volume(mesh.vertices, mesh.faces) > 0


def test_islands_cavities_and_repeated_faces_go(tmp_path):
    speck, speck_faces = ellipsoid((3, 3, 3), (2000, 0, 0), 20)
    cavity, cavity_faces = ellipsoid((9, 9, 9), count=20)
    vertices = np.vstack([VERTICES, speck, cavity])
    faces = np.vstack([FACES, FACES[:5], speck_faces[1:] + 200, cavity_faces[:, ::-1] + 220, [[0, 0, 1]]])
    mesh = read_organ(saved(tmp_path / "a.stl", binary_stl(vertices, faces)))
    assert_clean(mesh)
    assert mesh.closed


@pytest.mark.parametrize(("scale", "units", "fix"), [(1, "m", "mm"), (0.001, "mm", "m"), (0.1, "auto", "cm")])
def test_wrong_units_name_the_fix(tmp_path, scale, units, fix):
    with pytest.raises(InputError, match=f"set mesh_units to {fix}$"):
        read_organ(saved(tmp_path / "a.ply", text_ply(VERTICES * scale, FACES)), units)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.stl", b"", "empty"),
        ("a.stl", binary_stl(VERTICES, FACES)[:-100], "cut short"),
        ("a.stl", TEXTS["a.stl"][:-1500], "cut short"),
        ("a.stl", bytes(80) + struct.pack("<I", 30_000_000), "limit is 20,000,000"),
        ("a.stl", "version https://git-lfs.github.com/spec/v1\n", "LFS"),
        ("a.ply", TEXTS["a.ply"][:-500], "damaged"),
        ("a.ply", TEXTS["a.ply"].replace(f"face {len(FACES)}", "face 900000000"), "limit"),
        ("a.ply", text_ply(VERTICES), "not a point cloud"),
        ("a.ply", text_ply(VERTICES, FACES + 1), "not there"),
        ("a.ply", text_ply(VERTICES * np.nan, FACES), "finite|damaged"),
        ("a.vtk", TEXTS["a.vtk"][:-500], "damaged"),
        ("a.vtp", text_vtp(VERTICES, FACES)[:-500], "damaged"),
        ("a.obj", "nothing of use\n", "triangles|damaged"),
        ("a.glb", b"glTF" + bytes(50), "triangles|damaged"),
        ("a.gltf", '{"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": [{}]}', "no triangles"),
        ("a.off", TEXTS["a.off"][:-500], "damaged|cut short"),
        ("a.nii.gz", b"junk", "damaged"),
        ("a.step", b"junk", "must end in"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_bad_meshes_name_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*({cause})"):
        read_organ(saved(tmp_path / name, content))


def save_mask(path, T_ras_index, speck=False):
    """The ellipsoid as label 2."""
    index = np.indices((80, 80, 40)).reshape(3, -1).T
    lps = (index @ T_ras_index[:3, :3].T + T_ras_index[:3, 3]) * (-1, -1, 1)
    voxels = 2 * (np.linalg.norm((lps - (20, -40, 300)) / (100, 70, 50), axis=1) < 1).reshape(80, 80, 40)
    voxels[0, 0, 0] = 7 * speck
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.uint8), T_ras_index), path)
    return path


AFFINES = {
    "RAS": np.array([[3, 0, 0, -140], [0, 3, 0, -80], [0, 0, 4, 220], [0, 0, 0, 1.0]]),
    "LAS": np.array([[-3, 0, 0, 100], [0, 3, 0, -80], [0, 0, 4, 220], [0, 0, 0, 1.0]]),
    "swapped": np.array([[0, 3, 0, -140], [3, 0, 0, -80], [0, 0, 4, 220], [0, 0, 0, 1.0]]),
}


@pytest.mark.parametrize("axes", AFFINES)
def test_a_mask_gives_the_surface_in_lps(tmp_path, axes):
    mesh = read_organ(save_mask(tmp_path / "a.nii.gz", AFFINES[axes]))
    radius = np.linalg.norm((mesh.vertices * 1000 - (20, -40, 300)) / (100, 70, 50), axis=1)
    assert np.abs(radius - 1).mean() < 0.01
    assert volume(mesh.vertices, mesh.faces) == pytest.approx(4 / 3 * np.pi * 0.1 * 0.07 * 0.05, rel=0.02)


def test_several_labels_are_listed(tmp_path):
    path = save_mask(tmp_path / "a.nii", AFFINES["RAS"], speck=True)
    with pytest.raises(InputError, match=r"set mesh_label to one of 2 \(14\d\d ml\), 7"):
        read_organ(path)
    assert read_organ(path, label=2).extent_m == pytest.approx(0.2, abs=0.004)


def test_a_ct_image_and_a_huge_volume_are_refused(tmp_path):
    image = nibabel.Nifti1Image(np.arange(-1000, 7000, dtype=np.int16).reshape(20, 20, 20), np.eye(4))
    nibabel.save(image, tmp_path / "ct.nii")
    with pytest.raises(InputError, match="segment it first"):
        read_organ(tmp_path / "ct.nii")
    image.header.set_data_shape((4000, 4000, 4000))
    with pytest.raises(InputError, match="voxels, and the limit"):
        read_organ(saved(tmp_path / "huge.nii", image.header.binaryblock + bytes(100)))


def test_an_obj_file_cut_short_is_refused(tmp_path):
    vertices, faces = ellipsoid()
    write_mesh(path := tmp_path / "organ.obj", vertices, faces[np.argsort(vertices[faces[:, 0], 0])])
    text = path.read_text()
    path.write_text(text.rstrip())
    assert read_mesh(path).closed
    path.write_text(text[: text.index("\n", int(0.85 * len(text)))])
    with pytest.raises(InputError, match="cut short"):
        read_mesh(path)


@pytest.mark.parametrize("form", ["ply", "binary.ply", "obj", "off"])
def test_bent_and_mixed_polygons_become_triangles(tmp_path, form):
    corners = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)] + [[0, 0, 0.5]], float)
    corners[7] += 0.1
    polygons = [[0, 8, 1, 3, 2], [4, 6, 7, 5], [4, 5, 1, 8, 0], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7], [1, 7, 3]]
    lists = "".join(" ".join(map(str, [len(each), *each])) + "\n" for each in polygons)
    header = text_ply(corners, np.zeros((7, 3), int)).split("end_header")[0] + "end_header\n"
    content = {
        "ply": header + rows(corners) + lists,
        "binary.ply": header.replace("ascii", "binary_big_endian").encode()
        + corners.astype(">f8").tobytes()
        + b"".join(struct.pack(f">B{len(each)}i", len(each), *each) for each in polygons),
        "obj": rows(corners, "v ") + "".join(f"f {' '.join(f'{i + 1}//1' for i in each)}\n" for each in polygons),
        "off": f"OFF\n9 7 0\n{rows(corners)}{lists}",
    }
    mesh = read_mesh(saved(tmp_path / f"a.{form}", content[form]))
    assert volume(mesh.vertices, mesh.faces) == pytest.approx(1.08, abs=0.04)


def test_relative_obj_indices_count_back_from_their_own_line(tmp_path):
    text = "".join(rows(triangle, "v ") + "f -3 -2 -1\n" for triangle in VERTICES[FACES])
    assert_clean(read_organ(saved(tmp_path / "a.obj", text)))


def test_stl_refuses_map_coordinates_and_obj_keeps_them(tmp_path):
    far = VERTICES / 100 + (4e5, 5e6, 0)
    with pytest.raises(InputError, match="far from the origin"):
        write_mesh(tmp_path / "a.stl", far, FACES)
    write_mesh(tmp_path / "a.obj", far, FACES)
    np.testing.assert_allclose(read_mesh(tmp_path / "a.obj").vertices.max(0), far.max(0), rtol=0, atol=1e-6)


@pytest.mark.parametrize("stored", [np.uint8, np.int16, np.float32])
def test_labels_that_nibabel_scaled_are_labels_and_probabilities_are_not(tmp_path, stored):
    image = nibabel.load(save_mask(tmp_path / "a.nii", AFFINES["RAS"], speck=True))
    for name, voxels in {"labels": image.get_fdata(), "chances": image.get_fdata() / 7}.items():
        nibabel.save(nibabel.Nifti1Image(voxels, image.affine, dtype=stored), tmp_path / f"{name}.nii")
    assert read_organ(tmp_path / "labels.nii", label=2).extent_m == pytest.approx(0.2, abs=0.004)
    with pytest.raises(InputError, match="segment it first"):
        read_organ(tmp_path / "chances.nii")


def test_a_qform_and_an_sform_that_differ_are_refused(tmp_path):
    image = nibabel.load(save_mask(tmp_path / "a.nii.gz", AFFINES["LAS"]))
    image.set_qform(AFFINES["LAS"], 1)
    nibabel.save(image, tmp_path / "same.nii")
    assert read_organ(tmp_path / "same.nii").closed
    image.header["qoffset_x"] += 27
    nibabel.save(nibabel.Nifti1Image(image.dataobj, None, image.header), tmp_path / "apart.nii")
    with pytest.raises(InputError, match=r"27 mm apart.*copysform2qform"):
        read_organ(tmp_path / "apart.nii")
