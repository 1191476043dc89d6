"""A matcher and its source statistics as one checkpoint."""

from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from pointtta_ros.errors import InputError
from pointtta_ros.learning.checkpoints import SHIPPED, load_checkpoint, save_checkpoint
from pointtta_ros.registration.learned.matcher.config import MatcherConfig
from pointtta_ros.registration.learned.matcher.network import Matcher

KIND = "registration"
SHIPPED_WEIGHTS = SHIPPED / "registration.safetensors"


def save_matcher(path: str | Path, matcher: Matcher, source: dict[str, Tensor]) -> None:
    """Matrices are stored in half precision, which is finer than the precision they were trained in."""
    tensors = {
        name: value.half() if value.ndim > 1 else value for name, value in matcher.state_dict(prefix="matcher.").items()
    }
    tensors |= {f"source.{name}": value.float() for name, value in source.items()}
    save_checkpoint(path, KIND, asdict(matcher.config), tensors)


def load_matcher(path: str | Path = "") -> tuple[Matcher, dict[str, Tensor]]:
    """The network, in eval mode on the CPU, and its source statistics. No path means the shipped weights."""
    path = Path(path or SHIPPED_WEIGHTS).expanduser()
    checkpoint = load_checkpoint(path, KIND)
    try:
        matcher = Matcher(MatcherConfig.from_stored(checkpoint.config))
        matcher.load_state_dict(checkpoint.under("matcher"))
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the matcher that it describes: {error}") from error
    return matcher.eval(), checkpoint.under("source")
