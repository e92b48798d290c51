import pytest

from fce_core.storage.store import open_store


@pytest.fixture
def store(environment):
    """Every test here runs on both set-ups."""
    yield (store := open_store())
    store.engine.dispose()
