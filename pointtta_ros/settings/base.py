"""What a setting is, and how a value for it is checked."""

import contextlib
import dataclasses
import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pointtta_ros.errors import InputError, did_you_mean

AnySettings = TypeVar("AnySettings", bound="Settings")

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Spec:
    """What one setting means and may hold. Its type is its default's: bool, int, float, str or a tuple."""

    default: Any
    help: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    length: int = 0  # of a tuple of floats, which may also be empty for "not set"; 0 means a tuple of strings
    live: bool = False  # may change while a node runs

    def checked(self, name: str, value: Any) -> Any:
        """The value in the setting's own type. It may be given as text, as flags and files give it."""
        if isinstance(self.default, bool):
            return self._truth(name, value)
        if isinstance(self.default, str):
            return self._text(name, value)
        if isinstance(self.default, tuple):
            return self._items(name, value)
        number = self._number(name, value)
        if isinstance(self.default, int) and not number.is_integer():
            raise InputError(f"{name} must be a whole number, not {value!r}")
        return type(self.default)(number)

    @property
    def allowed(self) -> str:
        """The choices or the range, for people."""
        if self.choices:
            return ", ".join(self.choices)
        low, high = (f"{bound:.10g}" if math.isfinite(bound) else "" for bound in (self.low, self.high))
        bounds = f"{low} to {high}" if low and high else f"at least {low}" if low else f"at most {high}" if high else ""
        return ", ".join(filter(None, [f"{self.length} numbers" * bool(self.length), f"{bounds} {self.unit}".strip()]))

    @property
    def described(self) -> str:
        notes = [self.allowed, "" if self.default in ("", ()) else f"default {self.default}"]
        return f"{self.help} ({'; '.join(filter(None, notes))})".removesuffix(" ()")

    def _truth(self, name: str, value: Any) -> bool:
        truth = _TRUTH.get(str(value).strip().lower())
        if truth is None:
            raise InputError(f"{name} must be true or false, not {value!r}")
        return truth

    def _text(self, name: str, value: Any) -> str:
        for choice in self.choices:
            if choice.lower().replace("-", "_") == str(value).strip().lower().replace("-", "_"):
                return choice
        if self.choices:
            raise InputError(f"{name} must be one of {self.allowed}, not {value!r}")
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be text, not {value!r}")
        return os.fspath(value)

    def _number(self, name: str, value: Any) -> float:
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                value = float(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or math.isnan(value):
            raise InputError(f"{name} must be a number, not {value!r}")
        if not self.low <= float(value) <= self.high:
            raise InputError(f"{name} must be {self.allowed}, not {float(value):.10g}")
        return float(value)

    def _items(self, name: str, value: Any) -> tuple:
        if isinstance(value, str | os.PathLike):
            text = os.fspath(value)
            value = re.findall(r"[^\s,;\[\]]+", text) if self.length else [text] * bool(text)
        if isinstance(value, Mapping) or not isinstance(value, Iterable):
            raise InputError(f"{name} must be a list, not {value!r}")
        items = tuple((self._number if self.length else self._text)(name, item) for item in value)
        if self.length and len(items) not in (0, self.length):
            raise InputError(f"{name} must hold {self.length} numbers, not {len(items)}")
        return items


def setting(default: Any, help: str, **limits: Any) -> Any:
    """A dataclass field that carries its `Spec`."""
    return dataclasses.field(default=default, metadata={"spec": Spec(default, help, **limits)})


@dataclass(frozen=True)
class Settings:
    """Base of all settings. Groups combine by inheritance, so names stay flat."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.checked(name, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {each.name: each.metadata["spec"] for each in dataclasses.fields(cls)}

    @classmethod
    def from_mapping(cls: type[AnySettings], values: Mapping[str, Any]) -> AnySettings:
        """Settings from user-given names; a misspelt one is an error with a suggestion."""
        known = cls.specs()
        for name in values:
            if name not in known:
                raise InputError(f"unknown setting {name!r}{did_you_mean(str(name), known)}")
        return cls(**values)

    def as_dict(self, group: "type[Settings] | None" = None) -> dict[str, Any]:
        """All values, or those of one inherited group."""
        return {name: getattr(self, name) for name in (group or self).specs()}

    def replace(self: AnySettings, **changes: Any) -> AnySettings:
        return self.from_mapping(self.as_dict() | changes)
