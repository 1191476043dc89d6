"""Where one cloud is: its odometry, the robot's base and the sensor, from TF and the settings."""

from typing import NamedTuple

import numpy as np

from pointtta_ros.io.tf_tree import MissingTransform
from pointtta_ros.streams.inputs import Inputs
from pointtta_ros.streams.settings import StreamSettings

WORLD_FRAMES = ("odom", "map", "world", "earth")
GIVE_UP_S = 1.0  # TF this far from a cloud's stamp is not late: it has stopped, or runs on another clock


class Parent(NamedTuple):
    name: str
    T_parent_cloud: np.ndarray


class Lookups:
    """A transform that is needed and missing is an InputError. If `patient`, so is one that may yet arrive."""

    def __init__(self, inputs: Inputs, settings: StreamSettings, patient: bool = False) -> None:
        self._cloud, self._tf, self._settings, self.patient = inputs.cloud, inputs.tf, settings, patient
        self.warnings: dict[str, str] = {}
        self._names: dict[str, str] = {}  # of the frames that `auto` stood for

    def T_cloud(self, frame: str) -> np.ndarray:
        """`T_cloud_frame`. An empty name is the cloud's own."""
        return self._tf.lookup(self._cloud.frame_id, frame or self._cloud.frame_id, self._cloud.stamp_ns)

    def named(self, name: str, usual: str, needed: bool = False) -> np.ndarray | None:
        """`T_frame_cloud` for a setting that names a frame, names none, or is `auto` for the usual one if TF has it."""
        own, time_ns = self._cloud.frame_id, self._cloud.stamp_ns
        if name != "auto":
            return self._tf.lookup(name, own, time_ns) if name else None
        frames = self._tf.nearest_named(usual, own)
        self._names[usual] = "".join(frames[:1])
        if len(frames) > 1:
            self.warnings[usual] = f"{' and '.join(frames)} are as near to {own!r} in TF; going on without them"
        try:
            return self._tf.lookup(frames[0], own, time_ns) if len(frames) == 1 else None
        except MissingTransform as error:
            if (needed or self.patient) and error.late_s < GIVE_UP_S:
                raise
            self.warnings[usual] = f"{error}; going on without it"
            return None

    def parent(self, name: str, usual: str) -> Parent:
        """The same frame for outputs, or without it the cloud's own."""
        T = self.named(name, usual)
        return (
            Parent(self._cloud.frame_id, np.eye(4))
            if T is None
            else Parent(self._names[usual] if name == "auto" else name, T)
        )

    def world(self) -> np.ndarray | None:
        """Odometry that nobody asked for is worth a wait, but not a frame: the trackers also work without."""
        return self.named(self._settings.fixed_frame, "odom")

    def viewpoint(self) -> np.ndarray | None:
        """Where the sensor stood. None if the cloud is in a world frame, whose origin it is not, and nothing says."""
        settings, own = self._settings, self._cloud.frame_id
        if settings.sensor_frame:
            return self.T_cloud(settings.sensor_frame)[:3, 3]
        if settings.viewpoint:
            return np.array(settings.viewpoint)
        if self._cloud.viewpoint is not None:
            return self._cloud.viewpoint
        if own.rpartition("/")[2] in WORLD_FRAMES or own == settings.fixed_frame != "":
            self.warnings["viewpoint"] = f"the cloud is in {own!r}: set sensor_frame to say where the sensor is"
            return None
        return np.zeros(3)
