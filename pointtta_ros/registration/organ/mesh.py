"""The mesh that a caller hands to `Registrar`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import check_limit
from pointtta_ros.io.mesh_repair import Mesh, repaired, without_islands
from pointtta_ros.io.meshes import read_organ
from pointtta_ros.io.units import LPS_FROM_RAS, check_organ_size, mesh_units_by_size, metres_per
from pointtta_ros.registration.settings import RegistrationSettings


def organ_mesh(source: Any, settings: RegistrationSettings) -> Mesh:
    """The organ in metres and LPS, from a file or from (vertices, faces)."""
    if isinstance(source, str | os.PathLike):
        return read_organ(source, settings.mesh_units, settings.mesh_axes, settings.mesh_label)
    try:
        vertices, faces = source
        vertices, faces = np.asarray(vertices, float), np.asarray(faces).astype(np.int64, casting="same_kind")
        check_limit(len(faces), "faces")
        mesh = without_islands(repaired(vertices * LPS_FROM_RAS if settings.mesh_axes == "ras" else vertices, faces))
    except (TypeError, ValueError) as error:
        raise InputError(f"mesh must be a file or a (vertices, faces) pair: {error}") from error
    units = mesh_units_by_size(mesh.vertices) if settings.mesh_units == "auto" else settings.mesh_units
    check_organ_size(mesh.extent_m * metres_per(units), units)
    return replace(mesh, vertices=mesh.vertices * metres_per(units), units=units)
