"""Prefect flows. They arrange the steps in `fce_core.pipeline`, and pass ids between them."""

import os

from fce_core.settings import Settings

# Prefect reads its settings when it is first imported, so these must be in place before that.
for _name, _value in {
    "PREFECT_HOME": str(Settings().home / "prefect"),
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}.items():
    os.environ.setdefault(_name, _value)
