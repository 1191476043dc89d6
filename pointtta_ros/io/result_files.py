"""Results as JSON and CSV, written a row at a time so that long runs take no memory."""

import contextlib
import csv
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointtta_ros import __version__

FORMAT_VERSION = 1


def plain(value: Any) -> Any:
    """As JSON holds it: no numpy types, and null for what is not a finite number."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class JsonWriter(contextlib.AbstractContextManager):
    """One object: the versions, `head`, and under `key` a list that grows."""

    def __init__(self, path: Path, head: Mapping[str, Any], key: str) -> None:
        self._file = path.open("w", encoding="utf-8")
        start = {"format_version": FORMAT_VERSION, "pointtta_ros": __version__, **plain(head), key: []}
        self._file.write(json.dumps(start, indent=1).removesuffix("]\n}"))
        self._separator = "\n"

    def write(self, item: Mapping[str, Any]) -> None:
        self._file.write(self._separator + json.dumps(plain(item)))
        self._separator = ",\n"

    def __exit__(self, *_: object) -> None:
        with self._file:
            self._file.write("\n]}\n")


class CsvWriter(contextlib.AbstractContextManager):
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._file = path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
        self._writer = csv.DictWriter(self._file, columns)
        self._writer.writeheader()

    def write(self, row: Mapping[str, Any]) -> None:
        self._writer.writerow({name: _as_text(value) for name, value in plain(row).items()})

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
