"""What a job asks for beside clouds, and what it is given for one."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from pointtta_ros.io.messages import stamp_ns
from pointtta_ros.io.pointcloud2 import Cloud
from pointtta_ros.io.tf_tree import TfTree


class Match(Enum):
    """Which of a topic's messages goes with a cloud."""

    STAMP = auto()  # the one stamped nearest
    LATEST = auto()
    ONCE = auto()  # the latest, for the next cloud only


class SideInput(NamedTuple):
    msgtype: str
    match: Match
    tolerance_s: float = 0.0
    kept: int = 1  # messages
    stamp_ns: Callable[[Any], int] = lambda message: stamp_ns(message.header)


@dataclass(frozen=True)
class Inputs:
    cloud: Cloud
    tf: TfTree = field(default_factory=TfTree)
    messages: Mapping[str, Any] = field(default_factory=dict)  # by side input, where one matches
    overdue: Collection[str] = ()  # side inputs that are being published, but have nothing for this stamp
    advertised: Collection[str] = ()  # those that have a publisher
    time_jumped: bool = False  # since the cloud before
    frame_id_before: str | None = None  # of that cloud, if it was another
    warnings: Mapping[str, str] = field(default_factory=dict)  # by kind


class Subscriber(Protocol):
    @property
    def side_inputs(self) -> Mapping[str, SideInput]: ...

    def missing(self, inputs: Inputs) -> str:
        """What is worth waiting for; empty if nothing. The cloud has its frame and stamp, and no points yet."""
