"""Runs both jobs on generated data, and leaves pictures, bags and meshes to try the other commands on."""

import argparse
import logging
import shlex
import shutil
import tempfile
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.settings import DeviceSettings, add_flags, from_flags
from pointtta_ros.streams.replay.run import Step, replay
from pointtta_ros.streams.replay.settings import CompletionReplaySettings, RegistrationReplaySettings
from pointtta_ros.streams.replay.sources import open_source
from pointtta_ros.streams.views import View, completion_view, registration_view

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream

NAMES = (
    *("street", "table.ply", "theatre", "organ.ply", "tumour.ply", "landmarks.csv"),
    *("completion.png", "registration.png", "overview.png"),
)
STREET_FRAMES, THEATRE_FRAMES = 20, 100
STREET_SHOWN, THEATRE_SHOWN = 3, 10

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("pointtta_demo"), help="The folder to write.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the files of an earlier demo.")
    add_flags(parser, DeviceSettings)


def run(args: argparse.Namespace) -> int:
    device, folder = from_flags(DeviceSettings, args).device, args.output.expanduser()
    if not args.overwrite and (taken := [name for name in NAMES if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]} exists; choose another folder with -o, or add --overwrite")
    log.info("The first run compiles its kernels, which takes a minute or two.")
    from pointtta_ros.streams.pictures import Panel, save_picture

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pointtta-", dir=folder) as scratch:
        made = Path(scratch)
        (street, table), organ = _complete(made, device), _register(made, device)
        panels = [Panel(_scan_only(street, "A LiDAR scan"), 35), Panel(street, 35)]
        panels += [Panel(_scan_only(table, "A depth image, from behind"), 140), Panel(table, 140)]
        organ_panel = Panel(organ, 35, 15)
        save_picture(made / "completion.png", panels)
        save_picture(
            made / "registration.png", [replace(organ_panel, view=_scan_only(organ, "A stereo surface")), organ_panel]
        )
        save_picture(made / "overview.png", [panels[1], panels[3], organ_panel], columns=3, dpi=90)
        for name in NAMES:
            if (folder / name).is_dir() and not (folder / name).is_symlink():
                shutil.rmtree(folder / name)
            (made / name).replace(folder / name)
    at = shlex.quote(str(folder))
    print(
        f"\nLook at {folder / 'completion.png'} and {folder / 'registration.png'}. Then try:\n"
        f"  pointtta complete {at}/table.ply -o completed.ply\n"
        f"  pointtta eval {at}/street --truth-topic /truth/boxes --compare steps=0,3 -o street_report\n"
        f"  pointtta eval {at}/theatre --mesh {at}/organ.ply --landmarks {at}/landmarks.csv -o theatre_report"
    )
    return 0


def _complete(folder: Path, device: str) -> tuple[View, View]:
    from pointtta_ros.completion.simulation.scenes import street, table_top
    from pointtta_ros.io.clouds import write_cloud
    from pointtta_ros.streams.completion import CompletionStream
    from pointtta_ros.streams.replay.demo_data import write_scene_bag

    log.info("generating a street and a table")
    scenes = street(objects=5, points=100_000), table_top()
    write_scene_bag(folder / "street", scenes[0], STREET_FRAMES)
    write_cloud(folder / "table.ply", scenes[1].frame(0).points)
    settings = CompletionReplaySettings(device=device, frames=STREET_SHOWN)
    views = []
    for scene, name, title in zip(scenes, ("street", "table.ply"), ("Every vehicle", "Every object"), strict=True):
        step = _last_step(folder / name, CompletionStream(settings))
        found, true = step.frame.objects, scene.frame(step.arrival.index).poses[:, :3, 3]
        errors_m = [np.linalg.norm(true - each.T_scan_object[:3, 3], axis=1).min() for each in found]
        print(f"{name}: completed {len(found)} objects where there are {len(true)}; ", end="")
        print(f"their centres are a median {1000 * np.median(errors_m):.1f} mm from the true ones")
        views.append(completion_view(f"{title}, completed", step.frame))
    return views[0], views[1]


def _register(folder: Path, device: str) -> View:
    from pointtta_ros.streams.registration import RegistrationStream
    from pointtta_ros.streams.replay.demo_data import write_theatre
    from pointtta_ros.streams.replay.label_files import read_landmark_pairs

    log.info("generating an organ and a laparoscope's view of it")
    write_theatre(folder, THEATRE_FRAMES)
    files = {"mesh": str(folder / "organ.ply"), "structures": (str(folder / "tumour.ply"),)}
    settings = RegistrationReplaySettings.from_mapping({"device": device, "frames": THEATRE_SHOWN, **files})
    step = _last_step(folder / "theatre", RegistrationStream(settings))
    if step.reason:
        print(f"theatre: refused, {step.reason}")
        return registration_view("Refused", step.frame)
    _, true, rows = read_landmark_pairs(str(folder / "landmarks.csv"), "m", "m")
    tumour = step.frame.targets[0]
    error_m = np.linalg.norm(tumour.position - true[rows(step.arrival)])
    print(
        f"theatre: registered; the tumour is {1000 * error_m:.1f} mm "
        f"from its true place, and {1000 * tumour.expected_error_m:.1f} mm was expected"
    )
    return registration_view("The organ and its tumour, registered", step.frame)


def _last_step(path: Path, stream: "Stream[Any, Any]") -> Step:
    steps: deque[Step] = deque(maxlen=1)
    with open_source(path, stream.settings) as source:
        replay(source, stream, steps.append)
    return steps[0]


def _scan_only(view: View, title: str) -> View:
    return replace(view, title=title, layers=[layer for layer in view.layers if layer.name in ("scan", "measured")])
