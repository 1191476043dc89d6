"""Tables of numbers as people and spreadsheets save them: any separator, title rows, decimal commas."""

import array
import csv
import itertools
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import check_limit
from pointtta_ros.io.units import DECLARED_METRES_PER, METRES_PER

SEPARATORS = ";\t|, "
SAMPLE_LINES = 200
BLOCK_CHARACTERS = 1 << 22
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)  # noqa: RUF001
UNIT = re.compile(r"(.+?)(?:[(\[](.*)[)\]]|_(mm|cm|m|km|um|ft|deg|rad))")
COMMENT = ("#", "//", "%")
CELL_OF_SEVERAL_LINES = re.compile(r'"(?<![^\n,;\t]")[^",;\t\n][^"\n]*\n[^"]{0,200}"(?![^\n,;\t]).*')
TOTALS = re.compile(r'["\s,;|]*((grand |sub)?totals?|sum|mean|average):?"?\s*[\s,;|]\s*"?[-+\d.,;]', re.IGNORECASE)

log = logging.getLogger(__name__)


class UnknownColumns(InputError):
    """The file does not say which column is which."""


def read_text(path: Path) -> str:
    check_limit(path.stat().st_size, "bytes of text")
    return path.read_text(encoding="utf-8-sig")


@dataclass(frozen=True)
class TextTable:
    """Its rows stay in the file until they are asked for."""

    path: Path
    names: list[str]  # of the columns, in lower case and without units; empty if there is no header
    units: list[str]  # that the header gives each column, or ""
    above: list[str]  # the lines before the first row
    header_line: str
    first_line: int  # its number
    separator: str
    decimal_comma: bool
    width: int  # of the first row, up to its last cell that is not blank
    widths: range  # how many cells a row may have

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

    def count_lines(self) -> int:
        """From the first row on, blank ones included. It takes a hundredth of the time that reading them does."""
        count, end = 0, "\n"
        for block in _blocks(self.path):
            count, end = count + block.count("\n"), block[-1]
        return count + (end != "\n") - self.first_line + 1

    def lines(self) -> Iterator[tuple[int, str]]:
        """The number and text of each row."""
        for number, line in _lines(self.path):
            if number < self.first_line or line == self.header_line:
                continue
            if line[0] in "-0123456789" or not (_is_comment(line, self.separator) or TOTALS.match(line)):
                yield number, line
            elif not line.startswith(COMMENT):
                log.warning("%s: line %d sums up other rows, and is passed over", self.path.name, number)

    def line_number(self, row: int) -> int:
        return next(itertools.islice(self.lines(), row, None))[0]

    def texts(self, column: int) -> list[str]:
        rows = (_cells(line, self.separator) for _, line in self.lines())
        return [" ".join(row[column].replace("\0", " ").split()) if column < len(row) else "" for row in rows]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        marks = str.maketrans({"−": "-"} | ({",": ".", ".": ","} if self.decimal_comma else {}))  # noqa: RUF001
        values, fewest, most = array.array("d"), self.widths[0], self.widths[-1]
        for number, line in self.lines():
            row = _cells(line.translate(marks) if self.decimal_comma or not line.isascii() else line, self.separator)
            try:
                if len(row) < fewest or any(row[most:]):  # a cell too few or too many would shift the columns
                    raise ValueError
                cells = [row[column] for column in columns]
                values.extend(map(float, cells) if any(cells) else [np.nan] * len(cells))  # pandas's NaN is nothing
            except (ValueError, IndexError):
                places = ", ".join(str(column + 1) for column in columns)
                raise InputError(
                    f"line {number} needs one cell a column, and plain numbers in {places}, but reads {line[:80]!r}"
                ) from None
        return np.frombuffer(values).reshape(-1, len(columns))

    def metres(self, columns: Sequence[int], units: str) -> np.ndarray:
        """Lengths. A unit in the header, as in `x_mm` or `x (mm)`, wins over `units`."""
        declared = [self.units[column] if self.units else "" for column in columns]
        if unknown := [each for each in declared if each and each not in DECLARED_METRES_PER]:
            raise InputError(f"its coordinates are in {unknown[0]!r}; save them in one of {', '.join(METRES_PER)}")
        return self.numbers(columns) * [DECLARED_METRES_PER[each or units] for each in declared]


def read_table(
    path: Path, known_names: Collection[str], given_names: Sequence[str] = (), pixels: bool = False
) -> TextTable:
    """A table with three or more numbers a row. Its header is the last line above them with a known name.

    `given_names` are those of its first columns, whatever the header says. With `pixels`, two numbers will do.
    """
    check_limit(path.stat().st_size, "bytes of text")
    lines = list(itertools.islice(_lines(path), 2 * SAMPLE_LINES))
    sample = [line for _, line in lines if not line.startswith(COMMENT)]
    least = 2 if pixels else 3
    separator = max(SEPARATORS, key=lambda each: sum(_count_numbers(_cells(line, each)) >= least for line in sample))
    start = next((index for index, (_, line) in enumerate(lines) if _is_data(line, separator)), None)
    if start is None:
        raise InputError("it holds no rows of three or more plain numbers")
    above = [_header(line, separator) for _, line in lines[:start]]
    rows = [_cells(line, separator) for _, line in lines[start:] if not _is_comment(line, separator)]
    width = _width(rows[0])
    place = next((i for i in reversed(range(start)) if any(name in known_names for name, _ in above[i])), None)
    header_line, header = ("", []) if place is None else (lines[place][1], above[place])
    unread = [i for i in range(start) if _may_be_header(lines[i][1], separator, width)]
    if given_names:
        units = [unit for _, unit in above[unread[-1]]] if unread else []
        header = list(itertools.zip_longest(map(str.lower, given_names), units[: len(given_names)], fillvalue=""))
    elif place is not None:
        # What has several cells below the header is a row, however broken: it must not pass for a title.
        broken = (i for i in range(place + 1, start) if len(above[i]) > 1 and not _is_comment(lines[i][1], separator))
        start = next(broken, start)
    elif unread:
        raise UnknownColumns(f"the header {lines[unread[-1]][1][:80]!r} has none of {', '.join(known_names)}")
    may_go_on = bool(given_names) or bool(header and header[0][0].startswith("columns"))  # as Slicer's .fcsv does
    if header and not may_go_on and width > len(header):
        hint = "write decimals with a point" if separator == "," else "name them all"
        raise UnknownColumns(f"line {lines[start][0]} has more columns than the header; {hint}")
    most = 1 << 30 if may_go_on else len(header) or width
    fewest = min(len(header) or width, width) if separator == " " else 0
    numbers = "".join(cell for row in rows for cell in row if NUMBER.fullmatch(cell.strip()))
    return TextTable(
        path,
        [name for name, _ in header],
        [unit for _, unit in header],
        [line for _, line in lines[:start]],
        header_line,
        lines[start][0],
        separator,
        "," in numbers and "." not in numbers,
        width,
        range(fewest, most + 1),
    )


def _blocks(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        while block := file.read(BLOCK_CHARACTERS):
            yield block + file.readline()


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The number and text of each line that is not blank."""
    first = 1
    for block in _blocks(path):
        joined = CELL_OF_SEVERAL_LINES.sub(lambda row: row[0].replace("\n", " ") + "\n" * row[0].count("\n"), block)
        for number, line in enumerate(joined.split("\n"), first):
            if line.strip(SEPARATORS + '"\x1a\xa0'):
                yield number, line.strip(" ")
        first = number


def _is_comment(line: str, separator: str) -> bool:
    """`#1` is a label, and `#N/A` a spreadsheet's error."""
    return line.startswith(COMMENT) and not (re.match(r"#\w", line) and _count_numbers(_cells(line, separator)) > 1)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    if '"' not in line:
        return line.split(separator)
    # One reader a line, so that a stray quote cannot swallow the rows after it.
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _width(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _count_numbers(row: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell.strip())) for cell in row)


def _is_data(line: str, separator: str) -> bool:
    """Mostly numbers counts too, so that a broken first row is reported and not taken for a title."""
    row = [cell for cell in _cells(line, separator) if cell.strip()]
    count = _count_numbers(row)
    return not _is_comment(line, separator) and (count >= 3 or (count == 2 and len(row) <= 3))


def _may_be_header(line: str, separator: str, width: int) -> bool:
    """A title is one cell, or words among which a number stands, or more or fewer words than there are columns."""
    names = [name for name, _ in _header(line, separator) if name]
    if separator != " " and separator in line:
        return len(names) >= 3
    return len(names) >= 3 and width - len(names) in (0, 1) and not _count_numbers(names)


def _header(line: str, separator: str) -> list[tuple[str, str]]:
    """Each column's name and unit. A header in a comment need not use the rows' separator."""
    line = re.sub(r"[ _]+(?=[(\[])", "", line.lower().lstrip("#/% "))
    cells = _cells(line, separator) if separator != " " and separator in line else re.findall(r'[^\s,;"]+', line)
    names = [re.sub(r"[\s-]+", "_", cell.strip()) for cell in cells]
    return [(found[1], found[2] or found[3] or "") if (found := UNIT.fullmatch(each)) else (each, "") for each in names]
