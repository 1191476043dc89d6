"""ros2 launch pointtta_ros demo.launch.py job:=registration"""

import atexit
import shutil
import tempfile

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, Shutdown
from launch_ros.actions import Node

from pointtta_ros.nodes.launching import PACKAGE, TOPICS, after_line, describe, job_actions


def demo(arguments):
    job, folder = arguments["job"], tempfile.mkdtemp(prefix="pointtta_demo_")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    source = Node(
        package=PACKAGE,
        executable="demo_node",
        namespace=arguments["namespace"] or None,
        parameters=[{"job": job, "folder": folder}],
        remappings=[(topic, arguments[topic]) for topic in TOPICS[job]],
        output="screen",
        on_exit=Shutdown(reason="demo_node ended"),
    )
    files = {"mesh": f"{folder}/organ.ply", "mesh_units": "m", "structures": f"{folder}/tumour.ply"}
    return [after_line(source, "playing", job_actions(job, {**arguments, **files})), source]


def generate_launch_description():
    job = DeclareLaunchArgument("job", default_value="completion", choices=list(TOPICS), description="What to show")
    return LaunchDescription([job, *describe(demo, *TOPICS, rviz="true").entities])
