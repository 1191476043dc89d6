"""Trains or fine-tunes a network. Under torchrun, the processes train one network together."""

import argparse
from importlib import import_module
from typing import NamedTuple

from pointtta_ros.cli.main import Parser
from pointtta_ros.completion.training.settings import CompletionTrainingSettings, SceneTrainingSettings
from pointtta_ros.learning.training_settings import TrainingSettings
from pointtta_ros.registration.learned_settings import MatcherTrainingSettings
from pointtta_ros.settings import add_flags, from_flags


class Job(NamedTuple):
    settings: type[TrainingSettings]
    data: str  # the setting that names its data
    module: str
    flag: str = "--weights"  # that takes its result


JOBS = {
    "completion": Job(CompletionTrainingSettings, "data", "completion.training.task"),
    "scene": Job(SceneTrainingSettings, "data", "completion.training.scene_task", "--scene-weights"),
    "registration": Job(MatcherTrainingSettings, "meshes", "registration.training.task"),
}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("job", choices=JOBS, help="The network to train; add --help after it for its flags.")
    if parser.words and parser.words[0] in JOBS:
        settings, data, *_ = JOBS[parser.words[0]]
        parser.add_argument(data, nargs="?", metavar=data.upper(), help=settings.specs()[data].help)
        parser.add_argument("-o", "--output", metavar="FILE.safetensors", help=settings.specs()["output"].help)
        add_flags(parser, settings, skip=(data, "output"))


def run(args: argparse.Namespace) -> int:
    job = JOBS[args.job]
    settings = from_flags(job.settings, args)
    import_module(f"pointtta_ros.{job.module}").train(settings)
    print(f"wrote {settings.output}; use it with {job.flag}")
    return 0
