"""Lengths and axes as files hold them. Inside the package all is metres, and anatomy is LPS."""

import numpy as np

from pointtta_ros.errors import InputError

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001}
DECLARED_METRES_PER = {  # the units that a file may name for itself
    **METRES_PER,
    **{"km": 1e3, "um": 1e-6, "µm": 1e-6, "ft": 0.3048, "feet": 0.3048, "in": 0.0254},
    **{
        prefix + name: factor
        for prefix, factor in (("", 1.0), ("centi", 0.01), ("milli", 0.001))
        for name in ("metre", "metres", "meter", "meters")
    },
}
MESH_UNITS = ("auto", *METRES_PER)
SPACES = ("auto", "lps", "ras")
LPS_FROM_RAS = (-1.0, -1.0, 1.0)  # a half turn about z, so winding is kept
ORGAN_EXTENT_M = (0.03, 0.8)


def metres_per(units: str) -> float:
    if units.lower() not in METRES_PER:
        raise InputError(f"units must be one of {', '.join(METRES_PER)}, not {units!r}")
    return METRES_PER[units.lower()]


def organ_units(extent: float) -> str | None:
    """The unit in which `extent` is an organ's length. Centimetres come last: hardly any tool writes them."""
    low_m, high_m = ORGAN_EXTENT_M
    return next((units for units in ("m", "mm", "cm") if low_m <= extent * METRES_PER[units] <= high_m), None)


def mesh_units_by_size(vertices: np.ndarray) -> str:
    """Metres or millimetres, by the bulk of the vertices, so that a far speck does not count."""
    low, high = np.quantile(vertices[:: len(vertices) // 10_000 + 1], [0.2, 0.8], axis=0)
    return "m" if (high - low).max() <= ORGAN_EXTENT_M[1] else "mm"


def check_organ_size(extent_m: float, units: str, setting_name: str = "mesh_units") -> None:
    """Refuses a length that no organ has, and names the unit that would fit."""
    low_m, high_m = ORGAN_EXTENT_M
    if low_m <= extent_m <= high_m:
        return
    better = organ_units(extent_m / metres_per(units))
    fix = f"set {setting_name} to {better}" if better else f"check the file and {setting_name}"
    raise InputError(f"read in {units} it is {extent_m:.3g} m across, but an organ is {low_m} to {high_m} m; {fix}")
