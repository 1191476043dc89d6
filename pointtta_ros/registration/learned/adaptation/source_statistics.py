"""What LN, PEA and Purge-Gate need to know about the training set. It is stored with the weights."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from pointtta_ros.registration.learned.adaptation.pea import FLOOR
from pointtta_ros.registration.learned.adaptation.purge_gate import standardised
from pointtta_ros.registration.learned.matcher.network import Matcher


@torch.no_grad()
def source_statistics(matcher: Matcher, packs: Iterable[Mapping[str, Tensor]], models: int) -> dict[str, Tensor]:
    """Each pack holds `models` organs followed by their scans. The matcher must be in eval mode."""
    outputs: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
    scan_tokens = []

    def record(layer: int, side: int, norm: nn.LayerNorm, x: Tensor, valid: Tensor) -> Tensor:
        y = norm(x)
        outputs[layer, side].append(y[valid])
        return y

    for packed in packs:
        model, scan = matcher.encode(packed).split(models)
        matcher.describe(model, scan, [matcher.geometry(model), matcher.geometry(scan)], record)
        scan_tokens.append(scan.tokens[scan.token_valid])
    variances, means = zip(*(torch.var_mean(torch.cat(outputs[at]), 0) for at in sorted(outputs)), strict=True)
    tokens = torch.cat(scan_tokens).cpu().double()
    values, vectors = torch.linalg.eigh(tokens.T.cov())
    deviation, mean = torch.std_mean(standardised(tokens), 0)
    statistics = {
        "ln_mean": torch.stack(means).unflatten(0, (-1, 2)),
        "ln_variance": torch.stack(variances).unflatten(0, (-1, 2)),
        "pea_mean": tokens.mean(0),
        "pea_root": vectors * values.clamp(min=FLOOR).sqrt() @ vectors.T,
        "purge_mean": mean,
        "purge_deviation": deviation.clamp(min=1e-6),
    }
    return {name: value.float().cpu() for name, value in statistics.items()}
