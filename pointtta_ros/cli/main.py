"""The `pointtta` command. Only the chosen subcommand is imported, so that help comes at once."""

import io
import logging
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from pointtta_ros import __version__
from pointtta_ros.allocator import keep_freed_memory
from pointtta_ros.cli.parser import Parser
from pointtta_ros.errors import InputError, system_library_fix

COMMANDS = {
    "demo": "run both jobs on generated data, and leave pictures and a bag",
    "complete": "complete the objects in a cloud file, a folder or a bag",
    "register": "register an organ mesh to a cloud file, a folder or a bag",
    "eval": "score a bag or a public data set, and write a report",
    "train": "train or fine-tune a network",
    "doctor": "check torch, GPU, ROS and weights, and name the fix for what is missing",
}
BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="pointtta", description="Point cloud completion and organ registration.")
    parser.add_argument("--version", action="version", version=f"pointtta {__version__}")
    parser.add_commands("COMMAND", {name: (text, partial(_setup, name)) for name, text in COMMANDS.items()})
    return run_parser(parser, argv)


def run_parser(parser: Parser, argv: Sequence[str] | None) -> int:
    """Calls the `run` that the chosen subcommand sets, with errors as one line and an exit code."""
    log, handler = logging.getLogger("pointtta_ros"), _StderrHandler()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a target's name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        args = parser.parse_args(list(sys.argv[1:] if argv is None else argv) or ["--help"])
        keep_freed_memory()
        return args.run(args)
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


def _setup(name: str, parser: Parser) -> None:
    module = import_module(f"pointtta_ros.cli.{name}")
    parser.description = module.__doc__
    parser.set_defaults(run=module.run)
    module.add_arguments(parser)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), sys.stderr)  # above a progress bar


if __name__ == "__main__":
    sys.exit(main())
