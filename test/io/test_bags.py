import contextlib
import shutil
import sqlite3

import numpy as np
import pytest
import yaml
from helpers.bags import on, read_bag, write_bag
from helpers.messages import cloud, detections, tf
from mcap.writer import Writer as McapWriter
from rosbags import rosbag2
from rosbags.rosbag2.enums import CompressionFormat, CompressionMode

from pointtta_ros.errors import InputError
from pointtta_ros.io.bag_reader import Bag
from pointtta_ros.io.bag_writer import BagWriter
from pointtta_ros.io.messages import Outgoing, RosbagsBuilder, typestore
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode

POINTS = np.random.default_rng(0).normal(size=(12, 500, 3)).astype(np.float32)
CLOUDS = [(1.0 + index, cloud(points, 1.0 + index)) for index, points in enumerate(POINTS)]


def clouds_in(path):
    with Bag(path) as bag:
        topic = bag.find("", [POINT_CLOUD], "--topic")
        found = [decode(bag.message(record)).points for record in bag.records([topic])]
        assert bag.topics[topic].count == len(found)
    return found


def compressed(path, plugin, mode):
    writer, store = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[plugin]), typestore()
    writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/points", POINT_CLOUD, typestore=store)
        for time_s, outgoing in CLOUDS:
            message = RosbagsBuilder(store)(POINT_CLOUD, outgoing.fields)
            writer.write(connection, int(time_s * 1e9), store.serialize_cdr(message, POINT_CLOUD))
    return path


@pytest.mark.parametrize("name", ["bag", "a.mcap", "a.db3", "a.bag", "A.MCAP"])
def test_what_is_written_reads_back(tmp_path, name):
    extra = [(0.5, tf("base_link", "sensor", np.eye(4))), (1.0, detections([np.eye(4)], [(1, 2, 3)]))]
    path = write_bag(tmp_path / name, CLOUDS + extra)
    np.testing.assert_array_equal(clouds_in(path), POINTS)
    topics = read_bag(path)
    assert topics["/detections"][0].detections[0].bbox.size.z == 3
    assert topics["/tf_static"][0].transforms[0].child_frame_id == "sensor"
    assert list(tmp_path.iterdir()) == [path]


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path):
    inode = tmp_path.stat().st_ino
    np.testing.assert_array_equal(clouds_in(write_bag(tmp_path, CLOUDS)), POINTS)
    assert (tmp_path.stat().st_ino, len(list(tmp_path.iterdir()))) == (inode, 2)


def test_static_transforms_are_latched_for_late_subscribers(tmp_path):
    write_bag(tmp_path / "bag", [(0.5, tf("base_link", "sensor", np.eye(4)))])
    with rosbag2.Reader(tmp_path / "bag") as reader:
        assert reader.connections[0].ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"


@pytest.mark.parametrize("with_metadata", [True, False])
@pytest.mark.parametrize(
    ("plugin", "mode"),
    [("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE"), ("MCAP", "FILE"), ("MCAP", "MESSAGE"), ("MCAP", "STORAGE")],
)
def test_zstd_of_file_message_and_chunk(tmp_path, plugin, mode, with_metadata):
    path = compressed(tmp_path / "bag", plugin, mode)
    if not with_metadata:
        (path / "metadata.yaml").unlink()
    before = sorted(tmp_path.rglob("*"))
    with Bag(path):
        assert sorted(tmp_path.rglob("*")) == before
    np.testing.assert_array_equal(clouds_in(path), POINTS)


@pytest.mark.parametrize("suffix", [".mcap", ".db3", ".bag"])
def test_split_files_play_in_the_order_of_their_numbers(tmp_path, suffix):
    for index, each in enumerate(CLOUDS):
        write_bag(tmp_path / f"bag_{index}{suffix}", [each])
    np.testing.assert_array_equal(clouds_in(tmp_path), POINTS)


def test_a_part_that_the_metadata_lists_must_be_there(tmp_path):
    path = write_bag(tmp_path / "bag", CLOUDS)
    metadata = yaml.safe_load((path / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"].append("bag/bag_1.mcap")
    (path / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    with pytest.raises(InputError, match=r"bag_1\.mcap: no such file"):
        Bag(path / "metadata.yaml")


def test_humble_bags_hold_no_definitions(tmp_path):
    source = write_bag(tmp_path / "new.db3", [*CLOUDS, (1.0, detections([np.eye(4)], [(1, 2, 3)]))])
    database = sqlite3.connect(tmp_path / "humble.db3")
    database.executescript(
        f"""ATTACH '{source}' AS new;
        CREATE TABLE schema AS SELECT 3 AS schema_version, 'humble' AS ros_distro;
        CREATE TABLE topics AS SELECT id, name, type, serialization_format, offered_qos_profiles FROM new.topics;
        CREATE TABLE messages AS SELECT * FROM new.messages;"""
    )
    database.close()
    np.testing.assert_array_equal(clouds_in(tmp_path / "humble.db3"), POINTS)
    assert read_bag(tmp_path / "humble.db3")["/detections"][0].detections[0].bbox.size.y == 2


def as_ros1_mcap(folder):
    with Bag(write_bag(folder / "a.bag", CLOUDS)) as bag, (folder / "a.mcap").open("wb") as file:
        writer = McapWriter(file, chunk_size=1000)
        writer.start("ros1")
        schema = writer.register_schema("sensor_msgs/PointCloud2", "ros1msg", bag.topics["/points"].definition.encode())
        channel = writer.register_channel("/points", "ros1", schema)
        for record in bag.records(["/points"]):
            writer.add_message(channel, record.time_ns, bytes(record.data), record.time_ns)
        writer.finish()
    return folder / "a.mcap"


def test_mcap_with_the_ros1_profile(tmp_path):
    np.testing.assert_array_equal(clouds_in(as_ros1_mcap(tmp_path)), POINTS)


def test_a_recording_cut_short_gives_what_it_holds_and_says_so(tmp_path, caplog):
    path = as_ros1_mcap(tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    found = clouds_in(path)
    assert 4 <= len(found) < 12
    np.testing.assert_array_equal(found, POINTS[: len(found)])
    assert "cut short" in caplog.text


@pytest.mark.parametrize("name", ["bag", "a.mcap", "a.db3", "a.bag"])
def test_an_interrupted_writer_leaves_a_whole_bag(tmp_path, name):
    with pytest.raises(KeyboardInterrupt), BagWriter(tmp_path / name) as bag:
        bag.write(CLOUDS[0][1], 10**9)
        raise KeyboardInterrupt
    assert len(clouds_in(tmp_path / name)) == 1


def test_an_unclear_topic_lists_the_choices(tmp_path):
    path = write_bag(tmp_path / "bag", [(1, on("/left/points", CLOUDS[0][1])), (2, on("/right/points", CLOUDS[1][1]))])
    with Bag(path) as bag:
        with pytest.raises(InputError, match=r"several.*--topic with one of /left/points \(1 messages\), /right"):
            bag.find("", [POINT_CLOUD], "--topic")
        with pytest.raises(InputError, match=r"no PointCloud2 topic /rigt/points.*one of /right/points"):
            bag.find("/rigt/points", [POINT_CLOUD], "--topic")
        assert bag.find("right/points", [POINT_CLOUD], "--topic") == "/right/points"


def test_a_bag_without_clouds_lists_its_topics(tmp_path):
    path = write_bag(tmp_path / "bag", [(1, Outgoing("/scan", "sensor_msgs/msg/LaserScan", {}))])
    with pytest.raises(InputError, match=r"no PointCloud2 messages.*/scan \(sensor_msgs/msg/LaserScan\)"):
        clouds_in(path)


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.mcap.zstd"])
@pytest.mark.parametrize("content", [b"", b"not a bag at all, whatever its name may say" * 9])
def test_what_is_no_bag_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        Bag(tmp_path / name)


def test_a_storage_file_reads_apart_from_its_folder(tmp_path):
    path = write_bag(tmp_path / "bag", CLOUDS, ".db3")
    np.testing.assert_array_equal(clouds_in(shutil.copy(path / "bag.db3", tmp_path / "renamed.db3")), POINTS)


def test_messages_left_in_sqlites_journal_are_read_and_the_bag_is_not_touched(tmp_path):
    live = write_bag(tmp_path / "live.db3", [(time_s, cloud(np.ones((9, 3)), time_s)) for time_s in (1, 2, 3, 4)])
    (killed := tmp_path / "killed").mkdir()
    with contextlib.closing(sqlite3.connect(live)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("INSERT INTO messages SELECT NULL, topic_id, timestamp + 4000000000, data FROM messages")
        database.commit()
        for file in tmp_path.glob("live.db3*"):
            shutil.copy(file, killed)
    before = {file: file.read_bytes() for file in killed.iterdir()}
    assert len(read_bag(killed)["/points"]) == 8
    assert {file: file.read_bytes() for file in killed.iterdir()} == before


@pytest.mark.parametrize("storage", [".mcap", ".db3"])
def test_only_the_last_split_may_be_empty(tmp_path, caplog, storage):
    write_bag(tmp_path / f"r_1{storage}", [(1, cloud(np.ones((9, 3))))])
    (tmp_path / f"r_2{storage}").touch()
    assert len(read_bag(tmp_path)["/points"]) == 1
    assert f"r_2{storage} is empty" in caplog.text
    (tmp_path / f"r_0{storage}").touch()
    with pytest.raises(InputError, match=r"r_0.*empty"):
        read_bag(tmp_path)
