"""The preoperative organ, prepared once for searching and bending.

Work is done in the organ frame: the mesh moved into the positive octant and scaled to the area of an adult liver
in millimetres. Lengths without a unit in this package are in that frame, so one set of widths serves any organ.
"""

import hashlib
import logging
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.farthest import spread_rows
from pointtta_ros.geometry.measures import mean_moves
from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.geometry.voxels import voxelise
from pointtta_ros.io.files import replacing
from pointtta_ros.io.mesh_repair import Mesh
from pointtta_ros.registration.local_planes import patch_planes
from pointtta_ros.registration.organ.distance_field import DistanceField
from pointtta_ros.registration.organ.mesh_grids import MeshOnGrid
from pointtta_ros.registration.organ.modes import Modes, build_modes
from pointtta_ros.registration.organ.prior_mixture import PriorMixture

log = logging.getLogger(__name__)

CACHE_FORMAT = 4  # raise it whenever `_prepare` would give something else
CACHED_ORGANS = 64
AREA = 90_000.0
CELL, MARGIN = 2.0, 24.0
MOST_CELLS = 12_000_000
PATCH_RADIUS = 25.0
ANCHOR_COUNT = 448
PROBE_COUNT, SAMPLE_COUNT = 64, 384
NEIGHBOURHOOD = 18.0


class Organ:
    def __init__(self, mesh: Mesh, cache_dir: str = "none") -> None:
        self.mesh, self.vertices, self.faces = mesh, mesh.vertices, mesh.faces
        arrays = _cached(mesh, cache_dir)
        self.T_model_organ = arrays["T_model_organ"]
        self.T_organ_model = np.linalg.inv(self.T_model_organ)
        self.unit_m = float(self.T_model_organ[0, 0])
        self.field = DistanceField(arrays["planes"], CELL)
        self.anchors = arrays["anchors"]  # A x 3 x 4: a patch's axes, outward normal first, and its middle
        self.inner_points = arrays["inner_points"]
        self.surface_points, self.surface_normals = arrays["surface_points"], arrays["surface_normals"]
        self.probes = arrays["probes"]  # stand for the volume wherever an error is averaged
        self.samples = self.inner_points[:SAMPLE_COUNT]  # and these, where rays are checked against it
        self.probe_neighbourhoods = neighbourhoods(self.probes, self.samples)
        self.use_modes(Modes(arrays["centres"], arrays["coefficients"], arrays["families"]))

    def use_modes(self, modes: Modes) -> None:
        self.modes, self.probe_modes, self.prior_mixture = modes, modes(self.probes), PriorMixture(modes.families)
        self.sample_modes = modes(self.samples)
        self.mode_grid = modes.on_grid(self.surface_points.max(0) + 2 * CELL)
        checked = np.concatenate([self.probes, self.anchors[:, :, 3]])
        gradients = np.stack([modes(checked + step) - modes(checked - step) for step in np.eye(3) / 2], 2)
        self.mode_gradients = gradients.reshape(len(checked), 9, -1).T.copy()  # modes x 9 x points

    def apart(self, T: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The mean distance between where a pose `T_organ_centred` and another, or each of several, put the organ."""
        changes = T @ np.linalg.inv(others) - np.eye(4)
        return mean_moves(changes.reshape(-1, 4, 4), self.probes).reshape(others.shape[:-2])

    @property
    def interior(self) -> np.ndarray:
        """Points spread through the volume, in the model frame, in random order."""
        return transformed(self.T_model_organ, self.inner_points)

    @property
    def surface(self) -> np.ndarray:
        """Points spread over the surface, in the model frame, in random order."""
        return transformed(self.T_model_organ, self.surface_points)


def neighbourhoods(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each point, weights over the `others` around it that sum to 1."""
    squared = cdist(points, others, "sqeuclidean")
    weights = np.exp((squared.min(1, keepdims=True) - squared) / (2 * NEIGHBOURHOOD**2))
    return weights / weights.sum(1, keepdims=True)


def _prepare(mesh: Mesh) -> dict[str, np.ndarray]:
    rng, by_axis = np.random.default_rng(0), mesh.vertices.T.copy()
    unit_m = np.sqrt(mesh.area_m2 / AREA)
    if np.prod(np.ptp(by_axis, axis=1) + 2 * MARGIN * unit_m) > MOST_CELLS * (CELL * unit_m) ** 3:
        raise InputError("the mesh is too thin or scattered to be an organ's surface")
    T_model_organ = np.diag([unit_m, unit_m, unit_m, 1.0])
    T_model_organ[:3, 3] = by_axis.min(1) - MARGIN * unit_m
    vertices, faces = _thinned((mesh.vertices - T_model_organ[:3, 3]) / unit_m, mesh.faces)
    grid = MeshOnGrid(vertices, faces, CELL, MARGIN)
    cells = np.argwhere(grid.inside)
    if len(cells) * CELL**3 < 2 * AREA:
        raise InputError("the mesh encloses almost no volume; it must be the whole organ's surface")
    with ThreadPoolExecutor(1) as pool:
        field = pool.submit(grid.field)
        inner_points = cells[rng.choice(len(cells), 4000, replace=False)] * CELL
        points, normals = (each.astype(np.float32) for each in sample_surface(vertices, faces, 20_000, rng))
        return {
            "T_model_organ": T_model_organ,
            "anchors": _anchors(points[:6000], normals[:6000]),
            "inner_points": inner_points,
            "surface_points": points,
            "surface_normals": normals,
            "probes": _probes(inner_points),
            **build_modes(inner_points, points)._asdict(),
            "planes": field.result().planes,
        }


def _thinned(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mesh much finer than the field, with its nearest vertices merged. A closed one stays closed."""
    if len(faces) < 150_000:
        return vertices, faces
    merged = voxelise(vertices, 0.7 * CELL)
    a, b, c = merged.of_point[faces.T]
    return merged.centres.astype(float), np.column_stack([a, b, c])[(a != b) & (b != c) & (c != a)]


def _anchors(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    rows = spread_rows(points, ANCHOR_COUNT)
    _, middles, _, axes = patch_planes(points[rows], points, PATCH_RADIUS, (normals[rows], normals))
    axes[np.einsum("ni,ni->n", axes[:, :, 0], normals[rows]) < 0] *= [-1, -1, 1]
    return np.concatenate([axes, middles[:, :, None]], axis=2).astype(np.float32)


def _probes(inner_points: np.ndarray) -> np.ndarray:
    """The middles of parts of about equal volume, found by halving."""
    parts = [inner_points]
    while len(parts) < PROBE_COUNT:
        ordered = [part[np.argsort(part[:, part.var(0).argmax()], kind="stable")] for part in parts]
        parts = [half for part in ordered for half in np.array_split(part, 2)]
    return np.array([part.mean(0) for part in parts])


def _cached(mesh: Mesh, cache_dir: str) -> dict[str, np.ndarray]:
    if cache_dir == "none":
        return _prepare(mesh)
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pointtta", "organs")
    folder = Path(os.path.expanduser(cache_dir or usual))  # pathlib's raises for a user who has no home
    digest = hashlib.sha256(mesh.vertices.tobytes() + mesh.faces.tobytes()).hexdigest()[:32]
    path = folder / f"organ-{CACHE_FORMAT}-{digest}.npz"
    try:
        with path.open("rb") as file:
            return dict(np.load(file))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        arrays = _prepare(mesh)
    try:
        # It is a patient's anatomy, so only its owner may read it.
        with (
            replacing(path) as partial,
            open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as out,
        ):
            np.savez(out, **arrays)  # type: ignore[arg-type]
        for old in sorted(folder.glob("organ-*-" + "?" * 32 + ".npz"), key=os.path.getmtime)[:-CACHED_ORGANS]:
            old.unlink()
    except (InputError, OSError) as error:
        log.warning("the prepared organ is not cached: %s", error)
    return arrays
