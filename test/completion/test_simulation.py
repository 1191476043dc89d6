import numpy as np
import pytest
import torch

from pointtta_ros.completion.model.networks.frames import first_frames, viewed, yawed
from pointtta_ros.completion.simulation import library, remixes
from pointtta_ros.completion.simulation.examples import Examples
from pointtta_ros.completion.simulation.parts import Assembly, area_vectors, block
from pointtta_ros.completion.simulation.shapes import KINDS, procedural_shape
from pointtta_ros.geometry.neighbours import distances


def area(corners):
    return np.linalg.norm(area_vectors(corners), axis=1).sum() / 2


@pytest.mark.parametrize("kind", KINDS)
def test_procedural_shapes_stand_on_the_ground_and_fit_the_face_budget(kind):
    rng = np.random.default_rng(0)
    for _ in range(8):
        corners = procedural_shape(kind, rng)
        assert corners[..., 2].min() == 0
        assert 0.03 < np.ptp(corners, axis=(0, 1)).max() < 13
        assert len(corners) <= library.MAX_FACES


def test_buried_faces_are_left_out():
    parts = Assembly()
    parts.box((0, 0, 0), (1, 1, 1))
    parts.box((0, 0, 1), (1, 1, 2))
    assert area(parts.surface()) == pytest.approx(10)


def test_cutting_keeps_exactly_the_area_below():
    cut = remixes.below(block((0, 0, 0), (1, 1, 1)), 2, 0.3)
    assert area(cut) == pytest.approx(1 + 4 * 0.3)
    assert cut[..., 2].max() == pytest.approx(0.3)


@pytest.fixture(scope="module")
def examples():
    torch.manual_seed(0)
    return Examples(library.procedural_entries(12, 1.0, np.random.default_rng(0)), torch.device("cpu"))(8)


def test_scans_lie_on_the_true_surface(examples):
    scans, truth = examples
    assert truth.usable.sum() >= 6
    assert distances(scans.points, truth.points).median(1).values[truth.usable > 0].max() < 0.012
    assert scans.fused.sum() == 1


@pytest.mark.parametrize("boxed", [0, 1])
def test_the_network_sees_the_same_after_a_turn_a_shift_and_a_change_of_units(examples, boxed):
    scans = examples[0]._replace(boxed=examples[0].boxed * boxed)
    yaw = torch.full((8,), 2.0)

    def moved(points):
        return yawed(points, yaw) * 3 + 5

    box = torch.cat([moved(scans.box[:, None, :3])[:, 0], scans.box[:, 3:6] * 3, scans.box[:, 6:] + 2], 1)
    eye, support_z = moved(scans.eye[:, None])[:, 0], scans.support_z * 3 + 5
    other = scans._replace(points=moved(scans.points), eye=eye, box=box, support_z=support_z)
    for a, b in zip(viewed(scans, first_frames(scans)), viewed(other, first_frames(other)), strict=True):
        torch.testing.assert_close(a, b, atol=2e-3, rtol=1e-3)


def test_a_folded_shape_is_its_own_mirror_image():
    rng = np.random.default_rng(1)
    points = torch.tensor(remixes.folded(procedural_shape("gadget", rng), rng).reshape(1, -1, 3), dtype=torch.float32)
    gaps = [distances(points * torch.tensor(signs), points).max() for signs in [(-1, 1, 1), (1, -1, 1)]]
    assert min(gaps) < 1e-5


def test_twin_parts_change_together():
    legs = [block((x - 0.05, -0.05, -0.5), (x + 0.05, 0.05, 0.3)) for x in (-0.4, 0.4)]
    parts = [block((-0.5, -0.3, 0.3), (0.5, 0.3, 0.5)), *legs]
    table = remixes.Original.of(np.concatenate(parts), np.repeat(np.arange(3), len(parts[0])))
    assert [len(twins) for twins in table.kinds] == [1, 2]
    rng, areas = np.random.default_rng(0), set()
    for _ in range(10):
        corners = remixes.refitted(table, [table], rng)
        assert area(remixes.below(corners, 0, 0.0)) == pytest.approx(area(corners) / 2)
        areas.add(round(area(corners), 3))
    assert len(areas) > 3
