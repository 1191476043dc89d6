import array

import numpy as np
import pytest
from helpers.messages import cloud, detections, image, tf

from pointtta_ros.io.messages import RosbagsBuilder, header, typestore
from pointtta_ros.streams.markers import CUBE, Markers

serialization = pytest.importorskip("rclpy.serialization")

from pointtta_ros.nodes.conversion import build  # noqa: E402


def markers():
    made = Markers(header("sensor", 5))
    made.solid(CUBE, ("boxes", 1), np.eye(4), (1, 2, 3), (1.0, 0.5, 0.0), 0.25)
    made.text(("names", 1), np.ones(3), 0.1, "Läsion")
    made.mesh(("meshes", 1), np.eye(3), np.array([[2, 0, 1]]), (1.0, 0.5, 0.0), 1.0)
    return made.outgoing()


@pytest.mark.parametrize(
    "outgoing",
    [
        cloud(np.eye(3), object_id=np.arange(3)),
        detections([np.eye(4)], [(1, 2, 3)]),
        tf("a", "b", np.eye(4), 2.0),
        image(np.ones((2, 4, 3), np.uint8)),
        markers(),
    ],
    ids=lambda outgoing: outgoing.topic,
)
def test_a_bag_holds_the_very_message_that_a_node_publishes(outgoing):
    _, msgtype, fields = outgoing
    stored = typestore().serialize_cdr(RosbagsBuilder(typestore())(msgtype, fields), msgtype)
    published = build(msgtype, fields)
    assert serialization.deserialize_message(bytes(stored), type(published)) == published


def test_bytes_are_handed_over_without_a_copy():
    _, msgtype, fields = cloud(np.eye(3))
    assert build(msgtype, fields).data is fields["data"]
    assert fields["data"] == array.array("B", np.eye(3, dtype="<f4").tobytes())
