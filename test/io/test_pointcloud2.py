import numpy as np
import pytest
from helpers.messages import changed, cloud, received
from hypothesis import given
from hypothesis import strategies as st

from pointtta_ros.errors import InputError
from pointtta_ros.io.pointcloud2 import decode

DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
XYZ = {"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8)}
OUSTER = {"t": ("u4", 20), "reflectivity": ("u2", 24), "ring": ("u2", 26), "ambient": ("u2", 28), "range": ("u4", 32)}
# Other fields, point_step, rows, and how the driver marks a missing point.
DRIVERS = {
    "ouster": ({"intensity": ("f4", 16), **OUSTER}, 48, 4, np.nan),
    "old ouster": ({"intensity": ("f4", 16), **OUSTER}, 48, 4, 0),
    "velodyne": ({"intensity": ("f4", 12), "ring": ("u2", 16), "time": ("f4", 18)}, 22, 4, np.nan),
    "livox": ({"intensity": ("f4", 12), "tag": ("u1", 16), "line": ("u1", 17), "timestamp": ("f8", 18)}, 26, 1, 0),
    "hesai": ({"intensity": ("f4", 12), "ring": ("u2", 16), "timestamp": ("f8", 18)}, 26, 1, 0),
    "realsense": ({"rgb": ("f4", 16)}, 20, 4, 0),
    "realsense untextured": ({}, 16, 1, 0),
    "zed": ({"rgb": ("f4", 12)}, 16, 4, (np.nan, np.inf, -np.inf)),
    "stereo_image_proc": ({"rgb": ("f4", 16)}, 32, 4, np.nan),
    "stereo_image_proc without colour": ({}, 16, 4, np.nan),
    "stereo_image_proc unpadded": ({"rgb": ("f4", 12)}, 16, 4, np.nan),
    "stereo_image_proc bare": ({}, 12, 4, np.nan),
    "pcl": ({"intensity": ("f4", 16)}, 32, 1, np.nan),
}
POINTS = np.random.default_rng(0).normal(size=(24, 3)).astype(np.float32)


def packed(columns, layout, point_step, height=1, row_padding=0, order="<"):
    """Packs byte by byte, with all padding bits set, which as a float is NaN."""
    width = len(columns["x"]) // height
    rows = np.full((height, width * point_step + row_padding), 255, np.uint8)
    for name, values in columns.items():
        code, offset = layout[name]
        for index, value in enumerate(values):
            raw, start = np.array(value, order + code).tobytes(), index % width * point_step + offset
            rows[index // width, start : start + len(raw)] = list(raw)
    fields = [
        {"name": name, "offset": at, "datatype": DATATYPES[code], "count": 1} for name, (code, at) in layout.items()
    ]
    shape = {"height": height, "width": width, "point_step": point_step, "row_step": rows.shape[1]}
    return changed(cloud(POINTS), fields=fields, data=rows.ravel(), is_bigendian=order == ">", is_dense=True, **shape)


def axes(points):
    return dict(zip("xyz", points.T, strict=True))


@pytest.mark.parametrize("driver", DRIVERS)
def test_reads_each_drivers_layout_and_drops_its_invalid_points(driver):
    others, point_step, height, missing = DRIVERS[driver]
    points, valid = POINTS.copy(), np.arange(24) % 5 != 0
    points[~valid] = missing
    numbers = {name: np.arange(24) for name in others if name != "rgb"}  # rgb stays all ones: a NaN
    decoded = decode(received(packed(axes(points) | numbers, XYZ | others, point_step, height)), numbers)
    np.testing.assert_array_equal(decoded.points, POINTS[valid])
    assert all(decoded.fields[name].tolist() == np.flatnonzero(valid).tolist() for name in numbers)


@given(st.data())
def test_any_order_type_padding_and_byte_order_decodes_exactly(data):
    codes = {name: data.draw(st.sampled_from(["f4", "f8"])) for name in "xyz"}
    codes["label"] = data.draw(st.sampled_from(list(DATATYPES)))
    layout, offset = {}, 0
    for name in data.draw(st.permutations(list(codes))):
        offset += data.draw(st.integers(0, 5))
        layout[name] = codes[name], offset
        offset += int(codes[name][1])
    point_step, height = offset + data.draw(st.integers(0, 9)), data.draw(st.sampled_from([1, 2, 3, 24]))
    row_padding, order = data.draw(st.integers(0, 17)), data.draw(st.sampled_from("<>"))
    message = received(packed(axes(POINTS) | {"label": range(24)}, layout, point_step, height, row_padding, order))
    before = bytes(message.data)
    decoded = decode(message, ["label"])
    np.testing.assert_array_equal(decoded.points, POINTS)
    assert decoded.fields["label"].tolist() == list(range(24))
    assert decoded.fields["label"].dtype.isnative
    assert bytes(message.data) == before


@given(
    st.fixed_dictionaries({name: st.integers(0, 40) for name in ("height", "width", "point_step", "row_step")}),
    st.lists(st.tuples(st.integers(0, 20), st.sampled_from([0, 2, 7, 7, 7, 8, 99])), min_size=3, max_size=3),
    st.binary(max_size=600),
)
def test_garbage_gives_finite_points_or_a_reason(shape, described, content):
    fields = [{"name": name, "offset": at, "datatype": kind} for name, (at, kind) in zip("xyz", described, strict=True)]
    message = received(changed(cloud(POINTS), fields=fields, data=np.frombuffer(content, np.uint8), **shape))
    try:
        assert np.isfinite(decode(message).points).all()
    except InputError as error:
        assert str(error)


@pytest.mark.parametrize("row_step", [0, 24 * 12])
def test_a_row_step_that_is_zero_or_stale_is_derived(row_step):
    message = changed(packed(axes(POINTS), XYZ, 12, height=4), row_step=row_step)
    np.testing.assert_array_equal(decode(received(message)).points, POINTS)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (cloud(POINTS[:0]), "empty"),
        (changed(cloud(POINTS), data=np.zeros(100, np.uint8)), "truncated"),
        (cloud(POINTS * np.nan), "NaN"),
        (cloud(POINTS * 0), "zero"),
        (changed(cloud(POINTS), fields=cloud(POINTS).fields["fields"][:2]), "no field 'z'; its fields are: x, y"),
        (changed(cloud(POINTS), point_step=8), "outside point_step"),
        (changed(cloud(POINTS), width=2**31, height=2**31), "over the limit"),
        (packed(axes(POINTS), XYZ | {"z": ("i4", 8)}, 12), "float32 or float64"),
    ],
)
def test_bad_clouds_are_refused_with_the_reason(message, reason):
    with pytest.raises(InputError, match=reason):
        decode(received(message))


def test_encoding_keeps_fields_header_and_map_coordinates():
    far = POINTS + np.array([4e5, 5e6, 0])
    decoded = decode(received(cloud(far, 12.5, "/map", id=np.arange(24), seen=POINTS[:, 0] > 0)), ["id", "seen"])
    np.testing.assert_array_equal(decoded.points, far)
    assert (decoded.frame_id, decoded.stamp_s) == ("map", 12.5)
    assert decoded.fields["id"].tolist() == list(range(24))
    np.testing.assert_array_equal(decoded.fields["seen"], POINTS[:, 0] > 0)
    assert cloud(POINTS.astype(float)).fields["point_step"] == 12


def test_round_trip_against_sensor_msgs_py():
    reference = pytest.importorskip("sensor_msgs_py.point_cloud2")
    from pointtta_ros.nodes.conversion import build

    ours = build(*cloud(POINTS, id=np.arange(24), inferred=np.ones(24, bool))[1:])
    read = reference.read_points(ours)
    np.testing.assert_array_equal(np.stack([read[name] for name in "xyz"], axis=1), POINTS)
    assert read["id"].tolist() == list(range(24))
    np.testing.assert_array_equal(decode(reference.create_cloud_xyz32(ours.header, POINTS)).points, POINTS)
