"""The benchmarks that `pointtta eval NAME DATA` runs.

Each is a function `(data: Path, options: Settings) -> list[Table]`; its flags come from the class of `options`.
"""

# name: ("module:function" under pointtta_ros.evaluation, help)
PROTOCOLS: dict[str, tuple[str, str]] = {
    "shapes": ("completion_cases:evaluate", "completion of frozen scans: CD-L1, and the gain of adaptation"),
    "ablation": ("ablation:evaluate", "trains each part of PointMAC in turn, and scores it on frozen scans"),
    "continual": ("continual_gain:evaluate", "what watching some meshes teaches about others of their family"),
}
