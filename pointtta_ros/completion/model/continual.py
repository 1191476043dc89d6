"""Continual adaptation: a tracked object's later views teach the network how its earlier ones complete.

A frozen copy of the network completes the fused views, which leave it little to guess; that is the answer for each
single view. A student's decoder trains on those pairs. Its running average is adopted only while it does clearly better
on each track's first view, which it never trains on.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pointtta_ros.completion.model import inference
from pointtta_ros.completion.model.networks.network import Network
from pointtta_ros.completion.model.packing import packed, unpacked
from pointtta_ros.completion.objects import ObjectScan
from pointtta_ros.geometry.neighbours import chamfer_l1, distances
from pointtta_ros.learning.precision import mixed_precision

KEPT_TRACKS, EXAMINED_TRACKS = 64, 16
REVIEW_EVERY = 40  # lessons
BATCH = 3
RATE = 5e-5
AVERAGING = 0.04  # the share of the student in the average, each step
MAX_DRIFT = 0.02  # of any weight from where it started
ROLLBACK_RATIO = 1.03

Lesson = tuple[Tensor, Tensor]  # a track's packed views, and their one answer


class ContinualLearner:
    def __init__(self, network: Network) -> None:
        """Changes `network` in place whenever the student has earned it."""
        self._network, self._device = network, next(network.parameters()).device
        self._teacher, self._student, self._average = (copy.deepcopy(network) for _ in range(3))
        self._student.backbone.decoder.requires_grad_(True)
        self._lessons: dict[int, Lesson] = {}
        self.reset()

    def reset(self) -> None:
        self._network.load_state_dict(self._teacher.state_dict())
        self._lessons.clear()
        self._count, self._rng = 0, np.random.default_rng(0)
        self._restart_student()

    def _restart_student(self) -> None:
        for each in (self._student, self._average):
            each.load_state_dict(self._network.state_dict())
        self._optimiser = torch.optim.Adam(self._student.backbone.decoder.parameters(), RATE, fused=True)

    def learn(self, track_id: int, earlier: Sequence[ObjectScan], later: ObjectScan) -> bool:
        """Replaces the track's lesson and takes one step. Returns whether the network's weights changed."""
        if len(earlier) < 2:  # the first view is for exams only
            return False
        with torch.inference_mode(False), torch.no_grad():
            count = self._network.backbone.input_points
            rows = torch.from_numpy(np.stack([packed(scan, count) for scan in (*earlier, later)])).to(self._device)
            answer = _completed(self._teacher, rows[-1:], steps=2)
            if not answer.isfinite().all():
                return False
            self._lessons.pop(track_id, None)
            self._lessons[track_id] = rows[:-1], answer[:, self._rng.permutation(answer.shape[1])]
            if len(self._lessons) > KEPT_TRACKS:
                del self._lessons[next(iter(self._lessons))]
            self._count += 1
            self._step()
            return self._count % REVIEW_EVERY == 0 and self._review()

    def _step(self) -> None:
        pairs = [(row[None], answer) for rows, answer in self._lessons.values() for row in rows[1:]]
        picked = [pairs[i] for i in self._rng.integers(len(pairs), size=BATCH)]
        rows, answers = (torch.cat(column) for column in zip(*picked, strict=True))
        self._optimiser.zero_grad()
        with torch.enable_grad():
            found, wanted = _unit_sized(_completed(self._student, rows), answers)
            some = found[:, self._count % 9 :: 9]
            (distances(some, wanted).mean() + distances(wanted[:, : some.shape[1]], found).mean()).backward()
        decoders = [each.backbone.decoder for each in (self._student, self._teacher, self._average)]
        if torch.nn.utils.clip_grad_norm_(decoders[0].parameters(), 0.05).isfinite():
            self._optimiser.step()
        for weight, start, average in zip(*(decoder.parameters() for decoder in decoders), strict=True):
            average.lerp_(weight.clamp_(start - MAX_DRIFT, start + MAX_DRIFT), AVERAGING)

    def _review(self) -> bool:
        """Rolls back to the original if that does better on the exams, and adopts a student that is clearly best."""
        used, student, original = (self._errors(each) for each in (self._network, self._average, self._teacher))
        best = self._teacher if original.mean() < used.mean() else self._network
        gains = (original if best is self._teacher else used) - student
        if gains.mean() > gains.std() / np.sqrt(len(gains)):
            best = self._average
        if best is not self._network:
            self._network.load_state_dict(best.state_dict())
        if not student.mean() < ROLLBACK_RATIO * min(used.mean(), original.mean()):
            self._restart_student()
        return best is not self._network

    def _errors(self, network: Network) -> np.ndarray:
        exams = list(self._lessons.values())[-EXAMINED_TRACKS:]
        pairs = (_unit_sized(_completed(network, rows[:1]), answer) for rows, answer in exams)
        return np.array([chamfer_l1(found, wanted).item() for found, wanted in pairs])


def _completed(network: Network, rows: Tensor, steps: int = 1) -> Tensor:
    scans = unpacked(rows)
    with mixed_precision(rows.device):
        if network.feedback is None:
            frames, prediction, _ = inference.plain(network, scans)
        else:
            frames, prediction, _ = inference.with_feedback(network, scans, steps, not bool(scans.boxed.all()))
    return frames.back(prediction.points)


def _unit_sized(points: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    low, high = answers.aminmax(dim=1, keepdim=True)
    size = (high - low).norm(dim=2, keepdim=True)
    return (points - (low + high) / 2) / size, (answers - (low + high) / 2) / size
