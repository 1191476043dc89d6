"""Continual adaptation: a tracked object's later views teach the network how its earlier ones complete.

A frozen copy of the network completes the fused views, which leave it little to guess; that is the lesson's answer.
A student trains on the lessons, and its weights are adopted only while they do better on lessons it never saw.
"""

import copy
from collections import deque

import numpy as np
import torch
from torch import Tensor

from pointtta_ros.completion import inference
from pointtta_ros.completion.backbone import Prediction
from pointtta_ros.completion.frames import Frames, Scans
from pointtta_ros.completion.network import Network
from pointtta_ros.completion.objects import ObjectScan
from pointtta_ros.completion.packing import packed, unpacked
from pointtta_ros.geometry.neighbours import chamfer_l1
from pointtta_ros.learning.precision import mixed_precision

KEPT_LESSONS, KEPT_EXAMS = 256, 12
EXAM_EVERY, REVIEW_EVERY = 6, 24  # lessons
BATCH = 3
RATE = 1e-4
MAX_DRIFT = 0.02  # of any weight from where it started
ROLLBACK_RATIO = 1.03

Lesson = tuple[Tensor, Tensor]  # a packed scan and its answer


class ContinualLearner:
    def __init__(self, network: Network) -> None:
        """Changes `network` in place whenever the student has earned it."""
        self._network, self._device = network, next(network.parameters()).device
        self._teacher, self._student = copy.deepcopy(network), copy.deepcopy(network)
        self._student.backbone.requires_grad_(True)
        self._lessons: deque[Lesson] = deque(maxlen=KEPT_LESSONS)
        self._exams: deque[Lesson] = deque(maxlen=KEPT_EXAMS)
        self.reset()

    def reset(self) -> None:
        self._network.load_state_dict(self._teacher.state_dict())
        self._lessons.clear()
        self._exams.clear()
        self._count, self._rng = 0, np.random.default_rng(0)
        self._restart_student()

    def _restart_student(self) -> None:
        self._student.load_state_dict(self._network.state_dict())
        self._optimiser = torch.optim.Adam(self._student.backbone.parameters(), RATE, fused=True)

    def learn(self, earlier: ObjectScan, later: ObjectScan) -> bool:
        """Takes one lesson and at most one step. Returns whether the network's weights changed."""
        with torch.inference_mode(False), torch.no_grad(), mixed_precision(self._device):
            row, fuller = (torch.from_numpy(packed(scan))[None].to(self._device) for scan in (earlier, later))
            frames, prediction = _completed(self._teacher, unpacked(fuller))
            answer = frames.back(prediction.points)
            if not answer.isfinite().all():
                return False
            self._count += 1
            if self._count % EXAM_EVERY:
                self._lessons.append((row, answer[:, self._rng.permutation(answer.shape[1])]))
                self._step()
            else:
                self._exams.append((row, answer))
            return self._count % REVIEW_EVERY == 0 and self._review()

    @torch.enable_grad()
    def _step(self) -> None:
        picked = [self._lessons[-1]] + [
            self._lessons[i] for i in self._rng.integers(len(self._lessons), size=BATCH - 1)
        ]
        rows, answers = (torch.cat(column) for column in zip(*picked, strict=True))
        frames, prediction = _completed(self._student, unpacked(rows), 1)
        some = torch.from_numpy(self._rng.permutation(prediction.points.shape[1])[:4096]).to(self._device)
        loss = chamfer_l1(prediction.points[:, some], frames.into(answers[:, :4096])).mean()
        self._optimiser.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self._student.backbone.parameters(), 0.05).isfinite():
            self._optimiser.step()
        with torch.no_grad():
            for weight, start in zip(
                self._student.backbone.parameters(), self._teacher.backbone.parameters(), strict=True
            ):
                weight.clamp_(start - MAX_DRIFT, start + MAX_DRIFT)

    def _review(self) -> bool:
        """Keeps whichever of the student, the weights in use and the original does best on the exams."""
        candidates = [self._network, self._student, self._teacher]
        scores = np.nan_to_num([self._score(network) for network in candidates], nan=np.inf)
        best = int(scores.argmin())
        if best:
            self._network.load_state_dict(candidates[best].state_dict())
        if scores[1] > ROLLBACK_RATIO * scores[best]:
            self._restart_student()
        return best > 0

    def _score(self, network: Network) -> float:
        total = 0.0
        for row, answer in self._exams:
            frames, prediction = _completed(network, unpacked(row), 1)
            size = (answer.amax(1) - answer.amin(1)).norm()
            found, wanted = (
                (each[:, ::5] - answer.mean(1)) / size for each in (frames.back(prediction.points), answer)
            )
            total += chamfer_l1(found, wanted).item()
        return total


def _completed(network: Network, scans: Scans, steps: int = 3) -> tuple[Frames, Prediction]:
    if network.feedback is None:
        return inference.plain(network, scans)[:2]
    return inference.with_feedback(network, scans, steps, not bool(scans.boxed.all()))[:2]
