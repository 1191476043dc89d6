# Every setting of completion_node, at its default; `make docs` writes this file. Edit a copy.
# The key /** keeps it in force when the node is renamed or put in a namespace.
/**:
  ros__parameters:
    # Refresh as many objects a frame as this rate allows. 0: the input's rate. (0 to 1000 Hz)
    target_rate_hz: 0.0
    # Complete a cloud only when the complete service is called, in full, and latch the result.
    on_demand: false
    # Where the save service writes the continually adapted weights.
    save_path: ""

    # Configure and activate without a lifecycle manager.
    autostart: true
    # Reliability of the input topics; auto follows their publishers. (auto, reliable, best_effort)
    reliability: "auto"
    # Publish diagnostics after each cloud too.
    report_every_frame: false
    # Report STALE after this long without a cloud. (0.1 to 3600 s)
    stale_after_s: 3.0

    # Each cloud is one object, cut out already, and no scene.
    object: false
    # The robot's frame, z up. auto: base_link if TF has it. Empty: use none.
    base_frame: "auto"
    # The cloud's axis that points up; minus_y in an optical frame. auto: from TF, else from the ground or table. (auto,
    # x, y, z, minus_x, minus_y, minus_z)
    up_axis: "auto"
    # auto: complete the detected boxes, and find objects in clouds that have none. always: skip such clouds. (auto,
    # always, never)
    use_detections: "auto"
    # How far the stamps of a cloud and its detections may differ. (0 to 60 s)
    detection_tolerance_s: 0.02
    # Publish a TF frame for each object.
    publish_tf: false
    # TF frames and collision objects are named this, then _ and the id.
    child_frame: "object"

    # The unit of the cloud's coordinates. (m, cm, mm)
    cloud_units: "m"
    # Larger clouds are skipped. (1 to 10000000)
    max_cloud_points: 5000000
    # The cloud's field with a segmenter's labels: a number for each object, or organ_label.
    label_field: ""
    # One step of a 16-bit depth image. A float one is in cloud_units. (1e-06 to 1 m)
    depth_step_m: 0.001
    # Images are rectified. If not, their distortion is allowed for.
    image_rectified: true
    # auto: while masks are published, skip clouds that have none. always: skip them in any case. (auto, always, never)
    use_mask: "auto"
    # How far the stamps of a cloud and its mask may differ. (0 to 60 s)
    mask_tolerance_s: 0.015
    # The sensor's TF frame, if clouds come in another one.
    sensor_frame: ""
    # Where the sensor stands in the cloud's frame, if TF does not say. Unset: at the origin. (3 numbers, -1000000000 to
    # 1000000000 m)
    # viewpoint: [0.0, 0.0, 0.0]
    # A frame that does not move. auto: odom if TF has it. Empty: work without odometry.
    fixed_frame: "auto"
    # How long a cloud waits for the TF, mask and detections of its stamp. (0 to 5 s)
    wait_s: 0.3

    # Which objects of a scene get the large network; the rest get the small one. dense: those of 1,024 points, but
    # outside a stream no road user without a given box. auto is all on a GPU, or if weights, mesh, adaptation or
    # continual is set, and else dense. (auto, all, dense, none)
    large_for: "auto"
    # From `pointtta train completion --backbone small`; empty for the shipped one.
    small_weights: ""
    # The most points in all objects of a frame together. (1024 to 16777216)
    max_output_points: 65536
    # Tracked objects that the large network completes anew each frame, or 32 times as many by the small one; the rest
    # are carried along. May be a fraction. (0 to 1024)
    refresh_objects: 32.0
    # Scans of a track that are fused; 1 turns fusion off. (1 to 32)
    fused_views: 8
    # A track ends when its object has not been seen for this long. (0.01 to 3600 s)
    track_timeout_s: 2.0
    # Give each object a closed mesh too.
    mesh: false

    # Ignore points nearer to the sensor. (at least 0 m)
    min_range_m: 0.0
    # Ignore points farther away; 0 is no limit. (at least 0 m)
    max_range_m: 0.0
    # Use only points within x_min, y_min, z_min, x_max, y_max, z_max in the base frame, or without one in the cloud's.
    # (6 numbers, m)
    # region: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    # Ignore the robot's own points, x_min, y_min, z_min, x_max, y_max, z_max in the base frame, or without one in the
    # cloud's. (6 numbers, m)
    # body: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    # Points this near the ground or table belong to it; 0 suits it to the scene. (0 to 10 m)
    support_tolerance_m: 0.0
    # A gap this wide parts two objects, and nothing else does; 0 leaves that to the graph network. (0 to 10 m)
    cluster_gap_m: 0.0
    # Clusters of fewer points are scraps. (4 to 1000000)
    min_points: 40
    # Longer clusters are background. (at least 0.001 m)
    max_size_m: 13.0
    # Leave out walls, poles, foliage and whatever else is no object.
    skip_background: true
    # A found object with a lower score is not completed, and is unexplained. (0 to 1)
    min_score: 0.2
    # The networks that find objects, from `pointtta train scene`; empty: shipped.
    scene_weights: ""
    # The most objects of a frame; the nearest are kept. (1 to 1024)
    max_objects: 256

    # A checkpoint from `pointtta train completion`; empty for the shipped one.
    weights: ""
    # Adaptation steps for each object; 0 turns adaptation off. (0 to 10)
    steps: 3
    # feedback adapts pose, scale and tokens; pointmac takes the paper's gradient steps on the encoder; auto is feedback
    # if the backbone has it, but adapts only the extent of a found thing that is no road user. (auto, feedback,
    # pointmac)
    adaptation: "auto"
    # Keep learning from the later views of tracked objects.
    continual: false

    # Where to compute: auto, cpu, cuda or cuda:N.
    device: "auto"
