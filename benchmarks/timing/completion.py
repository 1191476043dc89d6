"""Completion through Python, beside CRA-PCN and Open3D's segmentation."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import torch

from benchmarks.timing.cases import Call, TimingCase
from benchmarks.timing.settings import BenchSettings
from pointtta_ros.completion.completer import Completer
from pointtta_ros.completion.model import inference
from pointtta_ros.completion.model.networks.frames import viewed
from pointtta_ros.completion.model.networks.network import PAPER_TERMS, Network, NetworkConfig
from pointtta_ros.completion.model.packing import packed, unpacked
from pointtta_ros.completion.model.pointmac import (
    AuxiliaryNoise,
    Encode,
    SelfSupervision,
    adapted_weights,
    encoder_with,
)
from pointtta_ros.completion.objects import INPUT_POINTS, ObjectScan
from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.scene.reading import SceneReader
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.completion.simulation.scenes import PERIOD_S, SceneFrame, street, table_top
from pointtta_ros.learning.devices import choose_device
from pointtta_ros.learning.graphs import Graphed
from pointtta_ros.learning.precision import mixed_precision

STREET_POINTS, STREET_VEHICLES = 120_000, 20
_STREAM_FRAMES = 12
_OPEN3D_SIZES_M = {"street": (0.15, 0.2, 0.5), "table": (0.01, 0.01, 0.02)}  # of voxels, the plane and DBSCAN
_TABLES = {1: 76_800, 20: 307_200, 200: 1_000_000}  # objects: points


def cases(settings: BenchSettings) -> Iterator[TimingCase]:
    device = choose_device(settings.device)
    on_gpu = device.type == "cuda"

    @cache
    def completer() -> Completer:
        made = Completer(device=settings.device)
        made.warm_up()
        return made

    def with_settings(**changes: float) -> Completer:
        completer().reset()
        completer().configure(CompletionSettings(device=settings.device).replace(**changes))
        return completer()

    def one_object(points: int, boxed: bool = True, **changes: float) -> Call:
        complete, scan = with_settings(**changes).complete, _car(points)
        return lambda _: complete(scan.points, scan.box if boxed else None)

    def batch(count: int) -> Call:
        model, scans = with_settings().model, [_car(INPUT_POINTS)] * count
        return lambda _: model.complete(scans)

    def scene(make: Callable[[], SceneFrame], **changes: float) -> Call:
        complete_scene, points = with_settings(**changes).complete_scene, make().points
        return lambda _: complete_scene(points)

    def stream(refresh: float | None) -> Call:
        track, frames = with_settings().track, [_street(STREET_POINTS, index) for index in range(_STREAM_FRAMES)]
        track(frames[0].points, -PERIOD_S)
        there_and_back = frames + frames[-2:0:-1]
        return lambda run: track(there_and_back[run % len(there_and_back)].points, run * PERIOD_S, refresh=refresh)

    def changing() -> Call:
        """Every frame is another street, so all its objects are new."""
        track, rng = with_settings().track, np.random.default_rng(0)
        counts = zip(rng.integers(8, 25, _STREAM_FRAMES), rng.integers(60_000, 140_000, _STREAM_FRAMES), strict=True)
        frames = [street(seed, *sizes).frame(0).points for seed, sizes in enumerate(counts)]
        return lambda run: track(frames[run % len(frames)], -run)

    usual = f"{INPUT_POINTS:,} points"
    for name, steps in (("plain", 0), ("adapted", 3)):
        peer = f"CRA-PCN, K={steps}", partial(_crapcn, device, 1, steps)
        yield TimingCase(
            f"one object, {name}", usual, partial(one_object, INPUT_POINTS, steps=steps), *peer, headline=True
        )
    yield TimingCase(
        "one object, adapted, no box", usual, partial(one_object, INPUT_POINTS, boxed=False), headline=True
    )
    yield TimingCase("one object, adapted, with mesh", usual, partial(one_object, INPUT_POINTS, mesh=True))
    if on_gpu:  # a CPU takes the objects one by one
        peer = "CRA-PCN, K=3", partial(_crapcn, device, 32, 3)
        yield TimingCase("32 objects, adapted", usual + " each", partial(batch, 32), *peer, headline=True)

    road = f"street, {STREET_POINTS:,} points"
    peer = "Open3D", partial(_open3d_segmentation, "street", STREET_POINTS)
    yield TimingCase("scene", road, partial(scene, partial(_street, STREET_POINTS)), *peer, headline=True)
    yield TimingCase("track, all that changed refreshed", road, partial(stream, None), headline=True)
    yield TimingCase("track, all carried along", road, partial(stream, 0.0), headline=True)
    if on_gpu:
        yield TimingCase(
            "track, counts changing", "streets of 8-24 vehicles, 60,000-140,000 points", changing, headline=True
        )
    for kind, points in itertools.product(_OPEN3D_SIZES_M, (1_000, 12_000, STREET_POINTS, 2_000_000)):
        own, peer_call = partial(_segmentation, kind, points), partial(_open3d_segmentation, kind, points)
        yield TimingCase(
            "segmentation", f"{kind}, {points:,} points", own, "Open3D", peer_call, headline=points == STREET_POINTS
        )
    for points in (1_000, 200_000, 2_000_000):
        yield TimingCase("one object, adapted", f"{points:,} points", partial(one_object, points))
    for objects, points in _TABLES.items():
        table = partial(lambda *sizes: table_top(0, *sizes).frame(0), objects, points)
        yield TimingCase("scene, plain", f"table of {objects}, {points:,} points", partial(scene, table, steps=0))


@cache
def _street(points: int, index: int = 0) -> SceneFrame:
    return street(objects=STREET_VEHICLES, points=points).frame(index)


def _car(count: int) -> ObjectScan:
    """The best seen vehicle of the street, with its points drawn anew to the count."""
    frame, rng = _street(STREET_POINTS), np.random.default_rng(0)
    best = np.bincount(frame.labels[frame.labels >= 0]).argmax()
    points = rng.choice(frame.points[frame.labels == best], count) + rng.normal(0, 0.005, (count, 3))
    return ObjectScan(points.astype(np.float32), np.zeros(3), frame.boxes[best])


def _scan(kind: str, count: int) -> np.ndarray:
    return (_street(count) if kind == "street" else table_top(points=count).frame(0)).points


def _segmentation(kind: str, count: int) -> Call:
    points, settings, networks = _scan(kind, count), CompletionSettings(), SceneNetworks.load()
    return lambda _: SceneReader(networks).read(points, settings)


def _open3d_segmentation(kind: str, count: int) -> Call:
    import open3d

    points, (voxel_m, plane_m, gap_m) = _scan(kind, count).astype(np.float64), _OPEN3D_SIZES_M[kind]

    def call(_: int) -> object:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)).voxel_down_sample(voxel_m)
        ground = cloud.segment_plane(plane_m, 3, 100)[1]
        return cloud.select_by_index(ground, invert=True).cluster_dbscan(gap_m, 10)

    return call


def _crapcn(device: torch.device, count: int, steps: int) -> Call:
    """The paper's network with random weights, which take as long as any. It too gets half precision and graphs."""
    network = Network(NetworkConfig("crapcn", terms=PAPER_TERMS)).to(device).eval().requires_grad_(False)
    chance, rows = (
        AuxiliaryNoise.drawn(1, INPUT_POINTS, device),
        torch.from_numpy(np.stack([packed(_car(INPUT_POINTS))] * count)),
    )

    def run(rows: torch.Tensor) -> torch.Tensor:
        with torch.no_grad(), mixed_precision(device):
            scans, frames = inference.framed(network, unpacked(rows))
            views = viewed(scans, frames)
            encode: Encode = network.backbone.encoder
            if steps:
                encode = encoder_with(
                    network, adapted_weights(network, SelfSupervision(network, views, chance), count, steps)
                )
            return frames.back(network.backbone.decoder(encode(views.points, views.context), views.points).points)

    graphed = Graphed(run, device)
    return lambda _: graphed(rows).cpu()
