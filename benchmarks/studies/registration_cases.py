"""Registration on frozen cases: simulated scans whose inner targets are known."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import spearmanr
from tqdm import tqdm

from benchmarks.studies.case_files import FrozenCase, read_cases
from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.protocols.adaptation_table import AdaptationTableSettings, Trial, adaptation_tables
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.io.mesh_folders import read_meshes
from pointtta_ros.io.mesh_repair import Mesh, repaired
from pointtta_ros.io.meshes import read_mesh
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.settings import Settings, setting

if TYPE_CHECKING:
    from pointtta_ros.registration.registrar import Registrar

GROSS_MM = 20.0
ROUGH_POSE_ERROR = (0.01, np.radians(10))
MISLEADING_MM, MISLEADING_RATIO = 10.0, 3.0
NOTE = (
    "TRE is the mean distance of the inner targets from their true place. tre_mm and gross_share (over 20 mm) count "
    "refused cases too; elastic_tre_mm is of accepted ones. time_ms is the median of register. With scale "
    "unknown, each scan is first scaled by 0.5-2, and errors are in the model's size; a scaleless set is "
    "registered as relative depth, and scored in metres. A target of an "
    "accepted case misleads if its elastic error is over 10 mm and over three times the expected one."
)
TRUST_NOTE = (
    "Over all sets' accepted cases: the share of errors within twice the expected one, the mean expected error "
    "over the mean true one, and Spearman's correlation of the two."
)


@dataclass(frozen=True)
class CaseFileSettings(Settings):
    meshes: str = setting("", "The folder or pack of the cases' meshes, in mm; empty for `test` beside their folder.")
    blind: tuple[str, ...] = setting(("crop",), "Files with these words in their name have no viewpoint.")
    lobed: tuple[str, ...] = setting(("lobe",), "In these, deform is scored on the first half of the targets.")
    scaleless: tuple[str, ...] = setting(("monocular",), "These scans have no scale, and their truth is in metres.")
    every: int = setting(1, "Score every nth case.", low=1)


@dataclass(frozen=True)
class RegistrationCaseSettings(CaseFileSettings, RegistrationSettings):
    guidance: str = setting("none", "What to give of a case's own guidance.", choices=("none", "pose", "landmarks"))
    guidance_offset_m: float = setting(0.0, "Move it this far in a random direction.", unit="m", low=0, high=1)


@dataclass(frozen=True)
class AdaptationCaseSettings(CaseFileSettings, AdaptationTableSettings):
    pass


@dataclass(frozen=True)
class _Listed:
    set: str
    viewpoint: tuple[float, float, float] | None
    lobed: bool
    scaleless: bool
    case: FrozenCase


def misleading(errors_mm: np.ndarray, expected_mm: np.ndarray) -> np.ndarray:
    return (errors_mm > MISLEADING_MM) & (errors_mm > MISLEADING_RATIO * expected_mm)


def _by_organ(data: Path, options: CaseFileSettings) -> list[tuple[Mesh, list[_Listed]]]:
    paths = sorted(data.glob("*.npz")) if data.is_dir() else [data]
    if not paths:
        raise InputError(f"{data} holds no .npz file of cases")
    groups = defaultdict(list)
    for path in paths:
        blind, lobed, scaleless = (
            any(word.lower() in path.stem.lower() for word in words)
            for words in (options.blind, options.lobed, options.scaleless)
        )
        for case in read_cases(path)[:: options.every]:
            groups[case.mesh].append(_Listed(path.stem, None if blind else (0.0, 0.0, 0.0), lobed, scaleless, case))
    source = Path(options.meshes).expanduser() if options.meshes else paths[0].resolve().parent.parent / "test"
    packed = {Path(each.name).stem: each for each in read_meshes(source)} if source.is_file() else {}
    organs = []
    for name in groups:
        if mesh := packed.get(Path(name).stem):
            organs.append(repaired(mesh.vertices.astype(float) / 1000, mesh.faces))
        elif (source / name).is_file():
            organs.append(read_mesh(source / name, "mm"))
        else:
            raise InputError(f"the cases need the mesh {name}, which is not in {source}; set meshes to its folder")
    return list(zip(organs, groups.values(), strict=True))


def _tre_mm(case: FrozenCase, placed: np.ndarray) -> float:
    return 1000 * float(np.linalg.norm(placed - case.targets_scan, axis=1).mean())


def evaluate(data: Path, options: RegistrationCaseSettings) -> list[Table]:
    from pointtta_ros.learning.devices import choose_device
    from pointtta_ros.registration.registrar import Registrar

    device = str(choose_device(options.device))
    settings = options.as_dict(RegistrationSettings) | {"mesh_units": "m", "mesh_axes": "lps", "device": device}
    rows = []
    for organ, group in tqdm(_by_organ(data, options), "organs", leave=False, disable=None):
        for scaleless in {each.scaleless for each in group}:
            scale = "relative" if scaleless and options.scale == "metric" else options.scale
            registrar = Registrar((organ.vertices, organ.faces), **settings | {"scale": scale})
            registrar.warm_up()
            rows += [_scored(registrar, each, options) for each in group if each.scaleless == scaleless]
    rows.sort(key=lambda row: (row["set"], row["case"]))
    sets = dict.fromkeys(row["set"] for row in rows)
    summary = [{"set": name} | _summary([row for row in rows if row["set"] == name]) for name in sets]
    tables = [Table("Registration", summary, NOTE)]
    if len(accepted := [row for row in rows if row["accepted"]]) > 2:
        kinds = [("rigid", "")] + [("elastic", "elastic_")] * options.elastic
        tables.append(
            Table("Trust", [{"error": kind} | _trust(accepted, prefix) for kind, prefix in kinds], TRUST_NOTE)
        )
    return [*tables, Table("Cases", rows, detail=True)]


def rough_pose(T_scan_model: np.ndarray) -> dict[str, Any]:
    return {"initial_pose": T_scan_model, "initial_pose_error": ROUGH_POSE_ERROR}


def _guidance(case: FrozenCase, options: RegistrationCaseSettings) -> dict[str, Any]:
    if options.guidance == "none":
        return {}
    if case.T_hint is None or case.landmarks is None:
        raise InputError("these cases come with no guidance")
    offset = options.guidance_offset_m * unit(np.random.default_rng(case.index).normal(size=3))
    if options.guidance == "pose":
        return rough_pose(rigid(np.eye(3), offset) @ case.T_hint)
    return {"landmarks": (case.landmarks[0], case.landmarks[1] + offset)}


def _scored(registrar: "Registrar", listed: _Listed, options: RegistrationCaseSettings) -> dict[str, Any]:
    case = listed.case
    scale = 2 ** np.random.default_rng(case.index).uniform(-1, 1) if registrar.settings.scale != "metric" else 1.0
    points, began = case.points * scale, time.perf_counter()
    fit = registrar.register(points, listed.viewpoint, **_guidance(case, options))
    row: dict[str, Any] = {"time_ms": 1000 * (time.perf_counter() - began)}
    scale = fit.scale if listed.scaleless or options.scale == "relative" else scale  # as the node publishes it
    row |= {"tre_mm": _tre_mm(case, fit.apply(case.targets_model) / scale), "expected_mm": 1000 * fit.expected_error_m}
    if registrar.settings.elastic:
        bent = registrar.deform(points, fit)
        errors_mm = 1000 * np.linalg.norm(bent.apply(case.targets_model) / scale - case.targets_scan, axis=1)
        expected_mm, count = 1000 * bent.uncertainty_m(case.targets_model), len(errors_mm) // (1 + listed.lobed)
        row["elastic_tre_mm"], row["elastic_expected_mm"] = errors_mm[:count].mean(), expected_mm[:count].mean()
        row["misleading_share"] = misleading(errors_mm, expected_mm)[:count].mean()
    labels = {"set": listed.set, "case": case.index, "mesh": case.mesh, "corruption": case.corruption}
    return (
        labels | {"severity": case.severity, "accepted": fit.accepted, "source": fit.source, "reason": fit.reason} | row
    )


def _summary(rows: list[dict[str, Any]]) -> dict[str, float]:
    errors, accepted = np.array([row["tre_mm"] for row in rows]), [row for row in rows if row["accepted"]]
    bent = [row for row in accepted if "elastic_tre_mm" in row]
    return {
        "cases": len(rows),
        "tre_mm": errors.mean(),
        "median_tre_mm": np.median(errors),
        "gross_share": (errors > GROSS_MM).mean(),
        "accepted_share": len(accepted) / len(rows),
        "worst_accepted_mm": max((row["tre_mm"] for row in accepted), default=np.nan),
        **{key: np.mean([row[key] for row in bent] or np.nan) for key in ("elastic_tre_mm", "misleading_share")},
        "time_ms": np.median([row["time_ms"] for row in rows]),
    }


def _trust(rows: list[dict[str, Any]], prefix: str) -> dict[str, float]:
    errors, expected = (np.array([row[prefix + name] for row in rows]) for name in ("tre_mm", "expected_mm"))
    return {
        "covered_share": (errors <= 2 * expected).mean(),
        "expected_ratio": expected.mean() / errors.mean(),
        "rank_correlation": spearmanr(errors, expected)[0],
    }


def compare(data: Path, options: AdaptationCaseSettings) -> list[Table]:
    groups = _by_organ(data, options)

    def score(case: FrozenCase, T_scan_model: np.ndarray) -> dict[str, float]:
        error_mm = _tre_mm(case, transformed(T_scan_model, case.targets_model))
        return {"tre_mm": error_mm, "gross_share": float(error_mm > GROSS_MM)}

    def trials() -> Iterator[Trial]:
        for organ, group in groups:
            for each in group:
                case = each.case
                yield Trial(
                    str(case.index), each.set, case.corruption, organ, case.points, each.viewpoint, partial(score, case)
                )

    return adaptation_tables(trials, options)
