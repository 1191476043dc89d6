"""Small scenes that are laid out by hand, and reading them without the completion network."""

import functools
from dataclasses import replace

import numpy as np

from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.scene.reading import SceneReader
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.completion.simulation.parts import block, lathe
from pointtta_ros.completion.simulation.scenes import Thing, street, table_top
from pointtta_ros.geometry.transforms import rigid, yaw_rotation

TABLE_M = 0.75
networks = functools.cache(SceneNetworks.load)


def read_scene(points, settings=None, **context):
    return SceneReader(networks()).read(points, settings or SceneSettings(), **context)


def placed(corners, x, y, z=0.0, yaw=0.0, speed_m_s=0.0):
    return Thing(corners, rigid(yaw_rotation(yaw), (x, y, z)), speed_m_s)


def crate(length, width, height):
    return block((-length / 2, -width / 2, 0), (length / 2, width / 2, height))


def can(radius, height):
    return lathe([(radius, 0), (radius, height)])


def on_a_table(things, points=76_800):
    return replace(table_top(objects=2, points=points, turn_rad_s=0), objects=things)


def on_a_road(things, background=(), points=60_000, speed_m_s=0.0):
    road = street(objects=0, points=points, slope=0.0, speed_m_s=speed_m_s)
    return replace(road, objects=things, background=[*road.background[:2], *background])


def f_measures(frame, groups):
    """For each true object, its best F-measure with one of the groups of rows."""
    return np.array(
        [
            max(
                (2 * (frame.labels[rows] == k).sum() / (len(rows) + (frame.labels == k).sum()) for rows in groups),
                default=0,
            )
            for k in range(len(frame.boxes))
        ]
    )
