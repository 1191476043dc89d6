"""What every evaluation returns."""

import math
import numbers
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MAX_PRINTED_ROWS = 200
VERDICTS = "Verdicts"  # the title of the table that says what a summary's columns mean


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers. A number's column name ends in its unit (`tre_mm`); NaN means "not measured"."""

    title: str
    rows: list[dict[str, Any]]
    note: str = ""  # how the figures were made, in a sentence
    detail: bool = False  # one row a case or frame: saved, but neither printed nor held to thresholds
    plot_against: str = ""  # the column along which the report draws the others

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def grid(self, compared: Sequence[str] = ()) -> list[list[Any]]:
        """The header and the rows. A few long rows are turned into columns, which puts settings side by side."""
        columns = self.columns
        if len(self.rows) > 6 or len(columns) < 2 * len(self.rows) + 5:
            return [columns, *([row.get(name) for name in columns] for row in self.rows)]
        keys = [
            name for name in columns if name in compared or all(isinstance(row.get(name), str) for row in self.rows)
        ]
        labels = [
            ", ".join(f"{name}={row[name]}" if name in compared else row[name] for name in keys) for row in self.rows
        ]
        return [["", *labels], *([name, *(row.get(name) for row in self.rows)] for name in columns if name not in keys)]

    def printed(self, compared: Sequence[str] = ()) -> str:
        """A narrow terminal may wrap a line, but no figure is cut."""
        grid = self.grid(compared)
        columns = []
        for values in zip(*grid[: 1 + MAX_PRINTED_ROWS], strict=True):
            cells = list(map(as_text, values))
            justify = str.rjust if any(map(is_number, values)) else str.ljust
            columns.append([justify(cell, max(map(len, cells))) for cell in cells])
        more = f" {len(grid) - 1 - MAX_PRINTED_ROWS} more rows are not printed." * (len(grid) > 1 + MAX_PRINTED_ROWS)
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join([self.title, *lines, *textwrap.wrap(self.note + more, 100)])


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def as_text(value: Any) -> str:
    if value is None or (is_number(value) and math.isnan(value)):
        return "-"
    if not is_number(value) or isinstance(value, numbers.Integral):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"
