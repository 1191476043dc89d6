"""Point cloud files: PCD, PLY, LAS, text, NPY, and the `.bin` of KITTI and nuScenes."""

import io
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io import cloud_formats
from pointtta_ros.io.cloud_formats import PLY_NAMES, XYZ, Request
from pointtta_ros.io.colours import RGB, channels, colour_field
from pointtta_ros.io.files import checked_suffix, reading, replacing
from pointtta_ros.io.ply import ply_bytes
from pointtta_ros.io.text import UnknownColumns
from pointtta_ros.io.units import metres_per

TEXT_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt", ".pts", ".asc")
READERS = {
    ".pcd": cloud_formats.pcd,
    ".ply": cloud_formats.ply,
    ".las": cloud_formats.las,
    ".laz": cloud_formats.las,
    ".npy": cloud_formats.npy,
    ".bin": cloud_formats.float32_rows,
    **dict.fromkeys(TEXT_SUFFIXES, cloud_formats.text),
}
CLOUD_SUFFIXES = tuple(READERS)
WRITABLE_CLOUD_SUFFIXES = (".pcd", ".ply", ".npy", ".bin", *TEXT_SUFFIXES)
FLOAT32_REACH_M = 1000.0  # beyond it a float32 is coarser than 0.1 mm


@dataclass(frozen=True)
class CloudFile:
    points: np.ndarray  # N x 3
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # one value a point
    viewpoint: np.ndarray | None = None  # where the sensor stood, if the file puts it off the origin


def read_cloud(
    path: str | os.PathLike,
    units: str = "m",
    fields: Collection[str] | None = None,
    columns: Sequence[str] = (),
    colour: bool = False,
) -> CloudFile:
    """The valid points in metres, without NaN, inf and (0, 0, 0), and the named fields (None: all).

    `columns` names those of a table, an array or a `.bin`. With `colour`, the field `rgb` has packed colours.
    """
    names = " ".join(columns).lower().replace(",", " ").split()
    scale, request = metres_per(units), Request(units.lower(), fields, names)
    with reading(path) as file:
        try:
            read = READERS[checked_suffix(file, CLOUD_SUFFIXES)](file, request)
        except UnknownColumns as error:
            raise InputError(f"{error}; set columns to their names, as in --columns id x y z") from None
        by_name = dict(read.by_name)
        if not all(name in by_name for name in XYZ):
            raise InputError(f"it has no x, y and z, only {', '.join(by_name)}")
        if missing := [name for name in fields or () if name.lower() not in by_name]:
            raise InputError(f"it has no field {missing[0]!r}, only {', '.join(by_name)}")
        points = np.column_stack([by_name.pop(name) for name in XYZ])
        kept = by_name if fields is None else {name: read.by_name[name.lower()] for name in fields}
        kept = kept | (colour_field(by_name) if colour else {})
        valid = np.isfinite(points).all(axis=1) & points.any(axis=1)
        if not valid.any():
            raise InputError(f"none of its {len(valid):,} points is valid: finite, and not (0, 0, 0)")
        return CloudFile(
            points[valid].astype(np.float64) * (read.metres_per_unit or scale),
            {name: values[valid] for name, values in kept.items()},
            None if read.viewpoint is None else read.viewpoint * scale,
        )


def write_cloud(
    path: str | os.PathLike, points: np.ndarray, fields: Mapping[str, np.ndarray] | None = None, comment: str = ""
) -> None:
    """Writes the format that the name says. NPY holds N x 3 and `.bin` KITTI's N x 4, so both leave `fields` out.

    PLY and PCD keep the `comment`.
    """
    target, content = Path(path), io.BytesIO()  # numpy does not always notice a full disk
    columns = {name: np.asarray(values) for name, values in (fields or {}).items()}
    near_origin = np.abs(points).max(initial=0) < FLOAT32_REACH_M
    with replacing(target) as partial:
        suffix = checked_suffix(target, WRITABLE_CLOUD_SUFFIXES)
        if suffix != ".pcd" and RGB in columns and columns[RGB].dtype == np.float32:  # packing is PCL's habit alone
            columns |= channels(columns.pop(RGB))
        if suffix == ".npy":
            np.save(content, points)
        elif suffix == ".bin":
            if not near_origin:
                raise InputError("float32 cannot hold points this far from the origin; write .ply or .pcd")
            padding = np.zeros((len(points), 2 if target.name.lower().endswith(".pcd.bin") else 1))
            content.write(np.hstack([points, padding]).astype("<f4").tobytes())
        elif suffix in TEXT_SUFFIXES:
            _write_text(content, suffix, points, columns)
        else:
            stored = dict(zip(XYZ, points.astype("<f4" if near_origin else "<f8").T, strict=True))
            stored |= {name: values.astype(_stored_type(values)) for name, values in columns.items()}
            (_write_pcd if suffix == ".pcd" else _write_ply)(content, stored, comment)
        partial.write_bytes(content.getbuffer())


def _stored_type(values: np.ndarray) -> str:
    if values.dtype.kind == "f":
        return "<f4"
    return "u1" if values.dtype in (bool, np.uint8) else "<u4" if values.max(initial=0) >= 1 << 31 else "<i4"


def _write_text(content: io.BytesIO, suffix: str, points: np.ndarray, columns: dict[str, np.ndarray]) -> None:
    separator = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    if separator == " ":  # other tools read these endings as bare coordinates
        columns, header = {}, str(len(points)) if suffix == ".pts" else ""
    else:
        header = separator.join([*XYZ, *columns])
    formats = ["%.6f"] * 3 + ["%.6g" if values.dtype.kind == "f" else "%d" for values in columns.values()]
    np.savetxt(content, np.column_stack([points, *columns.values()]), formats, separator, header=header, comments="")


def _write_pcd(content: io.BytesIO, columns: dict[str, np.ndarray], comment: str) -> None:
    from pypcd4 import Encoding, PointCloud

    arrays = list(columns.values())
    content.write(f"# {comment}\n".encode() * bool(comment))
    PointCloud.from_points(arrays, tuple(columns), [each.dtype for each in arrays]).save(content, Encoding.BINARY)


def _write_ply(content: io.BytesIO, columns: dict[str, np.ndarray], comment: str) -> None:
    usual = {long: short for short, long in PLY_NAMES.items()}
    content.write(ply_bytes({usual.get(name, name): values for name, values in columns.items()}, comment=comment))
