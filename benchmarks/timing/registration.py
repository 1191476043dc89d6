"""Registration through Python, beside Open3D's FPFH, RANSAC and ICP."""

import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.studies.hazards import hazard_sequence
from benchmarks.timing.cases import Call, TimingCase
from benchmarks.timing.settings import BenchSettings
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.registration.learned.settings import ADAPTATIONS
from pointtta_ros.registration.registrar import Registrar
from pointtta_ros.registration.simulation import Specimen, procedural_organ, simulate_case
from pointtta_ros.registration.simulation.sequences import SequenceFrame, laparoscope_sequence

_SEED, _USUAL_FACES = 7, 20_000
_SCANS, _FRAMES, _FRAME_S, _LIFT_FRAMES = 12, 30, 0.04, 150
_FULL = "FPFH + RANSAC + ICP (Open3D)"


def cases(settings: BenchSettings) -> Iterator[TimingCase]:
    with tempfile.TemporaryDirectory(prefix="pointtta-") as folder:
        yield from _cases({"device": settings.device, "mesh_units": "m", "cache_dir": folder})


def _cases(common: dict[str, Any]) -> Iterator[TimingCase]:
    def warm(**settings: str) -> Registrar:
        registrar = Registrar(organ_mesh(), **common, **settings)
        registrar.warm_up()
        return registrar

    usual = cache(warm)

    def register(kind: str, points: int = 0, **settings: str) -> Call:
        registrar, scans = warm(**settings) if settings else usual(), _scans(kind, points)
        return lambda run: registrar.register(*scans[run % len(scans)])

    def track(*counts: int) -> Call:
        registrar, clouds = usual(), laparoscope_clouds(*counts)
        registrar.reset()
        return lambda run: registrar.track(clouds[run % len(clouds)], run * _FRAME_S)

    def deform(*counts: int) -> Call:
        registrar = usual()
        registrar.reset()
        fits = [(cloud, registrar.track(cloud, i * _FRAME_S)) for i, cloud in enumerate(laparoscope_clouds(*counts))]
        return lambda run: registrar.deform(*fits[1 + run % (len(fits) - 1)])

    def follow_lobe() -> Call:
        registrar, clouds = usual(), [each.points for each in hazard_sequence(_specimen(), "lift", _LIFT_FRAMES, _SEED)]
        registrar.reset()
        for index, cloud in enumerate(clouds):
            registrar.track(cloud, (index - _LIFT_FRAMES) * _FRAME_S)
        lifted = clouds[:-_FRAMES:-1] + clouds[-_FRAMES:-1]  # there and back

        def call(run: int) -> None:
            cloud = lifted[run % len(lifted)]
            registrar.deform(cloud, registrar.track(cloud, run * _FRAME_S))

        return call

    def prepare(faces: int, cached: bool) -> Call:
        mesh = organ_mesh(faces)
        return lambda _: Registrar(mesh, **common | ({} if cached else {"cache_dir": "none"}))

    def prepare_file(faces: int, suffix: str) -> Call:
        write_mesh(path := Path(common["cache_dir"], f"organ.{suffix}"), *organ_mesh(faces))
        return lambda _: Registrar(path, **common | {"cache_dir": "none"})

    for kind in ("crop", "view", "theatre"):
        yield TimingCase(
            "register", kind, partial(register, kind), _FULL, partial(_open3d_register, kind), headline=True
        )
    for kind in ("lobe", "large"):
        yield TimingCase("register", kind, partial(register, kind), _FULL, partial(_open3d_register, kind))
    yield TimingCase("track", "laparoscope", track, "ICP (Open3D)", _open3d_track, headline=True)
    yield TimingCase("deform", "laparoscope", deform, headline=True)
    yield TimingCase("track and deform", "a lifted lobe", follow_lobe)
    yield TimingCase("register, search alone", "theatre", partial(register, "theatre", method="search"))
    yield TimingCase("register, unknown scale", "view", partial(register, "view", scale="unknown"))
    for adaptation in ADAPTATIONS:
        learned = partial(register, "view", method="learned", adaptation=adaptation)
        yield TimingCase(f"register, learned, {adaptation}", "view", learned, headline=adaptation == "pea")
    yield TimingCase("load a prepared mesh", f"{_USUAL_FACES:,} faces", partial(prepare, _USUAL_FACES, True))
    for points in (1_000, 200_000, 2_000_000):
        peer = partial(_open3d_register, "view", points)
        yield TimingCase("register", f"view, {points:,} points", partial(register, "view", points), _FULL, peer)
    for points in (1_000, 300_000):
        size, peer = f"laparoscope, {points:,} points", partial(_open3d_track, points)
        yield TimingCase("track", size, partial(track, points), "ICP (Open3D)", peer)
        yield TimingCase("deform", size, partial(deform, points))
    yield TimingCase("track, counts changing", "laparoscope, 1,000-10,000 points", partial(track, 1_000, 10_000))
    for faces in (2_000, 100_000, 1_000_000):
        yield TimingCase("prepare a new mesh", f"{faces:,} faces", partial(prepare, faces, False))
    for suffix in ("stl", "obj"):
        yield TimingCase(
            "prepare a new mesh", f"1,000,000 faces, .{suffix} file", partial(prepare_file, 1_000_000, suffix)
        )


def organ_mesh(faces: int = _USUAL_FACES) -> tuple[np.ndarray, np.ndarray]:
    return procedural_organ(_SEED, faces // 2)


@cache
def _specimen() -> Specimen:
    return Specimen.from_mesh(*organ_mesh(), np.random.default_rng(_SEED))


@cache
def sequence() -> list[SequenceFrame]:
    """There and back, so that it can loop without a jump."""
    frames = list(laparoscope_sequence(_specimen(), _FRAMES, _SEED, events=False))
    return frames + frames[-2:0:-1]


def laparoscope_clouds(*counts: int) -> list[np.ndarray]:
    """The sequence's clouds. Given one count, or a least and a most, their points are drawn anew."""
    rng, clouds = np.random.default_rng(_SEED), [frame.points for frame in sequence()]
    return [_redrawn(each, int(rng.integers(counts[0], counts[-1] + 1)), rng) for each in clouds] if counts else clouds


def _redrawn(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """As a sensor gives them: float32, and with neighbours in the image near each other."""
    rows = np.sort(np.resize(rng.permutation(len(points)), count))
    return (points[rows] + rng.normal(0, 3e-4, (count, 3))).astype(np.float32)


def _scans(kind: str, points: int) -> list[tuple[np.ndarray, Any]]:
    """Points and viewpoints. With a count of `points`, fewer scans are drawn anew to it."""
    rng = np.random.default_rng(_SEED)
    simulated = [simulate_case(_specimen(), kind, rng) for _ in range(3 if points else _SCANS)]
    if not points:
        return [(case.points, case.viewpoint) for case in simulated]
    return [(_redrawn(case.points, points, rng), case.viewpoint) for case in simulated]


def _open3d_register(kind: str, points: int = 0) -> Call:
    from benchmarks.timing.open3d_baseline import Open3dRegistrar

    peer, scans = Open3dRegistrar(*organ_mesh()), _scans(kind, points)
    return lambda run: peer.register(*scans[run % len(scans)])


def _open3d_track(*counts: int) -> Call:
    """From the true pose of the frame before."""
    from benchmarks.timing.open3d_baseline import Open3dRegistrar

    peer, frames, clouds = Open3dRegistrar(*organ_mesh()), sequence(), laparoscope_clouds(*counts)
    return lambda run: peer.refine(clouds[run % len(clouds)], frames[run % len(frames) - 1].T_scan_model)
