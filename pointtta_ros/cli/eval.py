"""Scores a job on your recording, against any truth you have or none, or on a paper's data set."""

import argparse
import functools
import typing
from importlib import import_module
from pathlib import Path

from pointtta_ros.cli.parser import Parser, Setup
from pointtta_ros.cli.targets import check_targets
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.comparison import RESULT_SUFFIXES, combinations, earlier_tables, run_all
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.evaluation.results.thresholds import Requirement
from pointtta_ros.settings import add_flags, from_flags

RECORDINGS = ("completion", "registration")
# name: (module:function, summary). A function takes the data's path and settings, whose class gives the flags.
EVALUATIONS = {
    "completion": ("recordings.completion_scores:evaluate", "a cloud file, a folder or a bag (the default)"),
    "registration": ("recordings.registration_scores:evaluate", "the same, with --mesh (the default if that is given)"),
    "pcn": ("protocols.completion_sets:evaluate_pcn", "completion on the PCN set: CD-L1 and F-score"),
    "shapenet55": ("protocols.completion_sets:evaluate_shapenet55", "completion on ShapeNet-55: CD-L2 by difficulty"),
    "shapenet34": ("protocols.completion_sets:evaluate_shapenet34", "the same on ShapeNet-34 and 21 unseen classes"),
    "mvp": ("protocols.completion_sets:evaluate_mvp", "completion on MVP: CD-L2 and F-score"),
    "kitti": ("protocols.completion_sets:evaluate_kitti", "completion of PCN's KITTI cars: fidelity and MMD"),
    "p2p": ("protocols.liver_sets:evaluate_p2p", "the matcher's adaptation methods against each corruption, on P2P"),
    "p2ilreg": ("protocols.liver_sets:evaluate_p2ilreg", "the same on P2ILReg, synthetic and real"),
}
REQUIREMENT_FAILED = 1


def add_arguments(parser: Parser) -> None:
    parser.add_commands("[NAME]", evaluation_commands("pointtta_ros.evaluation", EVALUATIONS))
    parser.complete = _with_name


def _with_name(words: list[str]) -> list[str]:
    first = words[0] if words else "--help"
    is_bag = (Path(first) / "metadata.yaml").exists()  # a bag may well be called kitti
    if first in (*EVALUATIONS, "-h", "--help") and not is_bag:
        return words or [first]
    return [RECORDINGS[any(word.partition("=")[0] == "--mesh" for word in words)], *words]


def evaluation_commands(package: str, table: dict[str, tuple[str, str]]) -> dict[str, tuple[str, Setup]]:
    return {
        name: (text, functools.partial(_setup, name, f"{package}.{where}")) for name, (where, text) in table.items()
    }


def _setup(name: str, where: str, parser: Parser) -> None:
    module, function = where.split(":")
    evaluate = getattr(import_module(module), function)
    options = typing.get_type_hints(evaluate)["options"]
    parser.set_defaults(run=run, eval_name=name, eval_function=evaluate, eval_options=options)
    parser.add_argument("data", type=Path, metavar="DATA", help="The recording, or the data set's folder.")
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
    named = [Path(value) for value in settings.as_dict().values() if isinstance(value, str) and Path(value).is_file()]
    _check_outputs(outputs, [data, data / "boxes.csv", *named], args.overwrite)

    results = run_all(
        f"{args.eval_name}: {data.absolute().name}", functools.partial(args.eval_function, data), settings, runs
    )
    verdicts = [requirement.judge(results.tables) for requirement in requirements]
    if verdicts:
        results.tables.append(Table("Requirements", verdicts))
    for table in (each for each in results.tables if not each.detail):
        print(f"\n{table.printed(results.compared)}")
    for path in outputs:
        results.save(path)
        print(f"wrote {path if path.suffix.lower() in RESULT_SUFFIXES else path / 'report.html'}")
    if not outputs:
        print("Add -o FOLDER for JSON, CSV and a report.")
    if results.stopped_by:
        raise results.stopped_by
    return 0 if all(each["verdict"] == "passed" for each in verdicts) else REQUIREMENT_FAILED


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
