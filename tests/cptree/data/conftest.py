import pytest

from tests.cptree.data.server import serving


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache for each test."""
    monkeypatch.setenv("CPTREE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("cptree.data.download.FIRST_WAIT", 0.001)


@pytest.fixture
def server():
    with serving() as running:
        yield running
