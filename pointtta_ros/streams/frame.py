"""What every job makes of one cloud."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from pointtta_ros.io.messages import Outgoing
from pointtta_ros.io.pointcloud2 import Cloud


@dataclass(frozen=True, kw_only=True)
class Frame(ABC):
    cloud: Cloud  # in metres
    viewpoint: np.ndarray | None = None
    T_world_cloud: np.ndarray | None = None
    child_frame: str = ""  # of its TF; empty if it has none to send
    warnings: Mapping[str, str] = field(default_factory=dict)  # by kind
    lasting: bool = False  # no other frame is about to follow

    @property
    def reason(self) -> str:
        """Why it was refused; empty if it was not."""
        return ""

    @abstractmethod
    def messages(self, topics: Container[str] | None = None) -> Iterator[Outgoing]:
        """What to publish, most urgent first. Each is made when asked for, and but for TF only if in `topics`."""
