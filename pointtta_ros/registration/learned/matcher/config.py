"""The sizes of a matcher. Lengths are in organ radii."""

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class MatcherConfig:
    published: bool  # PARE-Net's own layers, losses and pose selection, or the fast ones
    voxels: tuple[float, ...]  # of the input, the fine points, the middle level and the tokens
    most: tuple[int, ...]  # points a cloud keeps at each level
    neighbours: int
    patch_size: int
    token_width: int
    point_width: int
    geometry_width: int
    width: int = 192
    heads: int = 4

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "MatcherConfig":
        values: dict[str, Any] = {each.name: stored[each.name] for each in fields(cls)}
        values.update(voxels=tuple(values["voxels"]), most=tuple(values["most"]))
        return cls(**values)


SIZES = {
    "fast": MatcherConfig(
        published=False,
        voxels=(0.06, 0.06, 0.11, 0.18),
        most=(2560, 2560, 1024, 256),
        neighbours=16,
        patch_size=24,
        token_width=192,
        point_width=96,
        geometry_width=32,
    ),
    "paper": MatcherConfig(
        published=True,
        voxels=(0.02, 0.04, 0.08, 0.16),
        most=(20480, 6144, 2048, 512),
        neighbours=35,
        patch_size=64,
        token_width=768,
        point_width=255,
        geometry_width=192,
    ),
}
