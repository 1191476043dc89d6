"""What the launch files share. It needs neither torch nor the venv, since `ros2 launch` runs in ROS's own Python."""

import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessIO
from launch.substitutions import TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PACKAGE = "pointtta_ros"
TOPICS = {"completion": ("points", "detections"), "registration": ("points", "initial_pose", "image", "camera_info")}
_PARAMETERS = {
    "completion": {"device": "auto, cpu, cuda or cuda:N"},
    "registration": {
        "device": "auto, cpu, cuda or cuda:N",
        "mesh": "The organ: a mesh or a NIfTI mask",
        "mesh_units": "auto, m, cm or mm",
        "structures": "Files of tumours, vessels and landmarks, with commas between",
    },
}


def describe(actions: Any, *jobs: str, **defaults: str) -> LaunchDescription:
    """Declares the arguments of those jobs, then launches `actions(arguments)`."""
    declared = {
        "namespace": DeclareLaunchArgument("namespace", default_value="", description="Of nodes and topics"),
        "params_file": DeclareLaunchArgument("params_file", default_value="", description="A copy of config/*.yaml"),
        "rviz_frame": DeclareLaunchArgument("rviz_frame", default_value="", description="RViz's fixed frame"),
    }
    for name, text in {"use_sim_time": "Follow /clock", "rviz": "Open RViz"}.items():
        declared[name] = switch(name, text, defaults.get(name, "false"))
    for job in jobs:
        for topic in TOPICS[job]:
            declared[topic] = DeclareLaunchArgument(topic, default_value=topic, description="An input topic")
        for name, text in _PARAMETERS[job].items():
            declared[name] = DeclareLaunchArgument(name, default_value="", description=f"{text}; overrides params_file")
    start = OpaqueFunction(function=lambda context: actions(context.launch_configurations))
    return LaunchDescription([*declared.values(), start])


def switch(name: str, text: str, default: str) -> DeclareLaunchArgument:
    choices = ["true", "false", "True", "False"]
    return DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)


def is_on(arguments: Mapping[str, str], name: str) -> bool:
    return arguments[name].lower() == "true"


def job_actions(job: str, arguments: Mapping[str, str]) -> list[Node]:
    """The job's node, then RViz if it is asked for. The launch ends when the node does."""
    params_file = Path(arguments["params_file"] or _config(f"{job}.yaml")).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run on defaults
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    overrides: dict[str, Any] = {"use_sim_time": True} if is_on(arguments, "use_sim_time") else {}
    shared = {
        "namespace": arguments["namespace"] or None,
        "remappings": [(topic, arguments[topic]) for topic in TOPICS[job] if arguments[topic] != topic],
    }
    frame = ["-f", arguments["rviz_frame"]] if arguments["rviz_frame"] else []
    rviz_arguments = ["-d", _config(f"{job}.rviz"), *frame]
    rviz = Node(package="rviz2", executable="rviz2", arguments=rviz_arguments, parameters=[{**overrides}], **shared)
    for name in filter(arguments.get, _PARAMETERS[job]):
        if name == "structures":
            overrides[name] = ParameterValue(
                [[TextSubstitution(text=each.strip())] for each in arguments[name].split(",")],
                value_type=typing.List[str],  # noqa: UP006 (launch knows no other spelling)
            )
        else:
            overrides[name] = ParameterValue(arguments[name], value_type=str)
    node = Node(
        package=PACKAGE,
        executable=f"{job}_node",
        parameters=[params_file, overrides],
        output="screen",
        on_exit=Shutdown(reason=f"{job}_node ended"),
        **shared,
    )
    return [node, rviz] if is_on(arguments, "rviz") else [node]


def after_line(process: Action, text: str, actions: list[Action]) -> RegisterEventHandler:
    """Starts `actions` when `process` first logs `text`."""
    waiting = [actions]

    def on_output(event: Any) -> list[Action] | None:
        return waiting.pop() if waiting and text.encode() in event.text else None

    return RegisterEventHandler(OnProcessIO(target_action=process, on_stdout=on_output, on_stderr=on_output))


def _config(name: str) -> str:
    return str(Path(get_package_share_directory(PACKAGE), "config", name))
