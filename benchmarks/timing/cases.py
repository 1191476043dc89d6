"""Running cases: their times, their peak memory, and their peers' times."""

import contextlib
import gc
import logging
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import psutil

from benchmarks.timing.settings import BenchSettings

_FEWEST_RUNS, _MOST_RUNS = 3, 1000
_TOO_SLOW_TO_REPEAT_S = 4.0

log = logging.getLogger(__name__)

Call = Callable[[int], Any]  # takes the number of the run, so that it can vary its input
Row = dict[str, Any]


class Timed(list[float]):
    """Seconds that a case measured itself, because it cannot be run as one call over and over."""

    memory_mb: float | None = None


@dataclass(frozen=True)
class TimingCase:
    feature: str
    input: str
    prepare: Callable[[], Call | Timed]  # not timed
    peer: str = ""
    prepare_peer: Callable[[], Call | Timed] | None = None
    interface: str = "Python"
    headline: bool = False

    def is_chosen(self, settings: BenchSettings) -> bool:
        name = f"{self.feature}, {self.input}".lower()
        named = not settings.only or any(text.lower() in name for text in settings.only)
        return named and (self.headline or not settings.headline)


def run_apart(module: str, settings: BenchSettings) -> list[Row]:
    """Runs a suite in a fresh process, so that its memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_suite, module, settings).result()


def _run_suite(module: str, settings: BenchSettings) -> list[Row]:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    with contextlib.redirect_stdout(sys.stderr):  # the table alone goes to stdout
        return run_cases(import_module(module).cases(settings), settings)


def run_cases(cases: Iterable[TimingCase], settings: BenchSettings) -> list[Row]:
    """Peers run after all else, because what they allocate would count towards later rows."""
    rows, peers = [], []
    for case in (each for each in cases if each.is_chosen(settings)):
        row: Row = {"feature": case.feature, "interface": case.interface, "input": case.input}
        try:
            seconds, memory = _measured(case.prepare, settings.seconds, case.interface != "Python")
        except ImportError as error:
            log.info("%s, %s is not timed: %s", case.feature, case.input, error)
            continue
        p50_ms, p99_ms = 1e3 * np.percentile(seconds, (50, 99)) if seconds else (np.nan, np.nan)
        rows.append(row | {"p50_ms": p50_ms, "p99_ms": p99_ms, "runs": len(seconds)} | memory)
        log.info("%s, %s: %.2f ms", case.feature, case.input, p50_ms)
        if settings.peers and case.prepare_peer is not None:
            peers.append((rows[-1], case.peer, case.prepare_peer))
    for row, name, prepare in peers:
        try:
            peer_ms = 1e3 * np.median(_measured(prepare, settings.seconds, False)[0])
        except ImportError as error:
            log.info("%s is not timed: %s", name, error)
            continue
        row |= {"peer": name, "peer_p50_ms": peer_ms, "speedup": peer_ms / row["p50_ms"]}
        log.info("%s, %s, by %s: %.2f ms", row["feature"], row["input"], name, peer_ms)
    return rows


def _measured(prepare: Callable[[], Call | Timed], budget_s: float, in_child: bool) -> tuple[list[float], Row]:
    """The first call warms up and shows the memory, and is not timed."""
    gc.collect()
    with _peak_memory(in_child) as memory:
        call = prepare()
        if isinstance(call, Timed):
            return call, memory if call.memory_mb is None else {"memory_mb": call.memory_mb}
        call(0)
    seconds: list[float] = []
    while len(seconds) < _MOST_RUNS and sum(seconds) < max(
        budget_s, _TOO_SLOW_TO_REPEAT_S * (len(seconds) < _FEWEST_RUNS)
    ):
        seconds.append(_seconds(call, len(seconds) + 1))
    return seconds, memory


def _seconds(call: Call, number: int) -> float:
    began = time.perf_counter()
    call(number)
    return time.perf_counter() - began


def _uses_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()


@contextlib.contextmanager
def _peak_memory(in_child: bool) -> Iterator[Row]:
    """The resident memory of this process or of its largest child, sampled; and what torch holds on the GPU."""
    memory, done, me = {"memory_mb": 0.0}, threading.Event(), psutil.Process()

    def watch() -> None:
        while True:
            with contextlib.suppress(psutil.Error):
                sizes = [each.memory_info().rss for each in (me.children() if in_child else [me])]
                memory["memory_mb"] = max(memory["memory_mb"], max(sizes, default=0) / 2**20)
            if done.wait(0.01 if in_child else 0.002):
                return

    if _uses_gpu():
        sys.modules["torch"].cuda.reset_peak_memory_stats()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield memory
    finally:
        done.set()
        watcher.join()
        if _uses_gpu():
            memory["gpu_mb"] = sys.modules["torch"].cuda.max_memory_reserved() / 2**20
