"""The peer for registration: Open3D's FPFH features, RANSAC and robust point-to-plane ICP."""

import numpy as np
import open3d

from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.geometry.transforms import inverse

registration = open3d.pipelines.registration
VOXEL_M, FEATURE_RADIUS_M, NORMAL_RADIUS_M = 0.006, 0.042, 0.015
ICP_REACHES_M = (0.020, 0.008)


class Open3dRegistrar:
    """The mesh's samples and features are made once, as `Registrar`'s field is."""

    def __init__(self, vertices_m: np.ndarray, faces: np.ndarray) -> None:
        points, normals = sample_surface(vertices_m, faces, 20_000, np.random.default_rng(0))
        self._model = _cloud(points)
        self._model.normals = open3d.utility.Vector3dVector(normals)
        self._coarse = self._model.voxel_down_sample(VOXEL_M).normalize_normals()
        self._features = _features(self._coarse)

    def register(self, points_m: np.ndarray, viewpoint: tuple[float, float, float] | None = (0, 0, 0)) -> np.ndarray:
        """`T_scan_model`. Without a viewpoint, normals point away from the scan's middle."""
        scan = _cloud(points_m).voxel_down_sample(VOXEL_M)
        scan.estimate_normals(open3d.geometry.KDTreeSearchParamHybrid(NORMAL_RADIUS_M, 30))
        scan.orient_normals_towards_camera_location(scan.get_center() if viewpoint is None else viewpoint)
        if viewpoint is None:
            scan.normals = open3d.utility.Vector3dVector(-np.asarray(scan.normals))
        reach_m = 1.5 * VOXEL_M
        with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
            found = registration.registration_ransac_based_on_feature_matching(
                scan,
                self._coarse,
                _features(scan),
                self._features,
                mutual_filter=True,
                max_correspondence_distance=reach_m,
                checkers=[
                    registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                    registration.CorrespondenceCheckerBasedOnDistance(reach_m),
                ],
                criteria=registration.RANSACConvergenceCriteria(100_000, 0.999),
            )
        return self.refine(points_m, inverse(found.transformation))

    def refine(self, points_m: np.ndarray, T_scan_model: np.ndarray) -> np.ndarray:
        """ICP from a pose."""
        scan, T_model_scan = _cloud(points_m), inverse(T_scan_model)
        for reach_m in ICP_REACHES_M:
            step = registration.TransformationEstimationPointToPlane(registration.TukeyLoss(reach_m))
            T_model_scan = registration.registration_icp(scan, self._model, reach_m, T_model_scan, step).transformation
        return inverse(T_model_scan)


def _cloud(points: np.ndarray) -> open3d.geometry.PointCloud:
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(np.array(points, float, order="C")))


def _features(cloud: open3d.geometry.PointCloud) -> open3d.pipelines.registration.Feature:
    return registration.compute_fpfh_feature(cloud, open3d.geometry.KDTreeSearchParamHybrid(FEATURE_RADIUS_M, 100))
