"""Times every feature through Python, the command line and the nodes, beside its peers, on generated inputs."""

import argparse
import logging
import platform
from pathlib import Path

import psutil

from benchmarks.timing.cases import run_apart
from benchmarks.timing.settings import SUITES, BenchSettings
from pointtta_ros.cli.targets import check_targets
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.comparison import RESULT_SUFFIXES, Results
from pointtta_ros.evaluation.results.tables import Table, as_text, is_number
from pointtta_ros.io.files import checked_suffix, replacing
from pointtta_ros.settings import add_flags, from_flags

_HEADLINE_SUITES = SUITES[:2]
_NOTE = (
    "Times are wall-clock, from arrays in to arrays out, after a call that warms up. p99 of few runs is their slowest. "
    "memory_mb is the peak resident size of the whole process, libraries included."
)

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = "Also write the table to this .md, .json, .csv or .html file. May be given several times."
    parser.add_argument("-o", "--output", type=Path, action="append", default=[], help=help_text)
    parser.add_argument("--overwrite", action="store_true", help="Replace outputs that exist.")
    add_flags(parser, BenchSettings)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    settings, outputs = from_flags(BenchSettings, args), [path.expanduser() for path in args.output]
    for path in outputs:
        checked_suffix(path, (".md", *RESULT_SUFFIXES))
    check_targets(outputs, [], args.overwrite)

    rows = []
    for suite in settings.suites or (_HEADLINE_SUITES if settings.headline else SUITES):
        module = f"benchmarks.timing.{suite}"
        try:
            rows += run_apart(module, settings)
        except ImportError as error:
            if settings.suites:
                raise InputError(f"the {suite} suite cannot run here: {error}") from error
            log.warning("left out the %s suite: %s", suite, error)
    if not rows:
        raise InputError("no row matches; see the rows of a run without --only")

    table = Table("Benchmarks", rows, f"{_machine(settings.device)}. {_NOTE}")
    print(as_markdown(table), end="")
    for path in outputs:
        if path.suffix.lower() != ".md":
            Results(table.title, settings, [], [table]).save(path)
            continue
        with replacing(path) as partial:
            partial.write_text(as_markdown(table), encoding="utf-8")
    return 0


def as_markdown(table: Table) -> str:
    names = table.columns
    rule = ["---:" if any(is_number(row.get(name)) for row in table.rows) else "---" for name in names]
    lines = [names, rule, *([as_text(row.get(name)) for name in names] for row in table.rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{table.note}\n"


def _machine(device_name: str) -> str:
    import torch

    from pointtta_ros.learning.devices import choose_device, describe

    cores = f"{psutil.cpu_count()} {platform.machine()} cores"
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    return f"On {describe(choose_device(device_name))}, {cores}, {versions}"
