import numpy as np
import pytest
import torch

from pointtta_ros import Completer, InputError
from pointtta_ros.cli.main import main
from pointtta_ros.completion.boxes import box_pose, inside_box
from pointtta_ros.completion.results import CATEGORIES
from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.simulation.worlds.catalogue import Catalogue
from pointtta_ros.completion.simulation.worlds.scans import SETTINGS, random_scan
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.learning.checkpoints import SHIPPED


@pytest.mark.parametrize("setting", SETTINGS)
def test_simulated_points_lie_in_their_bodies_boxes(setting):
    scan = random_scan(np.random.default_rng(3), Catalogue(), setting)
    inside = [
        inside_box(
            scan.points[scan.bodies == body], inverse(box_pose(box)) @ scan.T_world_sensor, 0.6 * box[3:6] + 0.02
        )
        for body, box in enumerate(scan.boxes)
        if scan.kinds[body] in CATEGORIES
    ]
    assert np.concatenate(inside).mean() > 0.95


def test_training_changes_all_three_networks_and_its_result_is_used(tmp_path, table):
    output = tmp_path / "scene.safetensors"
    assert main(["train", "scene", "-o", str(output), "--scans", "2", "--max-steps", "2", "--batch", "2"]) == 0
    before, after = SceneNetworks.load().state_dict(), SceneNetworks.load(output).state_dict()
    assert {name.partition(".")[0] for name in after if not torch.equal(after[name], before[name])} == {
        "layout",
        "graph",
        "judge",
    }
    scores = [
        [each.score for each in Completer(device="cpu", steps=0, scene_weights=path).complete_scene(table.points)]
        for path in ("", output)
    ]
    assert scores[0] != scores[1]


def test_other_weights_are_refused_by_name():
    with pytest.raises(InputError, match="not a scene checkpoint"):
        Completer(device="cpu", scene_weights=SHIPPED / "registration.safetensors")
