import importlib.metadata
import os
import shutil
from types import SimpleNamespace

import pytest

from pointtta_ros.nodes import dds

OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


@pytest.mark.parametrize(
    ("rclpy", "given", "free_mb", "expected"),
    [
        ("7.1.5", {}, 8000, {OLD: str(dds.PROFILE)}),
        ("9.1.2", {}, 8000, {NEW: str(dds.PROFILE)}),
        ("9.1.2", {OLD: "mine.xml"}, 8000, {OLD: "mine.xml"}),
        ("7.1.5", {}, 64, {}),
    ],
    ids=["Jazzy", "Kilted", "not over the user's", "not in a small container"],
)
def test_when_a_node_loads_the_profile(monkeypatch, tmp_path, rclpy, given, free_mb, expected):
    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(importlib.metadata, "version", lambda _: rclpy)
    monkeypatch.setattr(dds, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mb << 20))
    dds.use_large_cloud_profile()
    assert {name: value for name, value in os.environ.items() if name in (OLD, NEW)} == expected
