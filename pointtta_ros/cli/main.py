"""The `pointtta` command. Only the chosen subcommand is imported, so that help comes at once."""

import argparse
import difflib
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pointtta_ros import __version__
from pointtta_ros.allocator import keep_freed_memory
from pointtta_ros.errors import InputError, system_library_fix

COMMANDS = {
    "demo": "run both jobs on generated data, and leave pictures and a bag",
    "complete": "complete the objects in a cloud file, a folder or a bag",
    "register": "register an organ mesh to a cloud file, a folder or a bag",
    "eval": "score a bag or a benchmark, and write a report",
    "train": "train or fine-tune a network",
    "bench": "time the product beside its peers",
    "doctor": "check torch, GPU, ROS and weights, and name the fix for what is missing",
}
BAD_INPUT = 2
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and suggests the flag that was meant."""

    words: Sequence[str] = ()  # what will be parsed, for a command whose flags depend on it

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: -"):
            close = difflib.get_close_matches(message.split()[2].split("=")[0], self._option_string_actions, n=1)
            message += f"; did you mean {close[0]}?" if close else ""
        raise InputError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    log, handler = logging.getLogger("pointtta_ros"), _StderrHandler()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a target's name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        if not words or words[0] not in COMMANDS:
            _overview().parse_args(words or ["--help"])
        keep_freed_memory()
        module = import_module(f"pointtta_ros.cli.{words[0]}")
        parser = Parser(prog=f"pointtta {words[0]}", description=module.__doc__, allow_abbrev=False)
        parser.words = words[1:]
        module.add_arguments(parser)
        return module.run(parser.parse_args(parser.words))
    except (InputError, OSError) as error:
        print(f"pointtta: {error}", file=sys.stderr)
        return BAD_INPUT
    except ImportError as error:
        fix = system_library_fix(str(error)) or "run pointtta doctor"
        print(f"pointtta: {error}, in {sys.executable}; {fix}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("pointtta: interrupted", file=sys.stderr)
        return INTERRUPTED
    finally:
        log.removeHandler(handler)


def _overview() -> Parser:
    parser = Parser(prog="pointtta", description="Point cloud completion and organ registration.")
    parser.add_argument("--version", action="version", version=f"pointtta {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


class _StderrHandler(logging.Handler):
    """Looks stderr up for each line, because a progress bar swaps it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
