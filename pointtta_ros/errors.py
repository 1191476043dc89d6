"""The error that users can fix."""

import difflib
import re
import sys
from collections.abc import Iterable

APT_PACKAGES = {"libGL": "libgl1", "libEGL": "libegl1", "libgomp": "libgomp1", "libusb-1.0": "libusb-1.0-0"}


class InputError(ValueError):
    """Bad data or a bad setting. The message names the cause; commands print it and nodes skip the frame."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def system_library_fix(import_error: str) -> str:
    """What to do if the message is about a library of the system, which pip cannot bring; else empty."""
    if not (missing := re.search(r"([\w.+-]+)\.so[\d.]*: cannot open shared object", import_error)):
        return ""
    if missing[1] in APT_PACKAGES:  # the loader names only the first that it misses
        return f"sudo apt install {' '.join(APT_PACKAGES.values())}"
    return f"install the system package that has {missing[1]}.so"


def explain(error: Exception) -> str:
    """Why a node cannot start."""
    if not isinstance(error, ImportError):
        return str(error)
    package = (error.name or "").partition(".")[0]
    if package == "rclpy" or package.endswith(("_msgs", "_srvs", "_interfaces")):
        return f"{error} in {sys.executable}. Source ROS 2's setup.bash, and install its packages with rosdep."
    if fix := system_library_fix(str(error)):
        return f"{error}; {fix}"
    if not isinstance(error, ModuleNotFoundError):
        return f"{error} in {sys.executable}. A package is installed but does not load; run `pointtta doctor`."
    return (
        f"{error} in {sys.executable}. A node runs in the Python that built it: install the requirements in a venv "
        "made with --system-site-packages, and build there with `python -m colcon build`."
    )
