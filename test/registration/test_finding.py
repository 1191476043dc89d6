from pathlib import Path

import numpy as np
import pytest
from helpers.organ_scans import among_clutter, case, error_mm, registrar

from pointtta_ros import Registrar
from pointtta_ros.io.clouds import read_cloud

REAL = Path(__file__).parents[3] / "shared/data/liver/real"


def test_an_organ_that_is_a_fifth_of_the_cloud_is_found_bent_and_followed():
    truth, found = case("view"), registrar()
    points = among_clutter(truth)
    fit = found.register(points)
    assert fit.accepted and error_mm(found.deform(points, fit), truth) < 2
    fits = [found.track(points + np.array([n * 1e-3, 0, 0]), n / 25) for n in range(4)]
    assert [each.source for each in fits] == ["search", "tracked", "tracked", "tracked"]
    assert 2 < error_mm(fits[-1], truth) < 4
    assert not found.track(points[len(truth.points) :], 0.2).accepted


@pytest.mark.parametrize("seed", range(3))
def test_the_clutter_alone_is_refused(seed):
    truth = case("view")
    assert not registrar().register(among_clutter(truth, seed)[len(truth.points) :]).accepted


@pytest.mark.skipif(not REAL.exists(), reason="needs the real scans")
def test_a_skull_in_a_room_gets_the_pose_of_the_cleaned_scan():
    skull = Registrar(REAL / "skull/preop.ply", method="search", device="cpu")
    fits = [skull.register(read_cloud(REAL / f"skull/scan_depth{end}.ply", "mm").points) for end in ("", "_room")]
    assert all(fit.accepted for fit in fits)
    assert np.linalg.norm(np.subtract(*(fit.apply(skull.organ.interior) for fit in fits)), axis=1).mean() < 0.005
    assert not registrar().register(read_cloud(REAL / "heart_stereo.ply", "mm").points).accepted
