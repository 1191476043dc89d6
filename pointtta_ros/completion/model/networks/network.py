"""The completion network as a whole: a backbone, its heads, and their two checkpoint files."""

import copy
import re
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointtta_ros.completion.model.networks.auxiliary import BiAux
from pointtta_ros.completion.model.networks.backbone import Backbone, Prediction
from pointtta_ros.completion.model.networks.feedback import Feedback
from pointtta_ros.completion.model.networks.patch_transformer import PatchTransformer
from pointtta_ros.completion.model.networks.small import SmallTransformer
from pointtta_ros.errors import InputError
from pointtta_ros.learning.checkpoints import SHIPPED, load_checkpoint, save_checkpoint
from pointtta_ros.learning.layers import mlp, silent

KIND, HEADS_KIND = "completion", "completion heads"
SHIPPED_WEIGHTS = SHIPPED / "completion.safetensors"
SHIPPED_SMALL_WEIGHTS = SHIPPED / "small.safetensors"
PAPER_TERMS = ("masked_reconstruction", "denoising")
TYPICAL_ERROR = 0.005  # of the object's size


@dataclass(frozen=True)
class NetworkConfig:
    backbone: str = "fast"  # or small, or crapcn
    factors: tuple[int, ...] = (1, 4, 8)  # CRA-PCN's upsampling
    terms: tuple[str, ...] = ()  # of gradient adaptation; none means no Bi-Aux units
    integrator: bool = True


def _backbone(config: NetworkConfig) -> Backbone:
    if config.backbone == "fast":
        return PatchTransformer()
    if config.backbone == "small":
        return SmallTransformer()
    from pointtta_ros.completion.model.networks.crapcn import CraPcn

    return CraPcn(tuple(config.factors))


class Calibration(nn.Module):
    """Adaptive lambda calibration: the weight of each self-supervised term, and the inner learning rate."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.ParameterDict({term: nn.Parameter(torch.zeros(())) for term in PAPER_TERMS})
        self.log_rate = nn.Parameter(torch.tensor(-3.0))

    def forward(self) -> Tensor:
        """Each term's weight times the rate."""
        return torch.stack([self.logits[term] for term in PAPER_TERMS]).softmax(0) * self.log_rate.exp()


class Network(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, self.backbone = config, _backbone(config)
        self.surface_head = silent(mlp(self.backbone.feature_width, 128, 4 * self.backbone.children_per_feature))
        self.feedback = Feedback() if config.backbone == "fast" else None
        self.bi_aux = BiAux(self.backbone.code_width, config.integrator) if config.terms else None
        self.calibration = Calibration() if config.terms else None

    def surface(self, prediction: Prediction) -> tuple[Tensor, Tensor]:
        """Each dense point's outward normal and expected error, in the prediction's frame."""
        raw = self.surface_head(prediction.features).float().view(len(prediction.points), -1, 4)
        normals = F.normalize(raw[..., :3] + prediction.points.detach(), dim=2)
        return normals, raw[..., 3].clamp(-4, 5).exp() * TYPICAL_ERROR

    def for_feedback(self) -> "Network":
        """A copy without the heads that only gradient adaptation uses."""
        return copy.deepcopy(self, {id(self.bi_aux): None, id(self.calibration): None})

    def save(self, path: str | Path) -> None:
        """The backbone goes to `path`, and the heads beside it, which keeps each file under 16 MiB."""
        tensors = {name: each.half() if each.ndim > 1 else each for name, each in self.state_dict().items()}
        main = {name: each for name, each in tensors.items() if name.startswith("backbone.")}
        config = {"network": asdict(self.config), "pair": uuid.uuid4().hex}
        save_checkpoint(heads_path(path), HEADS_KIND, config, {n: t for n, t in tensors.items() if n not in main})
        save_checkpoint(path, KIND, config, main)

    @staticmethod
    def load(path: str | Path = "") -> "Network":
        path = Path(path or SHIPPED_WEIGHTS).expanduser()
        main, heads = load_checkpoint(path, KIND), load_checkpoint(heads_path(path), HEADS_KIND)
        if main.config != heads.config:
            raise InputError(f"{heads_path(path)} was not saved with {path}; keep a checkpoint's two files together")
        stored = {name: tuple(v) if isinstance(v, list) else v for name, v in main.config["network"].items()}
        stored["terms"] = PAPER_TERMS if stored.get("terms") else ()
        with torch.random.fork_rng(devices=[]):  # building draws weights, which must not disturb the caller's seed
            network = Network(NetworkConfig(**stored))  # type: ignore[arg-type]
        network.load_state_dict(with_paper_terms_only(main.tensors | heads.tensors))
        return network.eval()


def heads_path(path: str | Path) -> Path:
    return Path(path).with_suffix(".heads.safetensors")


def with_paper_terms_only(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A checkpoint or training state may weigh further terms. The paper's two keep their own step sizes."""
    terms = {name: found[1] for name in tensors if (found := re.search(r"calibration\.logits\.(\w+)", name))}
    kept = {name: each for name, each in tensors.items() if terms.get(name, PAPER_TERMS[0]) in PAPER_TERMS}
    if len(kept) < len(tensors):
        logits = {term: tensors[name] for name, term in terms.items() if name.endswith(term)}
        own, every = (torch.stack([logits[term] for term in some]).logsumexp(0) for some in (PAPER_TERMS, logits))
        kept |= {name: each + own - every for name, each in kept.items() if name.endswith("calibration.log_rate")}
    return kept
