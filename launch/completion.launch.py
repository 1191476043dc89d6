"""ros2 launch pointtta_ros completion.launch.py points:=/velodyne_points rviz:=true"""

from functools import partial

from pointtta_ros.nodes.launching import describe, job_actions


def generate_launch_description():
    return describe(partial(job_actions, "completion"), "completion")
