"""What every evaluation returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers. A number's column name ends in its unit (`tre_mm`); NaN means "not measured"."""

    title: str
    rows: list[dict[str, Any]]
    note: str = ""  # how the figures were made, in a sentence
    detail: bool = False  # one row a case or frame: saved, but neither printed nor held to thresholds

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))
