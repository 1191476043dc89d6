"""Writing a bag in the format that its name says: a rosbag2 folder, one .mcap or .db3 file, or a ROS 1 .bag."""

import contextlib
import functools
import tempfile
from pathlib import Path
from typing import Any, Final

from pointtta_ros.io.bag_reader import BAG_SUFFIXES
from pointtta_ros.io.files import SCRATCH_PREFIX, suffix_of
from pointtta_ros.io.messages import Outgoing, RosbagsBuilder, typestore

ROSBAG2_VERSION: Final = 8  # the last whose metadata Humble reads


class BagWriter(contextlib.AbstractContextManager):
    """`path` is new, or an empty folder. However the block is left, the bag is closed, so a partial result plays."""

    def __init__(self, path: Path, storage: str = ".mcap") -> None:
        from rosbags import rosbag1, rosbag2

        self._stack = contextlib.ExitStack()
        self._connections: dict[str, Any] = {}
        suffix = suffix_of(path, BAG_SUFFIXES)
        self._is_ros1 = suffix == ".bag"
        self._store = _ros1_typestore() if self._is_ros1 else typestore()
        self._build = RosbagsBuilder(self._store)
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = path
        if (suffix and not self._is_ros1) or path.is_dir():  # rosbags writes new folders only; files are moved out
            scratch = tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent if suffix else path)
            folder = Path(self._stack.enter_context(scratch)) / ("bag" if suffix else path.resolve().name)
        plugin = rosbag2.StoragePlugin.SQLITE3 if (suffix or storage) == ".db3" else rosbag2.StoragePlugin.MCAP
        self._writer: Any = (
            rosbag1.Writer(path)
            if self._is_ros1
            else rosbag2.Writer(folder, version=ROSBAG2_VERSION, storage_plugin=plugin)
        )
        self._writer.open()
        if suffix == ".mcap":  # at once: what is written so far can then be read even after a kill
            next(folder.glob("*.mcap")).rename(path)
        elif suffix == ".db3":
            self._stack.callback(next(folder.glob("*.db3")).rename, path)
        elif folder != path:
            self._stack.callback(lambda: [each.rename(path / each.name) for each in list(folder.iterdir())])
        self._stack.callback(self._writer.close)

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def write(self, outgoing: Outgoing, time_ns: int) -> None:
        topic, msgtype = "/" + outgoing.topic.lstrip("/"), outgoing.msgtype
        if topic not in self._connections:
            latched = self._latched() if topic == "/tf_static" else {}
            self._connections[topic] = self._writer.add_connection(topic, msgtype, typestore=self._store, **latched)
        serialize = self._store.serialize_ros1 if self._is_ros1 else self._store.serialize_cdr
        self._writer.write(self._connections[topic], time_ns, serialize(self._build(msgtype, outgoing.fields), msgtype))

    def _latched(self) -> dict[str, Any]:
        from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

        if self._is_ros1:
            return {"latching": 1}
        never = QosTime(9223372036, 854775807)
        policies = QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL
        return {"offered_qos_profiles": [Qos(*policies, never, never, QosLiveliness.AUTOMATIC, never, False)]}


@functools.cache
def _ros1_typestore() -> Any:
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC)
    absent = ("tf2_msgs/msg/TFMessage", "vision_msgs/")
    store.register({name: fields for name, fields in typestore().fielddefs.items() if name.startswith(absent)})
    return store
