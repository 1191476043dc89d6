"""Plays a bag or a cloud file to a running node over DDS, again and again, and prints what came back."""

import argparse
import itertools
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.nodes.driver import Driver
from benchmarks.nodes.recordings import read_recording
from benchmarks.nodes.timing import ANSWERS, OUTPUTS
from pointtta_ros.io.messages import stamp_ns
from pointtta_ros.nodes.dds import use_large_cloud_profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=list(ANSWERS))
    parser.add_argument("input", type=Path, help="A bag, or a cloud file in the node's cloud_units.")
    parser.add_argument("--topic", default="", help="The bag's cloud topic, if it has several.")
    parser.add_argument("--rate-hz", type=float, default=10.0)
    parser.add_argument("--seconds", type=float, default=20.0)
    parser.add_argument("--answers", type=Path, help="A CSV file for the boxes or poses that the node published.")
    parser.add_argument("-p", dest="parameters", action="append", default=[], metavar="NAME:=VALUE")
    parser.add_argument("--large-clouds", action="store_true", help="Publish with config/fastdds.xml.")
    args = parser.parse_args()
    parameters = {name: yaml.safe_load(value) for name, value in (each.split(":=", 1) for each in args.parameters)}
    if args.large_clouds:
        use_large_cloud_profile()
    recording, _ = read_recording(args.input, args.topic)

    sent_s: dict[int, float] = {}
    latencies_ms: list[float] = []
    rows, states = ["stamp_ns,id,x,y,z,qx,qy,qz,qw"], Counter[str]()

    def on_answer(message: Any) -> None:
        latencies_ms.append(1e3 * (time.monotonic() - sent_s[stamp_ns(message.header)]))

    def on_poses(message: Any) -> None:
        found = {each.id: each.bbox.center for each in getattr(message, "detections", ())}
        for name, pose in ({"organ": message.pose.pose} if hasattr(message, "pose") else found).items():
            t, q = pose.position, pose.orientation
            rows.append(",".join(map(str, [stamp_ns(message.header), name, t.x, t.y, t.z, q.x, q.y, q.z, q.w])))

    with Driver(args.job, parameters) as driver:
        topic, poses = ANSWERS[args.job], "objects" if args.job == "completion" else "pose"
        driver.listen(topic, OUTPUTS[args.job][topic], on_answer)
        if args.answers:
            driver.listen(poses, OUTPUTS[args.job][poses], on_poses)
        driver.wait_until_active()
        ready_s = time.monotonic() - driver.started_s
        for outgoing in recording[0].messages(0):
            driver.connect(outgoing.topic, outgoing.msgtype)
        count, start_s = round(args.seconds * args.rate_hz), time.monotonic()
        for index, recorded in zip(range(count), itertools.cycle(recording)):
            time.sleep(max(0.0, start_s + index / args.rate_hz - time.monotonic()))
            # A bag keeps its stamps, so each loop is a jump back in time, as with `ros2 bag play --loop`.
            time_ns = recorded.time_ns or round((index + 1) * 1e9 / args.rate_hz)
            sent_s[time_ns] = time.monotonic()
            for outgoing in recorded.messages(time_ns):
                driver.publish(outgoing)
            states[driver.status["state"]] += 1
        time.sleep(1.5)
        print(f"{args.job}_node: ready in {ready_s:.1f} s, {driver.memory_mb:.0f} MB")
        print(f"{len(latencies_ms)} of {count} clouds answered on {topic}: {len(latencies_ms) / args.seconds:.1f} Hz")
        if latencies_ms:
            print("publish to answer: p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(latencies_ms, [50, 99])))
        print(f"states: {dict(states)}\nlast diagnostics: {driver.status}")
    if args.answers:
        args.answers.write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
