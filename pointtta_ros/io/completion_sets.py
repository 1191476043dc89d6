"""PCN, ShapeNet-55/34, MVP and KITTI cars, in the layouts in which they are downloaded.

Clouds keep each set's own units, and are turned to z up.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.files import reading
from pointtta_ros.io.text import read_table, read_text

SHAPENET_LISTS = {"shapenet55": "ShapeNet-55", "shapenet34": "ShapeNet-34", "shapenet21": "ShapeNet-Unseen21"}
MVP_VIEWS = 26
MVP_CLASSES = (
    "airplane", "cabinet", "car", "chair", "lamp", "sofa", "table", "watercraft",
    "bed", "bench", "bookshelf", "bus", "guitar", "motorbike", "pistol", "skateboard",
)  # fmt: skip
PCN_CAR = "02958343"
_Y_UP_TO_Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])

Load = Callable[[], np.ndarray]


@dataclass(frozen=True)
class Model:
    """One shape of a set. Nothing is read until it is asked for."""

    category: str
    name: str
    complete: Load | None  # None for KITTI, which has no truth
    partials: list[Load]  # empty for ShapeNet, whose protocol crops the complete cloud


def read_pcn(folder: Path, split: str, only: str = "") -> list[Model]:
    """`only` is a synset."""
    root = _beside(folder, f"{split}/complete")
    names = _class_names(folder)
    models = []
    for file in sorted((root / split / "complete").glob(f"{only or '*'}/*.pcd")):
        views = sorted((root / split / "partial" / file.parent.name / file.stem).glob("*.pcd"))
        if not views:
            raise InputError(f"{file} has no partial clouds under {root / split / 'partial'}")
        category = names.get(file.parent.name, file.parent.name)
        models.append(Model(category, file.stem, partial(_y_up_cloud, file), [partial(_y_up_cloud, v) for v in views]))
    return _some(models, root / split / "complete")


def read_shapenet(folder: Path, name: str, split: str) -> list[Model]:
    clouds = _beside(folder, "shapenet_pc") / "shapenet_pc"
    listing = f"{SHAPENET_LISTS[name]}/{split}.txt"
    with reading(_beside(folder, listing) / listing) as file:
        cells = (cell.strip('"').lower() for cell in read_text(file).replace(",", " ").replace(";", " ").split())
        files = [clouds / cell for cell in cells if cell.endswith(".npy")]
    if missing := [each for each in files if each.parent != clouds or not each.exists()]:
        raise InputError(f"{file} lists {len(missing):,} files that are not in {clouds}, such as {missing[0].name}")
    return _some(
        [Model(each.stem.partition("-")[0], each.stem, partial(_in_unit_ball, each), []) for each in files], file
    )


def read_mvp(folder: Path, split: str) -> list[Model]:
    import h5py

    name = f"MVP_{split.capitalize()}_CP.h5"
    path = _beside(folder, name) / name
    try:
        file = h5py.File(path)  # stays open for as long as its models live
        scans, wholes, labels = file["incomplete_pcds"], file["complete_pcds"], file["labels"][::MVP_VIEWS]
    except (OSError, KeyError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if len(scans) != MVP_VIEWS * len(wholes) or not np.isin(labels, range(len(MVP_CLASSES))).all():
        raise InputError(f"{path} must hold {MVP_VIEWS} partial clouds for each complete one, with labels from 0 to 15")

    def row(clouds: np.ndarray, index: int) -> Load:
        return lambda: clouds[index] @ _Y_UP_TO_Z_UP

    models = [
        Model(
            MVP_CLASSES[int(label)], str(i), row(wholes, i), [row(scans, i * MVP_VIEWS + v) for v in range(MVP_VIEWS)]
        )
        for i, label in enumerate(labels)
    ]
    return _some(models, path)


def read_kitti_cars(folder: Path) -> list[Model]:
    """Each car in the frame of its labelled box, whose length is 1."""
    root = _beside(folder, "bboxes")
    files = sorted((root / "cars").glob("*.pcd"))
    loads = [partial(_in_box, file, root / "bboxes" / f"{file.stem}.txt") for file in files]
    return _some(
        [Model("car", file.stem, None, [load]) for file, load in zip(files, loads, strict=True)], root / "cars"
    )


def _beside(folder: Path, entry: str) -> Path:
    """The folder that holds `entry`: this one, or one that an archive made inside it."""
    folder = folder.expanduser()
    for candidate in [folder, *sorted(folder.glob("*"))]:
        if (candidate / entry).exists():
            return candidate
    raise InputError(f"{folder} holds no {entry}; give the folder into which the data set was unpacked")


def _some(models: list[Model], place: Path) -> list[Model]:
    if not models:
        raise InputError(f"{place} holds no shapes")
    return models


def _class_names(folder: Path) -> dict[str, str]:
    """The archive may lack the JSON; synsets then stand in for names."""
    for path in [*folder.expanduser().glob("PCN.json"), *folder.expanduser().glob("*/PCN.json")]:
        with reading(path) as file:
            return {each["taxonomy_id"]: each["taxonomy_name"] for each in json.loads(read_text(file))}
    return {}


def _y_up_cloud(path: Path) -> np.ndarray:
    return read_cloud(path, fields=()).points @ _Y_UP_TO_Z_UP


def _in_unit_ball(path: Path) -> np.ndarray:
    points = _y_up_cloud(path)
    points -= points.mean(0)
    return points / np.linalg.norm(points, axis=1).max()


def _in_box(cloud_path: Path, box_path: Path) -> np.ndarray:
    with reading(box_path) as file:
        corners = read_table(file, "xyz").numbers([0, 1, 2])
        if len(corners) != 8 or not np.isfinite(corners).all() or (corners[3, :2] == corners[0, :2]).all():
            raise InputError("a box is its eight corners, one x y z a row")
    x, y = corners[3, :2] - corners[0, :2]
    length = np.hypot(x, y)
    R_scan_box = np.array([[x, -y, 0], [y, x, 0], [0, 0, length]]) / length
    return (read_cloud(cloud_path, fields=()).points - (corners.min(0) + corners.max(0)) / 2) @ R_scan_box / length
