"""ROS parameters from settings."""

import difflib
from collections.abc import Iterable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from pointtta_ros.errors import InputError
from pointtta_ros.settings.base import AnySettings


def declare(node: Node, cls: type[AnySettings]) -> AnySettings:
    """Declares one parameter a setting, and returns the settings in effect."""
    specs = cls.specs()
    given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
    for name in sorted(given):
        if name in specs or node.has_parameter(name) or name.startswith("qos_overrides."):
            continue
        if close := difflib.get_close_matches(name.lower(), specs, n=1, cutoff=0.75):
            raise InputError(f"unknown setting {name!r}; did you mean {close[0]!r}?")
        node.get_logger().warning(f"{name!r} is not a setting of this node")  # under /** it may be another node's
    settings = cls(**{name: value for name, value in given.items() if name in specs and value is not None})
    for name, value in settings.as_dict().items():
        # Dynamic typing lets YAML say 1 for 1.0; the setting converts and checks.
        descriptor = ParameterDescriptor(
            description=specs[name].help, additional_constraints=specs[name].allowed, dynamic_typing=True
        )
        node.declare_parameter(name, _ros_value(value), descriptor, ignore_override=True)
    return settings


def changed(settings: AnySettings, parameters: Iterable[Parameter], running: bool) -> AnySettings:
    """The settings after a request, or an InputError."""
    specs = settings.specs()
    new = settings.replace(**{each.name: each.value for each in parameters if each.name in specs})
    for name, spec in specs.items():
        if running and not spec.live and getattr(new, name) != getattr(settings, name):
            raise InputError(f"{name} cannot change while the node is configured: deactivate and clean up first")
    return new


def _ros_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value) or ""  # an empty list has no ROS type
    return value
