"""A depth camera and a segmenter in, MoveIt's collision objects out."""

import threading

import numpy as np
import pytest
import trimesh
from helpers.driving import Client
from helpers.messages import calibration, ns, picture, tf

from pointtta_ros.completion.simulation.scenes import table_top
from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.io.messages import matrix
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode
from pointtta_ros.nodes.conversion import message_class
from pointtta_ros.nodes.inputs import STATIC_TF_QOS
from pointtta_ros.streams.collision_objects import COLLISION_OBJECT

pytest.importorskip("moveit_msgs")

POINTS = 43_200


class World:
    """What MoveIt's planning scene does with these messages."""

    def __init__(self, node):
        self.poses, self.meshes, self.operations = {}, {}, []
        node.listen("collision_object", COLLISION_OBJECT, self.take)

    def take(self, message):
        self.operations.append(message.operation)
        assert message.header.frame_id == "base_link"
        if message.operation == message.REMOVE:
            del self.meshes[message.id]
            return
        if message.operation == message.ADD:
            (mesh,) = message.meshes
            vertices = transformed(matrix(*message.mesh_poses), np.array([(p.x, p.y, p.z) for p in mesh.vertices]))
            self.meshes[message.id] = trimesh.Trimesh(vertices, [each.vertex_indices for each in mesh.triangles])
        assert message.id in self.meshes and (message.operation == message.ADD or not message.meshes)
        self.poses[message.id] = matrix(message.pose)

    def holds(self, frame):
        """Whether each true object lies in a shape of its own, and there is one more for the table."""
        placed = [mesh.copy().apply_transform(self.poses[name]) for name, mesh in self.meshes.items()]

        def share(mesh, points):
            return (
                (points @ mesh.face_normals.T <= (mesh.face_normals * mesh.triangles_center).sum(1) + 1e-4)
                .all(1)
                .mean()
            )

        true = [transformed(frame.T_world_sensor, surface[:300]) for surface in frame.surfaces]
        return len(placed) == len(true) + 1 and all(max(share(mesh, each) for mesh in placed) > 0.9 for each in true)


def show(node, frame, stamp_s):
    """The mask comes last, as a segmenter's does."""
    depth, mask, K = frame.images(POINTS)
    for each in (calibration(K, depth.shape), picture("depth", depth, stamp_s), picture("mask", mask, stamp_s)):
        node.publish(each)


def started(**parameters):
    node, scene = Client("completion", {"steps": 0, **parameters}), table_top(objects=3, points=POINTS, turn_rad_s=0)
    node.wait_until_active()
    node.publish(tf("base_link", "sensor", scene.frame(0).T_world_sensor))
    node.connect("mask", "sensor_msgs/msg/Image")
    return node, scene


def test_a_stream_adds_moves_and_removes_collision_objects():
    node, scene = started(stale_after_s=600)
    with node:
        world = World(node)
        for stamp_s in (1.0, 1.1, 1.2):
            scene.objects[0].T_world_thing = rigid(np.eye(3), (0.01, 0, 0)) @ scene.objects[0].T_world_thing
            show(node, frame := scene.frame(0), stamp_s)
            node.wait_for_stamp("objects", ns(stamp_s))
            node.wait(lambda frame=frame: world.holds(frame))
        assert all(mesh.is_volume and len(mesh.faces) <= 500 for mesh in world.meshes.values())
        assert message_class(COLLISION_OBJECT).MOVE in world.operations

        node.wait(lambda: len(node.heard["object_odometry"]) == 9)
        twists = [each.message.twist.twist.linear for each in list(node.heard["object_odometry"])[-3:]]
        speeds = sorted(np.linalg.norm([each.x, each.y, each.z]) for each in twists)
        assert speeds[1] < 0.02 and speeds[2] == pytest.approx(0.1, abs=0.03)

        scene.objects.pop()
        show(node, frame := scene.frame(0), 1.3)
        node.wait(lambda: world.holds(frame))
        late = World(node)
        node.wait(lambda: late.holds(frame))
        assert "on_demand" in node.trigger("complete").message


def test_on_demand_it_answers_once_the_next_cloud_is_out_and_latched():
    node, scene = started(on_demand=True, stale_after_s=1.0)
    with node:
        frame, done = scene.frame(0), threading.Event()
        show(node, frame, 1.0)
        refusal = node.trigger("complete")
        assert not refusal.success and "no cloud was completed" in refusal.message and not node.heard["completed"]

        def stream():
            while not done.wait(0.1):
                show(node, frame, node.next_stamp_s())

        assert node.set("stale_after_s", 60.0).successful
        (camera := threading.Thread(target=stream)).start()
        answer = node.trigger("complete")
        done.set()
        camera.join()
        assert (answer.success, answer.message) == (True, "3 objects")

        heard, world = [], World(node)
        node.node.create_subscription(message_class(POINT_CLOUD), "completed", heard.append, STATIC_TF_QOS)
        node.wait(lambda: heard and world.holds(frame))
        labels = decode(heard[0], ["label"]).fields["label"]
        assert set(labels) == {1, 2, 3} and np.bincount(labels)[1:].min() > 4096  # more than the small network gives
        assert node.count("processed") == 1
