import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from pointtta_ros.nodes import dds

NAME = "FASTRTPS_DEFAULT_PROFILES_FILE"


@pytest.mark.parametrize(
    ("given", "free_mb", "expected"),
    [({}, 8000, str(dds.PROFILE)), ({NAME: "mine.xml"}, 8000, "mine.xml"), ({}, 64, None)],
    ids=["by default", "not over the user's", "not in a small container"],
)
def test_when_a_node_loads_the_profile(monkeypatch, tmp_path, given, free_mb, expected):
    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(dds, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mb << 20))
    dds.use_large_cloud_profile()
    assert os.environ.get(NAME) == expected


def test_drivers_are_offered_the_same_profile():
    assert (Path(__file__).parents[2] / "config/fastdds.xml").read_text() == dds.PROFILE.read_text()
