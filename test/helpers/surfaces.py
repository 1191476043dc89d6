"""Small known surfaces, and writers that share no code with the readers under test."""

import struct

import numpy as np
from scipy.spatial import ConvexHull


def ellipsoid(radii=(100.0, 70.0, 50.0), centre=(20.0, -40.0, 300.0), count=200):
    """Closed and wound outward, with coordinates that text and float32 hold exactly."""
    index = np.arange(count) + 0.5
    z, angle = 1 - 2 * index / count, np.pi * (1 + 5**0.5) * index
    ball = np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
    faces = ConvexHull(ball).simplices
    inward = np.linalg.det(ball[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    return np.round((ball * radii + centre) * 8) / 8, faces


def volume(vertices, faces):
    return np.linalg.det(vertices[faces] - vertices.mean(axis=0)).sum() / 6


def rows(array, prefix=""):
    return "".join(prefix + " ".join(map(str, row)) + "\n" for row in np.asarray(array).tolist())


def binary_stl(vertices, faces, title=b""):
    triangles = b"".join(struct.pack("<12fH", 0, 0, 0, *corners.ravel(), 0) for corners in vertices[faces])
    return title.ljust(80) + struct.pack("<I", len(faces)) + triangles


def text_stl(vertices, faces, title=""):
    facets = (f"facet normal 0 0 0\nouter loop\n{rows(each, 'vertex ')}endloop\nendfacet\n" for each in vertices[faces])
    return f"solid {title}\n{''.join(facets)}endsolid\n"


def text_obj(vertices, faces):
    return "mtllib absent.mtl\n" + rows(vertices, "v ") + rows(faces + 1, "f ")


def text_ply(vertices, faces=()):
    header = f"ply\nformat ascii 1.0\nelement vertex {len(vertices)}\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz")
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\n" * bool(len(faces))
    return f"{header}end_header\n{rows(vertices)}{rows(faces, '3 ')}"


def text_vtk(vertices, faces, title="vtk output"):
    header = f"# vtk DataFile Version 3.0\n{title}\nASCII\nDATASET POLYDATA\nPOINTS {len(vertices)} double\n"
    return f"{header}{rows(vertices)}POLYGONS {len(faces)} {4 * len(faces)}\n{rows(faces, '3 ')}"


def text_vtp(vertices, faces, space=""):
    def array(kind, name, values, components=1):
        attributes = f'type="{kind}" Name="{name}" NumberOfComponents="{components}" format="ascii"'
        return f"<DataArray {attributes}>\n{rows(values)}</DataArray>"

    letters = " ".join(map(str, space.encode() + b"\0"))
    field = (
        f'<FieldData><Array type="String" Name="SPACE" NumberOfTuples="1" format="ascii">{letters}</Array></FieldData>'
    )
    offsets = 3 * np.arange(1, len(faces) + 1)[:, None]
    return (
        f'<?xml version="1.0"?>\n<VTKFile type="PolyData" version="0.1"><PolyData>{field if space else ""}'
        f'<Piece NumberOfPoints="{len(vertices)}" NumberOfPolys="{len(faces)}">'
        f"<Points>{array('Float64', 'Points', vertices, 3)}</Points>"
        f"<Polys>{array('Int64', 'connectivity', faces)}{array('Int64', 'offsets', offsets)}</Polys>"
        "</Piece></PolyData></VTKFile>\n"
    )


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
