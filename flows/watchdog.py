"""Noticing the work of a process that died with no chance to say so."""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.exceptions import PrefectException
from prefect.states import Cancelled, Crashed

from fce_core.runtime.errors import FceError
from fce_core.storage import database, requests
from fce_core.storage.activity import notice_deaths
from fce_core.storage.store import Store, open_store
from flows.server import TAG

AUTOMATION = "fce-dead-workers"

# A flow beats every 30 seconds. This outlasts a server that is away for a minute and then starts.
_SILENCE = timedelta(seconds=150)
_SECONDS_BETWEEN_LOOKS = 5
# A live flow run takes its lock within this long of starting, or of Postgres coming back.
_SECONDS_OF_GRACE = 12
_GONE = "Its process has ended without notice. Retry continues where it stopped."


def crash_silent_runs(flows: Iterable[str]) -> None:
    """Have the server mark FCE's runs of these flows as crashed when their heartbeats stop."""

    def events(*names: str) -> set[str]:
        return {f"prefect.flow-run.{name}" for name in names}

    trigger = EventTrigger(
        match={"prefect.resource.id": "prefect.flow-run.*"},
        # Both must hold. Someone else on this server may well have a flow named 'train'.
        match_related=[
            {"prefect.resource.role": "flow", "prefect.resource.name": list(flows)},
            {"prefect.resource.role": "tag", "prefect.resource.id": f"prefect.tag.{TAG}"},
        ],
        after=events("Pending", "heartbeat"),
        expect=events("heartbeat", "Completed", "Failed", "Cancelled", "Crashed"),
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        within=_SILENCE,
    )
    action = ChangeFlowRunState(state=StateType.CRASHED, message=_GONE)
    automation = AutomationCore(name=AUTOMATION, trigger=trigger, actions=[action])
    with get_client(sync_client=True) as client:
        if earlier := client.read_automations_by_name(AUTOMATION):
            client.update_automation(earlier[0].id, automation)
        else:
            client.create_automation(automation)


def end_flow_runs(flow_runs: Iterable[UUID], message: str) -> None:
    """Give those that have not ended a final state, from which Prefect offers Retry."""
    with get_client(sync_client=True) as client:
        for flow_run in map(client.read_flow_run, flow_runs):
            if flow_run.state and not flow_run.state.is_final():
                ending = Cancelled if flow_run.state.is_cancelling() else Crashed
                client.set_flow_run_state(flow_run.id, ending(message=message), force=True)


def watch_for_deaths() -> None:
    """Never returns. Marks dead runs in the store, and this store's dead flow runs in Prefect.

    The automation cannot do the latter for a flow run that died while the server was down too.
    """
    unserved_since: dict[str, float] = {}
    while True:
        before, unserved_since = unserved_since, {}
        with suppress(FceError, httpx.HTTPError, PrefectException):
            notice_deaths(store := open_store())
            now = time.monotonic()
            unserved_since = {run_id: before.get(run_id, now) for run_id in _unserved(store)}
            dead = (
                run_id
                for run_id, since in unserved_since.items()
                if now - since > _SECONDS_OF_GRACE
            )
            end_flow_runs(map(UUID, dead), _GONE)
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _unserved(store: Store) -> list[str]:
    """This store's flow runs that Prefect takes for alive, and whose lock no process holds."""
    if database.has_just_started(store.engine):
        return []
    states = [StateType.RUNNING, StateType.CANCELLING]
    ours = FlowRunFilter.model_validate(
        {"tags": {"all_": [TAG]}, "state": {"type": {"any_": states}}}
    )
    with get_client(sync_client=True) as client:
        alive = [str(flow_run.id) for flow_run in client.read_flow_runs(flow_run_filter=ours)]
    return [
        run_id for run_id in requests.known(store, alive) if not requests.is_served(store, run_id)
    ]
