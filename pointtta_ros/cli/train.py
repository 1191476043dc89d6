"""Trains or fine-tunes a network. Under torchrun, the processes train one network together."""

import argparse
from importlib import import_module

from pointtta_ros.cli.main import Parser
from pointtta_ros.completion.training.settings import CompletionTrainingSettings
from pointtta_ros.learning.training_settings import TrainingSettings
from pointtta_ros.registration.learned_settings import MatcherTrainingSettings
from pointtta_ros.settings import add_flags, from_flags

# Each job's settings, and the one among them that names its data.
JOBS: dict[str, tuple[type[TrainingSettings], str]] = {
    "completion": (CompletionTrainingSettings, "data"),
    "registration": (MatcherTrainingSettings, "meshes"),
}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("job", choices=JOBS, help="The network to train; add --help after it for its flags.")
    if parser.words and parser.words[0] in JOBS:
        settings, data = JOBS[parser.words[0]]
        parser.add_argument(data, nargs="?", metavar=data.upper(), help=settings.specs()[data].help)
        parser.add_argument("-o", "--output", metavar="FILE.safetensors", help=settings.specs()["output"].help)
        add_flags(parser, settings, skip=(data, "output"))


def run(args: argparse.Namespace) -> int:
    settings = from_flags(JOBS[args.job][0], args)
    import_module(f"pointtta_ros.{args.job}.training.task").train(settings)
    print(f"wrote {settings.output}; use it with --weights")
    return 0
