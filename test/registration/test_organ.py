import numpy as np
import pytest
from helpers.organ_scans import MESH, case, error_mm
from helpers.surfaces import binary_stl, saved

from pointtta_ros import InputError, Registrar
from pointtta_ros.io.mesh_repair import repaired
from pointtta_ros.registration.organ import model as organ
from pointtta_ros.registration.simulation import procedural_organ


def test_the_cache_is_private_reused_and_mended(tmp_path, monkeypatch):
    mesh = repaired(*MESH)
    first = organ.Organ(mesh, str(tmp_path))
    (path,) = tmp_path.iterdir()
    assert path.stat().st_mode & 0o077 == 0
    path.write_bytes(path.read_bytes()[:100_000])
    organ.Organ(mesh, str(tmp_path))
    monkeypatch.setattr(organ, "_prepare", None)
    assert np.array_equal(organ.Organ(mesh, str(tmp_path)).field.planes, first.field.planes)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path, caplog):
    organ.Organ(repaired(*MESH), str(saved(tmp_path / "file", "") / "cache"))
    assert "not cached" in caplog.text


def test_a_file_in_millimetres_with_a_hole(tmp_path):
    pytest.importorskip("open3d")
    vertices, faces = MESH
    faces = faces[np.linalg.norm(vertices[faces[:, 0]] - vertices[0], axis=1) > 0.02]
    path = saved(tmp_path / "liver.stl", binary_stl(vertices * 1000, faces))
    assert error_mm(Registrar(path, mesh_units="mm", method="search").register(case("view").points), case("view")) < 0.2


def test_a_very_fine_mesh_gives_the_same_surface():
    fine = organ.Organ(repaired(*procedural_organ(3, 80_000)))
    assert np.abs(fine.field(fine.surface_points)[0]).mean() < 0.1


@pytest.mark.parametrize(
    ("mesh", "settings", "complaint"),
    [
        (MESH[0], {}, "pair"),
        ((MESH[0], MESH[1] + 9000), {}, "vertex"),
        ((MESH[0] * 1000, MESH[1]), {"mesh_units": "m"}, "set mesh_units to mm"),
        ((MESH[0] * (1, 1, 1e-3), MESH[1]), {}, "volume"),
        (MESH, {"metod": "search"}, "did you mean 'method'"),
        (MESH, {"device": "cuda:63"}, "missing"),
    ],
)
def test_bad_meshes_and_settings_are_named(mesh, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        Registrar(mesh, **settings)
