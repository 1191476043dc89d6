"""Writing bags of (seconds, Outgoing) for tests, and reading them back."""

from pointtta_ros.io.bag_reader import Bag
from pointtta_ros.io.bag_writer import BagWriter


def write_bag(path, timed_messages, storage=".mcap"):
    with BagWriter(path, storage) as bag:
        for time_s, outgoing in sorted(timed_messages, key=lambda each: each[0]):
            bag.write(outgoing, round(time_s * 1e9))
    return path


def read_bag(path):
    """Each topic's messages."""
    with Bag(path) as bag:
        return {topic: [bag.message(record) for record in bag.records([topic])] for topic in bag.topics}


def on(topic, outgoing):
    return outgoing._replace(topic=topic)
