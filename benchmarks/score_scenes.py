"""Scores the scene stage: its ground beside Patchwork++, its `score` and covariance, and its tracks.

A folder holds .npz frames with `points` (z up), `boxes` (x y z length width height yaw) and `labelled_fov_deg`.
"""

import argparse
import csv
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from pointtta_ros import Completer
from pointtta_ros.completion.boxes import box_ious, box_pose, inside_box, yaw_of
from pointtta_ros.completion.results import CATEGORIES
from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.scene.reading import SceneReader
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.scans import LabelledScan, random_scan
from pointtta_ros.completion.simulation.worlds.world import GROUND
from pointtta_ros.geometry.transforms import inverse, transformed
from pointtta_ros.streams.completion import CompletionStream
from pointtta_ros.streams.replay.run import replay
from pointtta_ros.streams.replay.settings import CompletionReplaySettings
from pointtta_ros.streams.replay.sources import open_source

RANGE_M = 40.0
CLEAR_M = 0.3  # above the bottom of its box, a point is plainly no ground


def frames(folder: Path) -> Iterator[tuple[str, np.lib.npyio.NpzFile]]:
    return ((path.parent.name, np.load(path)) for path in sorted(folder.rglob("*.npz")))


def simulated(count: int, setting: str = "") -> Iterator[LabelledScan]:
    return (random_scan(np.random.default_rng((1, number)), Catalogue(), setting) for number in range(count))


def patchwork_ground(points: np.ndarray) -> np.ndarray:
    import pypatchworkpp

    ranges, options = np.hypot(*points[:, :2].T), pypatchworkpp.Parameters()
    options.enable_RNR = False  # it needs intensities
    options.sensor_height = -np.percentile(points[(ranges > 4) & (ranges < 12), 2], 20)
    estimator = pypatchworkpp.patchworkpp(options)
    estimator.estimateGround(np.c_[points, np.ones(len(points))])
    return np.isin(np.arange(len(points)), estimator.getGroundIndices())


def ground(folder: Path) -> None:
    """Shares of the points within range that each method takes for ground, as means over objects or scans."""
    networks, shares = SceneNetworks.load(), defaultdict[Any, list](list)

    def own_ground(points: np.ndarray) -> np.ndarray:
        scene = SceneReader(networks).read(points, SceneSettings(), boxes=[])
        return np.isin(np.arange(len(points)), scene.scan.rows[~scene.obstacles])

    def score(name: str, points: np.ndarray, boxes: np.ndarray, T_boxes_points: np.ndarray, road: np.ndarray) -> None:
        near, raised = np.hypot(*points[:, :2].T) < RANGE_M, np.array([0, 0, CLEAR_M / 2, 0, 0, -CLEAR_M, 0])
        upper = [inside_box(points, inverse(box_pose(box)) @ T_boxes_points, box[3:6] / 2) for box in boxes + raised]
        for method, find in (("own", own_ground), ("Patchwork++", patchwork_ground)):
            found = find(points)
            shares[name, "objects", method] += [found[each & near].mean() for each in upper if (each & near).sum() > 20]
            shares[name, "road", method] += [found[road & near].mean()] if (road & near).any() else []

    for name, frame in frames(folder):
        score(name, frame["points"], frame["boxes"], np.eye(4), np.zeros(len(frame["points"]), bool))
    for scan in simulated(100, "street"):
        if scan.T_world_sensor[2, 2] > 0.995:  # Patchwork++ takes a level LiDAR
            boxes = scan.boxes[np.isin(scan.kinds, CATEGORIES)]
            score("simulated", scan.points, boxes, scan.T_world_sensor, scan.kinds[scan.bodies] == GROUND)
    for key, each in sorted(shares.items()):
        if each:
            print(*key, f"{np.mean(each):.2%} of {len(each)}")


def scores(folder: Path) -> None:
    """A real object overlaps a label, and junk touches none. A right one also has a box IoU of 0.5."""
    completer, rows = Completer(), defaultdict(list)
    for name, frame in frames(folder):
        low, high = frame["labelled_fov_deg"]
        for each in completer.complete_scene(frame["points"]):
            x, y = each.box[:2]
            if np.hypot(x, y) < RANGE_M and low < np.degrees(np.arctan2(y, x)) < high:
                iou = box_ious(np.tile(each.box, (len(frame["boxes"]), 1)), frame["boxes"]).max(initial=0)
                rows[name].append((each.score, iou))
    for name, found in [*rows.items(), ("all", sum(rows.values(), []))]:  # noqa: RUF017
        score, iou = np.transpose(found)
        real, junk = score[iou > 0.1], score[iou < 0.02]
        if len(real) and len(junk):
            auc = mannwhitneyu(real, junk).statistic / len(real) / len(junk)
            print(f"{name}: AUC {auc:.3f}, {len(real)} real, {len(junk)} junk")
    calibration("real", score, iou > 0.5)

    completer, outcomes = Completer(steps=0), []
    for scan in simulated(150):
        for each in completer.complete_scene(scan.points):
            counts = np.bincount(scan.bodies[each.scan_rows])
            body, T_world_box = counts.argmax(), scan.T_world_sensor @ each.T_scan_object
            f_measure = 2 * counts[body] / (counts.sum() + np.count_nonzero(scan.bodies == body))
            box = np.array([[*transformed(T_world_box, np.zeros(3)), *each.box[3:6], yaw_of(T_world_box)]])
            right = scan.kinds[body] in CATEGORIES and f_measure > 0.75 and box_ious(box, scan.boxes[[body]])[0] > 0.5
            outcomes.append((each.score, right))
    calibration("simulated", *np.transpose(outcomes))


def covariances(folder: Path) -> None:
    """How often a labelled centre lies within two standard deviations, along each side of the box."""
    completer, within = Completer(), []
    for _, frame in frames(folder):
        for each in completer.complete_scene(frame["points"]):
            ious = box_ious(np.tile(each.box, (len(frame["boxes"]), 1)), frame["boxes"])
            if ious.max(initial=0) > 0.1:
                R, error = each.T_scan_object[:3, :3], frame["boxes"][ious.argmax(), :3] - each.box[:3]
                within.append((error @ R) ** 2 < 4 * np.diag(R.T @ each.covariance[:3, :3] @ R))
    print(f"{len(within)} objects; along, across and up:", np.mean(within, axis=0).round(2))


def velocities(bag: Path) -> None:
    """Against the central differences of the bag's boxes.csv, for labels with 50 points."""
    with (bag / "boxes.csv").open() as file:
        labels = list(csv.DictReader(file))
    places = {(row["track"], int(row["stamp_ns"])): np.array([float(row[axis]) for axis in "xyz"]) for row in labels}
    settings, errors = CompletionReplaySettings(refresh_objects=1), defaultdict[bool, list](list)

    def note(step: Any) -> None:
        now_ns = step.arrival.stamp_ns
        for row in (row for row in labels if int(row["stamp_ns"]) == now_ns and int(row["points_inside"]) >= 50):
            track = row["track"]
            near = [at for name, at in places if name == track and abs(at - now_ns) < 1.5e8]
            first, last = min(near), max(near)
            found = min(step.frame.objects, key=lambda each: np.linalg.norm(each.box[:3] - places[track, now_ns]))
            if last > first and np.linalg.norm(found.box[:3] - places[track, now_ns]) < 1.5:
                true = (places[track, last] - places[track, first]) / (last - first) * 1e9
                errors[row["class"] in ("Car", "Van")].append(np.linalg.norm(found.velocity_m_s - true))

    with open_source(bag, settings) as source:
        replay(source, CompletionStream(settings), note)
    for is_vehicle, each in errors.items():
        name, share = "vehicles" if is_vehicle else "others", np.mean(np.less(each, 1))
        print(f"{len(each)} {name}: {share:.0%} within 1 m/s, median {np.median(each):.2f} m/s")


def calibration(name: str, score: np.ndarray, right: np.ndarray) -> None:
    bins = np.minimum(score * 5, 4).astype(int)
    for each in np.unique(bins):
        own = bins == each
        print(f"{name}: of {own.sum()} with a mean score of {score[own].mean():.2f}, {right[own].mean():.0%} are right")


def ids(bag: Path) -> None:
    """How many ids are seen in two frames or less, and how much a box's length changes from frame to frame."""
    settings, lengths_m, seen = CompletionReplaySettings(), defaultdict[Any, list](list), Counter[int]()

    def note(step: Any) -> None:
        for each in step.frame.objects:
            lengths_m[each.id].append(each.box[3:5].max())
            seen[each.id] += len(each.scan_rows) > 0

    began_s = time.perf_counter()
    with open_source(bag, settings) as source:
        replay(source, CompletionStream(settings), note)
    changes = np.concatenate([np.abs(np.diff(np.log(each))) for each in lengths_m.values()])
    brief, rarely = np.mean([len(each) <= 2 for each in lengths_m.values()]), np.mean([n <= 2 for n in seen.values()])
    print(f"{len(seen)} ids in {time.perf_counter() - began_s:.0f} s: {brief:.0%} last two frames or less")
    print(f"{rarely:.0%} have measured points in two frames or less")
    print(f"a length changes by {np.median(changes):.1%} a frame; 95% by under {np.percentile(changes, 95):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    studies = {each.__name__: each for each in (ground, scores, covariances, ids, velocities)}
    parser.add_argument("study", choices=list(studies), help="ground needs pypatchworkpp.")
    parser.add_argument("input", type=Path, help="A folder of frames; for ids and velocities, a bag.")
    args = parser.parse_args()
    studies[args.study](args.input)
