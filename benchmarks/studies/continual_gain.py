"""What continual adaptation learns about a family of shapes by watching other members of it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from benchmarks.studies.completion_cases import NOTE, CompletionCase, compared
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.io.mesh_folders import NamedMesh, read_meshes
from pointtta_ros.settings import setting

VIEWS_PER_TRACK = 8
FRAME_S = 0.1


@dataclass(frozen=True)
class ContinualSettings(CompletionSettings):
    others: str = setting("", "The meshes to watch; empty watches half of DATA and scores the other half.")
    views: int = setting(200, "How many tracked views to watch.", low=1)
    cases: int = setting(64, "How many single views to score.", low=2)
    tumble: bool = setting(False, "Turn each object any way up.")


def evaluate(data: Path, options: ContinualSettings) -> list[Table]:
    import torch

    from pointtta_ros.completion.completer import Completer
    from pointtta_ros.completion.simulation.library import MAX_FACES

    scored = read_meshes(data, MAX_FACES)
    watched, scored = (
        (read_meshes(options.others, MAX_FACES), scored) if options.others else (scored[::2], scored[1::2])
    )
    if not scored:
        raise InputError(f"{data} holds one mesh; give more, or others to watch")
    torch.manual_seed(0)
    rng, settings = np.random.default_rng(0), CompletionSettings(**options.as_dict(CompletionSettings))
    completer = Completer(settings, continual=True)
    cases = [_orbit(scored[number % len(scored)], 1, options.tumble, rng)[0] for number in range(options.cases)]

    def errors() -> np.ndarray:
        return np.array([case.cd_l1(completer.complete(case.points).points) for case in cases])

    before = errors()
    for first in tqdm(range(0, options.views, VIEWS_PER_TRACK), "tracks", leave=False, disable=None):
        orbit = _orbit(watched[rng.integers(len(watched))], VIEWS_PER_TRACK, options.tumble, rng)
        for number, view in enumerate(orbit[: options.views - first]):
            # The long pause between orbits ends each track.
            completer.track(view.points, 100 * first + number * FRAME_S, view.T_object_sensor, up=(0, 0, 1))
    row = {"views": options.views, "before_cd_l1": before.mean()} | compared(errors(), before)
    return [Table("Continual adaptation", [row], f"No boxes, and no scored mesh was watched. {NOTE}")]


def _orbit(mesh: NamedMesh, views: int, tumble: bool, rng: np.random.Generator) -> list[CompletionCase]:
    """Depth-camera scans from evenly round a mesh one unit across."""
    import torch

    from pointtta_ros.completion.simulation.examples import sampled, unit_sized
    from pointtta_ros.completion.simulation.scanner import Sensors, scanned

    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix() if tumble else np.eye(3)
    corners = unit_sized(torch.from_numpy((mesh.vertices @ turn)[mesh.faces]).float()[None])[0]
    truth, distance, start, cases = sampled(corners)[0][0].numpy(), rng.uniform(1.3, 2.5), rng.uniform(0, 2 * np.pi), []
    for heading in start + 2 * np.pi * np.arange(views) / views:
        place = (False, float(heading), distance, distance * rng.uniform(0.1, 0.9), False, -1.0)
        sensors = Sensors(*(torch.tensor([value]) for value in place))
        points, count = scanned(corners, sensors, flawed=False)
        eye = sensors.eye[0].numpy()
        cases.append(CompletionCase(points[0, : int(count)].numpy() - eye, np.zeros(7), truth, rigid(np.eye(3), eye)))
    return cases
