"""The benchmarks that `pointtta eval NAME DATA` runs.

Each is a function `(data: Path, options: Settings) -> list[Table]`; its flags come from the class of `options`.
"""

# name: ("module:function" in this package, help)
PROTOCOLS: dict[str, tuple[str, str]] = {
    "shapes": ("completion_cases:evaluate", "completion of frozen scans: CD-L1, and the gain of adaptation"),
    "ablation": ("ablation:evaluate", "trains each part of PointMAC in turn, and scores it on frozen scans"),
    "continual": ("continual_gain:evaluate", "what watching some meshes teaches about others of their family"),
    "livers": ("registration_cases:evaluate", "registration of frozen scans: TRE, gross errors and the gate"),
    "adaptation": ("registration_cases:compare", "the matcher's adaptation methods against each corruption"),
    "p2p": ("liver_sets:evaluate_p2p", "the same table on the P2P in-silico test set"),
    "p2ilreg": ("liver_sets:evaluate_p2ilreg", "the same table on P2ILReg, synthetic and real"),
    "drive-by": ("drive_by:evaluate", "what fusing the views of a simulated drive past some meshes gains"),
    "real-cars": ("kitti_cars:evaluate", "crops of real cars against their track's other frames, and mirroring"),
    "pcn": ("completion_sets:evaluate_pcn", "completion on the PCN set: CD-L1 and F-score"),
    "shapenet55": ("completion_sets:evaluate_shapenet55", "completion on ShapeNet-55: CD-L2 by difficulty"),
    "shapenet34": ("completion_sets:evaluate_shapenet34", "completion on ShapeNet-34 and its 21 unseen classes"),
    "mvp": ("completion_sets:evaluate_mvp", "completion on MVP: CD-L2 and F-score"),
    "kitti": ("completion_sets:evaluate_kitti", "completion of PCN's KITTI cars: fidelity and MMD"),
    "phantom": ("phantom:evaluate", "rigid and elastic error at the markers of a real deformed phantom"),
    "priors": ("elastic_priors:evaluate", "the elastic priors side by side, on a folder of organ meshes"),
    "tracking": ("tracking_runs:evaluate", "simulated laparoscope sequences and sweeps of a folder of organ meshes"),
}
