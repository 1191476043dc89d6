"""Input past a stated limit is refused before it is read. Large files here are sparse, so they take no disk."""

import struct
import subprocess
import sys

import laspy
import nibabel
import numpy as np
from helpers.surfaces import saved

from pointtta_ros.io.files import LIMITS

OVER = LIMITS["points"] + 1
READ = """
import resource, sys
import laspy, nibabel, nrrd, psutil, pypcd4, vtkmodules.vtkIOXML, vtkmodules.vtkIOLegacy, vtkmodules.vtkFiltersGeometry
from pointtta_ros import InputError
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.meshes import read_mesh

cap = psutil.Process().memory_info().vms + int(sys.argv[1])
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[2:]:
    try:
        print(len(read_mesh(path).faces if "mesh" in path.rpartition("/")[2] else read_cloud(path, fields=()).points))
    except InputError as error:
        print(error)
"""


def read_within(memory_bytes, *paths):
    command = [sys.executable, "-c", READ, str(memory_bytes), *paths]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def sparse(path, size, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def test_each_limit_holds_under_a_memory_cap(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (OVER, 3))
    header = nibabel.Nifti1Image(np.zeros((1, 1, 1), np.uint8), np.eye(4)).header
    header.set_data_shape((1501, 1000, 1000))
    laspy.LasData(laspy.LasHeader(version="1.2", point_format=0)).write(tmp_path / "a.las")
    las = (tmp_path / "a.las").read_bytes()
    ply = "ply\nformat binary_little_endian 1.0\nelement {} {}\nproperty float x\nend_header\n"
    pcd = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {OVER}\nHEIGHT 1\nPOINTS {OVER}\nDATA binary\n"
    nrrd = "NRRD0005\ntype: uint8\ndimension: 3\nspace: LPS\nsizes: 1501 1000 1000\nencoding: raw\n\n"
    limits = {
        tmp_path / "a.npy": "points",
        saved(tmp_path / "a.las", las[:107] + struct.pack("<I", OVER) + las[111:]): "points",
        saved(tmp_path / "a.xyz", "1 2 3\n" * OVER): "points",
        sparse(tmp_path / "a.bin", 20 * OVER): "points",
        sparse(tmp_path / "a.pcd", 12 * OVER, pcd.encode()): "points",
        sparse(tmp_path / "a.ply", 4 * OVER, ply.format("vertex", OVER).encode()): "points",
        sparse(tmp_path / "mesh.ply", 4 * OVER, ply.format("face", OVER).encode()): "faces",
        sparse(tmp_path / "mesh.stl", 84 + 50 * OVER, bytes(80) + struct.pack("<I", OVER)): "faces",
        saved(tmp_path / "mesh.obj", "v 0 0 0\n" + "f 1 1 1\n" * OVER): "faces",
        saved(tmp_path / "mesh.off", f"OFF\n3 {OVER} 0\n"): "faces",
        saved(tmp_path / "mesh.vtk", f"# vtk DataFile Version 3.0\n\nASCII\nPOINTS {OVER} float\n"): "points",
        sparse(tmp_path / "mesh.nii", 1_501_000_352, header.binaryblock): "voxels",
        sparse(tmp_path / "mesh.nrrd", 1_501_000_352, nrrd.encode()): "voxels",
        sparse(tmp_path / "a.csv", LIMITS["bytes of text"] + 1): "bytes of text",
        sparse(tmp_path / "b.pcd", LIMITS["bytes"] + 1): "bytes",
    }
    try:
        for answer, what in zip(read_within(400 << 20, *limits), limits.values(), strict=True):
            assert f"{what}, and the limit is {LIMITS[what]:,}" in answer
    finally:
        for path in limits:
            path.unlink()


def test_a_nuscenes_file_under_the_limit_is_read(tmp_path):
    sweep = np.column_stack([np.random.default_rng(0).uniform(1, 50, (1000, 4)), np.arange(1000) % 32])
    path = sparse(tmp_path / "a.bin", 20 * 17_000_000, np.tile(sweep, (100, 1)).astype("<f4").tobytes())
    assert read_within(1 << 30, path) == ["100000"]  # the rest are missed returns
