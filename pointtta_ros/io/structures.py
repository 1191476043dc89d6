"""Tumours, vessels and landmarks in an organ's frame: meshes, labelled masks, 3D Slicer markups and CSV."""

import logging
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from pointtta_ros.errors import InputError
from pointtta_ros.io.enclosure import enclosed_shares
from pointtta_ros.io.files import checked_suffix, reading
from pointtta_ros.io.landmarks import LANDMARK_SUFFIXES, read_landmarks
from pointtta_ros.io.lesions import lesions
from pointtta_ros.io.mask_formats import MASK_SUFFIXES, read_mask
from pointtta_ros.io.mesh_repair import Mesh, repaired
from pointtta_ros.io.meshes import MESH_SUFFIXES, read_mesh

STRUCTURE_SUFFIXES = (*MESH_SUFFIXES, *LANDMARK_SUFFIXES)
REACH = 0.25  # how far outside the organ's box a structure may lie, as a share of the organ's length
SAME_SURFACE = 0.025  # and how near to the organ's surface one lies that is the organ
SPECK_M = 0.001  # metres read as millimetres put everything this near to the origin
LEAST_ENCLOSED = 0.6  # of a structure's surface, for it to be the organ's own; a gallbladder has about 0.4

log = logging.getLogger(__name__)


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


def read_structures(paths: Iterable[str | os.PathLike], organ: Mesh, attached: Collection[str] = ()) -> list[Structure]:
    """Structures with distinct names. A file that declares no units or axes has those of the organ's file.

    What lies beside the organ is left out, unless its name is in `attached`.
    """
    structures: dict[str, Structure] = {}
    for path in paths:
        for structure in _read_file(path, organ, attached):
            name, copy = structure.name, 1
            while name in structures:
                copy += 1
                name = f"{structure.name}_{copy}"
            structures[name] = replace(structure, name=name)
    return list(structures.values())


def _read_file(path: str | os.PathLike, organ: Mesh, attached: Collection[str]) -> list[Structure]:
    with reading(path) as file:
        suffix = checked_suffix(file, STRUCTURE_SUFFIXES)
    stem, is_mask = file.name[: -len(suffix)].removesuffix(".mrk"), suffix in MASK_SUFFIXES
    found = []
    if suffix in LANDMARK_SUFFIXES:
        points = enumerate(read_landmarks(file, organ.units, organ.space), 1)
        found = [Structure(name or f"{stem}_{row}", point[None]) for row, (name, point) in points]
    elif not is_mask:
        mesh = read_mesh(file, organ.units, undeclared_space=organ.space)
        found = [Structure(stem, mesh.vertices, mesh.faces)]
    with reading(file):
        found = near_organ(_mask_labels(file, stem) if is_mask else found, organ, whole_body=is_mask)
        if suffix in LANDMARK_SUFFIXES:
            return found
        found = [each for each in found if not (is_mask and _is_organ(each, organ))]
        parts = [part for each in found for part in _separated(each)]
        shares = enclosed_shares([part.vertices for part in parts], organ)
        beside = [part.name for part, share in zip(parts, shares, strict=True) if share < LEAST_ENCLOSED]
        if beside := [name for name in beside if not {name, name.rpartition("_")[0]} & {*attached}]:
            problem = f"beside the organ, not in it: {', '.join(beside)}; list in `attached` what moves with it"
            if not is_mask and len(beside) == len(parts):
                raise InputError(f"it lies {problem}")
            log.warning("%s: left out as lying %s", file.name, problem)
        return [part for part in parts if part.name not in beside]


def _is_organ(structure: Structure, organ: Mesh) -> bool:
    """By where its surface lies, since the organ may have been meshed by another program."""
    own, other = (each[:: len(each) // 5000 + 1] for each in (structure.vertices, organ.vertices))
    gaps_m = [np.median(cKDTree(a).query(b)[0]) for a, b in ((own, other), (other, own))]
    return bool(max(gaps_m) < SAME_SURFACE * organ.extent_m)


def _separated(structure: Structure) -> list[Structure]:
    parts = lesions(structure.vertices, structure.faces)
    if len(parts) < 2:
        return [structure]
    return [Structure(f"{structure.name}_{number}", *part) for number, part in enumerate(parts, 1)]


def near_organ(found: list[Structure], organ: Mesh, whole_body: bool = False) -> list[Structure]:
    """Other units or axes would put a target in the wrong place without a sign, so what lies far off is refused."""
    reach_m = REACH * organ.extent_m
    low, high = organ.vertices.min(axis=0) - reach_m, organ.vertices.max(axis=0) + reach_m
    is_near = [((each.vertices >= low) & (each.vertices <= high)).all(axis=1).any() for each in found]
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
    meshes = {label: repaired(*mask.surface([label])) for label in mask.counts}
    return [
        Structure(mask.names.get(label) or (f"{stem}_{label}" if len(meshes) > 1 else stem), mesh.vertices, mesh.faces)
        for label, mesh in meshes.items()
    ]
