"""How soon each page is ready with 1,000 runs stored, and a warm prediction with its heat map.

Run it from the repository's root, on a quiet machine: python -m benchmarks.dashboard DATA
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import insert, select

from dashboard.navigation import TITLES
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.studies import record_study
from fce_core.settings import Settings
from fce_core.storage import registry, tables
from fce_core.storage.datasets import image_paths, load_dataset
from fce_core.storage.store import Store
from fce_core.studies.study import Study
from tests import running, services

RUNS = 1000
REPEATS = 5
# What each page draws last.
LAST = {
    "runs": "Scores are on the test split",
    "compare": "What differs",
    "run": "Accuracy by share answered",
    "studies": "one seed",
    "data": "The patients with most images",
    "predict": "Uploads are not kept",
    "models": "The gate has read",
}


def fill(store: Store, data: str) -> None:
    """Two real runs of the probe recipe, and copies of the first's rows, each a model version."""
    original = running.finished(store, data, "probe").run
    with store.session() as session:

        def rows(table: Any, **where: str) -> list[dict[str, Any]]:
            query = select(table.__table__).filter_by(**where)
            return [dict(row) for row in session.execute(query).mappings()]

        (run,) = rows(tables.RunRow, id=original)
        (evaluation,) = rows(tables.EvaluationRow, id=original)
        scores = rows(tables.ScoreRow, evaluation_id=original)
        copies = [f"c{number:08}" for number in range(RUNS - 2)]
        older = {"created_at": run["created_at"] - timedelta(days=1), "fingerprint": ""}
        for table, values in (
            (tables.RunRow, [run | older | {"id": c} for c in copies]),
            (tables.EvaluationRow, [evaluation | {"id": c, "run_id": c} for c in copies]),
            (tables.ScoreRow, [s | {"evaluation_id": c} for c in copies for s in scores]),
        ):
            session.execute(insert(table), values)
    for copy in copies:
        registry.register(store, run["model"], copy)
    running.finished(store, data, "probe", choose_head=False, head="svm")
    record_study(store, Study(name="probe", recipe="probe", seeds=[0]), prepare(store, data))


def seconds(page: Any, act: Callable[[], object], last: str) -> float:
    start = time.perf_counter()
    act()
    page.wait_for_function(
        """last => document.querySelector('[data-test-script-state=notRunning]')
            && document.querySelector('[data-testid=stMain]').textContent.includes(last)""",
        arg=last,
        polling=30,
    )
    return time.perf_counter() - start


def measure(page: Any, url: str, images: list[Path]) -> None:
    def open_page(name: str) -> float:
        link = page.get_by_role("link", name=TITLES[name], exact=True)
        return seconds(page, link.click, LAST[name])

    def report(title: str, times: list[float]) -> None:
        print(f"{title:<28}{times[0]:>12.2f}{statistics.median(times[1:]):>14.2f}")

    print(f"{'Seconds':<28}{'first time':>12}{'median after':>14}")
    load = partial(page.goto, f"{url}/models", wait_until="commit")
    report("Loading the site", [seconds(page, load, LAST["models"]) for _ in images])
    visits = [{name: open_page(name) for name in TITLES} for _ in images]
    for name, title in TITLES.items():
        report(title, [visit[name] for visit in visits])
    times = []
    for path in images:
        for name in ("models", "predict"):
            open_page(name)
        file = {"name": "tile.png", "mimeType": "image/png", "buffer": path.read_bytes()}
        upload = partial(page.locator("input[type=file]").set_input_files, file)
        times.append(seconds(page, upload, "Download as CSV"))
    report("Upload to heat map", times)


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(store := Store(Settings(home=Path(folder))), data)
        samples = load_dataset(store, prepare(store, data).dataset_id)[: REPEATS + 1]
        url = f"http://127.0.0.1:{(port := services.free_port())}"
        command = [services.program("fce"), "dashboard", "--port", port]
        environment = os.environ | {"FCE_HOME": folder}
        with (
            services.running(command, Path(folder, "log"), env=environment),
            services.browser_page(guarded=False) as page,
        ):
            services.until(lambda: services.answers(f"{url}/_stcore/health"))
            measure(page, url, list(image_paths(store, samples)))


if __name__ == "__main__":
    main(sys.argv[1])
