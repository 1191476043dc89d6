"""What `complete` and `register` share: input, outputs, and the run from one to the other."""

import argparse
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pointtta_ros.cli.targets import check_targets
from pointtta_ros.streams.replay.outputs import Job, Output
from pointtta_ros.streams.replay.run import Alter, Step, replay
from pointtta_ros.streams.replay.sources import open_source

NO_RESULT = 1

log = logging.getLogger(__name__)


def add_input_and_output(parser: argparse.ArgumentParser, formats: str, required: bool = True) -> None:
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="A cloud file or a depth PNG, a folder of them, or a bag."
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        required=required,
        default=[],
        help=f"{formats} A picture: .png. A bag: .mcap, .db3 or .bag. With no ending: a bag for a bag, "
        "a folder for files. May be given several times.",
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace outputs that exist.")


def run_job(
    args: argparse.Namespace,
    job: Job,
    settings: Any,
    make_stream: Callable[[], Any],
    describe: Callable[[Any], str],
    other_inputs: Iterable[str] = (),
    alter: Alter | None = None,
    more_outputs: Callable[[Any], dict[Path, Job]] = lambda stream: {},
) -> int:
    states: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    examples: dict[str, str] = {}
    advice: list[str] = []  # worth giving only if every frame calls for some
    with open_source(args.input, settings) as source, contextlib.ExitStack() as stack:
        outputs = [stack.enter_context(Output(path, job, source, settings)) for path in args.output]
        inputs = [
            *source.files,
            *source.side_files,
            *(Path(each).expanduser() for each in (*other_inputs, args.config) if each),
        ]
        check_targets([path for output in outputs for path in output.targets()], inputs, args.overwrite)
        stream = make_stream()
        if extra := more_outputs(stream):
            outputs += [stack.enter_context(Output(path, own, source, settings)) for path, own in extra.items()]
            check_targets([path for output in outputs for path in output.targets()], inputs, args.overwrite)

        def consume(step: Step) -> None:
            for output in outputs:
                output.write(step)
            states[step.state] += 1
            if step.frame is not None and "" not in advice:
                advice[:] = [job.advice(step.frame, settings.cloud_units)]
            if step.state == "refused":
                code = step.reason.partition(":")[0]
                refusals[code] += 1
                examples.setdefault(code, step.reason)
            elif step.frame is not None and (not source.is_sequence or len(source.indices) == 1):
                print(f"{step.arrival.name or source.path.name}: {describe(step.frame)}")

        try:
            replay(source, stream, consume, alter)
        finally:
            if len(source.indices) > 1 and states:
                print(f"{states.total()} clouds: " + ", ".join(f"{count} {state}" for state, count in states.items()))
            for code, count in refusals.most_common():
                log.warning("refused%s: %s", f" {count} clouds, the first as" * (count > 1), examples[code])
            if any(advice):
                log.warning("%s", advice[0])
            stack.close()  # the last bytes may yet find the disk full
            for output in outputs if states["ok"] or states["refused"] else ():
                more = f" and {output.written - 1} more" if output.is_numbered else ""
                print(f"wrote {output.path}{more}" if output.written else f"nothing to write to {output.path}")
    return 0 if states["ok"] and all(output.written for output in outputs) else NO_RESULT
