"""Simulated scans of procedural shapes, with their true surfaces."""

import numpy as np
import torch
from scipy.spatial import cKDTree

from pointtta_ros.completion.objects import ObjectScan
from pointtta_ros.completion.simulation.examples import sampled, unit_sized
from pointtta_ros.completion.simulation.scanner import Sensors, scanned
from pointtta_ros.completion.simulation.shapes import procedural_shape


def object_scan(kind="chair", seed=0, heading=0.7, boxed=False):
    """A clean depth-camera scan of a shape one unit across, and the shape's surface."""
    torch.manual_seed(seed)
    corners, extent = unit_sized(torch.from_numpy(procedural_shape(kind, np.random.default_rng(seed))).float()[None])
    sensors = Sensors(*(torch.tensor([value]) for value in (False, heading, 2.0, 0.8, False, -1.0)))
    box = np.array([0, 0, 0, *extent[0].tolist(), 0]) if boxed else None
    scan = ObjectScan(scanned(corners, sensors, flawed=False)[0][0].numpy(), sensors.eye[0].numpy(), box)
    return scan, sampled(corners)[0][0].numpy()


def cd_l1(a, b):
    return 500 * (cKDTree(a).query(b)[0].mean() + cKDTree(b).query(a)[0].mean())
