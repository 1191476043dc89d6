import math

import numpy as np
import pytest
from helpers.messages import cloud, detections, ns, received
from helpers.probes import Probe

from pointtta_ros.streams.pacing import Pacer
from pointtta_ros.streams.settings import StreamSettings
from pointtta_ros.streams.synchroniser import MAX_CLOUDS, Synchroniser


def filled(*stamps_s, live=True, clock_ns=lambda: 1):
    synchroniser = Synchroniser(Probe(StreamSettings(wait_s=1)), clock_ns, live)
    for stamp_s in stamps_s:
        synchroniser.on_cloud(received(cloud(np.ones((1, 3)), stamp_s)))
    return synchroniser


def test_live_the_newest_cloud_is_taken_and_the_rest_are_counted():
    synchroniser = filled(*range(1, 101))
    assert len(synchroniser) == MAX_CLOUDS
    assert synchroniser.take().stamp_ns == ns(100)
    assert (len(synchroniser), synchroniser.dropped) == (0, 99)


def test_in_a_recording_each_cloud_is_taken_in_turn():
    synchroniser = filled(8, 9, 1, live=False)
    assert [each.stamp_ns for each in iter(lambda: synchroniser.take(wait=False), None)] == [ns(8), ns(9), ns(1)]


def test_a_lagging_detector_is_waited_for_by_the_given_clock_and_does_not_starve_the_node():
    now_s = 0
    synchroniser = filled(1, 2, 3, 4, clock_ns=lambda: ns(now_s))
    synchroniser.on_message("detections", received(detections([], [], 2)))
    assert "detections" in synchroniser.inputs(synchroniser.take()).messages
    assert synchroniser.take() is None
    now_s = 1
    assert synchroniser.take().stamp_ns == ns(4)


def test_clouds_from_before_a_jump_back_are_dropped_and_a_late_one_drops_none():
    assert (len(filled(8, 9, 1)), len(filled(8, 9, 8.9))) == (1, 3)


@pytest.mark.parametrize(
    ("other_s", "object_s", "period_s", "expected"),
    [
        (0.035, 0.2, 0.1, 0.25),
        (0.01, 0.001, 0.1, 32),
        (0.2, 0.2, 0.1, 0.2),
        (0.1, 0.2, math.inf, 8),
        (0.03, 9, 0.1, 0.1),
    ],
    ids=[
        "fills the period",
        "stops at the setting",
        "completes even when too slow",
        "answers a lone cloud",
        "outlives a stall",
    ],
)
def test_pacing(other_s, object_s, period_s, expected):
    pacer = Pacer()
    for spent in (2, 0, 0, 1):
        pacer.record(other_s + spent * object_s, spent * object_s, spent)
    assert pacer.refresh(period_s, most=32) == pytest.approx(expected)
