"""Livox's own cloud message, as its drivers record it."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.pointcloud2 import Cloud, checked_count, valid_cloud

PACKAGES = ("livox_ros_driver", "livox_ros_driver2", "livox_interfaces", "livox_interfaces2")
LIVOX_CLOUDS = tuple(f"{package}/msg/CustomMsg" for package in PACKAGES)
_FIELDS = ("offset_time", "reflectivity", "tag", "line")


def definition(msgtype: str) -> str:
    """For Humble's bags, which carry none."""
    head = "std_msgs/Header header;uint64 timebase;uint32 point_num;uint8 lidar_id;uint8[3] rsvd;CustomPoint[] points"
    point = "uint32 offset_time;float32 x;float32 y;float32 z;uint8 reflectivity;uint8 tag;uint8 line"
    return f"{head};{'=' * 80};MSG: {msgtype.partition('/')[0]}/CustomPoint;{point}".replace(";", "\n")


def decode_livox(message: Any, fields: Iterable[str], max_points: int) -> Cloud:
    checked_count(len(message.points), max_points)
    columns = {}
    for name in fields:
        if name not in _FIELDS:
            raise InputError(f"the cloud has no field {name!r}; its fields are: x, y, z, {', '.join(_FIELDS)}")
        columns[name] = np.array(list(map(attrgetter(name), message.points)))
    return valid_cloud(message.header, np.array(list(map(attrgetter(*"xyz"), message.points)), np.float32), columns)
