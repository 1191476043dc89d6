"""Small generated inputs with known answers, for the streams' and the nodes' tests."""

import functools
from typing import NamedTuple

import numpy as np
from helpers.messages import by_topic, cloud, received
from scipy.spatial import ConvexHull

from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.io.messages import matrix
from pointtta_ros.streams.synchroniser import Synchroniser

T_LIDAR_OPTICAL = rigid(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]))


@functools.cache
def street_frame(index=0):
    """Two parked cars."""
    from pointtta_ros.completion.simulation.scenes import street

    scene = street(objects=2, points=30_000, moving=0)
    scene.background = scene.background[:2]
    return scene.frame(index)


def worst_centre_error_m(objects_message, true_centres):
    found = np.array([matrix(each.bbox.center)[:3, 3] for each in objects_message.detections])
    assert len(found) == len(true_centres)
    return np.linalg.norm(found[:, None] - true_centres, axis=2).min(axis=0).max()


class Theatre(NamedTuple):
    settings: dict
    vertices: np.ndarray
    tumour: np.ndarray  # its centre in the model frame
    points: np.ndarray
    T_scan_model: np.ndarray

    def error_m(self, pose_message, T_parent_scan=None):
        T_true = self.T_scan_model if T_parent_scan is None else T_parent_scan @ self.T_scan_model
        apart = transformed(matrix(pose_message), self.vertices) - transformed(T_true, self.vertices)
        return np.linalg.norm(apart, axis=1).mean()


def make_theatre(folder):
    """An organ, a tumour and a landmark as files in millimetres, and one rigid view of them."""
    from pointtta_ros.registration.simulation import Specimen, procedural_organ
    from pointtta_ros.registration.simulation.sequences import laparoscope_sequence

    rng, (vertices, faces) = np.random.default_rng(0), procedural_organ(0)
    organ = Specimen.from_mesh(vertices, faces, rng)
    view = next(laparoscope_sequence(organ, 1, bend_m=0.0, clutter=False, events=False))
    tumour = min(view.targets_model, key=lambda each: np.hypot(*transformed(view.T_scan_model, each)[:2]))
    ball = rng.normal(size=(100, 3))
    ball = np.concatenate([ball, -ball]) / np.tile(np.linalg.norm(ball, axis=1), 2)[:, None]
    write_mesh(folder / "organ.ply", 1000 * vertices, faces)
    write_mesh(folder / "left tumour.ply", 1000 * tumour + 10 * ball, ConvexHull(ball).simplices)
    (folder / "marks.csv").write_text("label,x,y,z\ntip,{},{},{}\n".format(*1000 * vertices[0]))
    structures = [str(folder / "left tumour.ply"), str(folder / "marks.csv")]
    settings = {"device": "cpu", "method": "search", "mesh": str(folder / "organ.ply"), "structures": structures}
    return Theatre(settings, vertices, tumour, view.points, view.T_scan_model)


def flat_patch():
    return np.random.default_rng(0).uniform(-0.04, 0.04, (2000, 3)) * (1, 1, 0) + (0, 0, 0.1)


class Feed:
    """A stream behind a synchroniser, as in a node."""

    def __init__(self, stream):
        self.stream, self.synchroniser = stream, Synchroniser(stream, lambda: 0, live=True)

    def send(self, outgoing):
        if outgoing.topic.startswith("/tf"):
            self.synchroniser.on_tf(received(outgoing), static=outgoing.topic == "/tf_static")
        else:
            self.synchroniser.on_message(outgoing.topic, received(outgoing))

    def change(self, **changes):
        self.stream.configure(self.stream.settings.replace(**changes))

    def waits(self, *arguments):
        self.synchroniser.on_cloud(received(cloud(*arguments)))
        taken = self.synchroniser.take()
        self.synchroniser.clear()
        return taken is None

    def process(self, *arguments, **columns):
        return self.take(cloud(*arguments, **columns))

    def take(self, outgoing):
        self.synchroniser.on_cloud(received(outgoing))
        self.frame = self.stream.process(self.synchroniser.inputs(self.synchroniser.take(wait=False)))
        return self.frame

    def answer(self, *arguments, **columns):
        return by_topic(self.process(*arguments, **columns).messages())
