import pytest


@pytest.fixture(autouse=True)
def own_store(tmp_path_factory, monkeypatch):
    """Each test has an empty store, and runs on the CPU."""
    monkeypatch.setenv("GRAPHRUN_CACHE", str(tmp_path_factory.mktemp("store")))
    monkeypatch.setenv("GRAPHRUN_DEVICE", "cpu")
    monkeypatch.delenv("GRAPHRUN_SHARED_CACHE", raising=False)
