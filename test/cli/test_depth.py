"""Depth images and masks from PNG files and from bags, and Livox's bags."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers.bags import on, read_bag, write_bag
from helpers.messages import calibration, picture
from PIL import Image
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pointtta_ros.completion.simulation.scenes import table_top
from pointtta_ros.io import livox
from pointtta_ros.io.clouds import read_cloud, write_cloud
from pointtta_ros.io.images import read_image
from pointtta_ros.io.messages import RosbagsBuilder, header
from pointtta_ros.io.pointcloud2 import decode

QUICK = "--steps 0 --device cpu --large-for none"
PALETTE = np.array([(0, 0, 0), (200, 30, 10), (20, 40, 220)], np.uint8)


@pytest.fixture(scope="module")
def scene():
    frame = table_top(objects=2, points=19_200).frame(0)
    return frame, *frame.images(19_200)


@pytest.fixture
def flags(scene, pointtta):
    _, depth, mask, K = scene
    for name, pixels in (("depth", depth), ("mask", mask), ("rgb", PALETTE[mask])):
        Image.fromarray(pixels).save(f"{name}.png")
    return f"--intrinsics {K[0, 0]} {K[1, 1]} {K[0, 2]} {K[1, 2]} {QUICK}"


def assert_found(path, frame, labels=(1, 2)):
    found = {each["label"]: each["box"][:3] for each in json.loads(Path(path).read_text())["frames"][0]["objects"]}
    np.testing.assert_allclose([found[label] for label in labels], frame.boxes[:, :3], atol=0.02)


def test_png_files_give_labelled_coloured_objects(pointtta, scene, flags):
    assert pointtta(f"complete depth.png {flags} --mask mask.png --image rgb.png -o a.json -o a.ply -o a.pcd")[0] == 0
    assert_found("a.json", scene[0])
    ply, pcd = read_cloud("a.ply", colour=True), read_cloud("a.pcd", colour=True)
    np.testing.assert_array_equal(
        np.c_[ply.fields["red"], ply.fields["green"], ply.fields["blue"]], PALETTE[ply.fields["label"]]
    )
    np.testing.assert_array_equal(ply.fields["rgb"], pcd.fields["rgb"])


def test_a_clouds_colour_is_kept(pointtta, scene):
    frame = scene[0]
    write_cloud("scan.ply", frame.points, dict(zip(("red", "green", "blue"), PALETTE[frame.labels + 1].T, strict=True)))
    assert pointtta(f"complete scan.ply {QUICK} -o a.mcap")[0] == 0
    completed, unexplained = (
        decode(read_bag("a.mcap")[name][0], colour=True) for name in ("/completed", "/unexplained")
    )
    assert np.isin(completed.fields["rgb"], (0xC81E0A, 0x1428DC)).mean() > 0.97
    assert np.median(unexplained.fields["rgb"]) == 0


@pytest.mark.parametrize("mode", ["P", "I;16", "RGB", "RGBA", "1"])
def test_masks_as_tools_save_them_part_the_same_pixels(scene, tmp_path, mode):
    mask = (scene[2] > 0).astype(np.uint8) if mode == "1" else scene[2]
    saved = {
        "I;16": mask.astype(np.uint16) * 1000,
        "RGB": PALETTE[mask],
        "RGBA": np.dstack([PALETTE[mask] | 1, 255 * (mask > 0).astype(np.uint8)]),
        "1": mask > 0,
    }
    image = Image.fromarray(saved.get(mode, mask))
    if mode == "P":
        image.putpalette([255, 255, 255, 9, 9, 9, 9, 9, 9])
    image.save(tmp_path / "mask.png")
    pixels = np.atleast_3d(read_image(tmp_path / "mask.png", "mask"))
    assert np.array_equal(pixels.any(2), mask > 0) and len(np.unique(pixels[mask > 0], axis=0)) == mask.max()


def test_folders_pair_by_name_and_no_mask_is_replaced(pointtta, scene, flags):
    for kind in ("depth", "mask"):
        Path(kind).mkdir()
        for stem in ("1", "2", "3")[: 3 - (kind == "mask")]:
            Path(kind, f"{stem}.png").write_bytes(Path(f"{kind}.png").read_bytes())
    assert pointtta(f"complete depth {flags} --mask mask -o out")[0] == 0
    assert sorted(each.name for each in Path("out").iterdir()) == ["1.ply", "2.ply"]
    code, printed = pointtta(f"complete depth {flags} --mask mask -o mask/1.png --overwrite")
    assert code == 2 and "an input" in printed


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("depth.png", "--intrinsics"),
        ("rgb.png FLAGS", "16 bits"),
        ("depth.png FLAGS --mask small.png", "differ in size"),
        ("depth.png FLAGS --mask absent.png", "no such file"),
        ("depth.png --intrinsics 150 150 320 240", "do not suit an image of 160 x 120"),
        ("depth.png FLAGS --label-field label", "give a mask"),
    ],
)
def test_bad_images_are_named(pointtta, flags, line, reason):
    Image.new("L", (80, 60)).save("small.png")
    code, printed = pointtta(f"complete {line.replace('FLAGS', flags)} -o a.npy")
    assert code == 2 and reason in printed and not Path("a.npy").exists()


def test_a_bags_depth_is_found_and_paired_with_late_masks(pointtta, scene):
    frame, depth, mask, K = scene
    messages = [(1.01, on("/camera/depth/camera_info", calibration(K, depth.shape)))]
    for stamp_s in (1.0, 1.1, 1.2):
        messages += [
            (stamp_s, picture("/camera/depth/image", depth, stamp_s)),
            (stamp_s, picture("/colour", PALETTE[mask])),
        ]
        messages += [(stamp_s + 0.15, picture("/yolo/mask", mask, stamp_s))] * (stamp_s != 1.1)
    write_bag(Path("bag"), messages)
    assert pointtta(f"complete bag --mask-topic /yolo/mask {QUICK} -o a.json")[0] == 0
    assert_found("a.json", frame)
    assert [each["state"] for each in json.loads(Path("a.json").read_text())["frames"]] == ["ok", "skipped", "ok"]


@pytest.mark.parametrize("has_definition", [True, False])
def test_a_livox_bag_is_read(pointtta, scene, has_definition):
    frame, msgtype, store = scene[0], "livox_ros_driver2/msg/CustomMsg", get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(livox.definition(msgtype), msgtype))
    rows = [*zip(frame.points.tolist(), (frame.labels + 1).tolist(), strict=True), ((0.0, 0.0, 0.0), 1)]
    points = [{"x": x, "y": y, "z": z, "tag": tag} for (x, y, z), tag in rows]
    message = RosbagsBuilder(store)(msgtype, {"header": header("livox", 10**9), "points": points})
    with rosbag2.Writer("bag", version=8) as bag:
        bag.write(
            bag.add_connection("/livox/lidar", msgtype, typestore=store), 10**9, store.serialize_cdr(message, msgtype)
        )
        if not has_definition:
            bag.storage.cursor.execute("DELETE FROM message_definitions")
    assert pointtta(f"complete bag --label-field tag {QUICK} -o a.json")[0] == 0
    assert_found("a.json", frame)
