import pytest

from fce_core.storage.store import open_store


@pytest.fixture(params=["embedded", "service"])
def environment(request, tmp_path, monkeypatch):
    """The variables of an empty store. Every test here runs on both set-ups."""
    variables = request.getfixturevalue("servers")() if request.param == "service" else {}
    for name, value in (variables | {"FCE_HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def store(environment):
    yield (store := open_store())
    store.engine.dispose()
