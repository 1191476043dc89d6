import re
import sys
from pathlib import Path

from pointtta_ros import kernels
from pointtta_ros.cli import demo
from pointtta_ros.learning import checkpoints


def test_the_demo_leaves_its_files_and_keeps_them(pointtta, monkeypatch):
    for name in ("STREET_FRAMES", "STREET_SHOWN", "THEATRE_FRAMES"):
        monkeypatch.setattr(demo, name, 1)
    code, printed = pointtta("demo")
    assert code == 0
    assert {each.name for each in Path("pointtta_demo").iterdir()} == set(demo.NAMES)
    assert float(re.search(r"the tumour is ([\d.]+) mm", printed)[1]) < 15
    assert pointtta("demo")[0] == 2


def test_the_doctor_passes_a_whole_installation(pointtta):
    code, printed = pointtta("doctor")
    assert code == 0, printed
    assert all(subject in printed for subject in ("torch", "GPU", "ROS", "weights"))


def test_the_doctor_names_the_fix(pointtta, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "nibabel", None)
    monkeypatch.setattr(checkpoints, "SHIPPED", tmp_path)
    code, printed = pointtta("doctor")
    assert code == 1
    assert "pip install nibabel" in printed
    assert "install pointtta_ros again" in printed


def test_the_doctor_says_what_a_missing_cache_costs(pointtta, monkeypatch):
    monkeypatch.setattr(kernels, "cache_folder", lambda: "")
    code, printed = pointtta("doctor")
    assert code == 0 and "every start compiles" in printed


def test_a_missing_system_library_is_named_with_its_package(pointtta, monkeypatch):
    def run(_):
        raise ImportError("libusb-1.0.so.0: cannot open shared object file: No such file or directory", name="open3d")

    monkeypatch.setattr(demo, "run", run)
    code, printed = pointtta("demo")
    assert code == 2 and "apt install" in printed and "libusb-1.0-0" in printed
