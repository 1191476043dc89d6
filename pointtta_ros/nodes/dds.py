"""Fast DDS's settings for large clouds. The sender's shared memory is what counts, so a node can see to its outputs."""

import os
import shutil
from pathlib import Path

PROFILE = Path(__file__).with_name("fastdds.xml")
_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_SHARED_MEMORY, _ROOM_BYTES = Path("/dev/shm"), 512 << 20  # a container's usual 64 MiB is too little


def use_large_cloud_profile() -> bool:
    """Call it before `rclpy.init`. It leaves the user's own DDS settings alone."""
    configured = any(name in os.environ for name in (*_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")) or any(
        Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS")
    )
    if configured or not _SHARED_MEMORY.is_dir() or shutil.disk_usage(_SHARED_MEMORY).free < _ROOM_BYTES:
        return False
    os.environ.update(dict.fromkeys(_VARIABLES, str(PROFILE)))
    return True
