"""Boxes and landmarks from CSV files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid, yaw_rotation
from pointtta_ros.io.files import reading
from pointtta_ros.io.text import TextTable, read_table
from pointtta_ros.streams.synchroniser import Arrival

STAMP_TOLERANCE_S = 0.02
CENTRES = ("xyz", ("cx", "cy", "cz"), ("center_x", "center_y", "center_z"))
SIZES = (("length", "width", "height"), "lwh", ("dx", "dy", "dz"), ("size_x", "size_y", "size_z"))
BEFORE, AFTER = (
    [[f"{prefix}_{axis}" for axis in "xyz"] for prefix in prefixes]
    for prefixes in (("model", "pre", "mesh"), ("scan", "post", "cloud"))
)


@dataclass(frozen=True)
class TrueBox:
    T_cloud_box: np.ndarray
    size: np.ndarray | None  # None where only the centre is known
    kind: str = ""
    track: str = ""


class RowsByFrame:
    """Which rows are about a frame: by stamp, file name or frame number. With none of these, all are."""

    def __init__(self, table: TextTable) -> None:
        self._count = len(table.texts(0))
        self._stamps_s = self._files = self._frames = None
        if (column := table.find("stamp_ns", "timestamp_ns")) is not None:
            self._stamps_s = table.numbers([column])[:, 0] / 1e9
        elif (column := table.find("stamp_s", "stamp", "timestamp")) is not None:
            self._stamps_s = table.numbers([column])[:, 0]
        elif (column := table.find("file")) is not None:
            self._files = np.array([Path(name).name for name in table.texts(column)])
        elif (column := table.find("frame")) is not None:
            self._frames = table.numbers([column])[:, 0]

    def __call__(self, arrival: Arrival) -> np.ndarray:
        if self._stamps_s is not None:
            apart_s = np.abs(self._stamps_s - arrival.stamp_ns / 1e9)
            return np.flatnonzero(apart_s <= min(apart_s.min() + 1e-4, STAMP_TOLERANCE_S))
        if self._files is not None:
            return np.flatnonzero(self._files == arrival.name)
        return np.arange(self._count) if self._frames is None else np.flatnonzero(self._frames == arrival.index)


def read_boxes(path: str | Path, units: str) -> tuple[list[TrueBox], RowsByFrame]:
    with reading(path) as file:
        table = read_table(file, [names[0] for names in CENTRES])
        centres, sizes = (_lengths(table, names, units) for names in (CENTRES, SIZES))
        if (column := table.find("yaw", "heading")) is None:
            raise InputError("it has no column yaw")
        yaws = table.numbers([column])[:, 0] * (np.pi / 180 if table.units[column] == "deg" else 1)
        if not (np.abs(yaws) < 3 * np.pi).all():
            raise InputError("yaw is not in radians; if it is in degrees, name the column yaw_deg")
        if (sizes <= 0).any():
            raise InputError(f"line {table.line_number(int((sizes <= 0).any(1).argmax()))} has a size of 0 or less")
        kinds = _texts(table, "class", "label", "type", "category")
        tracks = _texts(table, "track", "track_id", "id")
        poses = [rigid(yaw_rotation(yaw), centre) for yaw, centre in zip(yaws, centres, strict=True)]
        return list(map(TrueBox, poses, sizes, kinds, tracks)), RowsByFrame(table)


def read_landmark_pairs(path: str, mesh_units: str, cloud_units: str) -> tuple[np.ndarray, np.ndarray, RowsByFrame]:
    """Each landmark in the mesh file's axes and in the scan, in metres."""
    with reading(path) as file:
        table = read_table(file, [names[0] for names in BEFORE])
        return _lengths(table, BEFORE, mesh_units), _lengths(table, AFTER, cloud_units), RowsByFrame(table)


def _lengths(table: TextTable, choices: tuple | list, units: str) -> np.ndarray:
    if (columns := table.find_all(*choices)) is None:
        raise InputError(f"it needs a header with the columns {', '.join(choices[0])}")
    lengths = table.metres(columns, units)
    if not (finite := np.isfinite(lengths).all(axis=1)).all():
        raise InputError(f"line {table.line_number(int(finite.argmin()))} holds a number that is not finite")
    return lengths


def _texts(table: TextTable, *names: str) -> list[str]:
    column = table.find(*names)
    return [""] * len(table.texts(0)) if column is None else table.texts(column)
