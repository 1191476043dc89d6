"""Command line flags from settings."""

import argparse
from collections.abc import Container
from typing import Any

from pointtta_ros.settings.base import AnySettings, Settings, Spec
from pointtta_ros.settings.groups import CompletingNodeSettings, RegisteringNodeSettings
from pointtta_ros.settings.yaml_files import load_yaml

RETIRED = {"sensor_terms"}  # stored configs may name these


def add_flags(parser: argparse.ArgumentParser, cls: type[Settings], skip: Container[str] = ()) -> None:
    """Adds `--config` and one flag a setting. `from_flags` reads them back."""
    group = parser.add_argument_group("settings")
    group.add_argument("--config", metavar="YAML", help="Settings, as a flat file or a node's parameter file.")
    for name, spec in cls.specs().items():
        if name not in skip:
            text = spec.described.replace("%", "%%")
            group.add_argument(f"--{name.replace('_', '-')}", default=None, help=text, **_shape(spec))


def from_flags(cls: type[AnySettings], args: argparse.Namespace, node_name: str = "") -> AnySettings:
    """Flags win over the `--config` file, and that over the defaults."""
    values = load_yaml(args.config, node_name) if getattr(args, "config", None) else {}
    node_only = {*CompletingNodeSettings.specs(), *RegisteringNodeSettings.specs(), "use_sim_time"} - cls.specs().keys()
    given = {name: value for name in cls.specs() if (value := getattr(args, name, None)) is not None}
    return cls.from_mapping({name: value for name, value in values.items() if name not in node_only | RETIRED} | given)


def _shape(spec: Spec) -> dict[str, Any]:
    if isinstance(spec.default, bool):
        return {"action": argparse.BooleanOptionalAction}
    if isinstance(spec.default, tuple):
        return {"nargs": spec.length, "metavar": "X"} if spec.length else {"nargs": "+", "action": "extend"}
    return {"metavar": "TEXT" if isinstance(spec.default, str) else "N"}
