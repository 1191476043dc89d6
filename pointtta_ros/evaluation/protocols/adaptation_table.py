"""The table of adaptation methods against corruptions, for any set of organ and scan pairs."""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
from tqdm import tqdm

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.io.mesh_repair import Mesh
from pointtta_ros.registration.corruptions import CORRUPTIONS
from pointtta_ros.registration.learned.settings import ADAPTATIONS, LearnedSettings
from pointtta_ros.settings import DeviceSettings, setting

if TYPE_CHECKING:
    import torch

CONTINUAL = ("ln_continual", "pea_continual")
WHOLE_PRODUCT = "registrar"
METHODS = (*ADAPTATIONS, *CONTINUAL, "auto", WHOLE_PRODUCT)
SURFACE_POINTS = 20_000
NOTE = (
    "The matcher's own pose, with no search, refinement or gate. A continual method carries its statistics through "
    "all cases of one corruption, across organs. time_ms is the median a pair; memory_mb is the peak on a GPU, "
    "or the whole process's on a CPU."
)


@dataclass(frozen=True)
class AdaptationTableSettings(DeviceSettings):
    weights: str = setting("", "A matcher checkpoint; empty for the shipped one.")
    methods: tuple[str, ...] = setting(
        (*ADAPTATIONS, *CONTINUAL),
        f"The rows, from {', '.join(METHODS)}. The last is the default Registrar, with its search.",
    )
    every: int = setting(1, "Score every nth case.", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.methods or set(self.methods) - set(METHODS):
            raise InputError(f"methods must be some of {', '.join(METHODS)}, not {list(self.methods)}")


@dataclass(frozen=True)
class Trial:
    """One scan. Trials of one organ should follow each other, and share the `organ` object."""

    name: str
    set: str
    corruption: str
    organ: Mesh
    points: np.ndarray
    viewpoint: np.ndarray | tuple[float, float, float] | None
    score: Callable[[np.ndarray], dict[str, float]]  # of a T_scan_model; the first figure fills the table


def adaptation_tables(trials: Callable[[], Iterable[Trial]], options: AdaptationTableSettings) -> list[Table]:
    from pointtta_ros.learning.devices import choose_device

    device = choose_device(options.device)
    by_set: dict[str, list[dict[str, Any]]] = defaultdict(list)
    details, titles = [], {}
    for method in options.methods:
        memory = _Memory(device)
        runs: dict[str, list[tuple[str, dict[str, float], float]]] = defaultdict(list)
        placed = _by_registrar if method == WHOLE_PRODUCT else _by_matcher
        for trial, T, seconds in placed(tqdm(trials(), method, leave=False, disable=None), method, options, device):
            memory.sample()
            figures = trial.score(T)
            runs[trial.set].append((trial.corruption, figures, seconds))
            labels = {"set": trial.set, "case": trial.name, "corruption": trial.corruption, "method": method}
            details.append(labels | figures)
        for name, run in runs.items():
            by_set[name].append({"method": method, **_summary(run), "memory_mb": memory.peak_mb})
            titles[name] = f"{name}: mean {next(iter(run[0][1]))} by corruption"
    if not details:
        raise InputError("there is no case to score")
    return [*(Table(titles[name], rows, NOTE) for name, rows in by_set.items()), Table("Cases", details, detail=True)]


def _summary(run: list[tuple[str, dict[str, float], float]]) -> dict[str, float]:
    corruptions, figures, seconds = zip(*run, strict=True)
    columns = {name: np.array([each[name] for each in figures], float) for name in figures[0]}
    first = next(iter(columns.values()))
    names = [name for name in dict.fromkeys((*CORRUPTIONS, *corruptions)) if name and name in corruptions]
    row = {name: first[np.array(corruptions) == name].mean() for name in names}
    return row | {name: values.mean() for name, values in columns.items()} | {"time_ms": 1000 * np.median(seconds)}


Placed = Iterator[tuple[Trial, np.ndarray, float]]


def _by_matcher(
    trials: Iterable[Trial], method: str, options: AdaptationTableSettings, device: "torch.device"
) -> Placed:
    from pointtta_ros.registration.learned.proposer import LearnedMatcher

    settings = LearnedSettings(method.removesuffix("_continual"), method in CONTINUAL, options.weights)
    matcher, organ = None, None
    streams: dict[tuple[str, str], Any] = {}
    for trial in trials:
        if trial.organ is not organ:
            organ = trial.organ
            surface = sample_surface(organ.vertices, organ.faces, SURFACE_POINTS, np.random.default_rng(0))
            if matcher is None:
                matcher = LearnedMatcher(*surface, settings, device)
                matcher.warm_up()
            matcher.set_organ(*surface)
        assert matcher is not None
        matcher.reset()
        matcher.state = streams.get((trial.set, trial.corruption), matcher.state)
        began = time.perf_counter()
        T = matcher.propose(trial.points, trial.viewpoint).poses[0]
        seconds = time.perf_counter() - began
        matcher.commit()
        streams[trial.set, trial.corruption] = matcher.state
        yield trial, T, seconds


def _by_registrar(
    trials: Iterable[Trial], method: str, options: AdaptationTableSettings, device: "torch.device"
) -> Placed:
    from pointtta_ros.registration.registrar import Registrar

    organ = None
    for trial in trials:
        if trial.organ is not organ:
            organ, settings = trial.organ, {"device": str(device), "weights": options.weights, "cache_dir": "none"}
            registrar = Registrar((organ.vertices, organ.faces), mesh_units="m", **settings)
        began = time.perf_counter()
        T = registrar.register(trial.points, trial.viewpoint).T_scan_model
        yield trial, T, time.perf_counter() - began


class _Memory:
    def __init__(self, device: "torch.device") -> None:
        import torch

        gc.collect()  # the last method's graph
        self._device, self._cuda, self.peak_mb = device, torch.cuda if device.type == "cuda" else None, 0.0
        if self._cuda and self._cuda.is_initialized():
            self._cuda.reset_peak_memory_stats(device)

    def sample(self) -> None:
        used = self._cuda.max_memory_allocated(self._device) if self._cuda else psutil.Process().memory_info().rss
        self.peak_mb = max(self.peak_mb, used / 2**20)
