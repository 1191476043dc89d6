"""Settings defined once, as dataclass fields; parameters, flags, YAML checks and docs derive from them."""

from pointtta_ros.settings.base import Settings, Spec, setting
from pointtta_ros.settings.flags import add_flags, from_flags
from pointtta_ros.settings.groups import DeviceSettings, NodeSettings
from pointtta_ros.settings.yaml_files import load_yaml

__all__ = ["DeviceSettings", "NodeSettings", "Settings", "Spec", "add_flags", "from_flags", "load_yaml", "setting"]
