"""Making a triangle soup into a surface: shared vertices, one winding, faces outward, no islands."""

from dataclasses import dataclass, replace

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.components import components

ISLAND_AREA = 0.1  # of the largest part's
ISLAND_GAP = 0.02  # of the organ's length; an open scrap nearer than this to the rest is a patch of it


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # V x 3, metres
    faces: np.ndarray  # F x 3
    closed: bool = True
    notes: tuple[str, ...] = ()  # what was repaired, and what remains odd
    units: str = "m"  # of the file it came from
    space: str = "lps"  # of that file; files beside it that declare none share it

    @property
    def extent_m(self) -> float:
        return float(max(np.ptp(column) for column in self.vertices.T))

    @property
    def area_m2(self) -> float:
        return float(np.linalg.norm(_corners_and_areas(self.vertices, self.faces)[1], axis=0).sum())


def repaired(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """The surface welded and wound outward, in an order that does not depend on the file's."""
    vertices, faces = _welded(np.asarray(vertices, np.float64), np.asarray(faces, np.int64))
    first, second, same_direction, border = _neighbours(faces, len(vertices))

    count = len(faces)
    part, turn = components(first, second, count), np.zeros(count, bool)
    if same_direction.any():
        # Each face is two nodes, as given and turned over. A component is then one consistent winding of a part.
        shift = same_direction * count
        winding = components(np.r_[first, first + count], np.r_[second + shift, second + count - shift], 2 * count)
        turn = winding[:count] > winding[count:]
        turn ^= (np.bincount(part, turn) > np.bincount(part) / 2)[part]

    # A closed part's volume has a sign of its own. An open one only has one together with the rest.
    corners, areas = _corners_and_areas(vertices, faces)
    weights = np.sqrt(np.einsum("in,in->n", areas, areas)) + 1e-300
    middle = corners @ weights / weights.sum()
    volume = np.bincount(part, np.einsum("in,in->n", corners - middle[:, None], areas) * np.where(turn, -1, 1))
    is_open = _has_border(part, border)
    turn ^= np.where(is_open, volume[is_open].sum() < 0, volume < 0)[part]

    notes = [f"turned {turn.sum():,} of {count:,} faces outward"] if turn.any() else []
    if border.any():
        starts, ends = faces[border], np.roll(faces, -1, axis=1)[border]
        notes.append(f"it is open; holes: {len(np.unique(components(starts, ends, len(vertices))[starts]))}")
    faces[turn] = faces[turn][:, [0, 2, 1]]
    return Mesh(vertices, faces, not border.any(), tuple(notes))


def without_islands(mesh: Mesh) -> Mesh:
    """Without the specks and inner cavities that a segmentation leaves."""
    from scipy.spatial import cKDTree

    vertices, faces = mesh.vertices, mesh.faces
    vertex_part = connected_parts(faces)
    if not vertex_part.any():
        return mesh
    part = vertex_part[faces[:, 0]]
    area = np.bincount(part, np.linalg.norm(_corners_and_areas(vertices, faces)[1], axis=0))
    keep = area >= ISLAND_AREA * area.max()
    is_open = np.zeros_like(keep) if mesh.closed else _has_border(part, _neighbours(faces, len(vertices))[3])
    if (scraps := (is_open & ~keep)[vertex_part]).any():
        if area[keep].sum() < area.sum() / 2:  # all in patches, with no main part to measure from
            keep |= is_open
        else:
            body = vertices[keep[vertex_part]]
            gap = cKDTree(body).query(vertices[scraps])[0]
            keep[vertex_part[scraps][gap < ISLAND_GAP * np.ptp(body, axis=0).max()]] = True
    notes = [f"dropped {(~keep).sum()} small separate parts"] if not keep.all() else []
    notes += [f"it has {keep.sum()} separate parts"] if keep.sum() > 1 else []
    vertices, faces = _used(vertices, faces[keep[part]])
    return replace(mesh, vertices=vertices, faces=faces, closed=not is_open[keep].any(), notes=(*mesh.notes, *notes))


def connected_parts(faces: np.ndarray) -> np.ndarray:
    """The number of each vertex's part."""
    return components(faces[:, :2].ravel(), faces[:, 1:].ravel(), faces.max() + 1)


def _welded(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if vertices.ndim != 2 or vertices.shape[1] != 3 or faces.ndim != 2 or faces.shape[1] != 3 or not len(faces):
        raise InputError("it has no triangles; a mesh is needed, not a point cloud")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError("a face names a vertex that is not there")
    vertices, faces = _used(vertices, faces)
    if not np.isfinite(vertices).all():
        raise InputError("some vertices are not finite")
    x, y, z = (column - column.min() for column in vertices.T)
    chosen, index = _distinct_rows(x + 0.7548776662466927 * y + 0.5698402909980532 * z, x, y, z)
    vertices, (a, b, c) = vertices[chosen], index[faces.T]
    lowest, highest = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    middle = a + b + c - lowest - highest
    chosen = _distinct_rows((lowest * len(vertices) + middle) * len(vertices) + highest, lowest, middle, highest)[0]
    chosen = chosen[((lowest < middle) & (middle < highest))[chosen]]
    if not len(chosen):
        raise InputError("none of its triangles has an area")
    following = np.where(a == lowest, b, np.where(b == lowest, c, a))
    return _used(vertices, np.column_stack([lowest, following, middle + highest - following])[chosen])


def _distinct_rows(keys: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique(axis=0) with index and inverse, but sorting by one key a row, which is many times faster."""
    order = np.argsort(keys)
    is_new = np.r_[True, np.any([np.diff(column[order]) != 0 for column in columns], axis=0)]
    index = np.empty(len(keys), np.int64)
    index[order] = np.cumsum(is_new) - 1
    return order[is_new], index


def _used(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    return (vertices, faces) if used.all() else (vertices[used], (np.cumsum(used) - 1)[faces])


def _neighbours(faces: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The two faces of each plain edge, whether both run along it the same way, and each face's unshared edges."""
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    keys = np.minimum(starts, ends) * vertex_count + np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")  # the faces are in order, and this sort gains from that
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts = np.diff(firsts, append=len(keys))
    one, other = order[firsts[counts == 2]], order[firsts[counts == 2] + 1]
    border = np.zeros(len(keys), bool)
    border[order[firsts[counts == 1]]] = True
    return one // 3, other // 3, starts[one] == starts[other], border.reshape(-1, 3)


def _has_border(part: np.ndarray, border: np.ndarray) -> np.ndarray:
    return np.bincount(part[np.nonzero(border)[0]], minlength=part.max() + 1) > 0


def _corners_and_areas(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One corner of each face and its area along its normal, both 3 x F."""
    a, b, c = (np.ascontiguousarray(vertices.T).take(corner, axis=1) for corner in faces.T)
    return a, np.cross(b - a, c - a, axis=0) / 2
