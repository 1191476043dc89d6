"""Point cloud files: PCD, PLY, text, NPY, and the `.bin` of KITTI and nuScenes."""

import io
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import (
    check_limit,
    checked_ply,
    checked_suffix,
    head_of,
    open3d_failures,
    reading,
    replacing,
)
from pointtta_ros.io.text import read_table
from pointtta_ros.io.units import metres_per

XYZ = ("x", "y", "z")
XYZ_NAMES = (XYZ, ("points:0", "points:1", "points:2"), ("easting", "northing", "elevation"))
NORMAL = ("normal_x", "normal_y", "normal_z")
TEXT_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt", ".pts", ".asc")
CLOUD_SUFFIXES = (".pcd", ".ply", ".npy", ".bin", *TEXT_SUFFIXES)
FLOAT32_REACH_M = 1000.0  # beyond it a float32 is coarser than 0.1 mm


@dataclass(frozen=True)
class CloudFile:
    points: np.ndarray  # N x 3
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # one value a point
    viewpoint: np.ndarray | None = None  # where the sensor stood, if the file puts it off the origin


def read_cloud(path: str | os.PathLike, units: str = "m", fields: Collection[str] | None = None) -> CloudFile:
    """The valid points in metres, without NaN, inf and (0, 0, 0), and the named fields (None: all)."""
    scale = metres_per(units)
    with reading(path) as file:
        suffix = checked_suffix(file, CLOUD_SUFFIXES)
        cloud = _read_text(file, units.lower(), fields) if suffix in TEXT_SUFFIXES else _READERS[suffix](file)
        by_name = {name.lower(): values for name, values in cloud.fields.items()}
        if missing := [name for name in fields or () if name.lower() not in by_name]:
            raise InputError(f"it has no field {missing[0]!r}, only {', '.join([*XYZ, *cloud.fields])}")
        kept = cloud.fields if fields is None else {name: by_name[name.lower()] for name in fields}
        valid = np.isfinite(cloud.points).all(axis=1) & cloud.points.any(axis=1)
        if not valid.any():
            raise InputError(f"none of its {len(valid):,} points is valid: finite, and not (0, 0, 0)")
        return CloudFile(
            cloud.points[valid].astype(np.float64) * scale,
            {name: values[valid] for name, values in kept.items()},
            None if cloud.viewpoint is None else cloud.viewpoint * scale,
        )


def write_cloud(path: str | os.PathLike, points: np.ndarray, fields: Mapping[str, np.ndarray] | None = None) -> None:
    """Writes the format that the name says. NPY holds N x 3 and `.bin` KITTI's N x 4, so both leave `fields` out."""
    target = Path(path)
    columns = {name: np.asarray(values) for name, values in (fields or {}).items()}
    near_origin = np.abs(points).max(initial=0) < FLOAT32_REACH_M
    with replacing(target) as partial:
        suffix = checked_suffix(target, CLOUD_SUFFIXES)
        if suffix == ".npy":
            np.save(partial, points)
        elif suffix == ".bin":
            if not near_origin:
                raise InputError("float32 cannot hold points this far from the origin; write .ply or .pcd")
            padding = np.zeros((len(points), _bin_width(target) - 3))
            np.hstack([points, padding]).astype("<f4").tofile(partial)
        elif suffix in TEXT_SUFFIXES:
            separator = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
            # Other tools read these endings as bare coordinates.
            named = {} if separator == " " else columns
            header = "" if separator == " " else separator.join([*XYZ, *named])
            formats = ["%.6f"] * 3 + ["%.6g" if values.dtype.kind == "f" else "%d" for values in named.values()]
            np.savetxt(
                partial, np.column_stack([points, *named.values()]), formats, separator, header=header, comments=""
            )
        else:
            write = _write_pcd if suffix == ".pcd" else _write_ply
            stored: dict[str, np.ndarray] = {
                name: values.astype(_stored_type(values)) for name, values in columns.items()
            }
            write(partial, points.astype(np.float32 if near_origin else np.float64), stored)


def _stored_type(values: np.ndarray) -> type:
    return np.float32 if values.dtype.kind == "f" else np.uint8 if values.dtype in (bool, np.uint8) else np.int32


def _write_pcd(path: Path, points: np.ndarray, columns: dict[str, np.ndarray]) -> None:
    from pypcd4 import Encoding, PointCloud

    arrays = [*points.T, *columns.values()]
    PointCloud.from_points(arrays, (*XYZ, *columns), [each.dtype for each in arrays]).save(path, Encoding.BINARY)


def _write_ply(path: Path, points: np.ndarray, columns: dict[str, np.ndarray]) -> None:
    import open3d

    if not len(points):  # Open3D refuses to write none
        properties = "".join(f"property float {name}\n" for name in XYZ)
        path.write_text(f"ply\nformat ascii 1.0\nelement vertex 0\n{properties}end_header\n")
        return
    cloud = open3d.t.geometry.PointCloud(open3d.core.Tensor(np.ascontiguousarray(points)))
    if all(name in columns for name in NORMAL):
        normals = np.column_stack([columns.pop(name) for name in NORMAL])
        cloud.point["normals"] = open3d.core.Tensor(normals)
    for name, values in columns.items():
        cloud.point[name] = open3d.core.Tensor(values.reshape(-1, 1))
    with open3d_failures():
        if not open3d.t.io.write_point_cloud(str(path), cloud):
            raise InputError("Open3D could not write it")


def _from_records(records: np.ndarray, viewpoint: np.ndarray | None = None) -> CloudFile:
    columns = {name.lower(): records[name].ravel() for name in records.dtype.names or () if name[0] != "#"}
    if not all(name in columns for name in XYZ):
        raise InputError(f"it has no x, y and z, only {', '.join(columns)}")
    return CloudFile(np.column_stack([columns.pop(name) for name in XYZ]), columns, viewpoint)


def _read_pcd(path: Path) -> CloudFile:
    # Not Open3D: its reader crashes on PCL's padding fields, and makes up the points of a truncated text file.
    from pypcd4 import MetaData, PointCloud

    head = head_of(path)
    if not (end := re.search(rb"(?i)(?<![^\r\n])[ \t]*DATA[ \t]+\w+[ \t]*(\r\n|\n|\r)", head)):
        raise InputError("it has no PCD header")
    lines = [line.strip() for line in head[: end.end()].decode("utf-8-sig", "replace").lower().splitlines()]
    entries = {words[0]: " ".join(words[1:]) for words in map(str.split, lines) if words}
    entries |= {"version": "0.7", "type": entries.get("type", "").upper()}
    entries.setdefault("count", "1 " * len(entries.get("fields", "").split()))
    header = MetaData.parse_header([f"{key} {value}" for key, value in entries.items()])
    check_limit(header.points, "points")
    with path.open("rb") as file:
        file.seek(end.end())
        if entries["data"] == "ascii":
            names = header.build_dtype().names or ()
            width = len(names)
            values = np.loadtxt(io.TextIOWrapper(file, "utf-8"), ndmin=2) if header.points else np.empty((0, width))
            if values.shape[1] != width:
                raise InputError(f"its rows hold {values.shape[1]} numbers, and its header names {width}")
            records = np.ascontiguousarray(values).view([(name, float) for name in names])[:, 0]
        else:
            tidy: Any = io.BytesIO(header.compose_header().encode() + file.read())
            records = PointCloud.from_fileobj(tidy).pc_data
    if len(records) != header.points:
        raise InputError(f"it holds {len(records):,} points, and its header says {header.points:,}")
    viewpoint = np.array(header.viewpoint[:3])
    return _from_records(records, viewpoint if viewpoint.any() else None)


def _read_ply(path: Path) -> CloudFile:
    import open3d

    with checked_ply(path) as plain:
        cloud = open3d.t.io.read_point_cloud(str(plain), format="ply")
    columns = {name: values.numpy() for name, values in cloud.point.items()}
    if "positions" not in columns:
        raise InputError("it has no vertices with x, y and z")
    fields = {name: values.ravel() for name, values in columns.items() if values.shape[1:] == (1,)}
    if "normals" in columns and all(re.search(rb"(?i)\sn%c\s" % axis, head_of(path)) for axis in b"xyz"):
        fields |= dict(zip(NORMAL, columns["normals"].T, strict=True))
    return CloudFile(columns["positions"], fields)


def _read_text(path: Path, units: str, fields: Collection[str] | None) -> CloudFile:
    table = read_table(path, [names[0] for names in XYZ_NAMES])
    check_limit(len(table.lines), "points")
    columns = table.find_all(*XYZ_NAMES) if table.names else [0, 1, 2]
    if columns is None:
        raise InputError(f"it has no columns x, y and z, only {', '.join(table.names)}")
    extra = {}
    for column, name in enumerate(table.names):
        if column not in columns and (fields is None or name in map(str.lower, fields)):
            try:
                extra[name] = table.numbers([column])[:, 0]
            except InputError:
                if fields is not None:
                    raise
    return CloudFile(table.metres(columns, units) / metres_per(units), extra)


def _read_npy(path: Path) -> CloudFile:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.dtype.names:
        check_limit(array.size, "points")
        return _from_records(array)
    if array.ndim == 2 and array.shape[0] == 3 and array.shape[1] > 16:
        array = array.T
    if array.ndim < 2 or not 3 <= array.shape[-1] <= 16 or array.dtype.kind not in "fiu":
        raise InputError(f"it holds {array.dtype} of shape {array.shape}, not N x 3 numbers")
    check_limit(array.size // array.shape[-1], "points")
    return CloudFile(np.asarray(array[..., :3]).reshape(-1, 3))


def _bin_width(path: Path) -> int:
    return 5 if path.name.lower().endswith(".pcd.bin") else 4


def _read_bin(path: Path) -> CloudFile:
    """KITTI has 4 float32 a point and nuScenes 5. The size often fits both, but nuScenes's fifth counts rings."""
    size = path.stat().st_size
    check_limit(size // 16, "points")
    values = np.fromfile(path, "<f4")
    if size % 20 == 0 and np.isin(values[4::5], np.arange(256)).all():
        rows = values.reshape(-1, 5)
        return CloudFile(rows[:, :3], {"intensity": rows[:, 3], "ring": rows[:, 4]})
    # Rows of another width would put coordinates, half of them negative, where the intensity belongs.
    if size % 16 or (values[3::4] < 0).mean() > 0.01:
        raise InputError("it is neither KITTI's x y z intensity nor nuScenes's x y z intensity ring, in float32")
    return CloudFile(values.reshape(-1, 4)[:, :3], {"intensity": values[3::4]})


_READERS: dict[str, Callable[[Path], CloudFile]] = {
    ".pcd": _read_pcd,
    ".ply": _read_ply,
    ".npy": _read_npy,
    ".bin": _read_bin,
}
