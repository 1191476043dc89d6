"""Requirements such as `tre_mm<=7`, which fail a CI job."""

import difflib
import math
import numbers
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.tables import Table

_OPERATORS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}
_SYNTAX = re.compile(r"(?:(.+):)?\s*(\w+)\s*(<=|>=|==|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)")


@dataclass(frozen=True)
class Requirement:
    text: str
    words: tuple[str, ...]  # only rows with all these among their text cells count
    column: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if not (match := _SYNTAX.fullmatch(text.strip().lower())):
            raise InputError(f"--require takes COLUMN<=NUMBER or ROW:COLUMN>=NUMBER, in quotes, not {text!r}")
        words = tuple(word.strip() for word in match[1].split(",")) if match[1] else ()
        return cls(text, words, match[2], match[3], float(match[4]) / (100 if match[5] else 1))

    def judge(self, tables: Sequence[Table]) -> dict[str, Any]:
        """On every chosen row of the first table that has the column. What was not measured fails."""
        summaries = [table for table in tables if not table.detail]
        for table in summaries:
            column = next((name for name in table.columns if name.lower() == self.column), None)
            rows = [row for row in table.rows if set(self.words) <= {str(cell).lower() for cell in row.values()}]
            if column and rows:
                values = [cell if isinstance(cell := row.get(column), numbers.Real) else math.nan for row in rows]
                failed = [value for value in values if not _OPERATORS[self.comparison](value, self.bound)]
                worst = (min if self.comparison[0] == ">" else max)(failed or values)
                return {"requirement": self.text, "worst": worst, "verdict": "FAILED" if failed else "passed"}
        close = difflib.get_close_matches(self.column, [name for table in summaries for name in table.columns], n=1)
        hint = "no such row" if close == [self.column] else f"did you mean {close[0]}?" if close else "no such column"
        return {"requirement": self.text, "worst": math.nan, "verdict": f"FAILED: not measured; {hint}"}
