"""Prefect flows. They arrange the steps in `fce_core.pipeline`, and pass ids between them."""

import os

from fce_core.runtime.retries import set_retrying
from fce_core.runtime.settings import read_settings

# Prefect reads its settings when it is first imported, so these must be in place before that.
for _name, _value in {
    "PREFECT_HOME": str(read_settings().home / "prefect"),
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_WORKER_QUERY_SECONDS": "2",
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30",
    "PREFECT_CLIENT_MAX_RETRIES": "8",  # after 2, 4, 8… seconds: over eight minutes in all
}.items():
    os.environ.setdefault(_name, _value)

if "PREFECT_API_URL" in os.environ:  # such a server answers so while its own Postgres is away
    os.environ.setdefault("PREFECT_CLIENT_RETRY_EXTRA_CODES", "500")
if "PREFECT__FLOW_RUN_ID" in os.environ:  # a worker has started this process for one flow run
    set_retrying(True)
