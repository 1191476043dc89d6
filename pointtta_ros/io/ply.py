"""PLY files as numpy records, and OFF, whose body is that of a text PLY.

Open3D hides errors, trimesh rounds to float32 and cannot mix polygons, and plyfile is under the GPL.
"""

import io
import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import check_limit, head_of

TYPES = dict(char="i1", uchar="u1", short="i2", ushort="u2", int="i4", uint="u4", float="f4", double="f8")
BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Element(NamedTuple):
    name: str
    length: int
    properties: list[tuple[str, str, str]]  # name, type, and for a list the type of its count


def read_ply(path: Path, with_faces: bool) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The vertices' properties, and the polygons as triangles."""
    order, elements, start = _header(path)
    vertices, faces = dict[str, np.ndarray](), np.empty((0, 3), np.int64)
    with path.open("rb") as file:
        file.seek(start)
        lines = filter(str.strip, io.TextIOWrapper(file, "utf-8")) if not order else iter(())
        for element in elements:
            if order:
                columns = _binary(file, element, order)
            else:
                columns = _text(list(itertools.islice(lines, element.length)), element)
            if element.name == "vertex":
                vertices = {name: values for name, values in columns.items() if np.ndim(values[:1]) == 1}
            elif element.name == "face" and element.length:
                faces = _triangles(columns["vertex_index" if "vertex_index" in columns else "vertex_indices"])
            if vertices and (len(faces) or not with_faces):
                break
    if not all(axis in vertices for axis in "xyz"):
        raise InputError("its vertices need x, y and z")
    return vertices, faces


def read_off(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = filter(None, (line.partition("#")[0].strip() for line in file))
        start = next((found for line in lines if (found := re.match(r"(?i)[stcn]*off(?![a-z])(.*)", line))), None)
        if start is None:
            raise InputError("it has no OFF header")
        vertex_count, face_count = map(int, (start[1] or next(lines)).split()[:2])
        check_limit(vertex_count, "points")
        check_limit(face_count, "faces")
        vertices = np.loadtxt(itertools.islice(lines, vertex_count), usecols=(0, 1, 2), ndmin=2)
        faces = _text(list(itertools.islice(lines, face_count)), _Element("face", face_count, [("", "i4", "u1")]))
    return vertices, _triangles(faces[""]) if face_count else np.empty((0, 3), np.int64)


def ply_bytes(columns: Mapping[str, np.ndarray], faces: np.ndarray | None = None, comment: str = "") -> bytes:
    vertices = np.rec.fromarrays(list(columns.values()), [(name, each.dtype) for name, each in columns.items()])
    spelt = {code: name for name, code in TYPES.items()}
    lines = ["ply", "format binary_little_endian 1.0", *[f"comment {comment}"] * bool(comment)]
    lines += [f"element vertex {len(vertices)}"]
    lines += [f"property {spelt[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    triangles = np.empty(0 if faces is None else len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    if faces is not None:
        lines += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        triangles["count"], triangles["corners"] = 3, faces
    return "\n".join([*lines, "end_header\n"]).encode() + vertices.tobytes() + triangles.tobytes()


def _header(path: Path) -> tuple[str, list[_Element], int]:
    if not (found := re.search(rb"(?is)format\s+(ascii|binary_\w+)\s(.*?)end_header[ \t]*(\r\n|\n|\r)", head_of(path))):
        raise InputError("it has no PLY header")
    elements: list[_Element] = []
    for keyword, *words in filter(None, map(str.split, found[2].decode(errors="replace").lower().splitlines())):
        if keyword == "element":
            elements.append(_Element(words[0], int(words[1]), []))
            check_limit(elements[-1].length, "points" if words[0] == "vertex" else "faces")
        elif keyword == "property":
            count, kind, name = words[1:] if words[0] == "list" else ("", words[0], "_".join(words[1:]))
            elements[-1].properties.append((name, TYPES.get(kind, kind), TYPES.get(count, count)))
    # A binary body may start with a line feed's byte.
    lone_return = found[3] == b"\r\n" and b"\r\n" not in found[2]
    return BYTE_ORDERS[found[1].decode().lower()], elements, found.end() - lone_return


def _binary(file: BinaryIO, element: _Element, order: str) -> dict[str, np.ndarray]:
    """In one read, if all lists are as long as those of the first row."""

    def read(kind: str | np.dtype, count: int) -> np.ndarray:
        dtype = np.dtype(kind).newbyteorder("<" if order == "<" else ">")
        data = file.read(min(dtype.itemsize * count, size))
        _check_whole(len(data), dtype.itemsize * count)
        return np.frombuffer(data, dtype)

    def row() -> list[np.ndarray]:
        return [read(kind, int(read(count, 1)[0])) if count else read(kind, 1)[0] for _, kind, count in properties]

    start, size, properties = file.tell(), os.fstat(file.fileno()).st_size, element.properties
    layout: list[tuple] = []
    if not element.length:
        return {name: np.empty(0) for name, _, _ in properties}
    for (name, kind, count), first in zip(properties, row(), strict=True):
        layout += [(f"#{name}", count), (name, kind, np.shape(first))] if count else [(name, kind)]
    dtype = np.dtype(layout)
    file.seek(start)
    lists = [f"#{name}" for name, _, count in properties if count]
    if not lists or start + dtype.itemsize * element.length <= size:
        records = read(dtype, element.length)
        if all((records[name] == records[name][0]).all() for name in lists):
            return {name: records[name].astype(records[name].dtype.newbyteorder("=")) for name, _, _ in properties}
    file.seek(start)
    return _ragged([row() for _ in range(element.length)], element)


def _text(lines: list[str], element: _Element) -> dict[str, np.ndarray]:
    """Text keeps all its digits, whatever type the header names."""
    _check_whole(len(lines), element.length)
    if not any(count for _, _, count in element.properties):
        table = np.loadtxt(lines, ndmin=2) if lines else np.empty((0, len(element.properties)))
        if table.shape[1] != len(element.properties):
            raise InputError(f"its rows hold {table.shape[1]} numbers, and its header names {len(element.properties)}")
        return {name: values for (name, _, _), values in zip(element.properties, table.T, strict=True)}
    return _ragged([_text_row(line.split(), element) for line in lines], element)


def _text_row(words: list[str], element: _Element) -> list:
    row, place = [], 0
    for _, _, count in element.properties:
        length = int(words[place]) if count else 0
        _check_whole(len(words), place + 1 + length)
        row.append(list(map(float, words[place + 1 : place + 1 + length])) if count else float(words[place]))
        place += 1 + length
    return row


def _check_whole(held: int, stated: int) -> None:
    if held < stated:
        raise InputError("it is cut short, or damaged: it holds less than its header says")


def _ragged(rows: list[list], element: _Element) -> dict[str, np.ndarray]:
    """Lists are filled up with -1."""
    columns = {}
    for place, (name, _, count) in enumerate(element.properties):
        cells = [row[place] for row in rows]
        columns[name] = np.array(list(itertools.zip_longest(*cells, fillvalue=-1))).T if count else np.array(cells)
    return columns


def _triangles(polygons: np.ndarray) -> np.ndarray:
    """Each polygon as a fan."""
    corners = polygons.astype(np.int64)
    fans = [corners[corners[:, last] != -1][:, [0, last - 1, last]] for last in range(2, corners.shape[1])]
    return np.concatenate([np.empty((0, 3), np.int64), *fans])
