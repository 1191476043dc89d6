"""Runs a node on a looping generated stream with bad frames, time jumps, restarts, and lifecycle and parameter changes.

It fails if the node ends or hits a fault, if its memory grows, or if it publishes a wrong TF.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.qos import qos_profile_sensor_data

from benchmarks.nodes.driver import Driver
from benchmarks.nodes.recordings import RecordedCloud, generate_recording, to_and_fro
from benchmarks.nodes.timing import OUTPUTS
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.meshes import read_organ
from pointtta_ros.io.messages import matrix, stamp_ns
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode, encode
from pointtta_ros.nodes.conversion import build

BAD_SHARE = 0.1
MAX_GROWTH = 0.05  # from the second quarter of the run to the last
WRONG_POSE_M, STRAY_OBJECT_M = 0.02, 3.0
CHANGES: dict[str, list[tuple[str, Any]]] = {
    "completion": [
        ("steps", 0),
        ("max_range_m", 25),
        ("mesh", True),
        ("steps", 3),
        ("mesh", False),
        ("max_range_m", 0),
    ],
    "registration": [("elastic", False), ("max_error_m", 0.012), ("elastic", True), ("max_error_m", 0.015)],
}


class Soak:
    def __init__(self, job: str, folder: Path) -> None:
        self.job, self.rng, self.counts = job, np.random.default_rng(0), Counter[str]()
        self.recording, self.truth = generate_recording(job, folder)
        self.parameters: dict = {"publish_tf": True}
        if job == "registration":
            self.parameters |= {"mesh": folder / "organ.ply", "structures": [folder / "tumour.ply"]}
            self.organ = read_organ(folder / "organ.ply").vertices
        else:
            self.parameters["target_rate_hz"] = 10.0  # the rate that the stamps claim
        self.good: dict[int, RecordedCloud] = {}  # by stamp, until their TF comes
        self.time_ns, self.changes = 10**18, itertools.cycle(CHANGES[job])
        self.faults: list[str] = []

    def send(self, driver: Driver, index: int) -> None:
        self.time_ns += 100_000_001  # no stamp comes twice, even after a jump back
        recorded = to_and_fro(self.recording, index)
        *edges, cloud = recorded.messages(self.time_ns)
        if self.rng.random() < BAD_SHARE:
            cloud = cloud._replace(fields=cloud.fields | self._spoilt(cloud.fields))
            self.counts["bad clouds"] += 1
        else:
            self.good[self.time_ns] = recorded
        for outgoing in [*edges, cloud]:
            driver.publish(outgoing)
        self.counts["clouds"] += 1

    def disturb(self, driver: Driver, number: int) -> None:
        event = ("time jump", "publisher restart", "parameter change", "deactivation", "reset", "cleanup")[number % 6]
        self.counts[event] += 1
        if event == "time jump":
            self.time_ns -= 60 * 10**9
        elif event == "publisher restart":
            driver.connect("points", POINT_CLOUD, qos_profile_sensor_data if self.counts[event] % 3 == 1 else 5)
        elif event == "parameter change":
            self._expect(driver.set(*next(self.changes)).successful and not driver.set("wait_s", -1).successful, event)
        elif event == "reset":
            self._expect(driver.trigger("reset").success, event)
        else:
            steps = ["cleanup", "configure"] * (event == "cleanup")
            self._expect(all(map(driver.transition, ["deactivate", *steps, "activate"])), event)

    def on_tf(self, message: Any) -> None:
        own = [each for each in message.transforms if each.child_frame_id.startswith(("liver", "object_"))]
        if not own:
            return
        self.counts["TF messages"] += 1
        recorded = self.good.pop(stamp_ns(own[0].header), None)
        if recorded is None:
            self.faults.append("a TF for a bad cloud, or a second one for a stamp")
        elif self.job == "registration":
            true = transformed(self.truth.lookup(recorded.frame, "true_organ", recorded.time_ns), self.organ)
            error_m = np.linalg.norm(transformed(matrix(own[0].transform), self.organ) - true, axis=1).mean()
            self._expect(error_m < WRONG_POSE_M, f"a pose {1000 * error_m:.0f} mm wrong")
        else:
            points = decode(build(POINT_CLOUD, recorded.cloud)).points
            gap_m = max(np.linalg.norm(points - matrix(each.transform)[:3, 3], axis=1).min() for each in own)
            self._expect(gap_m < STRAY_OBJECT_M, f"an object {gap_m:.1f} m from any point")

    def on_status(self, status: dict) -> None:
        self._expect(status["state"] != "failed", status["reason"])

    def _expect(self, holds: bool, fault: str) -> None:
        self.faults += [] if holds else [fault]

    def _spoilt(self, fields: dict) -> dict:
        ways = [
            {"width": 0},
            {"data": fields["data"][:100]},
            {"fields": fields["fields"][:2]},
            {"width": 2**30},
            encode(np.full((500, 3), np.nan)),
        ]
        if self.job == "registration":  # readable, and no organ
            ball = self.rng.normal(size=(2000, 3))
            ways.append(encode(0.03 * ball + (0, 0, 0.15)))
            ways.append(encode(ball * (0.04, 0.04, 0) + (0, 0, 0.1)))
        return ways[self.rng.integers(len(ways))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=list(OUTPUTS))
    parser.add_argument("--minutes", type=float, default=20.0)
    parser.add_argument("--rate-hz", type=float, default=10.0)
    parser.add_argument("--events", type=int, default=36, help="Disturbances, spread evenly over the run.")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak, memory_mb = Soak(args.job, Path(folder)), list[float]()
        with Driver(args.job, soak.parameters | {"device": args.device}) as driver:
            for topic, msgtype in OUTPUTS[args.job].items():
                driver.listen(topic, msgtype, partial(lambda name, _: soak.counts.update([name]), topic))
            driver.listen("/tf", "tf2_msgs/msg/TFMessage", soak.on_tf)
            driver.wait_until_active()
            start_s, events = time.monotonic(), 0
            while (done := (time.monotonic() - start_s) / (60 * args.minutes)) < 1:
                if done * (args.events + 1) >= events + 1:
                    soak.disturb(driver, events)
                    events += 1
                soak.send(driver, len(memory_mb))
                time.sleep(1 / args.rate_hz)
                driver.wait(lambda: driver.process.poll() is None)
                memory_mb.append(driver.memory_mb)
                while driver.statuses:
                    soak.on_status(driver.statuses.popleft())
    quarters = [float(np.median(part)) for part in np.array_split(memory_mb, 4)]
    if quarters[3] > quarters[1] * (1 + MAX_GROWTH):
        soak.faults.append("memory grew")
    if not soak.counts["TF messages"] or driver.process.returncode:
        soak.faults.append(f"no TF at all, or an unclean exit ({driver.process.returncode})")
    print(dict(soak.counts))
    print(f"memory by quarter: {', '.join(f'{each:.0f}' for each in quarters)} MB; peak {max(memory_mb):.0f} MB")
    print(f"FAILED: {dict(Counter(soak.faults))}" if soak.faults else "passed")
    return bool(soak.faults)


if __name__ == "__main__":
    sys.exit(main())
