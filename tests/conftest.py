import pytest

import dreamfold
from tests.helpers import WordEmbedder
from tests.model_server import ModelServer


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with ModelServer() as server:
        yield server


@pytest.fixture
def path(tmp_path):
    """Where the test's store is."""
    return tmp_path / "store"


@pytest.fixture
def open_store(path):
    """`dreamfold.open` on that store, in UTC and with a quick embedder. Keywords are sections."""

    def opening(*, embedder=None, read_only=False, background=True, clock=None, **config):
        return dreamfold.open(
            path,
            {**config, "store": {"timezone": "UTC", **config.get("store", {})}},
            embedder=embedder or WordEmbedder(),
            read_only=read_only,
            background=background,
            clock=clock,
        )

    return opening
