"""How soon each page is ready, and a warm prediction with its heat map."""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from dashboard.navigation import TITLES
from tests import services

# What each page draws last.
LAST = {
    "runs": "Scores are on the test split",
    "compare": "What differs",
    "run": "Accuracy by coverage",
    "studies": "one seed",
    "data": "The patients with most images",
    "predict": "Uploads are not kept",
    "models": "The gate has read",
}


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


def page_seconds(home: Path, images: list[Path]) -> dict[str, float]:
    """The median of as many visits as there are images to upload."""
    url = f"http://127.0.0.1:{(port := services.free_port())}"
    command = [services.program("fce"), "dashboard", "--port", port]
    with (
        services.running(command, home / "log", env=os.environ | {"FCE_HOME": str(home)}),
        services.browser_page(guarded=False) as page,
    ):
        services.until(lambda: services.answers(f"{url}/_stcore/health"))
        visits = [_visit(page, url, image) for image in images]
    return {title: statistics.median(visit[title] for visit in visits) for title in visits[0]}


def _visit(page: Any, url: str, image: Path) -> dict[str, float]:
    def open_page(name: str) -> float:
        link = page.get_by_role("link", name=TITLES[name], exact=True)
        return seconds(page, link.click, LAST[name])

    load = partial(page.goto, f"{url}/models", wait_until="commit")
    times = {"Loading the site": seconds(page, load, LAST["models"])}
    times |= {f"{title} page": open_page(name) for name, title in TITLES.items()}
    open_page("predict")
    upload = partial(page.locator("input[type=file]").set_input_files, image)
    return times | {"From an upload to its heat map": seconds(page, upload, "Download as CSV")}
