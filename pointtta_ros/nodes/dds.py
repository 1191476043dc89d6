"""Fast DDS's settings for large clouds. The sender's shared memory is what counts, so a node can see to its outputs."""

import importlib.metadata
import os
import shutil
from pathlib import Path

PROFILE = Path(__file__).with_name("fastdds.xml")
_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # Kilted renamed it
_SHARED_MEMORY, _ROOM_BYTES = Path("/dev/shm"), 512 << 20  # a container's usual 64 MiB is too little


def large_cloud_environment() -> dict[str, str]:
    """The variables that load the profile. None, where the user has DDS settings of their own."""
    configured = any(name in os.environ for name in (*_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")) or any(
        Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS")
    )
    if configured or not _SHARED_MEMORY.is_dir() or shutil.disk_usage(_SHARED_MEMORY).free < _ROOM_BYTES:
        return {}
    is_kilted_or_later = int(importlib.metadata.version("rclpy").partition(".")[0]) >= 9
    return {_VARIABLES[is_kilted_or_later]: str(PROFILE)}


def use_large_cloud_profile() -> bool:
    """Call it before `rclpy.init`."""
    os.environ.update(variables := large_cloud_environment())
    return bool(variables)
