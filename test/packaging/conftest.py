import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHIPPED = ("pointtta_ros", "config", "launch", "resource")
TOP_FILES = ("package.xml", "setup.py", "setup.cfg", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE")


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A copy, since builds write beside their source."""
    folder = tmp_path_factory.mktemp("workspace") / "src" / "pointtta_ros"
    for name in SHIPPED:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in TOP_FILES:
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="session")
def colcon_prefix(source):
    pytest.importorskip("colcon_ros")
    workspace = source.parents[1]
    environment = {"AMENT_PREFIX_PATH": sys.prefix} | dict(os.environ)
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=workspace, env=environment, check=True)
    return workspace / "install" / "pointtta_ros"
