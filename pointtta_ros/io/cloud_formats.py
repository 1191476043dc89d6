"""One reader for each format of point cloud file. Each gives the file's columns by name."""

import io
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.colours import CHANNEL_NAMES
from pointtta_ros.io.files import check_limit, head_of
from pointtta_ros.io.ply import read_ply
from pointtta_ros.io.text import UnknownColumns, read_table
from pointtta_ros.io.units import METRES_PER

XYZ = ("x", "y", "z")
XYZ_NAMES = (
    XYZ,
    ("points:0", "points:1", "points:2"),  # ParaView
    ("points_m_xyz:0", "points_m_xyz:1", "points_m_xyz:2"),  # VeloView
    ("x1", "y1", "z1"),  # Ouster's first return
    ("easting", "northing", "elevation"),
)
PLY_NAMES = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}
METRES_PER_GEOTIFF_UNIT = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
GEOTIFF_HORIZONTAL_UNIT, GEOTIFF_VERTICAL_UNIT = 3076, 4099
BIN_SAMPLE = 420_000  # values


@dataclass(frozen=True)
class Request:
    units: str  # for a file that declares none
    fields: Collection[str] | None  # None: all
    columns: Sequence[str]  # names, for a file that has none

    def wants(self, field: str) -> bool:
        return self.fields is None or field.lower() in map(str.lower, self.fields)


@dataclass(frozen=True)
class Columns:
    by_name: dict[str, np.ndarray]
    metres_per_unit: Sequence[float] | None = None  # along x, y and z, if the file declares it
    viewpoint: np.ndarray | None = None


def pcd(path: Path, request: Request) -> Columns:
    from pypcd4 import MetaData, PointCloud

    head = head_of(path)
    if not (end := re.search(rb"(?i)(?<![^\r\n])[ \t]*DATA[ \t]+\w+[ \t]*(\r\n|\n|\r)", head)):
        raise InputError("it has no PCD header")
    lines = head[: end.end()].decode("utf-8-sig", "replace").lower().splitlines()
    entries = {words[0]: words[1:] for words in map(str.split, lines) if words}
    counts = entries.get("count") or ["1"] * len(entries["fields"])
    described = zip(entries["fields"], entries["size"], entries["type"], counts, strict=True)
    fields = [each for each in described if int(each[3])]
    # pypcd4 takes neither every name that PCL does, nor a count of 0.
    names, entries["size"], kinds, entries["count"] = map(list, zip(*fields, strict=True))
    entries |= {"version": ["0.7"], "fields": [f"f{i}" for i in range(len(names))], "type": [*map(str.upper, kinds)]}
    header = MetaData.parse_header([" ".join([key, *words]) for key, words in entries.items()])
    check_limit(header.points, "points")
    stored = header.build_dtype().names or ()
    with path.open("rb") as file:
        file.seek(end.end())
        if entries["data"] == ["ascii"]:
            rows = np.loadtxt(io.TextIOWrapper(file, "utf-8"), ndmin=2) if header.points else np.empty((0, len(stored)))
            if rows.shape[1] != len(stored):
                raise InputError(f"its rows hold {rows.shape[1]} numbers, and its header names {len(stored)}")
            records = np.ascontiguousarray(rows).view([(name, float) for name in stored])[:, 0]
        else:
            tidy: Any = io.BytesIO(header.compose_header().encode() + file.read())
            records = PointCloud.from_fileobj(tidy).pc_data
    _check_count(len(records), header.points)
    by_name = {name: records[f"f{i}"] for i, name in enumerate(names) if f"f{i}" in stored and name != "_"}
    viewpoint = np.array(header.viewpoint[:3])
    return Columns(by_name, viewpoint=viewpoint if viewpoint.any() else None)


def ply(path: Path, request: Request) -> Columns:
    return Columns({PLY_NAMES.get(name, name): values for name, values in read_ply(path, with_faces=False)[0].items()})


def las(path: Path, request: Request) -> Columns:
    import laspy

    with laspy.open(path) as reader:
        check_limit(count := reader.header.point_count, "points")
        metres_per_unit, data = _las_units(reader.header), reader.read()
    _check_count(len(data.points), count)
    names = [name for name in data.point_format.dimension_names if name not in ("X", "Y", "Z")]
    names = [name for name in names if request.wants(name) or name in CHANNEL_NAMES]
    kept = ~np.array(data.withheld, bool)  # the format's mark for a deleted point
    by_name = {name.lower(): np.array(data[name])[kept] for name in (*XYZ, *names)}
    return Columns({name: values for name, values in by_name.items() if values.ndim == 1}, metres_per_unit)


def _las_units(header: Any) -> list[float] | None:
    crs = header.parse_crs()
    if crs and crs.is_geographic:
        raise InputError(f"it is in degrees ({crs.name}); project it to metres first")
    factors = [axis.unit_conversion_factor for axis in crs.axis_info] if crs else []
    keys = {key.id: key.value_offset for each in header.vlrs.get("GeoKeyDirectoryVlr") for key in each.geo_keys}
    across = METRES_PER_GEOTIFF_UNIT.get(keys.get(GEOTIFF_HORIZONTAL_UNIT, 0), factors[0] if factors else 0)
    up = METRES_PER_GEOTIFF_UNIT.get(keys.get(GEOTIFF_VERTICAL_UNIT, 0), factors[2] if factors[2:] else across)
    return [across, across, up] if across else None


def text(path: Path, request: Request) -> Columns:
    table = read_table(path, [names[0] for names in XYZ_NAMES], request.columns)
    check_limit(table.count_lines(), "points")
    axes = table.find_all(*XYZ_NAMES) if table.names else [0, 1, 2]
    if axes is None:
        raise UnknownColumns(f"it has no columns x, y and z, only {', '.join(table.names)}")
    points = table.metres(axes, request.units)
    if not table.names and table.width > 3:
        _check_first_column(points / METRES_PER[request.units])
    if table.above and table.above[-1].strip().isdecimal() and path.suffix.lower() not in (".csv", ".tsv"):
        _check_count(len(points), int(table.above[-1]))
    by_name = dict(zip(XYZ, points.T, strict=True))
    for column, name in enumerate(table.names):
        if column not in axes and name not in XYZ and request.wants(name):
            try:
                by_name[name] = table.numbers([column])[:, 0]
            except InputError:
                if request.fields is not None:
                    raise
    return Columns(by_name, (1.0, 1.0, 1.0))


def npy(path: Path, request: Request) -> Columns:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.dtype.names:
        check_limit(array.size, "points")
        return Columns({name.lower(): array[name].ravel() for name in array.dtype.names if not array.dtype[name].shape})
    if array.ndim == 2 and array.shape[0] == 3 and array.shape[1] > 16:
        array = array.T
    if array.ndim < 2 or not 3 <= array.shape[-1] <= 16 or array.dtype.kind not in "fiu":
        raise InputError(f"it holds {array.dtype} of shape {array.shape}, not N x 3 numbers")
    check_limit(array.size // array.shape[-1], "points")
    rows = array.reshape(-1, array.shape[-1])
    if rows.shape[1] > 3 and not request.columns:
        _check_first_column(rows[:, :3])
    return Columns(dict(zip(request.columns or XYZ, rows.T, strict=False)))


def float32_rows(path: Path, request: Request) -> Columns:
    """KITTI has 4 values a point and nuScenes 5. The size often fits both, but nuScenes's fifth counts rings."""
    size, names = path.stat().st_size, request.columns
    if not names:
        sample = np.fromfile(path, "<f4", BIN_SAMPLE)
        names = (*XYZ, "intensity", *["ring"] * (size % 20 == 0 and np.isin(sample[4::5], np.arange(256)).all().item()))
        if size % (4 * len(names)) or not _are_points(sample.reshape(-1, len(names)), size // 4):
            raise UnknownColumns("it is neither KITTI's x y z intensity nor nuScenes's, with a ring, in float32")
    if size % (4 * len(names)):
        raise InputError(f"its {size:,} bytes are no whole number of rows of {len(names)} float32")
    check_limit(size // (4 * len(names)), "points")
    return Columns(dict(zip(names, np.fromfile(path, "<f4").reshape(-1, len(names)).T, strict=True)))


def _are_points(rows: np.ndarray, total: int) -> bool:
    """Read at a wrong width, a column takes turns at holding x, a colour and so on: its rows differ periodically."""
    with np.errstate(all="ignore"):
        if (rows[:, 3] < 0).mean() > 0.01 or (np.abs(rows[:, :3]) > 1e8).mean() > 0.01:
            return False
        for width in (each for each in range(3, 17) if total % each == 0):
            period = width // math.gcd(width, rows.shape[1])
            turns = rows[: len(rows) // period * period, :2].reshape(-1, period, 2)
            if len(turns) < 2:
                continue
            under = (turns <= np.nanquantile(turns, np.linspace(0.1, 0.9, 9), axis=(0, 1))[:, None, None]).mean(1)
            # A LiDAR's beams take turns too, in powers of two, and differ in range.
            if np.ptp(under, axis=1).max() > (0.25 if period % 2 else 0.45) + 2.5 / math.sqrt(len(turns)):
                return False
    return True


def _check_first_column(points: np.ndarray) -> None:
    """Of more than three unnamed columns the first three are the point, unless the first may be an id or a time."""
    points = points[np.isfinite(points).all(axis=1)].astype(float)
    steps, is_whole = np.diff(points[:, 0]), (np.abs(points - np.round(points)) < 1e-6).all(axis=0)
    is_id = is_whole[0] and (not is_whole.all() or len(np.unique(points[:, 0])) == len(points))
    if is_id or (steps >= 0).all() or (steps <= 0).all() or np.ptp(points[:, 0]) > 1e4 * np.ptp(points[:, 1:]):
        raise UnknownColumns("its columns have no names, and the first may be an id or a time")


def _check_count(count: int, stated: int) -> None:
    if count != stated:
        raise InputError(f"it holds {count:,} points, and its header says {stated:,}")
