"""Named points and curves that someone picked: 3D Slicer markups and tables."""

import itertools
import os
import re
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.clouds import CLOUD_SUFFIXES, read_cloud
from pointtta_ros.io.files import checked_suffix, reading
from pointtta_ros.io.markups import read_markups
from pointtta_ros.io.text import NUMBER, TextTable, read_table, read_text
from pointtta_ros.io.units import LPS_FROM_RAS

LANDMARK_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv", ".txt")
FCSV_STATUS, PLACED = 14, "2"  # the column that Slicer leaves out of its header, and its value for a placed point
PIXEL_HEADER = re.compile(r"(?im)^(?!.*\bz)(?=.*\bu(\b|_))(?=.*\bv(\b|_))")
Landmark = tuple[str, np.ndarray]


def read_landmarks(path: str | os.PathLike, units: str = "mm", space: str = "lps") -> list[Landmark]:
    """In metres and LPS. `units` and `space` are for a table that declares none."""
    with reading(path) as file:
        if (suffix := checked_suffix(file, LANDMARK_SUFFIXES)) == ".json":
            found = [each for markup in read_markups(file) for each in zip(markup.names, markup.points, strict=True)]
        else:
            found = _landmark_table(file, suffix == ".fcsv", units, space)
        if not found:
            raise InputError("it holds no placed points")
        return found


def read_curve(path: str | os.PathLike, units: str = "mm", space: str = "lps") -> np.ndarray:
    """N x 3 along a markups curve, or of a table or a cloud; N x 2 pixels of a table with the columns u and v."""
    with reading(path) as file:
        suffix = checked_suffix(file, dict.fromkeys([*LANDMARK_SUFFIXES, *CLOUD_SUFFIXES]))
        if suffix == ".json" and (lines := [each.line() for each in read_markups(file) if len(each.points)]):
            return np.concatenate(lines)
        if suffix in LANDMARK_SUFFIXES[2:] and PIXEL_HEADER.search(read_text(file)):
            table = read_table(file, "uv", pixels=True)
            if not (columns := table.find_all("uv")):
                raise InputError("pixels need the columns u and v")
            return table.numbers(columns)
    if suffix in LANDMARK_SUFFIXES:
        return np.array([point for _, point in read_landmarks(file, units, space)])
    return read_cloud(file, units).points * (LPS_FROM_RAS if space == "ras" else 1.0)


def paired(in_model: list[Landmark], seen: list[Landmark]) -> tuple[np.ndarray, np.ndarray]:
    """By name if the model has each seen one's, else in order."""
    by_name, names = dict(in_model), [name for name, _ in seen]
    if len(by_name) == len(in_model) and all(name and name in by_name for name in names):
        in_model = [(name, by_name[name]) for name in names]
    elif len(in_model) != len(seen) or any(
        a != b and b and b in by_name for (a, _), b in zip(in_model, names, strict=True)
    ):
        raise InputError(
            f"the model's {len(in_model)} landmarks and the {len(seen)} seen ones do not pair up; "
            "give them the same names, or the same order"
        )
    return np.array([point for _, point in in_model]), np.array([point for _, point in seen])


def _landmark_table(path: Path, is_fcsv: bool, units: str, space: str) -> list[tuple[str, np.ndarray]]:
    table = read_table(path, ("x", "r", "l"))
    units, space = ("mm", "ras") if is_fcsv else (units, space)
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
