import os
import subprocess
import sys

import pytest

PROGRAM = """
from pointtta_ros.kernels import kernel

@kernel()
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(before="", **variables):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
        command = ["bash", "-c", f"{before} {sys.executable} -B {tmp_path}/program.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.split(), done.stderr

    return run


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_an_empty_cache_file_is_mended(run, tmp_path, ending):
    run()
    next(tmp_path.glob(f"__pycache__/*.{ending}")).write_bytes(b"")
    assert [run()[0] for _ in range(2)] == [["42", "0"], ["42", "1"]]


def test_a_full_or_unwritable_cache_costs_only_time(run, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()
    for result, log in (run(XDG_CACHE_HOME=str(blocked)), run("ulimit -f 0;", XDG_CACHE_HOME=str(tmp_path))):
        assert result == ["42", "0"] and "NUMBA_CACHE_DIR" in log
