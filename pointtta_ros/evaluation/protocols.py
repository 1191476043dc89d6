"""The benchmarks that `pointtta eval NAME DATA` runs.

Each is a function `(data: Path, options: Settings) -> list[Table]`; its flags come from the class of `options`.
"""

# name: ("module:function" under pointtta_ros.evaluation, help)
PROTOCOLS: dict[str, tuple[str, str]] = {}
