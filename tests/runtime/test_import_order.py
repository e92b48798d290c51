"""The flows behave alike whatever a user's script imports first."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import flows
from tests.making import draw_lab

SCRIPT = """
import json, sys
from pathlib import Path

{first}
before = set(Path.home().rglob("*"))
{then}
from flows.server import prefect_server

with prefect_server():
    from flows import pipeline
    from prefect.analytics import is_telemetry_enabled
    from prefect.settings import get_current_settings

    dataset = pipeline.prepare(sys.argv[1])
    settings = get_current_settings()
print(json.dumps(dict(
    dataset=dataset,
    home=str(settings.home),
    storage=str(settings.results.local_storage_path),
    telemetry=[
        is_telemetry_enabled(),
        settings.server.analytics_enabled,
        settings.cloud.enable_orchestration_telemetry,
    ],
    retries=settings.client.max_retries,
    heartbeat=settings.flows.heartbeat_frequency,
    written=[str(path) for path in set(Path.home().rglob("*")) - before],
)))
"""


@pytest.mark.parametrize(
    ("first", "then", "variables", "retries"),
    [
        ("", "", {}, 8),
        ("", "from flows import pipeline", {}, 8),
        ("import prefect", "", {}, 8),
        (
            "from prefect import flow",
            "from flows import pipeline",
            {"PREFECT_CLIENT_MAX_RETRIES": "3"},
            3,
        ),
    ],
)
def test_any_import_order_gives_the_same_settings(tmp_path, first, then, variables, retries):
    (user := tmp_path / "user").mkdir()
    home = tmp_path / "new" / "fce"
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(Path(flows.__file__).parents[1]),
        "HOME": str(user),
        "FCE_HOME": str(home),
    }
    script = SCRIPT.format(first=first, then=then)
    done = subprocess.run(
        [sys.executable, "-c", script, draw_lab(tmp_path / "lab", patients=6)],
        env=environment | variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    found = json.loads(done.stdout)
    assert found.pop("dataset") and (home / "prefect" / "prefect.db").exists()
    assert found == {
        "home": str(home / "prefect"),
        "storage": str(home / "prefect" / "storage"),
        "telemetry": [False, False, False],
        "retries": retries,
        "heartbeat": 30,
        "written": [],
    }
    assert not list((user / ".prefect").glob("*"))
    assert home.stat().st_mode & 0o077 == 0
