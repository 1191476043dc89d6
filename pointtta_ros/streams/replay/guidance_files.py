"""Guidance from files, in place of its topics. It goes with the first cloud."""

from dataclasses import replace

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.itk_transforms import read_pose
from pointtta_ros.io.landmarks import paired, read_curve, read_landmarks
from pointtta_ros.streams.guidance import FROM_FILES, Keywords, ModelMarks
from pointtta_ros.streams.inputs import Inputs
from pointtta_ros.streams.replay.settings import RegistrationReplaySettings


class GuidanceFiles:
    def __init__(self, settings: RegistrationReplaySettings, model: ModelMarks) -> None:
        self._keywords: Keywords = {}
        units = settings.cloud_units
        if settings.initial_pose:
            self._keywords["initial_pose"] = read_pose(settings.initial_pose, units)
        if settings.initial_pose_error:
            self._keywords["initial_pose_error"] = settings.initial_pose_error
        if settings.scan_landmarks:
            self._keywords["landmarks"] = paired(model.landmarks, read_landmarks(settings.scan_landmarks, units))
        if settings.scan_curves:
            seen = [read_curve(path, units) for path in settings.scan_curves]
            in_model = model.curves if len(seen) > 1 else [np.concatenate(model.curves)]
            self._keywords["curves"] = dict(zip(settings.scan_curves, zip(in_model, seen, strict=True), strict=True))
        if any(seen.shape[1] == 2 for _, seen in self._keywords.get("curves", {}).values()):
            if not settings.intrinsics:
                raise InputError("curves in pixels need the camera's intrinsics, as in --intrinsics FX FY CX CY")
            fx, fy, cx, cy = settings.intrinsics
            # As an ideal camera has them, like the pixels of a mask.
            self._keywords["intrinsics"], curves = np.eye(3), self._keywords["curves"]
            curves |= {name: (a, (b - (cx, cy)) / (fx, fy)) for name, (a, b) in curves.items() if b.shape[1] == 2}

    def added_to(self, inputs: Inputs) -> Inputs:
        keywords, self._keywords = self._keywords, {}
        return replace(inputs, messages={**inputs.messages, FROM_FILES: keywords})
