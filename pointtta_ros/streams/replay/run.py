"""Putting recorded clouds through the nodes' per-frame code. Nothing here depends on the clock, so runs repeat."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from pointtta_ros.errors import InputError
from pointtta_ros.interrupts import deferred_interrupts
from pointtta_ros.streams.inputs import Inputs, Subscriber
from pointtta_ros.streams.replay.sources import Source
from pointtta_ros.streams.synchroniser import Arrival, Synchroniser

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream

SKIPS_LOGGED = 5
LOG_PERIOD_S = 15.0  # of progress lines, where there is no terminal for a bar

Alter = Callable[[Inputs, Arrival], Inputs]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    arrival: Arrival
    reason: str  # why it was skipped or refused
    inputs: Any = None  # None if the cloud was skipped, as is the frame
    frame: Any = None
    latency_s: float = 0.0

    @property
    def state(self) -> str:
        return "skipped" if self.frame is None else "refused" if self.reason else "ok"

    def row(self) -> dict[str, Any]:
        """What names this frame in a table."""
        file = {"file": self.arrival.name} if self.arrival.name else {"stamp_ns": self.arrival.stamp_ns}
        return {"frame": self.arrival.index, **file, "state": self.state, "reason": self.reason}


def replay(
    source: Source, stream: "Stream", consume: Callable[[Step], None], alter: Alter | None = None, *others: Subscriber
) -> None:
    """Hands each cloud's step to `consume`. A signal ends it between two frames, with a KeyboardInterrupt."""
    synchroniser = Synchroniser(stream, lambda: source.now_ns, False, *others)
    guidance = _guidance_files(source, stream)
    budget = None if source.is_sequence else math.inf  # no later frame would catch up on the rest
    total, skipped, first_reason, report_s = len(source.indices), 0, "", time.monotonic() + LOG_PERIOD_S
    bar = tqdm(source.arrivals(synchroniser), source.path.name, total, leave=False, disable=total == 1 or None)
    with deferred_interrupts(second_is_immediate=True) as stop, bar:
        for done, arrival in enumerate(bar, 1):
            if not source.is_sequence:
                stream.reset()
            try:
                inputs = guidance(synchroniser.inputs(arrival))
                inputs, start_s = alter(inputs, arrival) if alter else inputs, time.perf_counter()
                frame = stream.process(inputs, budget)
                step = Step(arrival, frame.reason, inputs, frame, time.perf_counter() - start_s)
            except InputError as error:
                step = Step(arrival.emptied(), str(error))
                skipped, first_reason = skipped + 1, first_reason or step.reason
                if skipped <= SKIPS_LOGGED and total > 1:
                    log.warning("skipped %s: %s", arrival.name or f"frame {arrival.index}", step.reason)
            consume(step)
            if bar.disable and time.monotonic() > report_s:
                report_s = time.monotonic() + LOG_PERIOD_S
                log.info("%d of %d clouds", done, total)
            if stop.is_set():
                raise KeyboardInterrupt
    if skipped == total:
        raise InputError(f"all {total} clouds were skipped, the first as " * (total > 1) + first_reason)


def _guidance_files(source: Source, stream: Any) -> Callable[[Inputs], Inputs]:
    if not getattr(stream.settings, "guidance_files", None):
        return lambda inputs: inputs
    if len(source.indices) > 1 and not source.is_sequence:
        raise InputError("guidance from files is for one cloud; give one, or add --sequence if they are a recording")
    from pointtta_ros.streams.replay.guidance_files import GuidanceFiles

    return GuidanceFiles(stream.settings, stream.marks).added_to
