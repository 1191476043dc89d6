"""The small network beside the large one, unadapted and at the small one's count of points."""

from pathlib import Path

import numpy as np

from benchmarks.studies.completion_cases import NOTE, CompletionCaseSettings, compared, read_case_sets
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.evaluation.results.tables import Table


def evaluate(data: Path, options: CompletionCaseSettings) -> list[Table]:
    from pointtta_ros.completion.completer import Completer
    from pointtta_ros.completion.model.networks.network import SHIPPED_SMALL_WEIGHTS
    from pointtta_ros.completion.model.networks.small import SmallTransformer

    settings = CompletionSettings(**options.as_dict(CompletionSettings)).replace(steps=0)
    both = Completer(settings), Completer(settings, weights=settings.small_weights or str(SHIPPED_SMALL_WEIGHTS))
    rows = []
    for name, cases in read_case_sets(data, options.every).items():
        for boxed in options.boxed:
            errors = np.empty((2, len(cases)))
            for which, number in np.ndindex(errors.shape):
                case = cases[number]
                done = both[which].complete(case.points, case.box if boxed else None)
                errors[which, number] = case.cd_l1(done.points[done.inferred][: SmallTransformer.output_points])
            label = {"set": name, "box": "given" if boxed else "none", "large_cd_l1": errors[0].mean()}
            rows.append(label | compared(errors[1], errors[0]))
    return [Table("The small network", rows, f"{NOTE} Here the gain is against the large network.")]
