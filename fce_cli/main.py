"""The entry point, and the one place where an error becomes a message."""

import io
import os
import sys

import typer

from fce_cli import (
    backups,
    cleaning,
    data,
    doctor,
    encoders,
    inspecting,
    predicting,
    registry,
    services,
    studies,
    training,
)
from fce_core.data.names import printable_lines
from fce_core.runtime.allocator import keep_freed_memory
from fce_core.runtime.errors import FceError
from fce_core.runtime.faults import explained
from fce_core.runtime.retries import retrying
from fce_core.runtime.startup import collect_garbage_seldom

# These wait for a service that goes away in the middle of their work, as flows do.
_LONG_COMMANDS = ("prepare", "run", "demo", "evaluate", "study", "backup", "restore")

app = typer.Typer(
    help="Train, evaluate and serve breast histopathology classifiers. Start with `fce demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.demo,
    data.fetch,
    data.prepare,
    encoders.encoders,
    training.run,
    training.resume,
    inspecting.runs,
    inspecting.show,
    inspecting.report,
    inspecting.compare,
    training.evaluate,
    training.fit_hybrids,
    predicting.predict,
    predicting.batch,
    predicting.export,
    studies.study,
    training.retrain,
    registry.models,
    registry.default,
    registry.promote,
    registry.refuse,
    registry.rollback,
    cleaning.delete,
    cleaning.gc,
    backups.backup,
    backups.restore,
    services.up,
    services.deploy,
    services.worker,
    services.watch,
    services.dashboard,
    doctor.doctor,
):
    app.command()(command)


def main() -> None:
    collect_garbage_seldom()
    keep_freed_memory()
    command = next(iter(sys.argv[1:]), None)
    # A failed flow is reported below in one line. Its traceback is in Prefect's own log.
    if command not in ("worker", "up"):
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a file or a pipe gets the same bytes anywhere
    try:
        with explained(), retrying(command in _LONG_COMMANDS):
            app(prog_name="fce")
    except (FceError, OSError) as error:
        sys.exit(f"Error: {printable_lines(str(error))}")
