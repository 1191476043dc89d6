"""The test pairs of P2P and P2ILReg, laid out as they are downloaded. Lengths come out in metres."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image
from scipy.spatial import cKDTree

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import inverse, rigid
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.files import reading
from pointtta_ros.io.mesh_repair import Mesh, repaired
from pointtta_ros.io.meshes import read_mesh
from pointtta_ros.io.text import read_text

P2P_LIST = "Deform_mesh_npz_test/list.npz"
P2ILREG_MESH = "model/reconstructed_mesh_world_m.obj"
P2ILREG_POINTS = 8192


@dataclass(frozen=True)
class SimulatedPair:
    name: str
    organ: Mesh
    points: np.ndarray
    T_scan_model: np.ndarray


@dataclass(frozen=True)
class RealPair:
    """A reconstruction of one video frame. It was scaled by `scale` about `pivot` from the camera's frame."""

    name: str
    organ: Mesh
    points: np.ndarray
    pivot: np.ndarray
    scale: float
    camera_matrix: np.ndarray
    mask: np.ndarray  # the organ in the image


def read_p2p(folder: Path, every: int = 1) -> Iterator[SimulatedPair]:
    listing = _found(folder, P2P_LIST, "P2P")[0]
    with reading(listing), np.load(listing) as file:
        names = file["test"][::every].tolist()
    for name in names:
        with reading(listing.parent / "Test" / name) as path, np.load(path) as pair:
            turn, organ = pair["rot_tgt"], repaired(pair["src_pcd"] / 1000, pair["src_f"].astype(np.int64))
            T = rigid(turn @ pair["R_gt"], turn @ pair["t_gt"].ravel() / 1000)
            points = pair["tgt_pcd"] @ turn.T / 1000
        yield SimulatedPair(name, organ, points, T)


def read_p2ilreg_synthetic(folder: Path, every: int = 1) -> Iterator[SimulatedPair]:
    for patient, organ in _patients(folder, "syn"):
        poses = _yaml(patient / "syn/camPose.yml")
        for name in _test_fifth(patient)[::every]:
            R, t_mm = (_entry(poses, name[-5:], key, size, patient) for key, size in [("R_c2w", 9), ("t_c2w", 3)])
            points = _cleaned(read_cloud(patient / f"syn/liverPcds/{name}.ply", "mm").points)
            yield SimulatedPair(f"{patient.name}/{name}", organ, points, inverse(rigid(R.reshape(3, 3), t_mm / 1000)))


def read_p2ilreg_real(folder: Path, every: int = 1) -> Iterator[RealPair]:
    for patient, organ in _patients(folder, "real"):
        camera_matrix = _entry(_yaml(patient / "real/CAM_K.yml"), "00000", "K", 9, patient).reshape(3, 3)
        for name in _names(patient / "test_real.txt")[::every]:
            raw = read_cloud(patient / f"real/liverPcds/{name}.ply", "mm").points
            with reading(patient / f"real/scale/{name}.txt") as path:
                scale = float(read_text(path))
            with reading(patient / f"real/labels/{name}/label.png") as path, Image.open(path) as image:
                mask = np.atleast_3d(np.asarray(image))[..., :3].max(2) > 0
            pivot = (raw.min(0) + raw.max(0)) / 2
            yield RealPair(f"{patient.name}/{name}", organ, _cleaned(raw), pivot, scale, camera_matrix, mask)


def _found(folder: Path, tail: str, title: str) -> list[Path]:
    """Archives unpack into folders of any name, so look a few levels down."""
    for depth in range(-1, 4):
        pattern = "*/" * depth + tail if depth >= 0 else tail.partition("/")[2]
        if paths := sorted(folder.glob(pattern)):
            return paths
    raise InputError(f"{folder} is not the {title} data set: it holds no {tail}")


def _patients(folder: Path, part: str) -> Iterator[tuple[Path, Mesh]]:
    for path in _found(folder, f"[0-9][0-9]/{P2ILREG_MESH}", "P2ILReg"):
        patient = path.resolve().parents[1]
        if (patient / part).is_dir():
            yield patient, read_mesh(path, "m")


def _test_fifth(patient: Path) -> list[str]:
    """The paper pools a patient's two lists, shuffles them with a fixed seed and cuts them 60/20/20."""
    if (patient / "val_syn.txt").exists():  # its script has already rewritten the lists
        return _names(patient / "test_syn.txt")
    names = list(dict.fromkeys(_names(patient / "train_syn.txt") + _names(patient / "test_syn.txt")))
    random.Random(42 + int(patient.name)).shuffle(names)
    return names[int(0.6 * len(names)) + int(0.2 * len(names)) :]


def _names(path: Path) -> list[str]:
    if path.is_file() and not path.stat().st_size:  # a patient may have no frame in a list
        return []
    with reading(path):
        return read_text(path).split()


def _yaml(path: Path) -> dict[str, Any]:
    """With every value as text: YAML itself would read a frame's number, such as 00010, as octal."""
    with reading(path):
        return dict(yaml.load(read_text(path), yaml.CBaseLoader))


def _entry(tree: dict[str, Any], frame: str, key: str, size: int, patient: Path) -> np.ndarray:
    try:
        return np.array(tree[frame][0][f"cam_{key}"], float).reshape(size)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{patient} has no cam_{key} of {size} numbers for frame {frame}") from error


def _cleaned(points: np.ndarray) -> np.ndarray:
    """The paper's thinning and outlier filter."""
    points = np.unique(points[::8], axis=0)
    if len(points) > 21:
        spacing = cKDTree(points).query(points, 21)[0][:, 1:].mean(1)
        points = points[spacing < spacing.mean() + 2 * spacing.std()]
    return np.random.default_rng(0).permutation(points)[:P2ILREG_POINTS]
