"""ros2 launch pointtta_ros replay.launch.py bag:=drive points:=/velodyne_points"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, Shutdown, TimerAction

from pointtta_ros.nodes.launching import TOPICS, after_line, describe, is_on, job_actions, switch


def replay(arguments):
    bag = Path(arguments["bag"]).expanduser()
    if not bag.exists():
        raise FileNotFoundError(f"the bag {bag} does not exist")
    job = arguments["job"] or ("registration" if arguments["mesh"] else "completion")
    node, *viewers = job_actions(job, arguments)
    command = ["ros2", "bag", "play", str(bag), "--clock", "--rate", arguments["rate"], "--delay", "1"]
    player = ExecuteProcess(
        cmd=[*command, "--loop"] if is_on(arguments, "loop") else command,
        output="screen",
        on_exit=None if viewers else [TimerAction(period=3.0, actions=[Shutdown(reason="the bag ended")])],
    )
    # Played at once, the bag's first seconds would pass while the node warms up.
    return [after_line(node, "ready on", [player]), node, *viewers]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A rosbag2 folder or file"),
            DeclareLaunchArgument(
                "job", default_value="", choices=["", *TOPICS], description="Empty: registration if mesh is given"
            ),
            DeclareLaunchArgument("rate", default_value="1.0", description="The speed of playback"),
            switch("loop", "Play again and again", "false"),
            *describe(replay, *TOPICS, use_sim_time="true").entities,
        ]
    )
