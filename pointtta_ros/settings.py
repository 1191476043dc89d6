"""Settings defined once, as dataclass fields; parameters, flags, YAML checks and docs derive from them."""

import difflib
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from pointtta_ros.errors import InputError

AnySettings = TypeVar("AnySettings", bound="Settings")


@dataclass(frozen=True)
class Spec:
    """What one setting means and may hold. Its type is its default's: bool, int, float, str or a tuple of floats."""

    default: Any
    help: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    length: int = 0  # of a tuple, which may also be empty for "not set"; 0 means a tuple of strings
    live: bool = False  # may change while a node runs

    def checked(self, name: str, value: Any) -> Any:
        """The value in the setting's own type."""
        if isinstance(self.default, bool):
            if not isinstance(value, bool):
                raise InputError(f"{name} must be true or false, not {value!r}")
            return value
        if isinstance(self.default, str):
            return self._text(name, value)
        if not isinstance(self.default, tuple):
            number = self._number(name, value)
            if isinstance(self.default, int) and not number.is_integer():
                raise InputError(f"{name} must be a whole number, not {value!r}")
            return type(self.default)(number)
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise InputError(f"{name} must be a list, not {value!r}")
        items = tuple((self._number if self.length else self._text)(name, item) for item in value)
        if self.length and len(items) not in (0, self.length):
            raise InputError(f"{name} must hold {self.length} numbers, not {len(items)}")
        return items

    def _text(self, name: str, value: Any) -> str:
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be text, not {value!r}")
        text = os.fspath(value)
        if not self.choices:
            return text
        for choice in self.choices:
            if choice.lower() == text.strip().lower():
                return choice
        raise InputError(f"{name} must be one of {', '.join(self.choices)}, not {text!r}")

    def _number(self, name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or math.isnan(value):
            raise InputError(f"{name} must be a number, not {value!r}")
        if not self.low <= float(value) <= self.high:
            raise InputError(f"{name} must be between {self.low:g} and {self.high:g} {self.unit}".strip() + f", not {value}")
        return float(value)


def setting(default: Any, help: str, **limits: Any) -> Any:
    """A dataclass field that carries its `Spec`."""
    return field(default=default, metadata={"spec": Spec(default, help, **limits)})


@dataclass(frozen=True)
class Settings:
    """Base of all settings. Groups combine by inheritance, so names stay flat."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.checked(name, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {each.name: each.metadata["spec"] for each in fields(cls)}

    @classmethod
    def from_mapping(cls: type[AnySettings], values: Mapping[str, Any]) -> AnySettings:
        """Settings from user-given names; a misspelt one is an error with a suggestion."""
        known = cls.specs()
        for name in values:
            if name not in known:
                close = difflib.get_close_matches(str(name).lower(), known, n=1)
                raise InputError(f"unknown setting {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
        return cls(**values)


@dataclass(frozen=True)
class DeviceSettings(Settings):
    device: str = setting("auto", "Where to compute: auto, cpu, cuda or cuda:N.")
