"""Settings written out for people: a table for the docs, and a commented parameter file."""

import json
import textwrap
from collections.abc import Iterator, Mapping

from pointtta_ros.settings.base import Settings, Spec


def groups(cls: type[Settings]) -> Iterator[tuple[type[Settings], dict[str, Spec]]]:
    """Each class that `cls` inherits settings from, most specific first, with the settings that it defines."""
    for group in cls.__mro__:
        if not issubclass(group, Settings):
            continue
        inherited = {name for base in group.__bases__ if issubclass(base, Settings) for name in base.specs()}
        if own := {name: cls.specs()[name] for name in group.specs() if name not in inherited}:
            yield group, own


def markdown_table(specs: Mapping[str, Spec]) -> str:
    rows = [["Setting", "Default", "Allowed", "Live", "Meaning"], ["---"] * 5]
    for name, spec in specs.items():
        default = "" if spec.default in ("", ()) else f"`{json.dumps(spec.default).strip(chr(34))}`"
        rows.append([f"`{name}`", default, spec.allowed, "yes" * spec.live, spec.help.replace("|", "\\|")])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def parameter_file(cls: type[Settings], heading: str) -> str:
    lines = [f"# {line}" for line in heading.splitlines()] + ["/**:", "  ros__parameters:"]
    for _, specs in groups(cls):
        for name, spec in specs.items():
            comment = f"{spec.help} ({spec.allowed})" if spec.allowed else spec.help
            lines += textwrap.wrap(comment, 120, initial_indent="    # ", subsequent_indent="    # ")
            if spec.default == ():  # ROS cannot read an empty list, and a stand-in would hide a later override
                lines.append(f"    # {name}: [{', '.join(['0.0'] * spec.length) or 'first, second'}]")
            else:
                lines.append(f"    {name}: {json.dumps(spec.default)}")
        lines.append("")
    return "\n".join(lines)
