"""Putting recorded clouds through the nodes' per-frame code. Nothing here depends on the clock, so runs repeat."""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.recordings.sources import Arrival, Source
from pointtta_ros.interrupts import deferred_interrupts
from pointtta_ros.io.pointcloud2 import Cloud

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream

SKIPS_LOGGED = 5
LOG_PERIOD_S = 15.0  # of progress lines, where there is no terminal for a bar

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    arrival: Arrival
    frame: Any  # the stream's result, or None if the cloud was skipped
    reason: str  # why it was skipped or refused
    latency_s: float

    @property
    def state(self) -> str:
        return "skipped" if self.frame is None else "refused" if self.reason else "ok"

    @property
    def stamp_ns(self) -> int:
        return self.arrival.stamp_ns

    def without_cloud(self) -> "Step":
        """Small enough to keep."""
        cloud = self.arrival.cloud and Cloud(np.empty((0, 3)), stamp_ns=self.stamp_ns)
        return replace(self, arrival=replace(self.arrival, cloud=cloud))

    def row(self) -> dict[str, Any]:
        """What names this frame in a table."""
        file = {"file": self.arrival.name} if self.arrival.name else {"stamp_ns": self.stamp_ns}
        return {"frame": self.arrival.index, **file, "state": self.state, "reason": self.reason}


def replay(
    source: Source,
    stream: "Stream",
    consume: Callable[[Step], None],
    alter: Callable[[Cloud, int], Cloud] = lambda cloud, index: cloud,
    announce: Callable[[Arrival], None] = lambda arrival: None,
) -> None:
    """Hands each arrival to `announce`, and its step to `consume`.

    A signal ends it between two frames, with a KeyboardInterrupt.
    """
    if not source.is_sequence and hasattr(stream, "refresh"):
        stream.refresh = stream.settings.max_objects  # no later frame would catch up on the rest
    console, total, skipped, first_reason = Console(stderr=True), len(source.indices), 0, ""
    columns, is_hidden = (*Progress.get_default_columns(), MofNCompleteColumn()), total == 1 or not console.is_terminal
    bar = Progress(*columns, console=console, transient=True, disable=is_hidden, redirect_stdout=sys.stdout.isatty())
    report_s = time.monotonic() + LOG_PERIOD_S
    with deferred_interrupts(second_is_immediate=True) as stop, bar:
        task = bar.add_task(source.path.name.replace("[", r"\["), total=total)
        for done, arrival in enumerate(source.arrivals(stream), 1):
            if not source.is_sequence:
                stream.reset()
            announce(arrival)
            step = _step(arrival, stream, alter)
            if step.frame is None:
                skipped, first_reason = skipped + 1, first_reason or step.reason
                if skipped <= SKIPS_LOGGED and total > 1:
                    log.warning("skipped %s: %s", arrival.name or f"frame {arrival.index}", step.reason)
            consume(step)
            bar.advance(task)
            if not console.is_terminal and time.monotonic() > report_s:
                report_s = time.monotonic() + LOG_PERIOD_S
                log.info("%d of %d clouds", done, total)
            if stop.is_set():
                raise KeyboardInterrupt
    if skipped == total:
        raise InputError(
            first_reason if total == 1 else f"all {total} clouds were skipped, the first as {first_reason}"
        )


def _step(arrival: Arrival, stream: "Stream", alter: Callable[[Cloud, int], Cloud]) -> Step:
    if arrival.cloud is None:
        return Step(arrival, None, arrival.problem, 0.0)
    try:
        cloud = alter(arrival.cloud, arrival.index)
        start_s = time.perf_counter()
        frame = stream.process(cloud)
    except InputError as error:
        return Step(arrival, None, str(error), 0.0)
    return Step(arrival, frame, frame.fit.reason if hasattr(frame, "fit") else "", time.perf_counter() - start_s)
