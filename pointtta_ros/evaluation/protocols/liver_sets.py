"""The paper's protocols and metrics on P2P and P2ILReg."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from pointtta_ros.evaluation.metrics import distances
from pointtta_ros.evaluation.protocols.adaptation_table import AdaptationTableSettings, Trial, adaptation_tables
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import sample_surface, voxel_means
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.liver_sets import RealPair, read_p2ilreg_real, read_p2ilreg_synthetic, read_p2p
from pointtta_ros.io.mesh_repair import Mesh
from pointtta_ros.registration.corruptions import CORRUPTIONS, SEVERITIES, corrupt
from pointtta_ros.settings import setting

P2P_VOXEL, P2ILREG_VOXEL = 0.04, 0.02  # in radii
DISC_SHARE = 0.01  # of the image's height


@dataclass(frozen=True)
class LiverSetSettings(AdaptationTableSettings):
    severity: int = setting(0, "Corrupt at this severity alone; 0 for all five.", low=0, high=5)

    def corruptions(self) -> list[tuple[str, int]]:
        return list(product(CORRUPTIONS, [self.severity] if self.severity else SEVERITIES))


def pose_errors(model: np.ndarray, T_true: np.ndarray, origin: np.ndarray, T_found: np.ndarray) -> dict[str, float]:
    """The paper's "RMSE", which is a mean distance, and its RRE and RTE. RTE is the error at the model's `origin`."""
    wrong = T_found - T_true
    return {
        "distance_mm": 1000 * float(np.linalg.norm(transformed(wrong, model), axis=1).mean()),
        "rre_deg": float(np.degrees(Rotation.from_matrix(T_true[:3, :3].T @ T_found[:3, :3]).magnitude())),
        "rte_mm": 1000 * float(np.linalg.norm(transformed(wrong, origin))),
    }


def picture_errors(model: np.ndarray, pair: RealPair, T_found: np.ndarray) -> dict[str, float]:
    """The paper's CD, 1000 x the two mean squared nearest distances in square metres, and its projected Dice."""
    placed = transformed(T_found, model)
    chamfer = sum(np.mean(distances(b, a) ** 2) for a, b in [(placed, pair.points), (pair.points, placed)])
    seen = ((placed - pair.pivot) / pair.scale + pair.pivot) @ pair.camera_matrix.T
    seen = seen[seen[:, 2] > 0]
    pixels = np.round(seen[:, 1::-1] / seen[:, 2:])
    lines, columns = pixels[((pixels >= 0) & (pixels < pair.mask.shape)).all(1)].astype(int).T
    drawn = np.zeros(pair.mask.shape, bool)
    drawn[lines, columns] = True
    if drawn.any():
        drawn = distance_transform_edt(~drawn) <= DISC_SHARE * len(drawn)
    dice = (2 * (drawn & pair.mask).sum() + 1) / (drawn.sum() + pair.mask.sum() + 1)
    return {"cd": 1000 * float(chamfer), "dice_percent": 100 * float(dice)}


def _radius_m(points: np.ndarray) -> float:
    return float(np.linalg.norm(points - points.mean(0), axis=1).max())


def evaluate_p2p(data: Path, options: LiverSetSettings) -> list[Table]:
    def trials() -> Iterator[Trial]:
        rng = np.random.default_rng(0)
        for pair in read_p2p(data, options.every):
            model = voxel_means(pair.organ.vertices, P2P_VOXEL * _radius_m(pair.organ.vertices))[0]
            score = partial(pose_errors, model, pair.T_scan_model, np.zeros(3))
            for name, severity in options.corruptions():
                points = corrupt(pair.points, name, severity, rng, P2P_VOXEL * _radius_m(pair.points))
                yield Trial(f"{pair.name} {severity}", "P2P", name, pair.organ, points, None, score)

    return adaptation_tables(trials, options)


def evaluate_p2ilreg(data: Path, options: LiverSetSettings) -> list[Table]:
    last: list[tuple[Mesh, np.ndarray]] = []

    def model_of(organ: Mesh) -> np.ndarray:
        if not last or last[0][0] is not organ:
            dense = sample_surface(organ.vertices, organ.faces, 200_000, np.random.default_rng(0))[0]
            last[:] = [(organ, voxel_means(dense, P2ILREG_VOXEL * _radius_m(dense))[0])]
        return last[0][1]

    def trials() -> Iterator[Trial]:
        rng = np.random.default_rng(0)
        for pair in read_p2ilreg_synthetic(data, options.every):
            model = model_of(pair.organ)
            score, voxel_m = (
                partial(pose_errors, model, pair.T_scan_model, model.mean(0)),
                P2ILREG_VOXEL * _radius_m(model),
            )
            for name, severity in options.corruptions():
                points = voxel_means(corrupt(pair.points, name, severity, rng), voxel_m)[0]
                yield Trial(f"{pair.name} {severity}", "P2ILReg-Syn", name, pair.organ, points, (0.0, 0.0, 0.0), score)
        for real in read_p2ilreg_real(data, options.every):
            camera, score = real.pivot * (1 - real.scale), partial(picture_errors, model_of(real.organ), real)
            yield Trial(real.name, "P2ILReg-Real", "", real.organ, real.points, camera, score)

    return adaptation_tables(trials, options)
