"""Mesh files: STL, OBJ, PLY, OFF, glTF, VTK and masks, as repaired surfaces in metres and LPS."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import check_limit, checked_suffix, head_of, reading, replacing, tidied
from pointtta_ros.io.mask_formats import MASK_SUFFIXES, read_mask
from pointtta_ros.io.mesh_repair import Mesh, repaired, without_islands
from pointtta_ros.io.ply import ply_bytes, read_off, read_ply
from pointtta_ros.io.units import LPS_FROM_RAS, SPACES, check_organ_size, mesh_units_by_size, metres_per

__all__ = ["MESH_SUFFIXES", "Mesh", "read_mesh", "read_organ", "write_mesh"]

VTK_SUFFIXES = (".vtk", ".vtp", ".vtu")
MESH_SUFFIXES = (".stl", ".obj", ".ply", ".off", ".glb", ".gltf", *VTK_SUFFIXES, *MASK_SUFFIXES)
WRITABLE_MESH_SUFFIXES = (".ply", ".stl", ".obj", ".off")
OBJ_GEOMETRY = re.compile(r"(?i)[vf]\s|[-\d]")
STL_STEP = 1e-4  # of a mesh's size: the coarsest that float32 may round it to
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])

log = logging.getLogger(__name__)


def read_mesh(
    path: str | os.PathLike, units: str = "m", space: str = "auto", label: int | str = "", undeclared_space: str = "lps"
) -> Mesh:
    """All parts of a mesh, welded and wound outward.

    `units="auto"` is m or mm, by an organ's size. `space="auto"` goes by the file's `SPACE=` header. A mask
    has its own of both, and `label` picks among its labels, by number or name.
    """
    units, space = units.lower(), space.lower()
    if space not in SPACES:
        raise InputError(f"mesh_axes must be one of {', '.join(SPACES)}, not {space!r}")
    with reading(path) as file:
        suffix = checked_suffix(file, MESH_SUFFIXES)
        if suffix in MASK_SUFFIXES:
            mask = read_mask(file)
            return replace(repaired(*mask.surface(mask.chosen_labels(label))), units="mm")
        vertices, faces, declared = _read_vtk(file) if suffix in VTK_SUFFIXES else (*_read(file, suffix), "")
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


def read_organ(path: str | os.PathLike, units: str = "auto", space: str = "auto", label: int | str = "") -> Mesh:
    """As `read_mesh`, without islands, and refused unless it has an organ's size."""
    mesh = without_islands(read_mesh(path, units, space, label))
    with reading(path):
        check_organ_size(mesh.extent_m, mesh.units)
    size = " x ".join(f"{side_m * 1000:.0f}" for side_m in np.ptp(mesh.vertices, axis=0))
    summary = f"{len(mesh.faces):,} faces, {size} mm, read as {mesh.units} and {mesh.space.upper()}"
    log.info("%s: %s", Path(path).name, "; ".join([summary, *mesh.notes]))
    return mesh


def write_mesh(path: str | os.PathLike, vertices: np.ndarray, faces: np.ndarray, comment: str = "") -> None:
    """Writes the coordinates as given, in the format that the name says. PLY keeps the `comment`."""
    vertices = np.asarray(vertices, np.float64)
    with replacing(Path(path)) as partial:
        suffix = checked_suffix(partial, WRITABLE_MESH_SUFFIXES)
        if suffix == ".ply":
            partial.write_bytes(ply_bytes(dict(zip("xyz", vertices.T, strict=True)), faces, comment))
            return
        step = np.spacing(np.float32(np.abs(vertices).max(initial=0)))
        if suffix == ".stl" and len(vertices) and step > STL_STEP * np.ptp(vertices, axis=0).max():
            raise InputError("STL's float32 cannot hold a mesh this far from the origin; write .obj")
        import trimesh

        mesh = trimesh.Trimesh(vertices, faces, process=False)
        content: Any = mesh.export(file_type=suffix[1:]) if len(faces) else ""
        empty = {".stl": bytes(84), ".off": b"OFF\n0 0 0\n", ".obj": b"# no faces\n"}[suffix]
        partial.write_bytes((content.encode() if isinstance(content, str) else content) or empty)


def _read(path: Path, suffix: str) -> tuple[np.ndarray, np.ndarray]:
    if suffix == ".ply":
        columns, faces = read_ply(path, with_faces=True)
        return np.column_stack([columns[axis] for axis in "xyz"]), faces
    if suffix == ".stl" and not _is_text_stl(path):
        count = int(np.fromfile(path, "<u4", 1, offset=80)[0])
        corners = np.fromfile(path, STL_TRIANGLE, count, offset=84)["corners"]
        return corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)
    if suffix == ".off":
        return read_off(path)
    if suffix == ".obj":
        check_limit(_count_obj_faces(path), "faces")
    import trimesh

    tidy = _ObjGeometry() if suffix == ".obj" else str.lower
    with tidied(path, suffix in (".stl", ".obj"), "solid" if suffix == ".stl" else "", tidy) as plain:
        mesh = trimesh.load_scene(plain, suffix[1:], process=False, skip_materials=True).to_mesh()
    return mesh.vertices, mesh.faces.reshape(-1, 3)


def _count_obj_faces(path: Path) -> int:
    """Without the parser, which needs far more memory than the file."""
    with path.open("rb") as file:
        blocks = iter(lambda: b"\n" + file.read(1 << 22) + file.readline(), b"\n")
        return sum(block.count(b"\nf ") for block in blocks)


class _ObjGeometry:
    """Keeps the lines of vertices and faces. trimesh would count a negative index from the end of the whole file."""

    def __init__(self) -> None:
        self._vertices = 0

    def __call__(self, line: str) -> str:
        if not OBJ_GEOMETRY.match(line):
            return ""
        line = " ".join(line.partition("#")[0].lower().split())
        self._vertices += line[0] == "v"
        if line[0] != "f":
            return line
        return re.sub(r"-\d+", lambda back: str(self._vertices + 1 + int(back[0])), re.sub(r"/\S*", "", line))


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
