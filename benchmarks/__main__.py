"""`python -m benchmarks NAME`, from the repository's root."""

import sys

from benchmarks.timing import command
from pointtta_ros.cli.eval import evaluation_commands
from pointtta_ros.cli.main import run_parser
from pointtta_ros.cli.parser import Parser

STUDIES = {
    "shapes": ("completion_cases:evaluate", "completion of frozen scans: CD-L1, and the gain of adaptation"),
    "tables": ("depth_frames:evaluate", "real depth frames with masks and meshes: surfaces and collision shapes"),
    "backbones": ("backbones:evaluate", "the small network beside the large one, on frozen scans"),
    "ablation": ("ablation:evaluate", "trains each part of PointMAC in turn, and scores it on frozen scans"),
    "continual": ("continual_gain:evaluate", "what watching some meshes teaches about others of their family"),
    "drive-by": ("drive_by:evaluate", "what fusing the views of a simulated drive past some meshes gains"),
    "real-cars": ("kitti_cars:evaluate", "crops of real cars against their track's other frames, and mirroring"),
    "livers": ("registration_cases:evaluate", "registration of frozen scans: TRE, gross errors and the gate"),
    "adaptation": ("registration_cases:compare", "the matcher's adaptation methods against each corruption"),
    "phantom": ("phantom:evaluate", "rigid and elastic error at the markers of a real deformed phantom"),
    "patient": ("patient:evaluate", "a real patient from cloud, ridge and ligament, against the silhouette"),
    "priors": ("elastic_priors:evaluate", "the elastic priors side by side, on a folder of organ meshes"),
    "tracking": ("tracking_runs:evaluate", "simulated laparoscope sequences and sweeps of a folder of organ meshes"),
}


def main(argv: list[str] | None = None) -> int:
    parser = Parser(prog="python -m benchmarks", description="Timing, and accuracy studies.")
    speed = {"speed": ("times every feature beside its peers", command.add_arguments)}
    parser.add_commands("NAME", speed | evaluation_commands("benchmarks.studies", STUDIES))
    return run_parser(parser, argv)


if __name__ == "__main__":
    sys.exit(main())
