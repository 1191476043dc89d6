"""What every adaptation method is given, and the running moments that two of them keep."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from pointtta_ros.registration.learned.matcher.network import Encoded, Matcher
from pointtta_ros.registration.learned.matcher.poses import Solution, solve
from pointtta_ros.registration.learned.matcher.transformer import Normalise, plain_norm

State = tuple[Tensor, ...]


class EncodedCloud(NamedTuple):
    """One cloud, as far as it can be processed without the other."""

    packed: Mapping[str, Tensor]
    encoded: Encoded
    geometry: Tensor

    @classmethod
    def of(cls, matcher: Matcher, packed: Mapping[str, Tensor]) -> "EncodedCloud":
        encoded = matcher.encode(packed)
        return cls(packed, encoded, matcher.geometry(encoded))

    def tensors(self) -> list[Tensor]:
        return [*self.packed.values(), *self.encoded, self.geometry]


class Pair(NamedTuple):
    matcher: Matcher
    model: EncodedCloud
    scan: EncodedCloud

    def solve(
        self, scan: Encoded | None = None, model: Encoded | None = None, normalise: Normalise = plain_norm
    ) -> Solution:
        """Runs the rest of the network, with whichever parts a method has replaced."""
        geometry = [self.model.geometry, self.scan.geometry]
        sides = self.matcher.describe(model or self.model.encoded, scan or self.scan.encoded, geometry, normalise)
        return solve(*sides, self.matcher.config.published)


class Adaptation:
    """No adaptation. A method never changes its state in place, so the caller decides which frames count."""

    def __init__(self, source: Mapping[str, Tensor]) -> None:
        self.source = source

    def start(self) -> State:
        """The state before any frame. Starting every frame from it is episodic adaptation."""
        return ()

    def __call__(self, pair: Pair, state: State) -> tuple[Solution, State]:
        return pair.solve(), state


class Moments(NamedTuple):
    """A mean and a raw second moment over tokens: cumulative at first, then an exponential moving average."""

    mean: Tensor
    second: Tensor
    seen: Tensor

    def updated(self, mean: Tensor, second: Tensor, count: Tensor, momentum: float) -> "Moments":
        seen = self.seen + count
        share = (count / seen).clamp(min=momentum)
        return Moments(torch.lerp(self.mean, mean, share), torch.lerp(self.second, second, share), seen)
