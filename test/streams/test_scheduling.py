import math

import numpy as np
import pytest
from helpers.messages import cloud, received

from pointtta_ros.streams.inbox import MAX_CLOUDS, Inbox
from pointtta_ros.streams.pacing import Pacer


def filled(*stamps_s):
    inbox = Inbox()
    for stamp_s in stamps_s:
        inbox.put(received(cloud(np.ones((1, 3)), stamp_s)))
    return inbox


def test_the_newest_cloud_is_taken_and_the_rest_are_counted():
    inbox = filled(*range(1, 101))
    assert len(inbox) == MAX_CLOUDS
    assert inbox.take(lambda _: "", wait_s=60).label.stamp_s == 100
    assert (len(inbox), inbox.dropped) == (0, 99)


def test_a_lagging_detector_does_not_starve_the_node():
    def waiting_for(label):
        return "detections" * (label.stamp_s > 2)

    inbox = filled(1, 2, 3, 4)
    assert inbox.take(waiting_for, wait_s=60).label.stamp_s == 2
    assert inbox.take(waiting_for, wait_s=60) is None
    assert inbox.take(waiting_for, wait_s=0).label.stamp_s == 4


def test_clouds_from_before_a_jump_back_are_dropped():
    assert len(filled(8, 9, 1)) == 1


@pytest.mark.parametrize(
    ("other_s", "object_s", "period_s", "expected"),
    [
        (0.035, 0.2, 0.1, 0.25),
        (0.01, 0.001, 0.1, 32),
        (0.2, 0.2, 0.1, 0.5),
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
