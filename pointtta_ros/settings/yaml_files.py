"""Settings files: a flat YAML mapping, or a ROS parameter file."""

from pathlib import Path
from typing import Any

import yaml

from pointtta_ros.errors import InputError

MAX_BYTES = 1 << 20


class _TextLoader(yaml.CBaseLoader):
    """Leaves every value as text for its setting to read; YAML's own guess makes `1e-3` text and `no` a bool."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        mapping = {}
        for key, value in node.value:
            name = str(key.value).strip().lower().replace("-", "_")
            if name in mapping:
                raise InputError(f"line {key.start_mark.line + 1} sets {name} a second time")
            mapping[name] = self.construct_object(value, deep=True)
        return mapping


def load_yaml(path: str | Path, node_name: str = "") -> dict[str, Any]:
    """Names and values, the values still as text. Of a ROS file, the sections for all nodes and for `node_name`."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES >> 20} MiB")
        tree = yaml.load(content, _TextLoader)
        if not isinstance(tree, dict):
            raise InputError("it must hold lines of `name: value`")
        sections = _node_sections(tree, "")
        return _for_node(sections, node_name) if sections else tree
    except (OSError, yaml.YAMLError, InputError, RecursionError) as error:
        raise InputError(f"cannot read the settings in {path}: {error}") from error


def _node_sections(tree: dict, prefix: str) -> dict[str, dict]:
    sections = {}
    for key, value in tree.items():
        if key == "ros__parameters" and isinstance(value, dict):
            sections[prefix] = value
        elif isinstance(value, dict):
            sections |= _node_sections(value, f"{prefix}/{key}")
    if sections and (strays := [key for key, value in tree.items() if not isinstance(value, dict)]):
        raise InputError(f"{strays[0]} stands outside a node's ros__parameters; check its indentation")
    return sections


def _for_node(sections: dict[str, dict], node_name: str) -> dict[str, Any]:
    names = ("**", "*", node_name)  # a node's own section wins
    chosen = [values for name in names for key, values in sections.items() if key.rpartition("/")[2] == name]
    if not chosen and len(sections) > 1:
        raise InputError(f"it has sections for {len(sections)} nodes, and none for {node_name or '/**'}")
    return {name: value for values in chosen or sections.values() for name, value in values.items()}
