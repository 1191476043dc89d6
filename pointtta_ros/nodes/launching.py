"""What the launch files share. It needs neither torch nor the venv, since `ros2 launch` runs in ROS's own Python."""

import atexit
import posixpath
import shutil
import sys
import tempfile
import typing
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import PackageNotFoundError, get_package_share_directory
from launch import Action, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessIO
from launch.substitutions import TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from pointtta_ros.errors import InputError, did_you_mean
from pointtta_ros.streams.settings import CompletionNodeSettings, RegistrationNodeSettings

PACKAGE = "pointtta_ros"
_INPUTS = ("points", "depth", "camera_info", "mask", "image", "image_info")
_GUIDANCE = ("initial_pose", "landmarks", "swabs", "curve_mask")
TOPICS = {"completion": (*_INPUTS, "detections"), "registration": (*_INPUTS, *_GUIDANCE)}
SETTINGS = {"completion": CompletionNodeSettings.specs(), "registration": RegistrationNodeSettings.specs()}
EMPTY = ('""', "''")  # ros2 launch takes no empty value


def describe(actions: Any, *jobs: str, own: Sequence[DeclareLaunchArgument] = (), **defaults: str) -> LaunchDescription:
    """Declares the file's `own` arguments and those of the jobs, then launches `actions(arguments)`."""
    declared = {each.name: each for each in own} | {
        "namespace": DeclareLaunchArgument("namespace", default_value="", description="Of nodes and topics"),
        "params_file": DeclareLaunchArgument("params_file", default_value="", description="A copy of config/*.yaml"),
        "rviz_frame": DeclareLaunchArgument("rviz_frame", default_value="", description="RViz's fixed frame"),
    }
    for name, text in {"use_sim_time": "Follow /clock", "rviz": "Open RViz"}.items():
        declared[name] = switch(name, text, defaults.get(name, "false"))
    for job in jobs:
        for topic in TOPICS[job]:
            declared[topic] = DeclareLaunchArgument(topic, default_value=topic, description="An input topic")
        for name, spec in SETTINGS[job].items():
            earlier = f"{declared[name].description} " if name in declared else ""
            text = earlier if spec.described in earlier else earlier + spec.described
            declared[name] = DeclareLaunchArgument(name, default_value="", description=text.strip())

    def start(context: Any) -> list[Action]:
        # An including file hands down all its own arguments, so only the command line's can be called mistyped.
        for name in context.launch_configurations if PACKAGE in sys.argv else ():
            if name not in declared and any(each.startswith(f"{name}:=") for each in sys.argv):
                raise InputError(f"unknown launch argument {name!r}{did_you_mean(name, declared)}")
        return actions(context.launch_configurations)

    return LaunchDescription([*declared.values(), OpaqueFunction(function=start)])


def switch(name: str, text: str, default: str) -> DeclareLaunchArgument:
    choices = ["true", "false", "True", "False"]
    return DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)


def is_on(arguments: Mapping[str, str], name: str) -> bool:
    return arguments[name].lower() == "true"


def input_topics(job: str, arguments: Mapping[str, str]) -> dict[str, str]:
    """As with image_transport, a depth topic's calibration is beside it, unless it is named."""
    topics = {name: arguments[name] for name in TOPICS[job]}
    if topics["camera_info"] == "camera_info":
        topics["camera_info"] = posixpath.join(posixpath.dirname(topics["depth"]), "camera_info")
    return topics


def job_actions(job: str, arguments: Mapping[str, str]) -> list[Action]:
    """The job's node, then RViz if it is asked for. The launch ends when the node does."""
    params_file = Path(arguments["params_file"] or _config(f"{job}.yaml")).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run on defaults
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    overrides: dict[str, Any] = {"use_sim_time": True} if is_on(arguments, "use_sim_time") else {}
    shared = {
        "namespace": arguments["namespace"] or None,
        "remappings": [(name, topic) for name, topic in input_topics(job, arguments).items() if topic != name],
    }
    viewers = [_rviz(job, arguments["rviz_frame"], dict(overrides), shared)] if is_on(arguments, "rviz") else []
    for name in filter(arguments.get, {name for specs in SETTINGS.values() for name in specs}):
        if name not in SETTINGS[job]:
            raise InputError(f"{name} is no setting of the {job} node")
        text = "" if arguments[name] in EMPTY else arguments[name]
        if name in ("structures", "attached", "model_curves") and text:
            overrides[name] = ParameterValue(
                [[TextSubstitution(text=each.strip())] for each in text.split(",")],
                value_type=typing.List[str],  # noqa: UP006 (launch knows no other spelling)
            )
        else:  # as text, which the setting reads and checks
            overrides[name] = ParameterValue(text, value_type=str)
    node = Node(
        package=PACKAGE,
        executable=f"{job}_node",
        parameters=[_without(params_file, overrides), overrides],
        output="screen",
        on_exit=Shutdown(reason=f"{job}_node ended"),
        **shared,
    )
    return [node, *viewers]


def _without(params_file: Path, names: Container[str]) -> Path:
    """A copy that does not set those. Given a number and then a text for one name, rcl keeps the number."""

    def strip(node: yaml.Node) -> None:
        if isinstance(node, yaml.MappingNode):
            node.value = [(key, value) for key, value in node.value if key.value not in names or value.id == "mapping"]
            for _, value in node.value:
                strip(value)

    tree: Any = yaml.compose(params_file.read_bytes(), yaml.SafeLoader)
    strip(tree)
    copy = Path(temporary_folder(), params_file.name)
    copy.write_text(yaml.serialize(tree, allow_unicode=True), encoding="utf-8")
    return copy


def _rviz(job: str, fixed_frame: str, parameters: dict[str, Any], shared: dict[str, Any]) -> Action:
    try:
        get_package_share_directory("rviz2")
    except PackageNotFoundError:
        return LogInfo(msg="RViz is missing, so nothing is shown: sudo apt install ros-$ROS_DISTRO-rviz2")
    arguments = ["-d", _config(f"{job}.rviz"), *(["-f", fixed_frame] if fixed_frame else [])]
    return Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=[parameters], **shared)


def reliable_player(topics: Iterable[str]) -> list[str]:
    """Options of `ros2 bag play`. It would offer what was recorded, and most large best-effort clouds get lost."""
    profile = {"history": "keep_last", "depth": 10, "reliability": "reliable", "durability": "volatile"}
    path = Path(temporary_folder(), "qos.yaml")
    path.write_text(yaml.safe_dump({topic: dict(profile) for topic in topics}), encoding="utf-8")
    return ["--qos-profile-overrides-path", str(path)]


def temporary_folder() -> str:
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="pointtta_"), ignore_errors=True)
    return folder


def after_line(process: Action, text: str, actions: list[Action]) -> RegisterEventHandler:
    """Starts `actions` when `process` first logs `text`."""
    waiting = [actions]

    def on_output(event: Any) -> list[Action] | None:
        return waiting.pop() if waiting and text.encode() in event.text else None

    return RegisterEventHandler(OnProcessIO(target_action=process, on_stdout=on_output, on_stderr=on_output))


def _config(name: str) -> str:
    return str(Path(get_package_share_directory(PACKAGE), "config", name))
