from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from fce_core.runtime import retries
from fce_core.runtime.errors import ConnectionLost, Unreachable
from fce_core.runtime.retries import Service, repeated_if_cut_off, retrying

AWAY = Unreachable("The store is away.")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retries, "_SECONDS_BETWEEN_ATTEMPTS", 0)


def test_an_outage_is_waited_out_and_announced_once(capsys):
    service = Service(has_answered=True)
    with retrying():
        for _ in range(2):
            assert service.ask(Mock(side_effect=[AWAY, AWAY, "data"])) == "data"
            assert capsys.readouterr().err == f"{AWAY}\nWaiting up to 10 minutes for it.\n"


@pytest.mark.parametrize(
    ("has_answered", "wanted", "error", "minutes"),
    [
        (False, True, AWAY, 10),
        (True, False, AWAY, 10),
        (True, True, KeyError(), 10),
        (True, True, KeyboardInterrupt(), 10),
        (True, True, AWAY, 0),
    ],
)
def test_what_is_not_waited_for(monkeypatch, has_answered, wanted, error, minutes):
    monkeypatch.setattr(retries, "MINUTES", minutes)
    with retrying(wanted), pytest.raises(type(error)):
        Service(has_answered).ask(Mock(side_effect=[error, "data"]))


def test_each_thread_gets_its_own_response():
    service = Service(has_answered=True)
    requests = [Mock(side_effect=[AWAY, number]) for number in range(100)]
    with retrying(), ThreadPoolExecutor(8) as threads:
        assert list(threads.map(service.ask, requests)) == list(range(100))


def test_work_that_is_cut_off_gets_four_attempts():
    lost = ConnectionLost()
    assert repeated_if_cut_off(Mock(side_effect=[lost, KeyError(), lost, 1]), KeyError) == 1
    with pytest.raises(ConnectionLost):
        repeated_if_cut_off(Mock(side_effect=[lost] * 4 + [1]))
    with pytest.raises(Unreachable):
        repeated_if_cut_off(Mock(side_effect=[AWAY, 1]))
