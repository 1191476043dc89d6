"""Tables of numbers as people and spreadsheets save them: any separator, title rows, decimal commas."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import check_limit
from pointtta_ros.io.units import METRES_PER

SEPARATORS = ";\t|, "
SAMPLE_LINES = 200
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)  # noqa: RUF001
UNIT_ENDING = re.compile(r"(.+?)_(mm|cm|m|deg|rad)")
COMMENT = ("#", "//", "%")
CELL_OF_SEVERAL_LINES = re.compile(r'"(?<![^\n,;\t]")[^",;\t\n][^"\n]*\n[^"]{0,200}"(?![^\n,;\t]).*')


def read_text(path: Path) -> str:
    check_limit(path.stat().st_size, "bytes of text")
    return path.read_text(encoding="utf-8-sig")


@dataclass(frozen=True)
class TextTable:
    names: list[str]  # of the columns, in lower case and without units; empty if there is no header
    units: list[str]  # that the header gives each column, or ""
    lines: list[tuple[int, str]]  # line number and text of each row
    separator: str
    decimal_comma: bool

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that is there."""
        for name in names:
            if self.names.count(name) > 1:
                raise InputError(f"two columns are named {name}")
            if name in self.names:
                return self.names.index(name)
        return None

    def find_all(self, *choices: Sequence[str]) -> list[int] | None:
        """The columns of the first group of names that is there in full."""
        for names in choices:
            if all(name in self.names for name in names):
                return [column for name in names if (column := self.find(name)) is not None]
        return None

    def rows(self) -> Iterator[list[str]]:
        return _cells((line for _, line in self.lines), self.separator)

    def texts(self, column: int) -> list[str]:
        return [" ".join(row[column].replace("\0", " ").split()) if column < len(row) else "" for row in self.rows()]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        marks = str.maketrans({"−": "-"} | ({",": ".", ".": ","} if self.decimal_comma else {}))  # noqa: RUF001
        values = np.empty((len(self.lines), len(columns)))
        width = len(next(self.rows()))
        for index, row in enumerate(self.rows()):
            try:
                if any(row[max(width, len(self.names)) :]):  # decimal commas between commas would shift the columns
                    raise ValueError
                cells = [row[column].translate(marks) for column in columns]
                values[index] = list(map(float, cells)) if any(cells) else np.nan  # pandas writes NaN as nothing
            except (ValueError, IndexError):
                number, line = self.lines[index]
                places = ", ".join(str(column + 1) for column in columns)
                raise InputError(
                    f"line {number} needs {width} columns with plain numbers in {places}, but reads {line[:80]!r}"
                ) from None
        return values

    def metres(self, columns: Sequence[int], units: str) -> np.ndarray:
        """Lengths. A unit in the header, as in `x_mm` or `x (mm)`, wins over `units`."""
        declared = [self.units[column] if self.units else "" for column in columns]
        return self.numbers(columns) * [METRES_PER.get(each, METRES_PER[units]) for each in declared]


def read_table(path: Path, known_names: Collection[str]) -> TextTable:
    """A table with three or more numbers a row. Its header is the last line above them with a known name."""
    text = CELL_OF_SEVERAL_LINES.sub(lambda row: row[0].replace("\n", " ") + "\n" * row[0].count("\n"), read_text(path))
    numbered = enumerate(text.split("\n"), 1)
    lines = [(number, line.strip(" ")) for number, line in numbered if line.strip(SEPARATORS + '"\x1a\xa0')]
    sample = [line for _, line in lines[:SAMPLE_LINES] if not line.startswith(COMMENT)]
    separator = max(SEPARATORS, key=lambda each: sum(_count_numbers(row) >= 3 for row in _cells(sample, each)))
    start = next((index for index, (_, line) in enumerate(lines) if _is_data(line, separator)), None)
    if start is None:
        raise InputError("it holds no rows of three or more plain numbers")
    above = [_header(line, separator) for _, line in lines[:start]]
    place = next((i for i in reversed(range(start)) if any(name in known_names for name, _ in above[i])), None)
    header_line, header = ("", []) if place is None else (lines[place][1], above[place])
    # What has digits and several cells below the header is a row, however broken: it must not pass for a title.
    early = [] if place is None else [lines[i] for i in range(place + 1, start) if len(above[i]) > 1]
    body = [
        (number, line)
        for number, line in [*(each for each in early if re.search(r"\d", each[1])), *lines[start:]]
        if line != header_line and not _is_comment(line, separator)
    ]
    rows = list(_cells((line for _, line in body[:SAMPLE_LINES]), separator))
    if above and not header and len(above[-1]) == len(rows[0]) > 3 and not lines[start - 1][1].startswith(COMMENT):
        raise InputError(f"the header {lines[start - 1][1][:80]!r} names none of the columns {', '.join(known_names)}")
    # Slicer's header is a comment, and leaves columns out.
    if header and not header_line.startswith("#") and separator == "," and any(rows[0][len(header) :]):
        raise InputError(f"line {body[0][0]} has more columns than the header; write decimals with a point")
    numbers = "".join(cell for row in rows for cell in row if NUMBER.fullmatch(cell.strip()))
    decimal_comma = "," in numbers and "." not in numbers
    return TextTable([name for name, _ in header], [unit for _, unit in header], body, separator, decimal_comma)


def _is_comment(line: str, separator: str) -> bool:
    """`#1` is a label, and `#N/A` a spreadsheet's error."""
    return line.startswith(COMMENT) and not (
        re.match(r"#\w", line) and _count_numbers(next(_cells([line], separator))) > 1
    )


def _cells(lines: Iterator[str] | Sequence[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        return (line.split() for line in lines)
    # One reader a line, so that a stray quote cannot swallow the rows after it.
    return (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
        for line in lines
    )


def _count_numbers(row: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell.strip())) for cell in row)


def _is_data(line: str, separator: str) -> bool:
    """Mostly numbers counts too, so that a broken first row is reported and not taken for a title."""
    row = [cell for cell in next(_cells([line], separator)) if cell.strip()]
    count = _count_numbers(row)
    return not _is_comment(line, separator) and (count >= 3 or (count == 2 and len(row) <= 3))


def _header(line: str, separator: str) -> list[tuple[str, str]]:
    line = re.sub(r"\s*[(\[](\w+)[)\]]", r"_\1", line.lower().lstrip("#/% "))
    names = [re.sub(r"[\s-]+", "_", cell.strip()) for cell in next(_cells([line], separator))]
    return [(match[1], match[2]) if (match := UNIT_ENDING.fullmatch(name)) else (name, "") for name in names]
