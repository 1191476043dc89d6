"""Trains or fine-tunes a network. Under torchrun, the processes train one network together."""

import argparse
from functools import partial
from importlib import import_module
from typing import NamedTuple

from pointtta_ros.cli.parser import Parser
from pointtta_ros.completion.training.settings import CompletionTrainingSettings, SceneTrainingSettings
from pointtta_ros.learning.training_settings import TrainingSettings
from pointtta_ros.registration.learned.settings import MatcherTrainingSettings
from pointtta_ros.settings import add_flags, from_flags


class Trainable(NamedTuple):
    settings: type[TrainingSettings]
    data: str  # the setting that names its data
    module: str
    flag: str = "--weights"  # that takes its result


JOBS = {
    "completion": Trainable(CompletionTrainingSettings, "data", "completion.training.task"),
    "scene": Trainable(SceneTrainingSettings, "data", "completion.training.scene_task", "--scene-weights"),
    "registration": Trainable(MatcherTrainingSettings, "meshes", "registration.training.task"),
}


def add_arguments(parser: Parser) -> None:
    parser.add_commands(
        "JOB", {name: (f"train the {name} network", partial(_setup, job)) for name, job in JOBS.items()}
    )


def _setup(job: Trainable, parser: Parser) -> None:
    specs = job.settings.specs()
    parser.set_defaults(trainable=job)
    parser.add_argument(job.data, nargs="?", metavar=job.data.upper(), help=specs[job.data].help)
    parser.add_argument("-o", "--output", metavar="FILE.safetensors", help=specs["output"].help)
    add_flags(parser, job.settings, skip=(job.data, "output"))


def run(args: argparse.Namespace) -> int:
    job = args.trainable
    settings = from_flags(job.settings, args)
    import_module(f"pointtta_ros.{job.module}").train(settings)
    print(f"wrote {settings.output}; use it with {job.flag}")
    return 0
