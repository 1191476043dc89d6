"""Laparoscopic frames of a real patient, with no true target: the silhouette is held back as the check."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import cKDTree

from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.registration.settings import RegistrationSettings

CURVES = ("ridge", "ligament")
NOTE = "Pixels from the drawn silhouette, which the fit was not given, to the outline of the deformed organ."


def evaluate(data: Path, options: RegistrationSettings) -> list[Table]:
    """`data` holds preop.ply, K.txt, CURVE_model.csv, and each frame's scan_NN.ply and contours_NN.npz, in mm."""
    from pointtta_ros.registration.registrar import Registrar

    registrar, K = Registrar(data / "preop.ply", **options.as_dict(RegistrationSettings)), np.loadtxt(data / "K.txt")
    in_model, rows = {name: read_cloud(data / f"{name}_model.csv", "mm").points for name in CURVES}, []
    for path in sorted(data.glob("scan_*.ply")):
        points, drawn = read_cloud(path, "mm").points, np.load(data / f"contours_{path.stem[5:]}.npz")
        fit = registrar.register(points, curves={name: (in_model[name], drawn[name]) for name in CURVES}, intrinsics=K)
        bent = registrar.deform(points, fit)
        seen = bent.apply(registrar.mesh.vertices) @ K.T
        gaps = cKDTree(_outline(seen[:, :2] / seen[:, 2:], registrar.mesh.faces)).query(drawn["silhouette"])[0]
        row = {"frame": path.stem, "accepted": fit.accepted, "mean_px": gaps.mean(), "median_px": np.median(gaps)}
        rows.append(row | {"expected_mm": 1000 * bent.expected_error_m, "reason": fit.reason})
    return [Table("Patient", rows, NOTE)]


def _outline(pixels: np.ndarray, faces: np.ndarray) -> np.ndarray:
    corner = (pixels := pixels.clip(-2000, 6000)).min(0) - 2
    picture = Image.new("1", tuple((pixels.max(0) - corner + 3).astype(int).tolist()))
    draw = ImageDraw.Draw(picture)
    for triangle in (pixels - corner)[faces].reshape(-1, 6).tolist():
        draw.polygon(triangle, fill=1)
    inside = np.asarray(picture)
    return np.argwhere(inside & ~ndimage.binary_erosion(inside))[:, ::-1] + corner
