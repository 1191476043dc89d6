"""Where a completion disagrees with what the sensor saw. Feedback is driven by these residuals."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointtta_ros.completion.model.networks.frames import Views
from pointtta_ros.geometry.neighbours import distances, lengths, nearest, take

FIXED_POINT = 2**16


def ray_gaps(points: Tensor, views: Views) -> tuple[Tensor, Tensor]:
    """To each point's nearest ray: the sideways offset, and how much further that ray went."""
    rays, sights, reach = views.points - views.eye, points - views.eye, lengths(views.eye)[..., None]
    # Bearings projected to the object's distance are of about unit size however far the sensor is.
    ray_bearings, bearings = (F.normalize(each, dim=2) * reach + views.eye for each in (rays, sights))
    hit = take(torch.cat([ray_bearings, lengths(rays)[..., None]], 2), nearest(bearings, ray_bearings))
    return hit[..., :3] - bearings, hit[..., 3] - lengths(sights)


def heights(points: Tensor, views: Views) -> Tensor:
    """Above the support, or zero where there is none."""
    return (points[..., 2] - views.support_z) * views.supported


def pulls(points: Tensor, targets: Tensor) -> Tensor:
    """Per point, the mean offset of the targets nearest to it, and the log of their count."""
    owner = nearest(targets, points)
    each = F.pad(targets - take(points, owner), (0, 1), value=1.0)
    # Integer sums do not depend on the order in which a GPU adds them.
    sums = torch.zeros(*points.shape[:2], 4, dtype=torch.int32, device=points.device)
    sums = sums.scatter_add_(1, owner[..., None].expand(-1, -1, 4), (each * FIXED_POINT).int()) / FIXED_POINT
    return torch.cat([sums[..., :3] / sums[..., 3:].clamp(min=1), sums[..., 3:].log1p()], 2)


def misfit(points: Tensor, views: Views) -> Tensor:
    """Per object, the mean distance from the scan to a completion; not finite if the completion is not."""
    return distances(views.points[:, ::8], points[:, ::5]).mean(1) + 0 * points.sum((1, 2))
