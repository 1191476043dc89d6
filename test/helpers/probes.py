"""A job whose result is what the synchroniser had given it."""

from dataclasses import dataclass
from typing import Any

from pointtta_ros.streams.frame import Frame
from pointtta_ros.streams.inputs import Match, SideInput
from pointtta_ros.streams.stream import Stream


@dataclass(frozen=True)
class Given(Frame):
    detected: Any
    resets: int

    def messages(self, topics=None):
        return iter(())


class Probe(Stream):
    resets = 0

    @property
    def side_inputs(self):
        return {"detections": SideInput("vision_msgs/msg/Detection3DArray", Match.STAMP, 0.01, kept=64)}

    def warm_up(self):
        pass

    def reset(self):
        self.resets += 1

    def missing(self, inputs):
        return "detections" if "detections" in inputs.overdue else super().missing(inputs)

    def _context(self, inputs, lookups):
        return lookups.world()

    def _process(self, inputs, lookups, time_s, budget):
        return Given(inputs.messages.get("detections"), self.resets, cloud=inputs.cloud, T_world_cloud=lookups.world())
