"""What every cloud goes through, from a topic, a bag or a file: `process(inputs, budget) -> Frame`."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

import torch

from pointtta_ros.errors import InputError
from pointtta_ros.io.pointcloud2 import Cloud
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.streams.frame import Frame
from pointtta_ros.streams.images import Images
from pointtta_ros.streams.inputs import Inputs, SideInput
from pointtta_ros.streams.lookups import Lookups
from pointtta_ros.streams.settings import StreamSettings

log = logging.getLogger(__name__)

AnyStreamSettings = TypeVar("AnyStreamSettings", bound=StreamSettings)
AnyFrame = TypeVar("AnyFrame", bound=Frame)

UNSTAMPED_PERIOD_S = 0.1  # what trackers are told when stamps are zero


class Stream(ABC, Generic[AnyStreamSettings, AnyFrame]):
    outputs: Mapping[str, str]  # topic: message type
    device: torch.device
    keeps_colour = False

    def __init__(self, settings: AnyStreamSettings) -> None:
        self.settings = settings
        self._logged = {"scene"}  # the completer logs that one
        self._last_tf_stamp_ns = self._unstamped = 0

    @property
    @abstractmethod
    def side_inputs(self) -> Mapping[str, SideInput]: ...

    @abstractmethod
    def warm_up(self) -> None: ...

    @abstractmethod
    def reset(self) -> None:
        """Forgets what was tracked and what was adapted."""

    @abstractmethod
    def _context(self, inputs: Inputs, lookups: Lookups) -> Any:
        """All that the job needs from other topics."""

    @abstractmethod
    def _process(self, inputs: Inputs, lookups: Lookups, time_s: float, budget: float | None) -> AnyFrame: ...

    def configure(self, settings: AnyStreamSettings) -> None:
        if (settings.fixed_frame, settings.cloud_units) != (self.settings.fixed_frame, self.settings.cloud_units):
            self.reset()
        self.settings = settings

    def is_own_frame(self, child: str) -> bool:
        """Whether that TF frame is not worth hearing back."""
        return False

    def missing(self, inputs: Inputs) -> str:
        try:
            lookups = Lookups(inputs, self.settings, patient=True)
            Images(inputs, lookups, self.settings)
            self._context(inputs, lookups)
        except InputError as error:
            return str(error)
        return ""

    def with_images(self, inputs: Inputs) -> Inputs:
        """Its cloud gains a depth image's points, a mask's labels, and colours."""
        lookups = Lookups(inputs, self.settings)
        cloud = Images(inputs, lookups, self.settings).cloud(self.keeps_colour)
        return replace(inputs, cloud=cloud, warnings=lookups.warnings)

    def process(self, inputs: Inputs, budget: float | None = None) -> AnyFrame:
        """`budget` is how many objects the network may see; None leaves it to the settings.

        An InputError means: skip this cloud, for that reason, and go on.
        """
        inputs = replace(inputs, cloud=self._in_metres(inputs.cloud))
        cloud, lookups, before = inputs.cloud, Lookups(inputs, self.settings), inputs.frame_id_before
        lookups.warnings |= inputs.warnings
        if inputs.time_jumped or before is not None:
            self.reset()
        if before is not None:
            lookups.warnings["frame"] = f"the cloud's frame changed from {before!r} to {cloud.frame_id!r}; reset"
        if cloud.frame_id and not cloud.stamp_ns:
            lookups.warnings["stamp"] = "the cloud's stamp is zero: using the latest TF, and copying it to outputs"
        self._unstamped += not cloud.stamp_ns
        try:
            frame = self._process(inputs, lookups, cloud.stamp_s or self._unstamped * UNSTAMPED_PERIOD_S, budget)
        except (torch.cuda.OutOfMemoryError, MemoryError) as error:
            kind = "memory" if isinstance(error, MemoryError) else "GPU memory"
        else:
            self._log_once(lookups.warnings)
            return replace(frame, warnings=lookups.warnings)
        torch.cuda.empty_cache()  # here the traceback no longer holds the frame's tensors
        raise InputError(f"out of {kind}; free some, or send fewer points")

    def _in_metres(self, cloud: Cloud) -> Cloud:
        scale = METRES_PER[self.settings.cloud_units]
        if scale == 1:
            return cloud
        viewpoint = None if cloud.viewpoint is None else cloud.viewpoint * scale
        return replace(cloud, points=cloud.points * scale, viewpoint=viewpoint)

    def _log_once(self, warnings: Mapping[str, str]) -> None:
        for kind in sorted(warnings.keys() - self._logged):
            self._logged.add(kind)
            log.warning("%s", warnings[kind])

    def _may_send_tf(self, parent: str, time_ns: int, lookups: Lookups) -> bool:
        """True once a stamp: tf2 would keep both of two poses. Zero means "latest", so that one is always sent."""
        if not parent:
            lookups.warnings["parent"] = "the cloud has no frame_id, so no TF is published"
        repeated = 0 < time_ns == self._last_tf_stamp_ns
        self._last_tf_stamp_ns = time_ns
        return bool(parent) and not repeated
