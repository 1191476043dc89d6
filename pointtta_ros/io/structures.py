"""Tumours, vessels and landmarks in an organ's frame: meshes, labelled masks, 3D Slicer markups and CSV."""

import itertools
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import checked_suffix, reading
from pointtta_ros.io.lesions import lesions
from pointtta_ros.io.masks import MASK_SUFFIXES, read_mask
from pointtta_ros.io.mesh_repair import Mesh, repaired
from pointtta_ros.io.meshes import MESH_SUFFIXES, read_mesh
from pointtta_ros.io.text import NUMBER, TextTable, read_table, read_text
from pointtta_ros.io.units import DECLARED_METRES_PER, LPS_FROM_RAS

STRUCTURE_SUFFIXES = (*MESH_SUFFIXES, ".json", ".fcsv", ".csv", ".tsv", ".txt")
REACH = 0.25  # how far outside the organ's box a structure may lie, as a share of the organ's length
SAME_SURFACE = 0.025  # and how near to the organ's surface one lies that is the organ
SPECK_M = 0.001  # metres read as millimetres put everything this near to the origin
FCSV_STATUS, PLACED = 14, "2"  # the column that Slicer leaves out of its header, and its value for a placed point


@dataclass(frozen=True)
class Structure:
    name: str
    vertices: np.ndarray  # V x 3, metres, in the model frame; a landmark has one
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int64))

    @property
    def centre(self) -> np.ndarray:
        if not len(self.faces):
            return self.vertices.mean(axis=0)
        a, b, c = self.vertices[self.faces].transpose(1, 0, 2)
        return np.average((a + b + c) / 3, axis=0, weights=np.linalg.norm(np.cross(b - a, c - a), axis=1) + 1e-300)


def read_structures(paths: Iterable[str | os.PathLike], organ: Mesh) -> list[Structure]:
    """Structures with distinct names. A file that declares no units or axes has those of the organ's file."""
    structures: dict[str, Structure] = {}
    for path in paths:
        for structure in _read_file(path, organ):
            name, copy = structure.name, 1
            while name in structures:
                copy += 1
                name = f"{structure.name}_{copy}"
            structures[name] = replace(structure, name=name)
    return list(structures.values())


def _read_file(path: str | os.PathLike, organ: Mesh) -> list[Structure]:
    with reading(path) as file:
        suffix = checked_suffix(file, STRUCTURE_SUFFIXES)
    stem = file.name[: -len(suffix)].removesuffix(".mrk")
    found = []
    if suffix in MESH_SUFFIXES and suffix not in MASK_SUFFIXES:
        mesh = read_mesh(file, organ.units, undeclared_space=organ.space)
        found = [Structure(stem, mesh.vertices, mesh.faces)]
    with reading(file):
        if suffix in MASK_SUFFIXES:
            found = _mask_labels(file, stem)
        elif not found:
            points = _markups(file) if suffix == ".json" else _landmark_table(file, suffix == ".fcsv", organ)
            found = [Structure(name or f"{stem}_{row}", point[None]) for row, (name, point) in enumerate(points, 1)]
        found = near_organ(found, organ, whole_body=suffix in MASK_SUFFIXES)
        found = [each for each in found if not (suffix in MASK_SUFFIXES and _is_organ(each, organ))]
        return [part for each in found for part in _separated(each)]


def _is_organ(structure: Structure, organ: Mesh) -> bool:
    """By where its surface lies, since the organ may have been meshed by another program."""
    own, other = (each[:: len(each) // 5000 + 1] for each in (structure.vertices, organ.vertices))
    gaps_m = [np.median(cKDTree(a).query(b)[0]) for a, b in ((own, other), (other, own))]
    return bool(max(gaps_m) < SAME_SURFACE * organ.extent_m)


def _separated(structure: Structure) -> list[Structure]:
    parts = lesions(structure.vertices, structure.faces) if len(structure.faces) else []
    if len(parts) < 2:
        return [structure]
    return [Structure(f"{structure.name}_{number}", *part) for number, part in enumerate(parts, 1)]


def near_organ(found: list[Structure], organ: Mesh, whole_body: bool = False) -> list[Structure]:
    """Other units or axes would put a target in the wrong place without a sign, so what lies far off is refused."""
    reach_m = REACH * organ.extent_m
    low, high = organ.vertices.min(axis=0) - reach_m, organ.vertices.max(axis=0) + reach_m
    is_near = [((each.vertices >= low) & (each.vertices <= high)).all(axis=1).any() for each in found]
    if not found:
        raise InputError("it holds no placed points")
    if broken := [each.name for each in found if not np.isfinite(each.vertices).all()]:
        raise InputError(f"the position of {broken[0]!r} is not a finite number")
    if 0 < max(np.abs(each.vertices).max() for each in found) < SPECK_M:
        raise InputError(f"read in {organ.units}, as the organ is, it is a speck at the origin; save it in that unit")
    if not (any(is_near) if whole_body else all(is_near)):
        raise InputError(
            f"{found[is_near.index(False)].name!r} lies far outside the organ; "
            f"save it in the organ's frame, in {organ.units} and {organ.space.upper()}"
        )
    return [each for each, near in zip(found, is_near, strict=True) if near]


def _mask_labels(path: Path, stem: str) -> list[Structure]:
    mask = read_mask(path)
    meshes = {label: repaired(*mask.surface(label)) for label in mask.counts}
    return [
        Structure(mask.names.get(label) or (f"{stem}_{label}" if len(meshes) > 1 else stem), mesh.vertices, mesh.faces)
        for label, mesh in meshes.items()
    ]


def _markups(path: Path) -> list[tuple[str, np.ndarray]]:
    document = json.loads(read_text(path))
    if not isinstance(document, dict) or "markups" not in document:
        raise InputError("it is not a 3D Slicer markups file")
    points = []
    for markup in document["markups"]:
        units = markup.get("coordinateUnits", "mm")
        units = (units if isinstance(units, str) else units[0]).lower()  # or a coded entry: value, scheme, meaning
        space = markup.get("coordinateSystem", "LPS").lower()
        scale = DECLARED_METRES_PER.get(units)
        if scale is None or space not in ("lps", "ras"):
            raise InputError(f"its coordinates are {space.upper()} in {units}; save them as LPS in mm")
        for point in markup.get("controlPoints", []):
            if point.get("positionStatus", "defined").lower() == "defined":
                position = np.array(point["position"], np.float64).reshape(3) * scale
                points.append(
                    (str(point.get("label") or "").strip(), position * LPS_FROM_RAS if space == "ras" else position)
                )
    return points


def _landmark_table(path: Path, is_fcsv: bool, organ: Mesh) -> list[tuple[str, np.ndarray]]:
    table = read_table(path, ("x", "r", "l"))
    units, space = ("mm", "ras") if is_fcsv else (organ.units, organ.space)
    if declared := re.search(r"(?im)^\W*CoordinateSystem\s*=\s*(\w+)", read_text(path)):
        space = {"0": "ras", "1": "lps"}.get(declared[1], declared[1].lower())
        if space not in ("lps", "ras"):
            raise InputError(f"its coordinate system is {declared[1]}; save it as LPS or RAS")
    if table.names:
        columns, label = table.find_all("xyz", "lps", "ras"), table.find("label", "name", "id")
        if columns is None:
            raise InputError(f"it has no columns x, y and z, only {', '.join(table.names)}")
        if table.names[columns[0]] != "x":  # Slicer's own CSV names the axes, and is in mm
            units, space = "mm", "".join(table.names[column] for column in columns)
    else:
        columns, label = _unnamed_columns(table, is_fcsv)
    points = table.metres(columns, units) * (LPS_FROM_RAS if space == "ras" else 1.0)
    names = table.texts(label) if label is not None else [""] * len(points)
    if len(points) > 2 and np.abs(points[:-1].sum(0) - points[-1]).max() < 1e-6 < np.abs(points[-1]).max():
        raise InputError(f"line {table.line_number(len(points) - 1)} is the sum of those above it; remove it")
    placed = [True] * len(points)
    if (defined := table.find("defined")) is not None:
        placed = [cell.lower() not in ("0", "false") for cell in table.texts(defined)]
    elif is_fcsv:
        placed = [cell in ("", PLACED) for cell in table.texts(FCSV_STATUS)]
    return list(itertools.compress(zip(names, points, strict=True), placed))


def _unnamed_columns(table: TextTable, is_fcsv: bool) -> tuple[list[int], int | None]:
    """Three numbers, perhaps after a name. A fourth number could be an id before them, or a radius after."""
    if not is_fcsv and not any(table.texts(3)):
        return [0, 1, 2], None
    if is_fcsv or any(table.texts(4)) or all(map(NUMBER.fullmatch, table.texts(0))):
        raise InputError("it needs a header that names the columns x, y, z and label")
    return [1, 2, 3], 0
