"""Prefect flows. They arrange the steps in `fce_core.pipeline`, and pass ids between them."""

import os

from fce_core.settings import read_settings

# Prefect reads its settings when it is first imported, so these must be in place before that.
for _name, _value in {
    "PREFECT_HOME": str(read_settings().home / "prefect"),
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_WORKER_QUERY_SECONDS": "2",
}.items():
    os.environ.setdefault(_name, _value)
