"""Registering the flows with a Prefect server, and the schedule that watches for new data."""

from contextlib import suppress
from datetime import timedelta
from typing import Any, cast
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from fce_core.runtime.digests import fingerprint
from fce_core.text.markdown import plain
from flows import pipeline, predicting, retraining, studies
from flows.dispatch import COMPUTE_POOL, CONTROL_POOL, FAN_OUT, online_workers
from flows.server import TAG, prefect_server, ui_url
from flows.watchdog import crash_silent_runs

WATCH = "watch"

POOLS: dict[str, list[Flow[..., Any]]] = {
    CONTROL_POOL: [pipeline.train, retraining.retrain, studies.study],
    COMPUTE_POOL: [
        pipeline.prepare,
        pipeline.evaluate,
        pipeline.fit_hybrids,
        predicting.predict_batch,
        pipeline.resume,
        pipeline.train_fold,
        pipeline.embed_part,
    ],
}


def deploy() -> dict[str, UUID]:
    """Create the pools and the deployments, or bring them up to date. Returns their ids by flow."""
    create_pools()
    crash_silent_runs(flow.name for flows in (*POOLS.values(), [pipeline.run]) for flow in flows)
    return {flow.name: _apply(flow, flow.name, pool) for pool in POOLS for flow in POOLS[pool]}


def create_pools() -> None:
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        for pool in POOLS:
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(
                    WorkPoolCreate(name=pool, type="process", base_job_template=template)
                )


def start_retraining(model: str) -> tuple[str, list[str]]:
    """Schedule the deployment. Returns its flow run's page, and the workers that could take it."""
    with prefect_server(temporary=False) as url, get_client(sync_client=True) as client:
        workers = online_workers()
        deployment = client.read_deployment_by_name("retrain/retrain")
        flow_run = client.create_flow_run_from_deployment(
            deployment.id, parameters={"model": model}
        )
    return f"{ui_url(url)}/runs/flow-run/{flow_run.id}", workers


def watch(model: str, data: str | None, every: timedelta) -> UUID:
    """Look at the source this often, and retrain if it has changed."""
    create_pools()
    return _apply(
        retraining.retrain,
        f"{WATCH}-{fingerprint(model)[:8]}",
        CONTROL_POOL,
        description=f"Retrains {plain(model)} when its data has changed.",
        parameters={"model": model, "data": data, "only_if_changed": True},
        interval=every,
        # A look that falls due while the last one is still training is dropped.
        concurrency_limit=ConcurrencyLimitConfig(
            limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
        ),
    )


def stop_watching(model: str) -> None:
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        name = f"retrain/{WATCH}-{fingerprint(model)[:8]}"
        client.delete_deployment(client.read_deployment_by_name(name).id)


def _apply(flow: Flow[..., Any], name: str, pool: str, **options: Any) -> UUID:
    options.setdefault("description", (flow.description or "").partition("\n")[0])
    deployment = RunnerDeployment.from_flow(
        flow,
        name,
        work_pool_name=pool,
        tags=[TAG],
        # By module, so that a worker runs its own installed FCE and needs no code from us.
        entrypoint_type=EntrypointType.MODULE_PATH,
        job_variables={"env": {FAN_OUT: "1" if pool == CONTROL_POOL else "0"}},
        **options,
    )
    return cast(UUID, deployment.apply())
