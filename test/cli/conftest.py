import shlex

import numpy as np
import pytest
from helpers.bags import on, write_bag
from helpers.messages import cloud, detections, ns, tf

from pointtta_ros.cli.main import main
from pointtta_ros.completion.simulation.scenes import table_top
from pointtta_ros.io.clouds import write_cloud
from pointtta_ros.io.messages import header
from pointtta_ros.streams.markers import CUBE, Markers
from pointtta_ros.streams.replay.demo_data import write_theatre


@pytest.fixture
def pointtta(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder; gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        code = main(shlex.split(line))
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return run


def cubes(frame, time_s):
    """The true boxes, in the odometry's frame."""
    markers = Markers(header("odom", ns(time_s)))
    for index, (T_sensor_box, box) in enumerate(zip(frame.poses, frame.boxes, strict=True)):
        markers.solid(CUBE, ("things", index), frame.T_world_sensor @ T_sensor_box, box[3:6], (1, 1, 1), 1.0)
    return markers.outgoing()


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Two objects seen by a depth camera: `scan.ply`, and `bag` with three frames and each kind of truth."""
    folder, scene = tmp_path_factory.mktemp("table"), table_top(objects=2, points=20_000)
    messages = [(0.5, tf("base_link", "sensor", scene.T_base_sensor))]
    for frame in map(scene.frame, range(3)):
        time_s = 1 + frame.stamp_s
        messages += [
            (time_s, cloud(frame.points, time_s)),
            (time_s, tf("odom", "base_link", scene.path(frame.stamp_s), time_s)),
            (time_s, tf("sensor", "mug", frame.poses[0], time_s)),
            (time_s + 0.15, on("/true_boxes", detections(frame.poses, frame.boxes[:, 3:6], time_s))),
            (time_s + 0.15, on("/true_markers", cubes(frame, time_s))),
            (time_s + 0.15, on("/true_surfaces", cloud(np.vstack(frame.surfaces), time_s))),
        ]
    write_bag(folder / "bag", messages, ".db3")
    write_cloud(folder / "scan.ply", scene.frame(0).points)
    np.save(folder / "centres.npy", scene.frame(0).poses[:, :3, 3])
    return folder


@pytest.fixture(scope="session")
def theatre(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theatre")
    write_theatre(folder, frames=6, clutter=False)
    return folder
