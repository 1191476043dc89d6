"""Checkpoints: safetensors files that say what they hold. No pickle is ever loaded."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import replacing

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True)
class Checkpoint:
    kind: str
    config: dict[str, Any]  # anything JSON holds
    tensors: dict[str, Tensor]

    def under(self, prefix: str) -> dict[str, Tensor]:
        """The tensors named `prefix.*`, without the prefix."""
        start = prefix + "."
        return {name.removeprefix(start): value for name, value in self.tensors.items() if name.startswith(start)}


def save_checkpoint(path: str | Path, kind: str, config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Replaces `path` in one step, so an interrupt leaves the earlier file whole."""
    metadata = {"format_version": str(FORMAT_VERSION), "kind": kind, "config": json.dumps(dict(config))}
    on_host = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    with replacing(Path(path)) as partial:
        partial.write_bytes(save(on_host, metadata))


def load_checkpoint(path: str | Path, kind: str) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the checkpoint {path}: {error}") from error
    if metadata.get("kind") != kind:
        raise InputError(f"{path} is not a {kind} checkpoint; it holds {metadata.get('kind', 'something else')}")
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has format {metadata['format_version']}; upgrade pointtta_ros to read it")
    if not all(value.isfinite().all() for value in tensors.values()):
        raise InputError(f"{path} is damaged: it holds values that are not finite")
    return Checkpoint(kind, json.loads(metadata["config"]), tensors)
