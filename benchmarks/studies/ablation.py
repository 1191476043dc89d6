"""What each part of PointMAC is worth, beside feedback: trains every variant and scores it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.studies.completion_cases import NOTE, CaseSettings, CompletionCase, compared, read_case_sets
from pointtta_ros.completion.training.settings import CompletionTrainingSettings
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.settings import DeviceSettings, setting

# Each variant: the one that it starts from, and how it is trained.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "no_integrator": ("", {"stage": "joint", "integrator": False}),
    "joint": ("", {"stage": "joint"}),
    "meta": ("joint", {"stage": "meta", "calibration": False}),
    "calibrated": ("joint", {"stage": "meta"}),
}
# Each row: its name, variant, adaptation and steps.
ROWS = [
    ("baseline", "", "auto", 0),
    ("+ Bi-Aux, no integrator", "no_integrator", "auto", 0),
    ("+ Bi-Aux", "joint", "auto", 0),
    *[("+ meta-training", "meta", "pointmac", steps) for steps in (0, 1, 3, 5)],
    ("+ calibration", "calibrated", "pointmac", 3),
    *[("feedback", "calibrated", "feedback", steps) for steps in (1, 3, 5)],
]


@dataclass(frozen=True)
class AblationSettings(CaseSettings, DeviceSettings):
    start: str = setting("shipped", "The baseline's weights: shipped, or a checkpoint.")
    meshes: str = setting("", "What the variants train on; empty for train.npz beside the cases.")
    variants: str = setting(
        "ablation_weights", "The folder for the variants. Those already there are not trained again."
    )
    max_steps: int = setting(200, "Training steps for each variant.", low=1)
    batch: int = setting(16, "Examples a step.", low=1)
    procedural: int = setting(2000, "How many procedural shapes to add.", low=0)


def evaluate(data: Path, options: AblationSettings) -> list[Table]:
    from pointtta_ros.completion.model.object_model import ObjectModel
    from pointtta_ros.completion.model.settings import ModelSettings
    from pointtta_ros.completion.objects import ObjectScan

    cases = [case for each in read_case_sets(data, options.every).values() for case in each]
    weights = _trained(options.replace(meshes=options.meshes or data / "train.npz"))
    rows, errors = [], {}

    def scored(variant: str, adaptation: str, steps: int, boxed: bool) -> np.ndarray:
        key = (variant, adaptation if steps else "", steps, boxed)
        if key not in errors:
            settings = ModelSettings(options.device, weights[variant], steps, adaptation if steps else "auto")
            scans = [ObjectScan(case.points, np.zeros(3), case.box if boxed else None) for case in cases]
            shapes = ObjectModel(settings).complete(scans)
            with ThreadPoolExecutor() as pool:
                errors[key] = np.array(list(pool.map(CompletionCase.cd_l1, cases, [shape.points for shape in shapes])))
        return errors[key]

    for boxed in options.boxed:
        for name, variant, adaptation, steps in ROWS:
            before = scored(variant if steps else "", adaptation, 0, boxed)
            label = {"box": "given" if boxed else "none", "method": name, "steps": steps}
            rows.append(label | compared(scored(variant, adaptation, steps, boxed), before))
    return [Table("Ablation", rows, f"{NOTE} Rows with no steps are compared with the baseline.")]


def _trained(options: AblationSettings) -> dict[str, str]:
    """Each variant's checkpoint."""
    from pointtta_ros.completion.training.sources import sources
    from pointtta_ros.completion.training.task import CompletionTask
    from pointtta_ros.learning.loop import fit, prepare

    paths, data = {"": "" if options.start == "shipped" else options.start}, None
    shared = {name: getattr(options, name) for name in ("device", "max_steps", "batch", "procedural")}
    for name, (start, changes) in VARIANTS.items():
        paths[name] = str(Path(options.variants) / f"{name}.safetensors")
        if not Path(paths[name]).exists():
            # The baseline is already trained, so it moves slowly while the new heads learn.
            settings = CompletionTrainingSettings(
                output=paths[name], data=options.meshes, start=paths[start] or "shipped", minutes=1e6, validations=1,
                rate=1.5e-3, backbone_pace=0.003, **shared, **changes,
            )  # fmt: skip
            device = prepare(settings)
            data = data or sources(settings, device)
            fit(CompletionTask(settings, data, device), settings, device)
    return paths
