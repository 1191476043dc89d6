"""ros2 launch pointtta_ros replay.launch.py bag:=drive points:=/velodyne_points"""

import posixpath
from pathlib import Path

from launch.actions import DeclareLaunchArgument, ExecuteProcess, Shutdown, TimerAction

from pointtta_ros.nodes.dds import large_cloud_environment
from pointtta_ros.nodes.launching import (
    TOPICS,
    after_line,
    describe,
    input_topics,
    is_on,
    job_actions,
    reliable_player,
    switch,
)


def replay(arguments):
    bag = Path(arguments["bag"]).expanduser()
    if not bag.exists():
        raise FileNotFoundError(f"the bag {bag} does not exist")
    has_organ = arguments["mesh"].lower() not in ("", "true", "false")  # completion has a switch of that name
    job = arguments["job"] or ("registration" if has_organ else "completion")
    node, *others = job_actions(job, arguments)
    inputs = [posixpath.join("/", arguments["namespace"], topic) for topic in input_topics(job, arguments).values()]
    command = ["ros2", "bag", "play", str(bag), "--clock", "--rate", arguments["rate"], "--delay", "1"]
    is_watched = any(isinstance(each, ExecuteProcess) for each in others)
    player = ExecuteProcess(
        cmd=[*command, *reliable_player(inputs), *["--loop"] * is_on(arguments, "loop")],
        additional_env=large_cloud_environment(),
        output="screen",
        on_exit=None if is_watched else [TimerAction(period=3.0, actions=[Shutdown(reason="the bag ended")])],
    )
    # Played at once, the bag's first seconds would pass while the node warms up.
    return [after_line(node, "ready on", [player]), node, *others]


def generate_launch_description():
    own = [
        DeclareLaunchArgument("bag", description="A rosbag2 folder or file"),
        DeclareLaunchArgument(
            "job", default_value="", choices=["", *TOPICS], description="Empty: registration if mesh is given"
        ),
        DeclareLaunchArgument("rate", default_value="1.0", description="The speed of playback"),
        switch("loop", "Play again and again", "false"),
    ]
    return describe(replay, *TOPICS, own=own, use_sim_time="true")
