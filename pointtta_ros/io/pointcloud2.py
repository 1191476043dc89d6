"""PointCloud2 bytes to arrays and back, for messages of rclpy and of rosbags alike."""

import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.colours import CHANNEL_NAMES, PACKED_NAMES, colour_field
from pointtta_ros.io.messages import Outgoing, frame_id, stamp_ns

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
MAX_POINTS = 10_000_000

_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8", 11: "u1"}
_DATATYPES = {code: datatype for datatype, code in _TYPES.items() if datatype <= 8}
# Older distros know no 64-bit integers, and RViz colours by float32.
_STORED_AS = {"b1": "u1", "i8": "i4", "u8": "u4", "f2": "f4", "f8": "f4"}
_FLOAT32_REACH_M = 8192.0  # beyond it float32 steps are a millimetre or more


@dataclass(frozen=True)
class Cloud:
    points: np.ndarray  # N x 3, finite, float32 or float64
    frame_id: str = ""
    stamp_ns: int = 0
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # one value a point
    viewpoint: np.ndarray | None = None  # where the sensor stood, if a file says so

    @property
    def stamp_s(self) -> float:
        return self.stamp_ns / 1e9


def decode(message: Any, fields: Iterable[str] = (), max_points: int = MAX_POINTS, colour: bool = False) -> Cloud:
    """The valid points, the named fields, and with `colour` the field `rgb` if it has one."""
    count = checked_count(message.width * message.height, max_points)
    axes = [_column(message, name) for name in "xyz"]
    if any(axis.dtype.kind != "f" for axis in axes):
        raise InputError("x, y and z must be float32 or float64")
    points = np.empty((count, 3), f"f{max(axis.itemsize for axis in axes)}")
    with np.errstate(invalid="ignore"):  # signalling NaNs
        for column, axis in zip(points.T, axes, strict=True):
            column.reshape(axis.shape)[:] = axis

    def read(names: Iterable[str]) -> dict[str, np.ndarray]:
        columns = {name: _column(message, name) for name in names}
        return {name: each.astype(each.dtype.newbyteorder("=")).reshape(count) for name, each in columns.items()}

    coloured = {each.name.lower() for each in message.fields if colour} & {*PACKED_NAMES, *CHANNEL_NAMES}
    return valid_cloud(message.header, points, colour_field(read(coloured)) | read(fields))


def checked_count(count: int, max_points: int) -> int:
    if count == 0:
        raise InputError("the cloud is empty")
    if count > max_points:
        raise InputError(f"the cloud has {count:,} points, over the limit of {max_points:,}; crop or thin it")
    return count


def valid_cloud(head: Any, points: np.ndarray, fields: dict[str, np.ndarray]) -> Cloud:
    """NaN, infinite and (0, 0, 0) points go, whatever `is_dense` says."""
    with np.errstate(invalid="ignore"):
        finite = np.isfinite(points)
        valid = np.ones(len(points), bool) if finite.all() else finite[:, 0] & finite[:, 1] & finite[:, 2]
        (level,) = (points[:, 2] == 0).nonzero()
        valid[level] &= (points[level, 0] != 0) | (points[level, 1] != 0)
    if not valid.any():
        raise InputError(f"all {len(points):,} points of the cloud are NaN, infinite or zero")
    if not valid.all():
        points, fields = points.compress(valid, axis=0), {name: values[valid] for name, values in fields.items()}
    return Cloud(points, frame_id(head), stamp_ns(head), fields)


def _column(message: Any, name: str) -> np.ndarray:
    """A height x width view of one field."""
    described = next((each for each in message.fields if each.name.lower() == name.lower()), None)
    if described is None:
        names = ", ".join(each.name for each in message.fields) or "none"
        raise InputError(f"the cloud has no field {name!r}; its fields are: {names}")
    if described.datatype not in _TYPES:
        raise InputError(f"field {name!r} has the unknown datatype {described.datatype}")
    dtype = np.dtype((">" if message.is_bigendian else "<") + _TYPES[described.datatype])
    if described.offset + dtype.itemsize > message.point_step:
        raise InputError(f"field {name!r} at offset {described.offset} lies outside point_step {message.point_step}")
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = message.width * message.point_step
    row_step = max(message.row_step, row_bytes)  # old Velodyne drivers leave it 0
    if len(data) == message.height * row_bytes:  # some filters reshape a cloud and keep the old row_step
        row_step = row_bytes
    needed = (message.height - 1) * row_step + row_bytes
    if len(data) < needed:
        raise InputError(f"the cloud is truncated: its layout needs {needed:,} bytes and it has {len(data):,}")
    return np.ndarray((message.height, message.width), dtype, data, described.offset, (row_step, message.point_step))


def cloud_message(topic: str, head: dict[str, Any], points: np.ndarray, **columns: np.ndarray) -> Outgoing:
    return Outgoing(topic, POINT_CLOUD, {"header": head, **encode(points, **columns)})


def encode(points: np.ndarray, **columns: np.ndarray) -> dict[str, Any]:
    return encode_parts([(points, columns)])


def encode_parts(parts: Sequence[tuple[np.ndarray, Mapping[str, np.ndarray]]]) -> dict[str, Any]:
    """The fields of a PointCloud2, all but its header, from one or more lots of points with the same columns.

    Coordinates are float32 unless that would lose precision.
    """
    far = any(points.size and max(points.max(), -points.min()) > _FLOAT32_REACH_M for points, _ in parts)
    layout = [(name, "<f8" if far else "<f4") for name in "xyz"]
    for name, values in parts[0][1].items():
        code = values.dtype.str[1:]
        layout.append((name, "<" + _STORED_AS.get(code, code)))
    record = np.dtype(layout, align=True)
    data = array.array("B", [0]) * (record.itemsize * sum(len(points) for points, _ in parts))
    records, start = np.frombuffer(data, record), 0
    for points, columns in parts:
        own, start = records[start : start + len(points)], start + len(points)
        for name, values in (*zip("xyz", points.T, strict=True), *columns.items()):
            own[name] = values
    offsets = {name: described[1] for name, described in (record.fields or {}).items()}
    return {
        "height": 1,
        "width": len(records),
        "fields": [
            {"name": name, "offset": offsets[name], "datatype": _DATATYPES[code[1:]], "count": 1}
            for name, code in layout
        ],
        "point_step": record.itemsize,
        "row_step": len(data),
        "data": data,  # of the one type that rclpy takes without a copy
        "is_dense": True,
    }
