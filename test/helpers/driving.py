"""Talking to a real node, a frame at a time."""

import itertools

import pytest
from helpers.messages import cloud, ns

pytest.importorskip("rclpy")

from benchmarks.nodes.driver import Driver
from benchmarks.nodes.timing import OUTPUTS

OK, WARN, ERROR, STALE = range(4)


class Client(Driver):
    def __init__(self, job, parameters, **options):
        super().__init__(job, {"device": "cpu", "report_every_frame": True} | parameters, **options)
        self._tenths = itertools.count(1000)
        for topic, msgtype in (OUTPUTS[job] | {"/tf": "tf2_msgs/msg/TFMessage"}).items():
            self.listen(topic, msgtype)

    def next_stamp_s(self):
        return next(self._tenths) / 10

    def count(self, *names):
        return sum(int(self.status[f"{name}_frames"]) for name in names)

    def send(self, outgoing):
        """The status that the cloud leaves."""
        done = self.count("processed", "skipped")
        self.publish(outgoing)
        return self.wait_until_done(done + 1)

    def answer(self, topic, points, **columns):
        stamp_s = self.next_stamp_s()
        self.send(cloud(points, stamp_s, **columns))
        return self.wait_for_stamp(topic, ns(stamp_s)).message

    def wait_for_reason(self, text):
        return self.wait(lambda: text in self.status.get("reason", "") and self.status)
