"""Running an evaluation once for each combination of settings, and saving what comes of it."""

import itertools
import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.io.files import replacing
from pointtta_ros.io.result_files import CsvWriter, JsonWriter
from pointtta_ros.settings import Settings
from pointtta_ros.streams.views import View

RESULT_SUFFIXES = (".json", ".csv", ".html")
MAX_RUNS = 256

log = logging.getLogger(__name__)


class Interrupted(KeyboardInterrupt):
    """Carries the results of the frames that were done."""

    def __init__(self, results: Sequence[Table | View]) -> None:
        super().__init__()
        self.results = results


@dataclass
class Results:
    title: str
    settings: Settings
    compared: list[str]
    tables: list[Table] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    stopped_by: BaseException | None = None  # an interrupt, or a later run's bad input

    def add(self, results: Sequence[Table | View], changes: Mapping[str, Any]) -> None:
        """Tables of one title are joined, with a column for each compared setting."""
        for each in results:
            if isinstance(each, View):
                label = ", ".join(f"{name}={value}" for name, value in changes.items())
                self.views.append(replace(each, title=f"{each.title} ({label})" if label else each.title))
                continue
            if not (joined := next((table for table in self.tables if table.title == each.title), None)):
                self.tables.append(joined := replace(each, rows=[]))
            joined.rows.extend({**changes, **row, **changes} for row in each.rows)

    def save(self, path: Path) -> None:
        """One file, by its ending, or a folder with all of them."""
        suffix = path.suffix.lower()
        if suffix not in RESULT_SUFFIXES:
            for earlier in earlier_tables(path):  # one that this run does not have would pass for its own
                earlier.unlink(missing_ok=True)
            self.save(path / "results.json")
            self.save(path / "report.html")
            for table in self.tables:
                _save_csv(path / _csv_name(table.title), table)
        elif suffix == ".csv":
            _save_csv(path, self.tables[0])
        else:
            with replacing(path) as partial:
                (self._write_json if suffix == ".json" else self._write_report)(partial)

    def _write_json(self, path: Path) -> None:
        head = {"title": self.title, "partial": self.stopped_by is not None, "compared": self.compared}
        with JsonWriter(path, head | {"settings": self.settings.as_dict()}, "tables") as writer:
            for table in self.tables:
                writer.write({"title": table.title, "note": table.note, "rows": table.rows})

    def _write_report(self, path: Path) -> None:
        from pointtta_ros.evaluation.results.report import render_report

        title = self.title + " (partial)" * (self.stopped_by is not None)
        page = render_report(title, self.tables, self.views, self.compared, self.settings.as_dict())
        path.write_text(page, encoding="utf-8", errors="backslashreplace")


def combinations(settings: Settings, comparisons: Sequence[str]) -> list[dict[str, Any]]:
    """From texts such as `steps=0,3`. All are checked here, before the first run."""
    choices: dict[str, list[str]] = {}
    for text in comparisons:
        name, equals, values = text.partition("=")
        if not equals:
            raise InputError(f"--compare takes SETTING=VALUE,VALUE, not {text!r}")
        choices.setdefault(name.strip().replace("-", "_"), []).extend(value.strip() for value in values.split(","))
    runs = list(itertools.islice(itertools.product(*choices.values()), MAX_RUNS + 1))
    if len(runs) > MAX_RUNS:
        raise InputError(f"--compare asks for more than {MAX_RUNS} runs")
    checked = [settings.replace(**dict(zip(choices, values, strict=True))) for values in runs]
    return [{name: getattr(each, name) for name in choices} for each in checked]


def run_all(
    title: str, evaluate: Callable[[Any], Sequence[Table | View]], settings: Settings, runs: Sequence[dict[str, Any]]
) -> Results:
    results = Results(title, settings, list(runs[0]))
    for changes in runs:
        if changes:
            log.info("running %s", ", ".join(f"{name}={value}" for name, value in changes.items()))
        try:
            results.add(evaluate(settings.replace(**changes)), changes)
        except (KeyboardInterrupt, InputError) as stop:
            results.add(stop.results if isinstance(stop, Interrupted) else [], changes)
            results.stopped_by = stop
            if not results.tables:
                raise
            break
    return results


def earlier_tables(folder: Path) -> list[Path]:
    """The CSV files that an earlier run left in the folder."""
    try:
        return [
            folder / _csv_name(table["title"]) for table in json.loads((folder / "results.json").read_bytes())["tables"]
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _csv_name(title: str) -> str:
    return re.sub(r"\W+", "_", title.lower()).strip("_")[:80] + ".csv"


def _save_csv(path: Path, table: Table) -> None:
    with replacing(path) as partial, CsvWriter(partial, table.columns) as writer:
        for row in table.rows:
            writer.write(row)
