from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers.organ_scans import case, error_mm, registrar, specimen

from benchmarks.studies.hazards import hazard_sequence
from benchmarks.studies.tracking_runs import SWEEP_HALF_VIEW, followed, target_errors
from pointtta_ros import InputError
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.registration.locator import Locator
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.simulation import sequences
from pointtta_ros.registration.simulation.sequences import laparoscope_sequence
from pointtta_ros.registration.tracking.sweep import Sweep
from pointtta_ros.registration.verdicts import Cause, Refusal


@cache
def small_views():
    return list(laparoscope_sequence(specimen(), 70, 1, half_view=SWEEP_HALF_VIEW, clutter=False, events=False))


def test_a_sequence_with_a_blackout_and_a_trip_outside(monkeypatch):
    for name, frames in [("EVENT_PERIOD", 25), ("BLACKOUT_FRAMES", 3), ("OUTSIDE_FRAMES", 5)]:
        monkeypatch.setattr(sequences, name, frames)
    run = followed(registrar(), laparoscope_sequence(specimen(), 60))
    assert run["accepted_share"] > 0.9
    assert run["worst_mm"] < 15
    assert run["recovery_frames"] <= 3
    assert run["false_poses"] == 0


def test_a_moving_camera_is_followed_without_lag_or_jitter():
    run = followed(registrar(), laparoscope_sequence(specimen(), 25, bend_m=0.0, clutter=False, rate_hz=10))
    assert run["accepted_share"] == 1
    assert run["worst_mm"] < 0.6


def test_it_searches_after_a_gap_a_time_jump_a_reset_and_a_leap():
    finder, here, there = registrar(), case("view"), case("view", 1)
    assert [finder.track(here.points, stamp_s).source for stamp_s in (5.0, 5.1, 5.1)] == [
        "search",
        "tracked",
        "tracked",
    ]
    assert [finder.track(here.points, stamp_s).source for stamp_s in (9.0, 2.0)] == ["search", "search"]
    finder.reset()
    assert finder.track(here.points, 2.1).source == "search"
    fit = finder.track(there.points, 2.2)
    assert (fit.source, fit.accepted) == ("search", True)
    assert error_mm(fit, there) < 0.2


def test_a_narrow_win_is_checked_again_and_a_sure_one_is_not(monkeypatch):
    finder, points, searches = registrar(), case("view").points, []
    locate = Locator.locate

    def narrowly_at_first(*arguments, **options):
        searches.append(locate(*arguments, **options))
        return replace(searches[-1], margin=1.1) if len(searches) == 1 else searches[-1]

    monkeypatch.setattr(Locator, "locate", narrowly_at_first)
    margins = [finder.track(points, index / 25).margin for index in range(30)]
    assert len(searches) == 2
    assert margins[1] == 1.1 < 2 < margins[-1]


@pytest.mark.parametrize("cause", [Cause.AMBIGUOUS, Cause.NO_MATCH])
def test_a_check_that_refuses_ends_the_lock(monkeypatch, cause):
    finder, points, locate = registrar(), case("view").points, Locator.locate
    assert finder.track(points, 0.0).accepted
    monkeypatch.setattr(Locator, "locate", lambda *given: replace(locate(*given), refusal=Refusal(cause, "no")))
    fits = [finder.track(points, index / 25) for index in range(1, 53)]
    assert [each.accepted for each in fits] == [True] * 49 + [False] * 3
    assert fits[-1].reason == f"{cause.value}: no"


def test_a_slowly_lifted_lobe_is_followed():
    frames = list(hazard_sequence(specimen(), "lift", 60))
    rows = target_errors(finder := registrar(), frames, odometry=False)
    assert max(row.errors_m.max(initial=0) for row in rows) < 0.02
    assert rows[-1].published_share > 0.9
    assert finder.track(frames[-1].points, frames[-1].stamp_s + 0.04).posterior.estimate.hinge


@pytest.mark.parametrize("hazard", ["occluder", "drape"])
def test_what_slowly_takes_the_organs_place_does_not_lead_it_astray(hazard):
    rows = target_errors(registrar(), hazard_sequence(specimen(), hazard, 40), odometry=False)
    assert (rows[0].published_share, rows[-1].published_share) == (1, 0)
    assert max(row.errors_m.max(initial=0) for row in rows) < 0.02


def test_a_frozen_camera_is_refused_once_it_moves_and_until_it_thaws():
    finder, points = registrar(), case("view").points
    moves_m = [0, 0.0005, 0.003, 0]
    fits = [finder.track(points, n / 25, T_world_scan=rigid(np.eye(3), (x, 0, 0))) for n, x in enumerate(moves_m)]
    assert [each.reason.partition(":")[0] for each in fits] == ["", "", "frozen", "frozen"]
    assert finder.track(points[1:], 0.2, T_world_scan=np.eye(4)).accepted


def test_without_odometry_a_repeated_cloud_is_used_and_marked():
    finder, points = registrar(), case("view").points
    fits = [finder.track(each, 0.0) for each in (points, points, points[1:])]
    assert [(each.accepted, each.repeated) for each in fits] == [(True, False), (True, True), (True, False)]


def test_register_does_not_disturb_tracking():
    finder = registrar()
    finder.track(case("view").points, 0.0)
    finder.register(case("view", 1).points)
    assert finder.track(case("view").points, 0.1).source == "tracked"


def test_odometry_carries_the_pose_across_a_leap():
    finder, here, there = registrar(), case("view"), case("view", 1)
    fits = [finder.track(each.points, 0.0, T_world_scan=np.linalg.inv(each.T_scan_model)) for each in (here, there)]
    assert fits[1].source == "tracked"
    assert error_mm(fits[1], there) < 0.2


def test_a_rigid_organ_that_starts_to_bend_is_followed():
    finder, bent = registrar(), case("theatre", 0)
    organ = bent.organ_share == 1
    rest = bent.rest[organ] @ bent.T_scan_model[:3, :3].T + bent.T_scan_model[:3, 3]
    sizes_m = []
    for share in np.linspace(0, 1, 8):
        points = rest + share * (bent.points[organ] - rest)
        sizes_m.append(finder.deform(points, finder.track(points, share)).rms_m)
    assert sizes_m[0] == 0
    assert sizes_m[-1] > 0.3 * bent.deformation_rms_m


@pytest.mark.parametrize("odometry", [False, True])
def test_a_sweep_settles_what_no_view_does_alone(odometry):
    finder, frames = registrar(), small_views()
    for frame in frames:
        fit = finder.track(frame.points, frame.stamp_s, T_world_scan=frame.T_world_scan if odometry else None)
        if fit.accepted:
            break
    assert (fit.accepted, fit.source) == (True, "sweep")
    assert max(error_mm(fit, frame), error_mm(finder.deform(frame.points, fit), frame)) < 20
    assert not finder.register(frame.points).accepted
    drape = np.random.default_rng(0).uniform((-0.03, -0.03, 0.05), (0.03, 0.03, 0.051), (900, 3))
    assert not finder.track(drape, frame.stamp_s + 0.04, T_world_scan=frame.T_world_scan).accepted


def test_a_surface_that_changes_in_place_is_no_sweep():
    sweep, points = Sweep(unit_m := registrar().organ.unit_m), case("view").points
    across = points[:, :1] / points[:, 2:]
    covered = np.where(across < np.quantile(across, 0.4), 0.8 * points, points)
    for index, view in enumerate([points, covered]):
        assert sweep.add(Scan.of(view, np.zeros(3), unit_m), index / 25, np.eye(4)) is None


def test_a_stamp_must_be_a_time():
    with pytest.raises(InputError, match="stamp_s"):
        registrar().track(case("view").points, float("nan"))
