"""Mesh files: STL, OBJ, PLY, OFF, glTF, VTK and masks, as repaired surfaces in metres and LPS."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import (
    check_limit,
    checked_ply,
    checked_suffix,
    head_of,
    open3d_failures,
    reading,
    replacing,
    tidied,
)
from pointtta_ros.io.masks import MASK_SUFFIXES, read_mask
from pointtta_ros.io.mesh_repair import Mesh, repaired, without_islands
from pointtta_ros.io.units import LPS_FROM_RAS, SPACES, check_organ_size, mesh_units_by_size, metres_per

__all__ = ["MESH_SUFFIXES", "Mesh", "read_mesh", "read_organ", "write_mesh"]

VTK_SUFFIXES = (".vtk", ".vtp", ".vtu")
MESH_SUFFIXES = (".stl", ".obj", ".ply", ".off", ".glb", ".gltf", *VTK_SUFFIXES, *MASK_SUFFIXES)
WRITABLE_MESH_SUFFIXES = (".ply", ".stl", ".obj", ".off")
OBJ_GEOMETRY = re.compile(r"(?i)(v[tn]?|f)\s|[-\d]")
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])

log = logging.getLogger(__name__)


def read_mesh(
    path: str | os.PathLike, units: str = "m", space: str = "auto", label: int = 0, undeclared_space: str = "lps"
) -> Mesh:
    """All parts of a mesh, welded and wound outward.

    `units="auto"` is m or mm, by an organ's size. `space="auto"` goes by the file's `SPACE=` header. A mask
    has its own of both, and `label` picks one of its labels.
    """
    units, space = units.lower(), space.lower()
    if space not in SPACES:
        raise InputError(f"mesh_axes must be one of {', '.join(SPACES)}, not {space!r}")
    with reading(path) as file:
        suffix = checked_suffix(file, MESH_SUFFIXES)
        if suffix in MASK_SUFFIXES:
            mask = read_mask(file)
            return replace(repaired(*mask.surface(mask.chosen_label(label))), units="mm")
        vertices, faces, declared = _read_vtk(file) if suffix in VTK_SUFFIXES else _read_open3d(file, suffix)
        check_limit(len(faces), "faces")
        if space == "auto":
            header = re.search(rb"(?i)space\s*=\s*(ras|lps)", head_of(file)[:4096])
            space = declared or (header[1].decode().lower() if header else undeclared_space)
        mesh = repaired(vertices * LPS_FROM_RAS if space == "ras" else vertices, faces)
        if suffix == ".obj" and not mesh.closed and _ends_before_its_faces(file, len(vertices)):
            raise InputError("it is cut short: it ends within a line, and many of its vertices have no face")
        if units == "auto":
            units = mesh_units_by_size(mesh.vertices)
        return replace(mesh, vertices=mesh.vertices * metres_per(units), units=units, space=space)


def read_organ(path: str | os.PathLike, units: str = "auto", space: str = "auto", label: int = 0) -> Mesh:
    """As `read_mesh`, without islands, and refused unless it has an organ's size."""
    mesh = without_islands(read_mesh(path, units, space, label))
    with reading(path):
        check_organ_size(mesh.extent_m, mesh.units)
    size = " x ".join(f"{side_m * 1000:.0f}" for side_m in np.ptp(mesh.vertices, axis=0))
    summary = f"{len(mesh.faces):,} faces, {size} mm, read as {mesh.units} and {mesh.space.upper()}"
    log.info("%s: %s", Path(path).name, "; ".join([summary, *mesh.notes]))
    return mesh


def write_mesh(path: str | os.PathLike, vertices: np.ndarray, faces: np.ndarray) -> None:
    """Writes the coordinates as given, in the format that the name says."""
    import open3d

    mesh = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(np.array(vertices, np.float64, order="C")),
        open3d.utility.Vector3iVector(np.array(faces, np.int32, order="C")),
    )
    with replacing(Path(path)) as partial, open3d_failures():
        is_stl = checked_suffix(partial, WRITABLE_MESH_SUFFIXES) == ".stl"
        if is_stl and not len(faces):  # Open3D refuses to write none
            partial.write_bytes(bytes(84))
            return
        if is_stl:
            mesh.compute_triangle_normals()
        if not open3d.io.write_triangle_mesh(str(partial), mesh):
            raise InputError("Open3D could not write it")


def _read_open3d(path: Path, suffix: str) -> tuple[np.ndarray, np.ndarray, str]:
    if suffix == ".stl" and not _is_text_stl(path):  # one array, which Assimp takes ten times as long over
        count = int(np.fromfile(path, "<u4", 1, offset=80)[0])
        corners = np.fromfile(path, STL_TRIANGLE, count, offset=84)["corners"]
        return corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3), ""
    import open3d

    if suffix == ".ply":
        source = checked_ply(path)
    else:
        tidy = {".off": str.upper, ".obj": _obj_geometry}.get(suffix, str.lower)
        source = tidied(path, suffix in (".stl", ".obj", ".off"), "solid" if suffix == ".stl" else "", tidy)
    with source as plain, open3d_failures():
        if suffix in (".ply", ".off"):
            mesh = open3d.io.read_triangle_mesh(str(plain))
        else:  # the older reader leaves out faces with more than three corners
            mesh = open3d.t.io.read_triangle_mesh(str(plain)).to_legacy()
    return np.asarray(mesh.vertices), np.asarray(mesh.triangles), ""


def _obj_geometry(line: str) -> str:
    """Assimp goes by a line's first letter, so a title could pass for a face."""
    return line.lower() if OBJ_GEOMETRY.match(line) else ""


def _ends_before_its_faces(path: Path, used_vertices: int) -> bool:
    """OBJ has no counts and no last word, but lists its vertices before the faces that use them."""
    text = path.read_bytes()
    return not text[-1:].isspace() and used_vertices < 0.95 * len(re.findall(rb"(?im)^\s*v\s", text))


def _is_text_stl(path: Path) -> bool:
    """Binary files may start with "solid" too, so the size decides. A file cut short is refused."""
    head, size = head_of(path), path.stat().st_size
    count = int.from_bytes(head[80:84], "little")
    if b"\0" in head or size == 84 + 50 * count:
        check_limit(count, "faces")
        if size < 84 + 50 * count:
            raise InputError(f"it is cut short: its header says {count:,} faces")
        return False
    with path.open("rb") as file:
        file.seek(max(size - 1024, 0))
        if b"endsolid" not in file.read().lower():
            raise InputError("it is cut short, or no STL file: it does not end with endsolid")
    return True


def _read_vtk(path: Path) -> tuple[np.ndarray, np.ndarray, str]:
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
    from vtkmodules.vtkIOLegacy import vtkDataSetReader
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLUnstructuredGridReader

    head = head_of(path)
    if declared := re.search(rb'(?:POINTS\s+|NumberOfPoints=")(\d+)', head):
        check_limit(int(declared[1]), "points")
    suffix = path.suffix.lower()
    reader = {".vtk": vtkDataSetReader, ".vtp": vtkXMLPolyDataReader, ".vtu": vtkXMLUnstructuredGridReader}[suffix]()
    surface, triangles = vtkGeometryFilter(), vtkTriangleFilter()  # for volume meshes, and for strips and polygons
    surface.SetInputConnection(reader.GetOutputPort())
    triangles.SetInputConnection(surface.GetOutputPort())
    # VTK, too, reports a damaged file only in its log.
    complaints, earlier = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(complaints)
    try:
        with tidied(path, suffix == ".vtk" and bool(re.search(rb"(?i)[\r\n]\s*ascii\s", head[:600])), "# vtk") as plain:
            reader.SetFileName(str(_with_vtk_header(plain) if plain != path else path))
            triangles.Update()
    finally:
        vtkOutputWindow.SetInstance(earlier)
    if lines := complaints.GetOutput().strip().splitlines():
        raise ValueError(lines[:2][-1].split("): ")[-1][:120])
    data = triangles.GetOutput()
    if not data.GetNumberOfPolys():
        raise InputError("it has no surface")
    space = reader.GetOutput().GetFieldData().GetAbstractArray("SPACE")
    faces = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return np.array(vtk_to_numpy(data.GetPoints().GetData())), faces.copy(), space.GetValue(0).lower() if space else ""


def _with_vtk_header(copy: Path) -> Path:
    """Restores the two things that VTK wants exact: the first line's case, and a title line, which may be blank."""
    text = copy.read_text(encoding="utf-8").replace("datafile version", "DataFile Version", 1)
    copy.write_text(re.sub(r"\A(.*\n)(?=ascii\n)", r"\1untitled\n", text), encoding="utf-8")
    return copy
