"""ros2 launch pointtta_ros registration.launch.py mesh:=liver.stl points:=/stereo/points2 rviz:=true"""

from functools import partial

from pointtta_ros.nodes.launching import describe, job_actions


def generate_launch_description():
    return describe(partial(job_actions, "registration"), "registration")
