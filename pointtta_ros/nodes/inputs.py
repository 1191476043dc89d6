"""Subscriptions that connect to whatever publishes."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from pointtta_ros.nodes.conversion import message_class

STATIC_TF_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def output_qos(depth: int, latched: bool) -> QoSProfile:
    return QoSProfile(
        depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
    )


class Input:
    """Reliable while every publisher is: large best-effort clouds get lost, and a reliable reader hears no other."""

    def __init__(self, node: Node, topic: str, msgtype: str, callback: Callable[[Any], None], depth: int = 1) -> None:
        self._node, self._relative_topic, self._callback, self._depth = node, topic, callback, depth
        self.topic, self.msgtype = node.resolve_topic_name(topic), msgtype
        self._subscription: Any = None
        self.is_advertised = False
        self._policies: tuple[ReliabilityPolicy, DurabilityPolicy] | None = None

    def match(self, reliability: str) -> None:
        """Subscribes, or does so anew if the publishers or the setting now call for other policies."""
        offers = [each.qos_profile for each in self._publishers() if each.topic_type == self.msgtype]
        self.is_advertised = bool(offers)
        if self._policies and not offers and reliability == "auto":
            return
        reliable = reliability == "reliable" or (
            reliability == "auto" and all(each.reliability == ReliabilityPolicy.RELIABLE for each in offers)
        )
        latched = reliable and offers and all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers)
        policies = (
            ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        if policies == self._policies:
            return
        self.close()
        qos = QoSProfile(depth=self._depth, reliability=policies[0], durability=policies[1])
        kind = message_class(self.msgtype)
        self._subscription = self._node.create_subscription(kind, self._relative_topic, self._callback, qos)
        self._policies = policies
        self._node.get_logger().info(f"subscribed to {self.topic}: {', '.join(p.name.lower() for p in policies)}")

    @property
    def is_latched(self) -> bool:
        return DurabilityPolicy.TRANSIENT_LOCAL is (self._policies or (None, None))[1]

    @property
    def is_remapped(self) -> bool:
        return self.topic != self._node.resolve_topic_name(self._relative_topic, only_expand=True)

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._policies = None

    def why_silent(self) -> str:
        """The likely reason that nothing arrives."""
        publishers = self._publishers()
        start = f"no {self.msgtype} on {self.topic}"
        if not publishers:
            topics = self._node.get_topic_names_and_types()
            others = [name for name, types in topics if self.msgtype in types and self._is_foreign(name)]
            return f"{start}: it has no publisher" + (f"; remap to one of {', '.join(others)}" if others else "")
        names = ", ".join(f"{each.node_name} ({each.topic_type})" for each in publishers)
        if all(each.topic_type != self.msgtype for each in publishers):
            return f"{start}: {names} publishes another type; a Livox driver needs xfer_format 0"
        if self._policies and self._policies[0] == ReliabilityPolicy.BEST_EFFORT:
            return f"{start} from {names}: it has stopped, or large best-effort clouds are lost; see config/fastdds.xml"
        if any(each.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for each in publishers):
            return f"{start}: {names} is best effort, which reliability=reliable cannot hear"
        return f"{start}: {names} is silent"

    def _publishers(self) -> list:
        return self._node.get_publishers_info_by_topic(self.topic)

    def _is_foreign(self, topic: str) -> bool:
        return any(each.node_name != self._node.get_name() for each in self._node.get_publishers_info_by_topic(topic))
