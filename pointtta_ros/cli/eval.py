"""Scores a job on your recording, against any truth you have or none, or runs a benchmark."""

import argparse
import functools
import inspect
import textwrap
import typing
from importlib import import_module
from pathlib import Path

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from pointtta_ros.cli.main import Parser
from pointtta_ros.cli.targets import check_targets
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.protocols import PROTOCOLS
from pointtta_ros.evaluation.results.comparison import RESULT_SUFFIXES, Results, combinations, earlier_tables, run_all
from pointtta_ros.evaluation.results.tables import Table, as_text, is_number
from pointtta_ros.evaluation.results.thresholds import Requirement
from pointtta_ros.settings import add_flags, from_flags

RECORDINGS = {
    "completion": ("completion_scores:evaluate", "a cloud file, a folder or a bag (the default)"),
    "registration": ("registration_scores:evaluate", "the same, with --mesh MESH (the default if that is given)"),
}
REQUIREMENT_FAILED = 1
MAX_PRINTED_ROWS = 200


def add_arguments(parser: Parser) -> None:
    choices = RECORDINGS | PROTOCOLS
    first = parser.words[0] if parser.words else ""
    if first in choices and not (Path(first) / "metadata.yaml").exists():  # a bag may well be called kitti
        name, parser.words = parser.words[0], parser.words[1:]
    else:
        name = "registration" if any(word.partition("=")[0] == "--mesh" for word in parser.words) else "completion"
    module, function = choices[name][0].split(":")
    package = "recordings" if name in RECORDINGS else "protocols"
    evaluate = getattr(import_module(f"pointtta_ros.evaluation.{package}.{module}"), function)
    options = typing.get_type_hints(evaluate)[list(inspect.signature(evaluate).parameters)[1]]
    parser.set_defaults(eval_name=name, eval_function=evaluate, eval_options=options)

    parser.usage = "pointtta eval [NAME] DATA [-o OUTPUT] [flags]"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    listing = "\n".join(
        textwrap.fill(f"{each:<17} {text}", 100, initial_indent="  ", subsequent_indent=" " * 20)
        for each, (_, text) in choices.items()
    )
    parser.description = f"{__doc__}\n\nNAME is one of:\n{listing}\n\nThe flags below are those of {name}."
    parser.add_argument("data", type=Path, metavar="DATA", help="The recording, or the benchmark's files.")
    repeated: dict[str, typing.Any] = {"action": "append", "default": []}
    output_help = "A folder for results.json, report.html and a CSV file a table; or one .json, .csv or .html file."
    parser.add_argument("-o", "--output", type=Path, help=output_help, **repeated)
    parser.add_argument("--overwrite", action="store_true", help="Replace results that exist.")
    compare_help = "Run once for each value, as in steps=0,3. Given several times, it runs every combination."
    parser.add_argument("--compare", metavar="SETTING=A,B", help=compare_help, **repeated)
    require_help = "Exit with 1 unless this holds, as in 'tre_mm<=7', or for some rows only, 'Car:hit_share>=0.85'."
    parser.add_argument("--require", metavar="CONDITION", help=require_help, **repeated)
    add_flags(parser, options)


def run(args: argparse.Namespace) -> int:
    settings = from_flags(args.eval_options, args, args.eval_name)
    runs, requirements = combinations(settings, args.compare), [Requirement.parse(text) for text in args.require]
    data, outputs = args.data.expanduser(), [path.expanduser() for path in args.output]
    if args.eval_name in RECORDINGS and data.suffix == ".npz":
        raise InputError(f"{data} may hold a benchmark's cases; name it first: {', '.join(PROTOCOLS)}")
    named = [Path(value) for value in settings.as_dict().values() if isinstance(value, str) and Path(value).is_file()]
    _check_outputs(outputs, [data, data / "boxes.csv", *named], args.overwrite)

    results = run_all(
        f"{args.eval_name}: {data.absolute().name}", functools.partial(args.eval_function, data), settings, runs
    )
    verdicts = [requirement.judge(results.tables) for requirement in requirements]
    if verdicts:
        results.tables.append(Table("Requirements", verdicts))
    print_results(results)
    for path in outputs:
        results.save(path)
        print(f"wrote {path if path.suffix.lower() in RESULT_SUFFIXES else path / 'report.html'}")
    if not outputs:
        print("Add -o FOLDER for JSON, CSV and a report.")
    if results.stopped_by:
        raise results.stopped_by
    return 0 if all(each["verdict"] == "passed" for each in verdicts) else REQUIREMENT_FAILED


def print_results(results: Results) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for table in (each for each in results.tables if not each.detail):
        head, *body = table.grid(results.compared)
        shown = RichTable(box=None, pad_edge=False)
        for index, name in enumerate(head):
            shown.add_column(Text(name), justify="right" if any(is_number(row[index]) for row in body) else "left")
        for row in body[:MAX_PRINTED_ROWS]:
            shown.add_row(*(Text(as_text(value)) for value in row))
        console.print(f"\n{table.title}", style="bold")
        Console(width=1000).print(shown)  # a narrow terminal may wrap a line, but no figure is cut
        note = table.note + f" {len(body) - MAX_PRINTED_ROWS} more rows are not printed." * (
            len(body) > MAX_PRINTED_ROWS
        )
        if note:
            console.print(note, style="dim")


def _check_outputs(outputs: list[Path], inputs: list[Path], overwrite: bool) -> None:
    for path in outputs:
        if path.suffix.lower() in RESULT_SUFFIXES:
            check_targets([path], inputs, overwrite)
        else:  # tables are named only by the run, so any CSV file there might be replaced
            if path.is_file():
                raise InputError(f"{path} is a file; give a folder, or a name that ends in {' '.join(RESULT_SUFFIXES)}")
            tables = earlier_tables(path)
            if others := sorted(set(path.glob("*.csv")) - set(tables)):
                raise InputError(f"{path} holds {others[0].name}, which is no earlier result; choose another folder")
            check_targets([path / "results.json", path / "report.html", *tables], inputs, overwrite)
