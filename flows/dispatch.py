"""Handing runs to the workers, and following them.

There are two work pools. Flows that compute take a worker's few slots. Flows that only wait for
those run in the other pool, so they never hold a slot that their children need.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelling

from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import console
from fce_core.storage import activity, runs
from fce_core.storage.store import open_store
from flows.requests import current_request
from flows.showing import note

COMPUTE_POOL, CONTROL_POOL = "fce", "fce-control"
FAN_OUT = "FCE_FAN_OUT"
NOT_DEPLOYED = "The deployments are not registered. Run `fce deploy`."

_fan_out = ContextVar("fan_out", default=os.environ.get(FAN_OUT) == "1")
_CANCELLED = "It was cancelled in Prefect."
_POLL_SECONDS = 1
_PAGE = 200  # the most flow runs that Prefect returns at once


def fans_out() -> bool:
    """Whether this flow hands its runs to workers, or does them itself."""
    return _fan_out.get()


@contextmanager
def fanning_out(wanted: bool = True) -> Iterator[None]:
    """Flows that are called inside the block hand their runs to workers."""
    token = _fan_out.set(wanted)
    try:
        yield
    finally:
        _fan_out.reset(token)


@contextmanager
def cancellable(*run_ids: str) -> Iterator[None]:
    """If this flow run is stopped, say how to go on. If it is cancelled, record that."""
    try:
        yield
    except Exception:
        raise
    except BaseException:
        with get_client(sync_client=True) as client:
            state = client.read_flow_run(UUID(current_request().id)).state
        is_cancelled = state and (state.is_cancelling() or state.is_cancelled())
        if is_cancelled:
            activity.mark_stopped(open_store(), run_ids, "cancelled", _CANCELLED)
        if len(run_ids) == 1:
            console.print(f"\nInterrupted. Continue with: fce resume {run_ids[0]}")
            note(
                f"{_CANCELLED if is_cancelled else 'Stopped.'} {activity.how_to_go_on(run_ids[0])}"
            )
        raise


def run_on_workers(run_ids: Sequence[str], on_done: Callable[[str], None] = lambda _: None) -> None:
    """Return when each of these queued runs has finished or stopped. Its record says which."""
    store = open_store()
    jobs: dict[UUID, tuple[str, str]] = {}  # the run and the flow of each one that has not ended
    stopped: dict[str, FlowRun] = {}

    def submit(run: str, flow: str, **parameters: int) -> None:
        try:
            job = run_deployment(
                f"{flow}/{flow}",
                parameters={"run": run, **parameters},
                flow_run_name=" fold ".join([run, *map(str, parameters.values())]),
                timeout=0,
            )
        except ObjectNotFound:
            raise FceError(NOT_DEPLOYED) from None
        assert isinstance(job, FlowRun)
        jobs[job.id] = run, flow

    try:
        with cancellable(*run_ids):
            for run in (runs.find_run(store, run_id) for run_id in run_ids):
                # A frozen backbone's folds share one pass over the images, so they stay together.
                if run.recipe["folds"] == 1 or not run.recipe["epochs"]:
                    submit(run.id, "resume")
                else:
                    for fold in range(1, run.recipe["folds"] + 1):
                        submit(run.id, "train-fold", fold=fold)
            console.print(waiting := f"Waiting for the workers of the pool '{COMPUTE_POOL}'.")
            note(waiting)
            while jobs:
                time.sleep(_POLL_SECONDS)
                for job in _ended(list(jobs)):
                    run_id, flow = jobs.pop(job.id)
                    if not (job.state and job.state.is_completed()):
                        stopped[run_id] = job
                    if any(other == run_id for other, _ in jobs.values()):
                        continue
                    if run_id in stopped:
                        _record_stop(run_id, stopped[run_id])
                    elif flow == "train-fold":
                        submit(run_id, "resume")
                        continue
                    on_done(run_id)
    finally:
        with get_client(sync_client=True) as client:
            for job_id in jobs:
                client.set_flow_run_state(job_id, Cancelling(message="Its parent has stopped."))


def _ended(jobs: list[UUID]) -> Iterator[FlowRun]:
    with get_client(sync_client=True) as client:
        for start in range(0, len(jobs), _PAGE):
            page = FlowRunFilter(id=FlowRunFilterId(any_=jobs[start : start + _PAGE]))
            found = client.read_flow_runs(flow_run_filter=page)
            yield from (job for job in found if job.state and job.state.is_final())


def _record_stop(run: str, job: FlowRun) -> None:
    """A job that was killed, or never started, could not write this itself."""
    assert job.state
    if job.state.is_cancelled():
        activity.mark_stopped(open_store(), [run], "cancelled", _CANCELLED)
    else:
        status = "failed" if job.state.is_failed() else "interrupted"
        activity.mark_stopped(open_store(), [run], status, job.state.message or "Its job ended.")
