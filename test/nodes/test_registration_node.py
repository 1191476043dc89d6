import numpy as np
import pytest
from helpers.driving import ERROR, OK, WARN, Client
from helpers.messages import camera_info, cloud, image, ns, picked
from helpers.streaming import flat_patch, make_theatre

from benchmarks.nodes.timing import time_node
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.landmarks import read_landmarks
from pointtta_ros.io.markups import write_markups
from pointtta_ros.io.messages import stamp_ns
from pointtta_ros.io.pointcloud2 import POINT_CLOUD


@pytest.fixture(scope="module")
def theatre(tmp_path_factory):
    return make_theatre(tmp_path_factory.mktemp("theatre"))


def test_under_a_lifecycle_manager_from_a_wrong_mesh_to_shutdown(theatre):
    with Client(
        "registration", theatre.settings | {"autostart": False, "mesh": "missing.stl", "stale_after_s": 600}
    ) as node:
        assert node.lifecycle_state == "unconfigured"
        assert not node.transition("activate")
        assert not node.transition("configure")
        assert node.wait_for_reason("missing.stl")["level"] == ERROR
        assert node.set("mesh", theatre.settings["mesh"]).successful
        assert node.transition("configure")
        assert node.node.count_subscribers("/points") == 0
        assert node.transition("activate")

        node.publish(camera_info(64, 48, 30.0))
        node.publish(image(np.zeros((48, 64, 3), np.uint8), 1.0))
        status = node.send(cloud(theatre.points, 1.0))
        assert (status["level"], status["state"]) == (OK, "tracking")
        assert theatre.error_m(node.wait_for_stamp("pose", ns(1)).message.pose.pose) < 0.002
        assert node.wait_for_stamp("overlay", ns(1)).message.data.tobytes().strip(b"\0")
        assert all(node.wait_for_stamp(topic, ns(1)) for topic in ("registered", "structures", "targets"))
        assert len(node.wait(lambda: node.heard["markers"])[0].message.markers[1].points) > 1000

        status = node.send(cloud(flat_patch(), 1.1))
        assert (status["level"], status["state"]) == (WARN, "refused")
        assert status["reason"]
        for stamp_s in (1.2, 1.2, 1.3):
            node.send(cloud(theatre.points, stamp_s))
        node.wait(lambda: len(node.heard["/tf"]) >= 3)
        organs = [each.message.transforms[0] for each in node.heard["/tf"]]
        assert [stamp_ns(each.header) for each in organs] == [ns(1.0), ns(1.2), ns(1.3)]
        assert {(each.header.frame_id, each.child_frame_id) for each in organs} == {("sensor", "liver")}
        assert max(theatre.error_m(each.transform) for each in organs) < 0.002

        assert node.transition("deactivate")
        node.wait(lambda: node.node.count_subscribers("/points") == 0)
        assert node.transition("cleanup")
        assert "not configured" in node.trigger("reset").message
        assert all(map(node.transition, ["configure", "activate"]))
        node.connect("points", POINT_CLOUD)
        assert theatre.error_m(node.answer("pose", theatre.points).pose.pose) < 0.002
        assert node.transition("active_shutdown")
        assert node.lifecycle_state == "finalized"
        assert "Traceback" not in node.log
    assert node.process.returncode == 0


def test_the_benchmark_times_only_answered_clouds(theatre):
    times = time_node("registration", [theatre.points, flat_patch(), theatre.points], **theatre.settings)
    assert len(times.answer_s) == 2
    assert (times.overhead_s > 0).all()
    assert times.memory_mb < 2000


def test_picked_landmarks_guide_it_and_export_writes_for_slicer(theatre, tmp_path):
    write_markups(tmp_path / "model.mrk.json", "abcd", marks := theatre.vertices[::800])
    settings = {"model_landmarks": str(tmp_path / "model.mrk.json"), "export_dir": str(tmp_path / "out")}
    with Client("registration", theatre.settings | settings) as node:
        assert "no cloud" in node.trigger("export").message
        node.publish(picked(transformed(theatre.T_scan_model, marks + np.array([0.04, 0, 0]))))
        stamps_s = iter(np.arange(1, 100.0))
        node.wait(lambda: "contradicted" in node.send(cloud(theatre.points, next(stamps_s)))["reason"])
        assert "refused" in node.trigger("export").message
        assert node.send(cloud(theatre.points, next(stamps_s)))["state"] == "tracking"
        assert node.trigger("export").success
    (folder,) = (tmp_path / "out").iterdir()
    tumour = dict(read_landmarks(folder / "targets.mrk.json"))["left tumour"]
    assert np.linalg.norm(tumour - transformed(theatre.T_scan_model, theatre.tumour)) < 0.002
    assert {each.name for each in folder.iterdir()} > {"organ.ply", "1_left_tumour.ply", "pose.tfm", "deformation.nrrd"}
