"""Settings of `Registrar`."""

from dataclasses import dataclass
from numbers import Integral

from pointtta_ros.errors import InputError
from pointtta_ros.io.units import MESH_UNITS, SPACES
from pointtta_ros.registration.learned.settings import LearnedSettings
from pointtta_ros.settings import DeviceSettings, setting


@dataclass(frozen=True)
class RegistrationSettings(LearnedSettings, DeviceSettings):
    mesh_units: str = setting("auto", "Units of the mesh; auto tells m from mm by its size.", choices=MESH_UNITS)
    mesh_axes: str = setting("auto", "Axes of the mesh file; auto follows its header, else LPS.", choices=SPACES)
    mesh_label: str = setting("", "The organ's labels in a mask with several: numbers or names, as in liver,tumour.")
    method: str = setting(
        "auto",
        "search tries thousands of poses; learned is the matcher alone; auto searches, and asks the matcher in doubt.",
        choices=("auto", "search", "learned"),
    )
    scale: str = setting(
        "metric",
        "unknown also finds the scan's scale. relative, for monocular depth, also finds a shift of its inverse.",
        choices=("metric", "unknown", "relative"),
    )
    view_direction: tuple[float, ...] = setting(
        (),
        "Roughly where the camera looks, in the patient's LPS axes: 0 1 1 from the navel.",
        length=3,
        low=-1e9,
        high=1e9,
        live=True,
    )
    view_direction_error_rad: float = setting(
        0.5, "How far off that may be.", unit="rad", low=0.01, high=1.6, live=True
    )
    landmark_error_m: float = setting(
        0.005, "How far apart a picked pair usually is.", unit="m", low=1e-4, high=0.1, live=True
    )
    curve_error_m: float = setting(
        0.003, "How far off a drawn curve or silhouette usually is.", unit="m", low=1e-4, high=0.1, live=True
    )
    max_error_m: float = setting(
        0.015,
        "Refuse a frame, or give up a target, whose expected error is larger.",
        unit="m",
        low=0.0,
        high=1.0,
        live=True,
    )
    min_error_m: float = setting(
        0.001, "The mesh's and the sensor's own error, which no fit removes.", unit="m", low=0.0, high=1.0, live=True
    )
    min_margin: float = setting(
        1.0, "Refuse a pose that beats a different one by less; higher is stricter.", low=0.0, high=100.0, live=True
    )
    organ_label: int = setting(
        -1, "Given labels, keep the points with this one; -1 keeps all above zero.", low=-1, high=2**32, live=True
    )
    region: tuple[float, ...] = setting(
        (),
        "Keep only points in this box of the scan's frame: least x, y, z, then greatest.",
        unit="m",
        length=6,
        live=True,
    )
    elastic: bool = setting(True, "Nodes and commands output the deformed organ and structures.", live=True)
    max_gap_s: float = setting(
        2.0, "Search again after this long without an accepted frame.", unit="s", low=0.0, high=3600.0, live=True
    )
    cache_dir: str = setting("", "Where prepared organs are kept; empty for the user's cache, none for nowhere.")

    def __post_init__(self) -> None:
        label: object = self.mesh_label  # YAML and Python give numbers and lists too
        label = [label] * bool(label) if isinstance(label, Integral) else label
        object.__setattr__(self, "mesh_label", ",".join(map(str, label)) if isinstance(label, list | tuple) else label)
        super().__post_init__()
        if any(least >= greatest for least, greatest in zip(self.region[:3], self.region[3:], strict=True)):
            raise InputError(f"region must be the least x, y, z and then greater ones, not {list(self.region)}")
        if self.view_direction and not any(self.view_direction):
            raise InputError("view_direction must not be zero; leave it unset if it is not known")
        if self.method == "learned" and self.scale != "metric":
            raise InputError(f"the matcher needs a metric scan; with scale {self.scale}, set method to auto or search")
