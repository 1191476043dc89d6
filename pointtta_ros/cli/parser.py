"""argparse with subcommands that load only when chosen, and one-line errors."""

import argparse
import difflib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from pointtta_ros.errors import InputError

Setup = Callable[["Parser"], None]


class Parser(argparse.ArgumentParser):
    def __init__(self, setup: Setup | None = None, **options: Any) -> None:
        """`setup` adds the arguments when they are first needed, since it may import torch."""
        super().__init__(allow_abbrev=False, **options)
        self._setup = setup
        self.complete: Callable[[list[str]], list[str]] = list  # may fill in a subcommand that was left out

    def add_commands(self, metavar: str, commands: Mapping[str, tuple[str, Setup]]) -> None:
        """Each with its summary."""
        parsers = self.add_subparsers(title="commands", metavar=metavar, required=True)
        for name, (summary, setup) in commands.items():
            parsers.add_parser(name, help=summary, description=summary, setup=setup)

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        if setup := self._setup:
            self._setup = None
            setup(self)
        parsed, unknown = super().parse_known_args(self.complete(list(args or ())), namespace)
        if unknown:
            close = difflib.get_close_matches(unknown[0].split("=")[0], self._option_string_actions, n=1)
            self.error(f"unrecognized arguments: {' '.join(unknown)}" + "".join(f"; did you mean {x}?" for x in close))
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")
