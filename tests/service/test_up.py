"""`fce up`, with its own Prefect server and worker, driven as the Prefect UI drives it."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest

from fce_core.pipeline.prepare import prepare
from fce_core.recipes.files import as_recipe
from fce_core.runtime.settings import Settings
from fce_core.storage import registry, runs
from fce_core.storage.listing import list_runs
from fce_core.storage.store import Store
from tests import services
from tests.making import FROZEN, TINY, draw_lab
from tests.running import finished
from tests.service.prefect_api import PrefectApi
from tests.services import until

# It trains until it is stopped, however long that takes on a busy machine.
_SLOW = TINY | {"epochs": 9999, "repeats": 10, "max_minutes": 10}
SLOW = [f"{key}={value}" for key, value in _SLOW.items()]


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    root = tmp_path_factory.mktemp("up")
    port, dashboard = services.free_port(), services.free_port()
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "FCE_"))}
    command = [services.program("fce"), "up", "--prefect-port", port, "--dashboard-port", dashboard]
    with services.Server(
        port,
        lambda: (
            services.answers(f"http://127.0.0.1:{dashboard}/_stcore/health")
            and services.answers(
                f"http://127.0.0.1:{port}/api/deployments/name/train-fold/train-fold"
            )
        ),
        command,
        root / "log",
        env=variables | {"FCE_HOME": str(root / "home")},
    ) as server:
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=60)
        token = client.get("/csrf-token", params={"client": "tests"}).json()["token"]
        client.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "tests"})
        store = Store(Settings(home=root / "home"))
        yield SimpleNamespace(root=root, server=server, api=PrefectApi(client), store=store)


def in_training(up, dataset, more_than=1):
    def begun():
        found = (
            r.run
            for r in list_runs(up.store)
            if r.dataset_name == dataset and r.status == "running"
        )
        return next((r for r in found if len(runs.load_epochs(up.store, r)) > more_than), None)

    return until(begun)


def cancel(up, flow_run, run):
    up.api.cancel(flow_run)
    assert up.api.ended(flow_run)["type"] == "CANCELLED"
    until(lambda: runs.find_run(up.store, run).status == "cancelled")


def let_it_end(up, run):
    """Give a stopped run a time cap that it has reached, so that its next epoch is the last."""
    recipe = runs.find_run(up.store, run).recipe
    runs.update_run(up.store, run, recipe=as_recipe(recipe.flat(), {"max_minutes": 1e-6}))


def bars(up, flow_run):
    return [own for own in up.api.artifacts(flow_run) if own["type"] == "progress"]


def runs_on(up, *names):
    return [run.run for run in list_runs(up.store) if run.dataset_name in names]


def test_a_run_is_shown_from_its_start_and_retry_continues_it_whatever_is_prepared(up):
    prepare(up.store, str(draw_lab(up.root / "first")))
    flow_run = up.api.start("train", recipe="fce-paper", set=[*SLOW, "early_stop=none"], seed=3)
    run = in_training(up, "first")

    until(lambda: "Epoch 2/9999: train loss" in up.api.log(flow_run))
    bar = until(lambda: next((own for own in bars(up, flow_run) if own["data"]), None))
    assert bar["description"] == f"{bar['data']:.0f}%: training" and bar["data"] < 90
    assert any(f"/run?run={run}" in str(own["data"]) for own in up.api.artifacts(flow_run))
    cancel(up, flow_run, run)
    assert f"cancelled in Prefect. Continue with Retry in Prefect, or with: fce resume {run}" in (
        runs.find_run(up.store, run).error
    )

    prepare(up.store, str(draw_lab(up.root / "second", 22)))
    draw_lab(up.root / "first", 24)
    let_it_end(up, run)
    up.api.retry(flow_run)
    assert up.api.ended(flow_run)["type"] == "COMPLETED"
    assert runs_on(up, "first", "second") == [run]
    recipe = runs.find_run(up.store, "first@champion").recipe.flat()
    assert (recipe["seed"], recipe["loss"], recipe["epochs"]) == (3, "focal_cosine", 9999)
    assert recipe["name"].startswith("fce-paper (")
    assert [own["data"] for own in bars(up, flow_run)].count(100) == 1


def test_retry_of_a_retraining_keeps_its_recipe_and_data_and_survives_stopping_fce(up):
    lab = draw_lab(up.root / "grown")
    finished(up.store, lab, "probe", **FROZEN)
    draw_lab(lab, 22)
    flow_run = up.api.start("retrain", model="grown", set=SLOW)
    run = in_training(up, "grown")
    (job,) = (job for job in up.api.flow_runs("resume") if job["name"] == run)

    with up.server.away():
        stopped = runs.find_run(up.store, run)
        assert stopped.status == "interrupted" and stopped.error.startswith(
            "Its worker was stopped."
        )
        other = finished(up.store, draw_lab(lab, 24), "probe", **FROZEN, image_size=64)
        registry.promote(up.store, "grown", 2, "by hand")
    for own in (flow_run, job["id"]):  # at once, and not after a silence
        assert up.api.state(own)["type"] in ("CRASHED", "CANCELLED")
    assert "Its worker was stopped" in up.api.state(flow_run)["message"]

    let_it_end(up, run)
    up.api.retry(flow_run)
    assert up.api.ended(flow_run)["type"] == "COMPLETED"
    assert len(runs_on(up, "grown")) == 3 and runs.find_run(up.store, "grown@3").id == run
    assert runs.find_run(up.store, run).dataset_id != other.dataset
    assert re.search(r"grown@3 is .* against the champion's", up.api.log(flow_run))


def test_after_a_power_cut_the_flow_run_can_be_retried_and_forms_get_no_503(up):
    lab = draw_lab(up.root / "cut")
    flow_run = up.api.start("train", data=str(lab), set=SLOW)
    run = in_training(up, "cut")

    path = f"/deployments/{up.api.deployment('prepare')['id']}/create_flow_run"
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}
    with ThreadPoolExecutor(4) as users:
        answers = users.map(lambda _: up.api.client.post(path, json={"state": later}), range(100))
        assert {answer.status_code for answer in answers} == {201}

    family = [up.server.process, *services.descendants(up.server.process)]
    for how in (signal.SIGSTOP, signal.SIGKILL):  # so that none sees another end
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)
    with up.server.away():
        pass
    assert up.api.ended(flow_run, seconds=60)["type"] == "CRASHED"
    assert "Retry continues" in up.api.state(flow_run)["message"]
    assert runs.find_run(up.store, run).status == "interrupted"


def test_a_batch_says_that_its_table_is_cut_and_links_to_all_its_answers(up, fce_process):
    lab = draw_lab(up.root / "many", 70, 3)
    finished(up.store, lab, "probe", **FROZEN)
    flow_run = up.api.start("predict-batch", data="many", model="many@champion")
    assert up.api.ended(flow_run)["type"] == "COMPLETED"
    shown = " ".join(str(own["data"]) for own in up.api.artifacts(flow_run))
    assert "the first 200 of 210" in shown

    batch = re.search(r"fce batch (\w+)", shown)[1]
    printed = fce_process("batch", batch, FCE_HOME=str(up.store.home)).out
    assert len(printed.splitlines()) == 211
    with services.browser_page() as page:
        page.goto(re.search(r"\((http://[^)]+/batch\?[^)]+)", shown)[1])
        with page.expect_download() as download:
            page.get_by_role("button", name="Download all as CSV").click()
        assert download.value.path().read_text("utf-8-sig") == printed
    assert "no batch" in fce_process("batch", "../fce.db", FCE_HOME=str(up.store.home)).err
