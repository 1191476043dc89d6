"""The error that users can fix."""

import difflib
import re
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
