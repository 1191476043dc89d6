"""A real deformed phantom with markers inside, as in OpenCAS."""

from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.studies.registration_cases import ROUGH_POSE_ERROR, rough_pose
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import sample_surface, unit
from pointtta_ros.geometry.transforms import best_rigid, rigid, transformed
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.files import reading
from pointtta_ros.io.meshes import read_mesh
from pointtta_ros.io.text import read_table
from pointtta_ros.registration.settings import RegistrationSettings

POSES = 5
MARKER_COLUMNS = ("pre_x", "pre_y", "pre_z", "post_x", "post_y", "post_z")
NOTE = f"The markers' mean error, averaged over {POSES} random poses of each scan, with no viewpoint."
NOTE += " A rough pose is 10 mm and 10 degrees from the markers' own."


def evaluate(data: Path, options: RegistrationSettings) -> list[Table]:
    """`data` holds preop.ply, deformed_ct.ply, scan_*.ply and fiducials.csv, in mm."""
    from pointtta_ros.registration.registrar import Registrar

    with reading(data / "fiducials.csv") as path:
        table = read_table(path, MARKER_COLUMNS)
        if not (found := table.find_all(MARKER_COLUMNS)):
            raise InputError(f"it needs the columns {', '.join(MARKER_COLUMNS)}")
        markers = table.metres(found, "mm")
    registrar, rng = Registrar(data / "preop.ply", **options.as_dict(RegistrationSettings)), np.random.default_rng(0)
    scans = {path.stem: read_cloud(path, "mm").points for path in sorted(data.glob("scan_*.ply"))}
    ct = read_mesh(data / "deformed_ct.ply", "mm")
    surface, normals = sample_surface(ct.vertices, ct.faces, 20_000, rng)
    scans["CT, facing front"] = surface[normals[:, 1] < 0]
    scans["CT, front half"] = surface[surface[:, 1] < np.median(surface[:, 1])]
    rows = []
    T_ct_model, centre = best_rigid(markers[:, :3], markers[:, 3:]), registrar.organ.interior.mean(0)
    for is_guided, (name, points) in product((False, True), scans.items()):
        runs = []
        for _ in range(POSES):
            T = rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.normal(size=3))
            moved, truth = transformed(T, points), transformed(T, markers[:, 3:])
            fit = registrar.register(moved, None, **rough_pose(T @ T_ct_model @ _off(centre, rng)) if is_guided else {})
            run = [float(fit.accepted)]
            for result in (fit, registrar.deform(moved, fit)):
                errors = np.linalg.norm(result.apply(markers[:, :3]) - truth, axis=1)
                run += [1000 * errors.mean(), 1000 * result.uncertainty_m(markers[:, :3]).mean()]
            runs.append(run)
        columns = ("accepted_share", "rigid_mm", "rigid_expected_mm", "elastic_mm", "elastic_expected_mm")
        rows.append({"scan": name, "rough_pose": is_guided, **dict(zip(columns, np.mean(runs, axis=0), strict=True))})
    return [Table("Phantom", rows, NOTE)]


def _off(centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shift, turn = unit(rng.normal(size=(2, 3))) * np.array(ROUGH_POSE_ERROR)[:, None]
    R = Rotation.from_rotvec(turn).as_matrix()
    return rigid(R, centre + shift - R @ centre)
