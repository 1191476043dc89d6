import os
import signal
import tracemalloc

import numpy as np
import pytest
from helpers.bags import on, write_bag
from helpers.messages import changed, cloud, detections, tf
from helpers.probes import Probe

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.io.clouds import write_cloud
from pointtta_ros.streams.replay.run import replay
from pointtta_ros.streams.replay.settings import CompletionReplaySettings
from pointtta_ros.streams.replay.sources import open_source

POINTS = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
TIMES_S = 100 + 0.1 * np.arange(10)


def steps_of(path, consume=None, **values):
    steps, settings = [], CompletionReplaySettings(**values)
    with open_source(path, settings) as source:
        replay(source, Probe(settings), consume or steps.append)
    return steps


def clouds(times_s=TIMES_S):
    return [(time_s, cloud(POINTS, time_s)) for time_s in times_s]


def odometry(time_s):
    return tf("odom", "base_link", rigid(np.eye(3), (time_s - 100, 0, 0)), time_s)


def test_clouds_wait_for_late_tf_and_static_tf_counts_from_the_start(tmp_path):
    late = [(time_s + 0.15, odometry(time_s)) for time_s in 99.97 + 0.1 * np.arange(12)]
    mount = (105.0, tf("base_link", "sensor", rigid(np.eye(3), (0, 0, 2))))
    steps = steps_of(write_bag(tmp_path / "bag", [*clouds(), *late, mount]))
    np.testing.assert_allclose(
        [step.frame.T_world_cloud[:3, 3] for step in steps], [(t - 100, 0, 2) for t in TIMES_S], atol=1e-6
    )


def test_missing_tf_skips_the_frame_and_names_both_frames(tmp_path):
    early = [(time_s, odometry(time_s)) for time_s in TIMES_S[:5]]
    path = write_bag(tmp_path / "bag", [*clouds(), *early, (99, tf("base_link", "sensor", np.eye(4)))])
    steps = steps_of(path, fixed_frame="odom")
    assert [step.state for step in steps] == ["ok"] * 5 + ["skipped"] * 5
    assert "'sensor' to 'odom'" in steps[-1].reason


def test_late_detections_reach_their_cloud_unless_they_are_the_truth(tmp_path):
    boxes = [(time_s + 0.12, detections([np.eye(4)], [(1, 1, 1)], time_s)) for time_s in TIMES_S]
    assert all(step.frame.detected for step in steps_of(write_bag(tmp_path / "a", clouds() + boxes)))
    renamed = write_bag(tmp_path / "b", clouds() + [(time_s, on("/boxes", each)) for time_s, each in boxes])
    assert not any(step.frame.detected for step in steps_of(renamed))
    assert all(step.frame.detected for step in steps_of(renamed, detections_topic="boxes"))


def test_bad_clouds_are_skipped_with_their_reason(tmp_path):
    messages = clouds()
    messages[2] = TIMES_S[2], cloud(POINTS * np.nan, TIMES_S[2])
    messages[4] = TIMES_S[4], changed(messages[4][1], width=500)
    steps = steps_of(write_bag(tmp_path / "bag", messages))
    assert [step.arrival.index for step in steps if step.frame is None] == [2, 4]
    assert "NaN" in steps[2].reason
    assert "truncated" in steps[4].reason
    with pytest.raises(InputError, match=r"all 2 clouds were skipped.*NaN"):
        steps_of(tmp_path / "bag", first_frame=2, every=2, frames=2)


def test_stamps_that_jump_back_reset_the_job(tmp_path):
    looped = [(time_s, cloud(POINTS, 100 + index % 5)) for index, time_s in enumerate(TIMES_S)]
    assert [step.frame.resets for step in steps_of(write_bag(tmp_path / "bag", looped))] == [0] * 5 + [1] * 5


def test_a_folder_is_unrelated_files_unless_it_is_called_a_sequence(tmp_path):
    for name in ("scan_10.ply", "scan_2.pcd", "scan_1.npy"):
        write_cloud(tmp_path / name, POINTS)
    (tmp_path / "scan_3.ply").write_text("broken")
    (tmp_path / "index.csv").write_text("file,sensor\n")
    steps = steps_of(tmp_path)
    assert [step.arrival.name for step in steps] == ["scan_1.npy", "scan_2.pcd", "scan_3.ply", "scan_10.ply"]
    assert [step.state for step in steps] == ["ok", "ok", "skipped", "ok"]
    assert steps[1].frame.resets > steps[0].frame.resets
    assert steps_of(tmp_path, sequence=True)[-1].frame.resets == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_between_frames(tmp_path, number):
    done, earlier = [], signal.signal(number, signal.default_int_handler)

    def consume(step):
        if step.arrival.index == 3:
            os.kill(os.getpid(), number)
        done.append(step.arrival.index)

    with pytest.raises(KeyboardInterrupt):
        steps_of(write_bag(tmp_path / "bag", clouds()), consume)
    assert done == [0, 1, 2, 3]
    assert signal.signal(number, earlier) is signal.default_int_handler


@pytest.mark.parametrize("suffix", [".mcap", ".db3", ".bag"])
def test_a_bag_ten_times_as_long_takes_no_more_memory(tmp_path, suffix):
    points, peaks = np.tile(POINTS, (400, 1)), []
    for count in (20, 20, 200):
        times_s = 100 + 0.1 * np.arange(count)
        messages = [(time_s, each) for time_s in times_s for each in (cloud(points, time_s), odometry(time_s))]
        path = write_bag(tmp_path / f"{len(peaks)}{suffix}", messages)
        tracemalloc.start()
        steps_of(path, lambda step: None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
