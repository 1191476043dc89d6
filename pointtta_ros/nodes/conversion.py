"""rclpy messages from the fields that streams give."""

import array
import functools
import re
from importlib import import_module
from typing import Any

import numpy as np

from pointtta_ros.io.messages import IndexedPoints


@functools.cache
def message_class(msgtype: str) -> Any:
    package, *_, name = msgtype.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def build(msgtype: str, fields: dict[str, Any]) -> Any:
    types = _field_types(msgtype)
    message = message_class(msgtype)()
    for name, value in fields.items():  # the constructor would copy a cloud's bytes
        setattr(message, name, _value(types[name], value))
    return message


@functools.cache
def _field_types(msgtype: str) -> dict[str, str]:
    """Of a list, the type of its items."""
    described = message_class(msgtype).get_fields_and_field_types()
    return {name: re.sub(r"^sequence<|[>,\[].*", "", kind) for name, kind in described.items()}


def _value(kind: str, value: Any) -> Any:
    if isinstance(value, dict):
        return build(kind, value)
    if isinstance(value, list):
        return [_value(kind, item) for item in value]
    if isinstance(value, IndexedPoints):
        return value.built(message_class(kind))
    if isinstance(value, np.ndarray) and kind == "uint8":
        data = array.array("B")  # given anything else, rclpy checks each byte in Python
        data.frombytes(value.data)
        return data
    return value
