"""Outputs on a full disk, and over what an earlier run left."""

import contextlib
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.bags import read_bag
from helpers.surfaces import ellipsoid

from pointtta_ros.errors import InputError
from pointtta_ros.io.clouds import WRITABLE_CLOUD_SUFFIXES, read_cloud, write_cloud
from pointtta_ros.io.meshes import WRITABLE_MESH_SUFFIXES, write_mesh

QUICK = "--steps 0 --device cpu"


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def names(folder):
    return sorted(each.name for each in Path(folder).iterdir())


@pytest.mark.parametrize(
    ("write", "suffix"),
    [(write_mesh, each) for each in WRITABLE_MESH_SUFFIXES]
    + [(lambda path, points, _: write_cloud(path, points), each) for each in WRITABLE_CLOUD_SUFFIXES],
)
def test_a_full_disk_leaves_the_earlier_file(tmp_path, write, suffix):
    (path := tmp_path / f"a{suffix}").write_text("earlier")
    with room_for(1000), pytest.raises(InputError, match="cannot write"):
        write(path, *ellipsoid())
    assert (names(tmp_path), path.read_text()) == ([path.name], "earlier")


@pytest.mark.parametrize(("name", "size"), [("a.stl", 900), ("a.json", 900), ("a.db3", 900), ("a.db3", 90_000)])
def test_a_command_fails_on_a_full_disk_and_leaves_no_stump(pointtta, theatre, name, size):
    line = f"register {theatre}/organ.ply {theatre}/theatre --frames 2 --method search -o out/{name}"
    assert pointtta(line.replace("out/", "whole/"))[0] == 0
    with room_for(size):
        code, printed = pointtta(line)
    assert (code, names("out")) == (2, [])
    assert f"cannot write out/{name}" in printed and "wrote" not in printed


def test_what_a_killed_run_left_is_replaced(pointtta, table):
    Path("out/.pointtta-x/out").mkdir(parents=True)
    for name in ("out/out.db3", "out/out.db3-journal", "out/.pointtta-x/out/out.db3", "a.db3", "a.db3-wal"):
        Path(name).write_bytes(bytes(5000))
    assert pointtta(f"complete {table}/bag --topic points --frames 1 -o out -o a.db3 --overwrite {QUICK}")[0] == 0
    assert (names("."), names("out")) == (["a.db3", "out"], ["metadata.yaml", "out.db3"])
    assert len(read_bag("out")["/objects"]) == len(read_bag("a.db3")["/objects"]) == 1


def test_a_folder_run_again_holds_this_runs_results_and_the_users_files(pointtta, table):
    for name in ("in/a.ply", "in/b.ply", "in/c.pcd", "in/d.ply", "other/e.ply"):
        write_cloud(name, read_cloud(table / "scan.ply").points)
    assert pointtta(f"complete in -o out -o each/x.npy {QUICK}")[0] == 0
    assert pointtta(f"complete other -o out {QUICK}")[0] == 0
    shutil.copy("out/d.ply", "out/kept.ply")
    Path("in/a.ply").write_text("broken")
    Path("in/c.pcd").unlink()
    Path("in/d.ply").unlink()
    assert pointtta(f"complete in -o out -o each/x.npy --overwrite {QUICK}")[0] == 0
    assert (names("out"), names("each")) == (["b.ply", "e.ply", "kept.ply"], ["x_000001.npy"])


def test_columns_settle_a_table_and_a_survey_in_map_coordinates_is_completed(pointtta, table):
    points = read_cloud(table / "scan.ply").points + (4e5, 5e6, 300)
    np.savetxt("a.csv", np.column_stack([np.arange(len(points)), points]), "%.5f", ",")
    code, printed = pointtta(f"complete a.csv -o a.ply {QUICK}")
    assert code == 2 and "--columns" in printed
    code, printed = pointtta(f"complete a.csv -o a.ply --columns id x y z {QUICK}")
    assert code == 0 and "2 objects" in printed
