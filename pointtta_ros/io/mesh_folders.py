"""Training meshes, from a folder of mesh files or a pack of them in one .npz file."""

import logging
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from pointtta_ros.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedMesh:
    name: str
    category: str  # the file's folder, or the pack's label
    vertices: np.ndarray  # in the file's own units
    faces: np.ndarray


def read_meshes(path: str | Path, max_faces: int = 0) -> list[NamedMesh]:
    """Every usable mesh, decimated to `max_faces` if that is given. Broken files are named and skipped."""
    path = Path(path)
    meshes = _read_folder(path) if path.is_dir() else _read_pack(path)
    if not meshes:
        raise InputError(f"{path} holds no usable mesh")
    return [_decimated(mesh, max_faces) if 0 < max_faces < len(mesh.faces) else mesh for mesh in meshes]


def _read_folder(folder: Path) -> list[NamedMesh]:
    from pointtta_ros.io.meshes import MESH_SUFFIXES, read_mesh

    meshes = []
    for path in sorted(folder.rglob("*")):
        if path.name.lower().endswith(tuple(MESH_SUFFIXES)):
            try:
                mesh = read_mesh(path, units="m")
                meshes.append(NamedMesh(path.stem, path.parent.name, mesh.vertices, mesh.faces))
            except InputError as error:
                log.warning("skipped %s: %s", path, error)
    return meshes


def _read_pack(path: Path) -> list[NamedMesh]:
    try:
        with np.load(path) as pack:
            vertices = pack["vertices"] if "vertices" in pack else pack["vertices_x32767"] / 32767
            shapes = np.split(vertices, pack["vertex_start"][1:-1])
            faces = np.split(pack["faces"].astype(np.int64), pack["face_start"][1:-1])
            categories = pack["category"] if "category" in pack else [""] * len(shapes)
            rows = zip(pack["name"], categories, shapes, faces, strict=True)
            return [NamedMesh(str(name), str(category), *mesh) for name, category, *mesh in rows]
    except (OSError, KeyError, ValueError, TypeError, BadZipFile) as error:
        raise InputError(f"{path} is neither a folder of meshes nor a mesh pack: {error}") from error


def _decimated(mesh: NamedMesh, max_faces: int) -> NamedMesh:
    import open3d

    vectors = open3d.utility
    whole = open3d.geometry.TriangleMesh(vectors.Vector3dVector(mesh.vertices), vectors.Vector3iVector(mesh.faces))
    small = whole.simplify_quadric_decimation(max_faces)
    return NamedMesh(mesh.name, mesh.category, np.asarray(small.vertices), np.asarray(small.triangles)[:max_faces])
