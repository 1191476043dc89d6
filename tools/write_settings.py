"""Writes docs/settings.md and config/*.yaml from the settings' dataclasses."""

from pathlib import Path

from pointtta_ros.settings import DeviceSettings, NodeSettings
from pointtta_ros.streams.settings import CompletionNodeSettings, RegistrationNodeSettings, StreamSettings
from tools.settings_pages import groups, markdown_table, parameter_file

ROOT = Path(__file__).parents[1]
JOBS = {"completion": CompletionNodeSettings, "registration": RegistrationNodeSettings}
INTRODUCTION = """\
# Settings

`make docs` writes this page from the code. A setting has one name everywhere:

| Where | Example |
| --- | --- |
| Python | `Completer(max_range_m=40)` |
| Command line | `--max-range-m 40`, or `--config FILE.yaml` with flat `name: value` lines or a node's parameter file |
| Node | `-p max_range_m:=40`, or a copy of `config/completion.yaml` or `config/registration.yaml` |

A misspelt name or a value out of range is an error that says so. Live settings can change while a node runs. The
others can change once it is cleaned up. To empty a list then, or while it runs, set it to `""`.
"""


def section(title: str, specs: dict) -> str:
    return f"## {title}\n\n{markdown_table(specs)}\n"


def page() -> str:
    shared = DeviceSettings.specs() | StreamSettings.specs() | NodeSettings.specs()
    sections = [
        section("Everywhere", DeviceSettings.specs()),
        section("Clouds, frames and time (commands and nodes)", StreamSettings.specs()),
        section("Both nodes", NodeSettings.specs()),
    ]
    for job, cls in JOBS.items():
        places: dict[str, dict] = {"everywhere": {}, "commands and node": {}, "node": {}}
        for group, specs in groups(cls):
            in_streams = "commands and node" if issubclass(group, StreamSettings) else "everywhere"
            places["node" if issubclass(group, NodeSettings) else in_streams] |= {
                k: v for k, v in specs.items() if k not in shared
            }
        sections += [section(f"{job.capitalize()} ({place})", specs) for place, specs in places.items() if specs]
    return "\n".join([INTRODUCTION, *sections])


def files() -> dict[Path, str]:
    heading = "Every setting of {}_node, at its default; `make docs` writes this file. Edit a copy.\n"
    heading += "The key /** keeps it in force when the node is renamed or put in a namespace."
    configs = {ROOT / f"config/{job}.yaml": parameter_file(cls, heading.format(job)) for job, cls in JOBS.items()}
    return {ROOT / "docs/settings.md": page(), **configs}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
