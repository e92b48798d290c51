"""Postgres, MinIO, a Prefect server with a password, two workers and the dashboard."""

import json
import re
import time
from collections import Counter
from contextlib import suppress

import httpx
import numpy as np
import psutil
import torch

from fce_core import load_recipe
from fce_core.data.synthetic import draw_dataset
from fce_core.evaluation.predictions import SERVED
from fce_core.pipeline.prepare import prepare
from fce_core.storage import registry, runs
from fce_core.storage.listing import list_runs
from tests.making import TINY, edit_sheet
from tests.running import finished, stored
from tests.services import browser_page, descendants, is_alive, until


def test_the_forms_are_typed_and_nothing_is_scheduled(stack):
    assert httpx.post(f"{stack.url}/api/deployments/filter").status_code == 401
    for name in (
        "prepare",
        "train",
        "evaluate",
        "fit-hybrids",
        "retrain",
        "study",
        "predict-batch",
    ):
        found = stack.api.deployment(f"{name}")
        form = found["parameter_openapi_schema"]
        assert not form.get("required") and not found["schedules"]
        assert all(field.get("description") for field in form["properties"].values())
    form = stack.api.deployment("train")["parameter_openapi_schema"]
    assert "probe" in form["properties"]["recipe"]["anyOf"][0]["enum"]
    assert set(form["definitions"]["Recipe"]["properties"]) == set(type(load_recipe()).model_fields)
    assert "svm" in form["definitions"]["HeadsSection"]["properties"]["head"]["enum"]


def test_retraining_from_the_prefect_ui_gives_a_new_champion(stack, compose):
    # Six patients teach the first version little, so one that has sixty should beat it.
    finished(stack.store, source := draw_dataset(stack.root / "lab", 6, 2, (72, 48)), epochs=6)
    draw_dataset(source, 60, 6, (72, 48))

    with browser_page() as page:
        page.goto(stack.url)
        page.locator("input[type=password]").fill(stack.login)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").first.wait_for()
        page.goto(f"{stack.url}/deployments/deployment/{stack.api.deployment('retrain')['id']}")
        page.get_by_role("button", name="Run", exact=True).first.click()
        page.get_by_text("Custom run").click()
        page.get_by_text("The model to retrain").wait_for()
        page.get_by_role("button", name="Submit").click()
        page.get_by_text("scheduled to start now").wait_for()
        (flow_run,) = until(lambda: stack.api.flow_runs("retrain"))
        assert stack.api.ended(flow_run["id"])["type"] == "COMPLETED"

        model = registry.find_model(stack.store, "lab")
        assert model.aliases == {"champion": 2}, model.history
        everything = " ".join(str(a["data"]) for a in stack.api.artifacts(flow_run["id"]))
        assert "| Balanced accuracy |" in everything and "Protocol: new patients" in everything
        (child,) = stack.api.flow_runs("resume")
        assert [a["data"] for a in stack.api.artifacts(child["id"]) if a["type"] == "progress"] == [
            100
        ]

        page.goto(re.search(rf"{stack.dashboard}[^)]+", everything)[0])
        password = page.get_by_label("Password", exact=True)
        password.fill("a guess")
        password.press("Enter")
        page.get_by_text("That is not the password").wait_for()
        assert model.run() not in page.inner_text("body")
        password.fill(compose["dashboard"]["environment"]["FCE_DASHBOARD_PASSWORD"])
        password.press("Enter")
        page.get_by_text("lab@2, the champion").wait_for()

        page.get_by_role("link", name="Models").click()
        page.get_by_role("button", name="Retrain").click()
        link = page.get_by_role("link", name="Follow it in Prefect").get_attribute("href")
        assert link.startswith(f"{stack.url}/runs/flow-run/")
        assert stack.api.ended(link.rpartition("/")[2])["type"] == "COMPLETED"
        assert len(registry.find_model(stack.store, "lab").versions) == 2  # the data is unchanged
        assert page.strays == []

    assert "version 1" in stack.fce("rollback", "lab").stdout


def test_a_watched_source_is_not_retrained_until_it_changes(stack):
    finished(stack.store, source := draw_dataset(stack.root / "watched", 10, 2, (72, 48)), epochs=1)
    assert stack.fce("watch", "watched", "--minutes", "600").returncode == 0
    (watch,) = (d for d in stack.api.post("/deployments/filter") if d["schedules"])
    assert watch["schedules"][0]["schedule"]["interval"] == 36_000

    def look():
        assert stack.api.ended(stack.api.start(f"retrain/{watch['name']}"))["type"] == "COMPLETED"
        return len(registry.find_model(stack.store, "watched").versions)

    assert look() == 1
    draw_dataset(source, 12, 2, (72, 48))
    assert look() == 2
    assert "the gate needs 10" in registry.find_model(stack.store, "watched").history[-1].reason
    edit_sheet(source, lambda row, patient: patient <= 6 and row)
    stopped = stack.api.ended(stack.api.start(f"retrain/{watch['name']}"))
    assert stopped["type"] == "FAILED" and "lost 4 of the champion's 10" in stopped["message"]
    assert stack.fce("watch", "watched", "--off").returncode == 0
    assert not any(d["schedules"] for d in stack.api.post("/deployments/filter"))


def test_two_workers_share_a_study_and_its_folds_and_each_cell_runs_once(stack, drawn):
    dataset = prepare(stack.store, str(drawn)).dataset_id
    study = {
        "name": "shared",
        "set": TINY,
        "axes": {"folds": {"1": {}, "2": {"folds": 2}}},
        "seeds": [0],
    }
    logs = [stack.root / f"{name}.log" for name in ("north", "south")]

    def trainings():
        return np.array([log.read_text().lower().count("epoch 2/2:") for log in logs])

    before = trainings()
    flow_run = stack.api.start("study", data=dataset, study=study)
    assert stack.api.ended(flow_run)["type"] == "COMPLETED"

    cells = [run.run for run in list_runs(stack.store) if run.study == "shared"]
    assert [runs.find_run(stack.store, run).status for run in cells] == ["finished"] * 2
    jobs = [
        job
        for name in ("resume", "train-fold")
        for job in stack.api.flow_runs(name)
        if job["parameters"]["run"] in cells
    ]
    assert len(jobs) == 4 and max(Counter(job["name"] for job in jobs).values()) == 1
    assert all(job["run_count"] == 1 for job in jobs)
    assert sorted(trainings() - before) == [1, 2]  # one network and two folds, on both workers
    assert any("| Folds |" in str(a["data"]) for a in stack.api.artifacts(flow_run))


def test_two_workers_share_the_embedding_of_a_frozen_run(stack, frozen):
    lab = draw_dataset(stack.root / "spread", 50, 10, (72, 48))
    run = json.loads(stack.fce("run", lab, *frozen, "--workers", "--json").stdout)
    assert (run["status"], run["embeddings"]) == ("finished", {"computed": 500, "reused": 0})
    jobs = [job for job in stack.api.flow_runs("embed-part") if job["name"].startswith(run["run"])]
    assert [job["state_type"] for job in jobs] == ["COMPLETED"] * 2


def test_cancelling_stops_training_and_leaves_no_process(stack, drawn):
    flow_run, run = training(stack, drawn, "cancelled", epochs=100_000, processes=2)
    busy = [process for worker in stack.workers for process in descendants(worker)]
    assert any("loky.backend.popen_loky_posix" in process.cmdline() for process in busy)
    stack.api.cancel(flow_run)

    assert stack.api.ended(flow_run)["type"] == "CANCELLED"
    until(lambda: not any(map(is_alive, busy)) and not any(map(descendants, stack.workers)))
    assert runs.find_run(stack.store, run).status == "cancelled"
    (child,) = (job for job in stack.api.flow_runs("resume") if job["name"] == run)
    assert stack.api.ended(child["id"])["type"] == "CANCELLED"


def test_a_batch_is_predicted_with_an_untouched_form(stack, drawn):
    finished(stack.store, drawn, epochs=1)
    assert stack.api.ended(stack.api.start("predict-batch"))["type"] == "COMPLETED"
    (key,) = stack.store.artifacts.sizes("batches/")
    header, *rows = stack.store.artifacts.path(key).read_text("utf-8-sig").splitlines()
    assert header.startswith("path,status,label,p_benign,p_malignant")
    assert len(rows) == 120 and rows[0].startswith("synthetic-01_01.png,")


def test_the_doctor_is_content_and_no_secret_was_written(stack, compose):
    done = stack.fce("doctor", "--json")
    assert done.returncode == 0, done.stdout
    assert "2 workers" in json.loads(done.stdout)["checks"][3]["detail"]

    written = done.stdout + "".join(log.read_text() for log in stack.root.glob("*.log"))
    for kind in ("logs", "artifacts", "flow_runs", "task_runs", "deployments", "work_pools"):
        for offset in range(0, 2000, 200):
            written += json.dumps(stack.api.post(f"/{kind}/filter", offset=offset))
    secrets = set(re.findall(r"\b[0-9a-f]{32}\b", json.dumps(compose)))
    assert len(secrets) == 5 and not [secret for secret in secrets if secret in written]


def training(stack, drawn, name, **settings):
    """A `train` flow run and its run, once that has stored two epochs."""
    recipe = load_recipe(**TINY | settings, name=name).model_dump()
    data = prepare(stack.store, str(drawn)).dataset_id
    flow_run = stack.api.start("train", data=data, recipe=recipe)

    def begun():
        run = next((run.run for run in list_runs(stack.store) if run.recipe == name), None)
        return run and len(runs.load_epochs(stack.store, run)) >= 2 and run

    return flow_run, until(begun, 400)


def logged(stack, pattern):
    text = "".join((stack.root / f"{name}.log").read_text() for name in ("north", "south"))
    return re.findall(pattern, text)


def test_training_outlasts_a_minute_without_any_service(stack, servers, drawn):
    flow_run, run = training(stack, drawn, "outage", epochs=77_777, max_minutes=0.9)
    with stack.server.away(), servers.postgres.away(), servers.minio.away():
        before = len(logged(stack, r"Epoch \d+/77777"))
        for arguments, service in ((["runs"], "Postgres"), (["deploy"], "Prefect")):
            assert f"Cannot reach {service}" in stack.fce(*arguments).stderr
        time.sleep(60)
        assert len(logged(stack, r"Epoch \d+/77777")) > before + 3

    assert stack.api.ended(flow_run)["type"] == "COMPLETED"
    assert runs.find_run(stack.store, run).status == "finished"
    recorded = [str(epoch.epoch) for epoch in runs.load_epochs(stack.store, run)]
    assert recorded == logged(stack, r"Epoch (\d+)/77777")  # each once, and none lost
    assert all(worker.poll() is None for worker in stack.workers)


def test_a_dead_workers_run_is_noticed_and_a_retry_ends_it_on_another(stack, drawn):
    (automation,) = stack.api.post("/automations/filter")
    path, kept = f"/automations/{automation['id']}", ("name", "trigger", "actions")

    def allow_silence(seconds):
        automation["trigger"]["within"] = seconds
        stack.api.client.put(path, json={key: automation[key] for key in kept}).raise_for_status()

    allow_silence(40)
    # Someone else's flow named 'train', and one of ours whose process never comes to start.
    flow = stack.api.post("/flows/", name="train")["id"]
    theirs, ours = (
        stack.api.post("/flow_runs/", flow_id=flow, tags=tags, state={"type": "PENDING"})["id"]
        for tags in ([], ["fce"])
    )
    flow_run, run = training(stack, drawn, "doomed", epochs=55)
    (job,) = (job for job in stack.api.flow_runs("resume") if job["name"] == run)
    pid = int(job["infrastructure_pid"].rpartition(":")[2])
    (worker,) = (w for w in stack.workers if pid in [own.pid for own in descendants(w)])
    for process in (worker, *descendants(worker)):
        with suppress(psutil.NoSuchProcess):
            process.kill()

    # Unlike `fce runs`, this reading does not look for deaths itself.
    until(lambda: runs.find_run(stack.store, run).status == "interrupted")
    assert f"fce resume {run}" in runs.find_run(stack.store, run).error
    unbroken = finished(stack.store, drawn, epochs=55).run
    assert stack.api.ended(job["id"])["type"] == "CRASHED"
    assert stack.api.ended(flow_run)["type"] in ("CRASHED", "FAILED")

    assert stack.api.ended(ours)["type"] == "CRASHED"
    assert stack.api.state(theirs)["type"] == "PENDING"

    allow_silence(150)
    stack.api.retry(flow_run)
    assert stack.api.ended(flow_run)["type"] == "COMPLETED"
    assert [own.run for own in list_runs(stack.store) if own.recipe == "doomed"] == [run]
    survivor = ("south", "north")[stack.workers.index(worker)]
    log = (stack.root / f"{survivor}.log").read_text()
    assert "Epoch 55/55" in log and "Epoch 2/55" not in log
    ours, theirs = (stored(stack.store, own)[SERVED].probabilities for own in (run, unbroken))
    if torch.get_num_threads() == 1:  # as in the workers, and under `make test`
        np.testing.assert_array_equal(ours, theirs)
