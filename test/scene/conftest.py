import pytest

from pointtta_ros import Completer
from pointtta_ros.completion.simulation.scenes import street, table_top


@pytest.fixture(scope="session")
def _plain_completer():
    return Completer(device="cpu", steps=0)


@pytest.fixture
def completer(_plain_completer):
    """Shared, so each test hands it back as it came."""
    settings = _plain_completer.settings
    yield _plain_completer
    _plain_completer.configure(settings)
    _plain_completer.reset()


@pytest.fixture(scope="session")
def drive():
    """Three vehicles, the first of them oncoming."""
    scene = street(objects=3, points=40_000)
    return [scene.frame(index) for index in range(0, 10, 2)]


@pytest.fixture(scope="session")
def table():
    return table_top(objects=3, points=30_000).frame(0)


@pytest.fixture(scope="session")
def car(drive):
    """Points, box and true surface."""
    return drive[0].points[drive[0].labels == 1], drive[0].boxes[1], drive[0].surfaces[1]
