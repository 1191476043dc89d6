"""Checks torch, the GPU, ROS, the file readers and the weights, and names the fix for what is missing."""

import argparse
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from pointtta_ros import __version__
from pointtta_ros.errors import InputError, system_library_fix

PIP = f"{sys.executable} -m pip install"
# module: (package, what it is for)
LIBRARIES = {
    "numpy": ("numpy", "everything"),
    "scipy": ("scipy", "everything"),
    "numba": ("numba", "everything"),
    "safetensors": ("safetensors", "weights"),
    "transforms3d": ("transforms3d", "poses"),
    "yaml": ("pyyaml", "settings files"),
    "tqdm": ("tqdm", "the command line"),
    "open3d": ("open3d", "thinning meshes, and simulating scans"),
    "trimesh": ("trimesh", "mesh files"),
    "laspy": ("laspy", "LAS files"),
    "lazrs": ("lazrs", "LAZ files"),
    "pyproj": ("pyproj", "the units of LAS files"),
    "pypcd4": ("pypcd4", "PCD files"),
    "vtkmodules.vtkIOXML": ("vtk", "VTK files"),
    "nibabel": ("nibabel", "NIfTI masks"),
    "nrrd": ("pynrrd", "NRRD masks"),
    "skimage": ("scikit-image", "masks"),
    "rosbags.rosbag2": ("rosbags", "bags"),
    "mcap": ("mcap", "bags"),
    "zstandard": ("zstandard", "bags"),
    "plotly": ("plotly", "reports"),
    "matplotlib": ("matplotlib", "pictures"),
}
MESSAGE_PACKAGES = ("sensor_msgs", "vision_msgs", "visualization_msgs", "diagnostic_msgs", "tf2_msgs", "std_srvs")
SOCKET_BUFFER_BYTES = 4_000_000
CACHE_BYTES = 50_000_000


class Finding(NamedTuple):
    state: str  # ok; note, for what only some users need; or MISSING
    subject: str
    text: str
    fix: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    print(f"pointtta {__version__}, Python {platform.python_version()} at {sys.executable}")
    missing = False
    for check in (_libraries, _torch, _cache, _weights, _ros):
        for finding in check():
            print(f"{finding.state:<8} {finding.subject:<11} {finding.text}")
            if finding.fix:
                print(f"{'':<20} fix: {finding.fix}")
            missing |= finding.state == "MISSING"
    return int(missing)


def _import_error(module: str) -> str:
    try:
        import_module(module)
    except Exception as error:  # a library built for another numpy raises all kinds
        return " ".join(str(error).split())[:200] or type(error).__name__
    return ""


def _libraries() -> Iterator[Finding]:
    errors = {module: error for module in LIBRARIES if (error := _import_error(module))}
    for module, error in errors.items():
        package, use = LIBRARIES[module]
        fix = system_library_fix(error) or f"{PIP} {package}"
        yield Finding("MISSING", package, f"needed for {use}: {error}", fix)
    if not errors:
        versions = ", ".join(f"{name} {import_module(name).__version__}" for name in ("numpy", "numba", "open3d"))
        yield Finding("ok", "libraries", f"{versions} and {len(LIBRARIES) - 3} more")


def _torch() -> Iterator[Finding]:
    if error := _import_error("torch"):
        yield Finding("MISSING", "torch", error, f"{PIP} torch")
        return
    import torch

    from pointtta_ros.geometry.gpu import triton_problem
    from pointtta_ros.learning.devices import describe, gpu_problem

    yield Finding("ok", "torch", f"{torch.__version__}, {torch.get_num_threads()} CPU threads")
    if not torch.cuda.is_available():
        if not shutil.which("nvidia-smi"):
            yield Finding("note", "GPU", "no NVIDIA driver; everything runs on the CPU")
        elif torch.version.cuda is None:
            yield Finding("note", "GPU", "this torch is built for the CPU only", f"{PIP} --force-reinstall torch")
        else:
            fix = f"see that nvidia-smi lists a GPU and CUDA {torch.version.cuda} or later, and CUDA_VISIBLE_DEVICES"
            yield Finding("note", "GPU", "torch sees none", fix)
        return
    for index in range(torch.cuda.device_count()):
        if problem := gpu_problem(device := torch.device("cuda", index)):
            text = f"{device} cannot run, so device=auto passes over it: {problem}"
            yield Finding("note", "GPU", text, "free its memory, or install a torch built for it")
            continue
        free, total = torch.cuda.mem_get_info(index)
        yield Finding("ok", "GPU", f"{describe(device)}, {free / 1e9:.1f} of {total / 1e9:.1f} GB free")
        if problem := triton_problem(device):
            text = f"without it only the networks use the GPU, and more slowly: {problem}"
            yield Finding("note", "Triton", text, f"{PIP} triton; sudo apt install gcc python3-dev")


def _cache() -> Iterator[Finding]:
    if _import_error("pointtta_ros.kernels"):
        return
    from pointtta_ros.kernels import COST, FIX, cache_folder

    if not (folder := cache_folder()):
        yield Finding("note", "cache", f"no folder for compiled kernels is writable, so {COST}", FIX)
    elif shutil.disk_usage(folder).free < CACHE_BYTES:
        yield Finding("note", "cache", f"{folder} is full: with no kernels kept there, {COST}", FIX)
    else:
        yield Finding("ok", "cache", "compiled kernels are kept")


def _weights() -> Iterator[Finding]:
    if _import_error("pointtta_ros.learning.checkpoints"):
        return
    from pointtta_ros.learning.checkpoints import SHIPPED, load_checkpoint

    for kind in ("completion", "scene", "registration"):
        path = SHIPPED / f"{kind}.safetensors"
        try:
            count = sum(tensor.numel() for tensor in load_checkpoint(path, kind).tensors.values())
            yield Finding("ok", "weights", f"{path.name}, {count / 1e6:.1f} million values")
        except InputError as error:
            yield Finding("MISSING", "weights", str(error), "install pointtta_ros again")


def _ros() -> Iterator[Finding]:
    distro = os.environ.get("ROS_DISTRO", "")
    if error := _import_error("rclpy"):
        installed = sorted(Path("/opt/ros").glob("*/setup.bash"))
        if distro:
            fix = "use the system's Python, in a venv made with --system-site-packages"
        else:
            fix = f"source {installed[-1]}" if installed else "install ROS 2 Humble or later, and source it"
        yield Finding("note", "ROS", f"only the nodes need it: {error}", fix)
        return
    absent = [name for name in MESSAGE_PACKAGES if _import_error(f"{name}.{'srv' if 'srv' in name else 'msg'}")]
    if absent:
        packages = " ".join(f"ros-{distro or '$ROS_DISTRO'}-{name.replace('_', '-')}" for name in absent)
        yield Finding("MISSING", "ROS", f"the nodes need {', '.join(absent)}", f"sudo apt install {packages}")
    else:
        yield Finding("ok", "ROS", f"rclpy and all messages{f' of {distro}' if distro else ''}")
    limit = Path("/proc/sys/net/core/rmem_max")
    if limit.exists() and (size := int(limit.read_text())) < SOCKET_BUFFER_BYTES:
        text = f"socket buffers hold {size / 1e6:.1f} MB, so large best-effort clouds may be lost"
        yield Finding("note", "DDS", text, "publish reliably, or: sudo sysctl -w net.core.rmem_max=67108864")
