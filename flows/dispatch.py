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
from fce_core.storage.datasets import get_preparation
from fce_core.storage.store import open_store
from flows.requests import current_request
from flows.showing import note

COMPUTE_POOL, CONTROL_POOL = "fce", "fce-control"
FAN_OUT = "FCE_FAN_OUT"
NOT_DEPLOYED = "The deployments are not registered. Run `fce deploy`."

_fan_out = ContextVar("fan_out", default=os.environ.get(FAN_OUT) == "1")
_CANCELLED = "It was cancelled in Prefect."
_POLL_SECONDS = 1
_FEWEST_IMAGES_IN_A_PART = 250  # for fewer, starting a job takes longer than embedding them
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

    def submit(run: str, flow: str, name: str, **parameters: int) -> None:
        try:
            job = run_deployment(
                f"{flow}/{flow}",
                parameters={"run": run, **parameters},
                flow_run_name=name,
                timeout=0,
            )
        except ObjectNotFound:
            raise FceError(NOT_DEPLOYED) from None
        assert isinstance(job, FlowRun)
        jobs[job.id] = run, flow

    try:
        with cancellable(*run_ids):
            for run in (runs.find_run(store, run_id) for run_id in run_ids):
                if not run.recipe.frozen and len(run.folds) > 1:
                    _begin_parts(run)
                    for fold in run.folds:
                        submit(run.id, "train-fold", f"{run.id} fold {fold}", fold=fold)
                # Several runs already keep the workers busy, and may well share their embeddings.
                elif len(run_ids) == 1 and (parts := _embedding_parts(run)) > 1:
                    _begin_parts(run)
                    for part in range(1, parts + 1):
                        submit(
                            run.id, "embed-part", f"{run.id} part {part}", part=part, parts=parts
                        )
                else:
                    submit(run.id, "resume", run.id)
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
                    elif flow != "resume":
                        submit(run_id, "resume", run_id)
                        continue
                    on_done(run_id)
    finally:
        with get_client(sync_client=True) as client:
            for job_id in jobs:
                client.set_flow_run_state(job_id, Cancelling(message="Its parent has stopped."))


def online_workers() -> list[str]:
    with get_client(sync_client=True) as client:
        try:
            client.read_deployment_by_name("resume/resume")
        except ObjectNotFound:
            raise FceError(NOT_DEPLOYED) from None
        workers = client.read_workers_for_work_pool(COMPUTE_POOL)
    return [worker.name for worker in workers if worker.status == "ONLINE"]


def _embedding_parts(run: runs.Run) -> int:
    if not run.recipe.frozen or run.has_bundle:
        return 1
    images = get_preparation(open_store(), run.preparation_id).audit.images
    return min(len(online_workers()), images // _FEWEST_IMAGES_IN_A_PART)


def _begin_parts(run: runs.Run) -> None:
    """Each part adds what it embeds to the run's count."""
    if not run.has_bundle:
        runs.update_run(open_store(), run.id, embedded=0)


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
