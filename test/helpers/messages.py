"""Messages for tests, as outgoing fields: `received` turns them into what a bag would give."""

import numpy as np

from pointtta_ros.io.images import IMAGE, image_fields
from pointtta_ros.io.messages import Outgoing, RosbagsBuilder, header, pose, tf_message, typestore, xyz
from pointtta_ros.io.pointcloud2 import cloud_message


def received(outgoing):
    """After a trip through CDR bytes."""
    store = typestore()
    message = RosbagsBuilder(store)(outgoing.msgtype, outgoing.fields)
    return store.deserialize_cdr(bytes(store.serialize_cdr(message, outgoing.msgtype)), outgoing.msgtype)


def by_topic(outgoing):
    return {each.topic: received(each) for each in outgoing}


def ns(seconds):
    return round(seconds * 1e9)


def cloud(points, stamp_s=1.0, frame="sensor", **columns):
    return cloud_message("points", header(frame, ns(stamp_s)), np.asarray(points), **columns)


def changed(outgoing, **fields):
    return outgoing._replace(fields=outgoing.fields | fields)


def tf(parent, child, T, stamp_s=None):
    message = tf_message(parent, ns(stamp_s or 0), {child: T})
    return message._replace(topic="/tf_static") if stamp_s is None else message


def detections(poses, sizes, stamp_s=1.0, frame="sensor", class_id="car"):
    results = [{"hypothesis": {"class_id": class_id, "score": 0.75}}]
    boxes = [
        {"bbox": {"center": pose(T), "size": xyz(size)}, "results": results}
        for T, size in zip(poses, sizes, strict=True)
    ]
    fields = {"header": header(frame, ns(stamp_s)), "detections": boxes}
    return Outgoing("detections", "vision_msgs/msg/Detection3DArray", fields)


def picked(points, frame="sensor"):
    poses = [{"position": xyz(each)} for each in points]
    return Outgoing("landmarks", "geometry_msgs/msg/PoseArray", {"header": header(frame, 0), "poses": poses})


def initial_pose(T, frame="sensor", variances=(0,) * 6):
    fields = {"header": header(frame, 0), "pose": {"pose": pose(T), "covariance": np.diag(variances).ravel() * 1.0}}
    return Outgoing("initial_pose", "geometry_msgs/msg/PoseWithCovarianceStamped", fields)


def image(pixels, stamp_s=1.0, frame="sensor", encoding="rgb8"):
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": pixels.nbytes // height, "encoding": encoding}
    return Outgoing(
        "image", "sensor_msgs/msg/Image", {"header": header(frame, ns(stamp_s)), "data": pixels.ravel(), **layout}
    )


def camera_info(width, height, focal, frame="sensor", **fields):
    K = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    calibration = {"k": K.ravel(), "p": np.pad(K, ((0, 0), (0, 1))).ravel(), "width": width, "height": height}
    return Outgoing("camera_info", "sensor_msgs/msg/CameraInfo", {"header": header(frame, 0), **calibration, **fields})


def picture(topic, pixels, stamp_s=1.0, frame="sensor"):
    return Outgoing(topic, IMAGE, {"header": header(frame, ns(stamp_s)), **image_fields(pixels)})


def calibration(K, shape, frame="sensor", topic="camera_info", **fields):
    info = camera_info(shape[1], shape[0], 1.0, frame, k=K.ravel(), p=np.pad(K, ((0, 0), (0, 1))).ravel(), **fields)
    return info._replace(topic=topic)
