# Every setting of registration_node, at its default; `make docs` writes this file. Edit a copy.
# The key /** keeps it in force when the node is renamed or put in a namespace.
/**:
  ros__parameters:
    # Where `~/export` writes files for 3D Slicer, in a new folder each time.
    export_dir: ""

    # Configure and activate without a lifecycle manager.
    autostart: true
    # Reliability of the input topics; auto follows their publishers. (auto, reliable, best_effort)
    reliability: "auto"
    # Publish diagnostics after each cloud too.
    report_every_frame: false
    # Report STALE after this long without a cloud. (0.1 to 3600 s)
    stale_after_s: 3.0

    # The organ: a mesh or a mask.
    mesh: ""
    # Tumours, vessels and landmarks in the mesh's frame: meshes, masks or Slicer markups.
    # structures: [first, second]
    # Names of structures that lie beside the organ, and yet move with it.
    # attached: [first, second]
    # Landmarks on the mesh, as markups or a table, for picked ones to pair with.
    model_landmarks: ""
    # Curves on the mesh, such as ridge and ligament; a file for each.
    # model_curves: [first, second]
    # The mask's outline is the organ's, where nothing covers it.
    use_silhouette: false
    # Turn off for clouds merged from many views, or from CT.
    use_viewpoint: true
    # Publish TF frames for the organ and its structures.
    publish_tf: true
    # The organ's TF frame. Structures get this, then _ and their name.
    child_frame: "liver"
    # The frame of all outputs. Empty: the cloud's.
    parent_frame: ""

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

    # Units of the mesh; auto tells m from mm by its size. (auto, m, cm, mm)
    mesh_units: "auto"
    # Axes of the mesh file; auto follows its header, else LPS. (auto, lps, ras)
    mesh_axes: "auto"
    # The organ's labels in a mask with several: numbers or names, as in liver,tumour.
    mesh_label: ""
    # search tries thousands of poses; learned is the matcher alone; auto searches, and asks the matcher in doubt.
    # (auto, search, learned)
    method: "auto"
    # unknown also finds the scan's scale. relative, for monocular depth, also finds a shift of its inverse. (metric,
    # unknown, relative)
    scale: "metric"
    # Roughly where the camera looks, in the patient's LPS axes: 0 1 1 from the navel. (3 numbers, -1000000000 to
    # 1000000000)
    # view_direction: [0.0, 0.0, 0.0]
    # How far off that may be. (0.01 to 1.6 rad)
    view_direction_error_rad: 0.5
    # How far apart a picked pair usually is. (0.0001 to 0.1 m)
    landmark_error_m: 0.005
    # How far off a drawn curve or silhouette usually is. (0.0001 to 0.1 m)
    curve_error_m: 0.003
    # Refuse a frame, or give up a target, whose expected error is larger. (0 to 1 m)
    max_error_m: 0.015
    # The mesh's and the sensor's own error, which no fit removes. (0 to 1 m)
    min_error_m: 0.001
    # Refuse a pose that beats a different one by less; higher is stricter. (0 to 100)
    min_margin: 1.0
    # Given labels, keep the points with this one; -1 keeps all above zero. (-1 to 4294967296)
    organ_label: -1
    # Keep only points in this box of the scan's frame: least x, y, z, then greatest. (6 numbers, m)
    # region: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    # Nodes and commands output the deformed organ and structures.
    elastic: true
    # Search again after this long without an accepted frame. (0 to 3600 s)
    max_gap_s: 2.0
    # Where prepared organs are kept; empty for the user's cache, none for nowhere.
    cache_dir: ""

    # How the matcher adapts to a scan. auto is pea, which measures best. (auto, none, ln, pea, purge_gate, point_tta)
    adaptation: "auto"
    # Carry the statistics of ln and pea from one accepted frame to the next.
    continual: false
    # A matcher checkpoint from `pointtta train registration`; empty for the shipped one.
    weights: ""

    # Where to compute: auto, cpu, cuda or cuda:N.
    device: "auto"
