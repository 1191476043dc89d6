import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers.surfaces import ellipsoid

from pointtta_ros.evaluation.results.report import render_report
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.streams.views import Layer, View, box_layer

NAME = '</script><img id="planted" src="x">'
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def page():
    vertices, faces = ellipsoid()
    layers = [
        Layer(NAME, vertices, (1, 0, 0), faces),
        Layer("scan", vertices, np.eye(3)[np.arange(len(vertices)) % 3]),
        box_layer("boxes", [np.eye(4)], [np.ones(3)], (0, 1, 0)),
    ]
    frames = [
        {"mesh": mesh, "frame": i, "time_s": i, "state": state, "reason": NAME, "tre_mm": 2.0 + i, "latency_ms": 5.0}
        for mesh in ("a.stl", NAME)
        for i, state in enumerate(["ok", "refused", "ok"])
    ]
    tables = [Table(NAME, [{NAME: NAME, "tre_mm": np.nan}], NAME), Table("Frames", frames, "", True, "time_s")]
    return render_report(NAME, tables, [View(NAME, layers, vertices, np.zeros(3))], ["mesh"], {"mesh": NAME})


def test_the_page_loads_nothing_and_names_stay_text(page):
    markup = re.sub(r"(?s)<script.*?</script>", "<script></script>", page)
    assert re.findall(r"""<\w+[^<>]* (?:src|href)=["']([^"']*)""", markup) == ["data:,"]
    assert "<img" not in markup


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_a_browser_without_a_network_draws_curves_and_the_3d_view(page, tmp_path):
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    flags = "--headless --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    flags += " --use-angle=swiftshader --enable-unsafe-swiftshader --virtual-time-budget=3000 --enable-logging=stderr"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    offline, profile = "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"
    command = [BROWSER, *flags.split(), offline, profile, "--dump-dom", (tmp_path / "report.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
    drawn = re.sub(r"(?s)<script.*?</script>", "", shown.stdout)
    assert "Uncaught" not in shown.stderr
    assert drawn.count('<path class="point"') == 12  # both curves of both runs; each refused frame is a cross
    assert re.search(r'<div id="scene"[^>]*>.*?<canvas', drawn)
    assert 'class="no-webgl"' not in drawn
    assert "<img" not in drawn
