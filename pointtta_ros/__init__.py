"""Point cloud completion and organ registration that adapt to each input."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pointtta_ros.errors import InputError

if TYPE_CHECKING:
    from pointtta_ros.completion.completer import Completer
    from pointtta_ros.registration.registrar import Registrar
    from pointtta_ros.registration.results import Fit

__all__ = ["Completer", "Fit", "InputError", "Registrar"]
__version__ = "0.1.0"

_HOMES = {"Completer": "completion.completer", "Fit": "registration.results", "Registrar": "registration.registrar"}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `pointtta --help` should not pay.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
