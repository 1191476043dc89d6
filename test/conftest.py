import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # the type checks that Humble always makes

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    for library in ("OMP", "NUMBA", "OPENBLAS"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Caches and ROS logs go to a temporary folder, and ROS stays on this host."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setenv("ROS_HOME", str(folder / "ros"))
        patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        patch.setenv("ROS_DOMAIN_ID", str(10 + os.getpid() % 20))
        if os.environ.get("ROS_DISTRO") == "humble":
            patch.setenv("ROS_LOCALHOST_ONLY", "1")
        yield
