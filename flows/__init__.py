"""Prefect flows. They arrange the steps in `fce_core.pipeline`, and pass ids between them."""

import os
import sys
from contextlib import suppress

from fce_core.runtime.allocator import keep_freed_memory
from fce_core.runtime.errors import FceError
from fce_core.runtime.retries import set_retrying
from fce_core.runtime.settings import read_settings
from fce_core.runtime.startup import collect_garbage_seldom

# Variables, so that child processes inherit them, and defaults, so that the user's own win.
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
    keep_freed_memory()
    collect_garbage_seldom()

# Prefect makes its home as it reads its settings, and warns if the folder above that is missing.
with suppress(FceError):  # whatever first needs the home reports this
    read_settings().writable_home()

# Prefect reads the environment when it is imported, which a user's script may have done already.
if "prefect" in sys.modules:
    from prefect.context import refresh_global_settings_context

    refresh_global_settings_context()
