"""ros2 launch pointtta_ros demo.launch.py job:=registration"""

from launch.actions import DeclareLaunchArgument, Shutdown
from launch_ros.actions import Node

from pointtta_ros.nodes.launching import PACKAGE, TOPICS, after_line, describe, job_actions, temporary_folder


def demo(arguments):
    job, folder = arguments["job"], temporary_folder()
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
    arguments = {**arguments, **files} if job == "registration" else arguments
    return [after_line(source, "playing", job_actions(job, arguments)), source]


def generate_launch_description():
    job = DeclareLaunchArgument("job", default_value="completion", choices=list(TOPICS), description="What to show")
    return describe(demo, *TOPICS, own=[job], rviz="true")
