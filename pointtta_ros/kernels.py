"""Numba's `njit`, with a cache whose loss costs time and nothing else."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable)

COST = "every start compiles for a minute or two"
FIX = "set NUMBA_CACHE_DIR to a writable folder with 50 MB free"

# OpenMP is what torch uses too. Numba would try TBB first, and warn about the old copy that Open3D brings.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    os.environ["NUMBA_THREADING_LAYER_PRIORITY"] = "omp tbb workqueue"
    numba.core.config.reload_config()

log = logging.getLogger(__name__)


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a power cut leaves empty files, and unpickling raises all kinds
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            _warn()


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit(cache=True, nogil=True, ...)`."""

    def compiled(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        try:
            dispatcher._cache = _Cache(function)
        except RuntimeError:  # no folder is writable
            _warn()
        return dispatcher

    return compiled


def cache_folder() -> str:
    """Empty if none is writable."""
    try:
        return _Cache(kernel).cache_path
    except RuntimeError:
        return ""


@functools.cache
def _warn() -> None:
    log.warning("compiled kernels cannot be kept, so %s; %s", COST, FIX)
