"""Noticing the work of a process that died with no chance to say so."""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from prefect import get_client
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture

from fce_core.errors import Unreachable
from fce_core.storage.activity import notice_deaths
from fce_core.storage.store import open_store

AUTOMATION = "fce-dead-workers"

# A flow beats every 30 seconds. This outlasts a server that is away for a minute and then starts.
_SILENCE = timedelta(seconds=150)
_SECONDS_BETWEEN_LOOKS = 10


def crash_silent_runs(flows: Iterable[str]) -> None:
    """Have the server mark a run of these flows as crashed when its heartbeats stop."""

    def events(*names: str) -> set[str]:
        return {f"prefect.flow-run.{name}" for name in names}

    trigger = EventTrigger(
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related={"prefect.resource.role": "flow", "prefect.resource.name": list(flows)},
        after=events("Pending", "heartbeat"),
        expect=events("heartbeat", "Completed", "Failed", "Cancelled", "Crashed"),
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        within=_SILENCE,
    )
    message = "Its process has gone silent. Retry continues from the last epoch."
    action = ChangeFlowRunState(state=StateType.CRASHED, message=message)
    automation = AutomationCore(name=AUTOMATION, trigger=trigger, actions=[action])
    with get_client(sync_client=True) as client:
        if earlier := client.read_automations_by_name(AUTOMATION):
            client.update_automation(earlier[0].id, automation)
        else:
            client.create_automation(automation)


def watch_our_records() -> None:
    """Never returns. Each reader looks too, so this is for those who read the tables with SQL."""
    while True:
        with suppress(Unreachable):
            notice_deaths(open_store())
        time.sleep(_SECONDS_BETWEEN_LOOKS)
